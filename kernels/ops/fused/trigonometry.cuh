/* Sines, cosines and tangents of any argument. CUDA's own keep an array in local memory. */
#ifndef GPUD_FUSED_TRIGONOMETRY_CUH
#define GPUD_FUSED_TRIGONOMETRY_CUH

#include "kernels/ops/fused/slots.cuh"

namespace fused {

/* The binary digits of 2 / pi. The first word is its whole part. */
__constant__ uint64_t two_over_pi[] = {
    0x0000000000000000, 0xa2f9836e4e441529, 0xfc2757d1f534ddc0, 0xdb6295993c439041,
    0xfe5163abdebbc561, 0xb7246e3a424dd2e0, 0x06492eea09d1921c, 0xfe1deb1cb129a73e,
    0xe88235f52ebb4484, 0xe99c7026b45f7e41, 0x3991d639835339f4, 0x9c845f8bbdf9283b,
    0x1ff897ffde05980f, 0xef2f118b5a0a6d1f, 0x6d367ecf27cb09b7, 0x4f463f669e5fea2d,
    0x7527bac7ebe5f17b, 0x3d0739f78a5292ea, 0x6bfb5fb11f8d5d08, 0x56033046fc7b6bab};

/* Three numbers whose sum is pi / 2. */
template <typename R> GPU_INLINE R half_pi(int term) {
    constexpr double singles[] = {0x1.921fb60000000p+0, -0x1.777a5c0000000p-25,
                                  -0x1.ee59da0000000p-50};
    constexpr double doubles[] = {0x1.921fb54442d18p+0, 0x1.1a62633145c07p-54,
                                  -0x1.f1976b7ed8fbcp-110};
    return (R)(sizeof(R) == 4 ? singles[term] : doubles[term]);
}

/* The angle is quarters * pi / 2 + rest, up to whole turns. */
template <typename R> struct angle {
    int quarters;
    R rest;
};

/* Payne and Hanek's reduction, for a finite x of 2^16 or more. It multiplies by only those 192
 * digits of 2 / pi that neither give whole turns nor are negligible. */
GPU_INLINE angle<double> reduce_large(double x) {
    uint64_t bits = __double_as_longlong(x), mantissa = (bits & ~0ull >> 12) | 1ull << 52;
    int first = (int)(bits >> 52) - 1075 + 62, shift = first % 64;
    uint64_t digits[3];
    EACH(i, 3) {
        const uint64_t *words = two_over_pi + first / 64 + i;
        digits[i] = words[0] << shift | words[1] >> 1 >> (63 - shift);
    }
    uint64_t middle = mantissa * digits[1], low = middle + __umul64hi(mantissa, digits[2]);
    uint64_t high = mantissa * digits[0] + __umul64hi(mantissa, digits[1]) + (low < middle);
    int quarters = (int)((high + (1ull << 61)) >> 62);
    uint64_t sign = (int64_t)(high << 2) >> 63;
    high = (high << 2 | low >> 62) ^ sign;
    low = low << 2 ^ sign;
    double head = (double)(high & ~0x7ffull), tail = (double)(high & 0x7ff) + (double)low * 0x1p-64;
    double rest =
        fma(head, half_pi<double>(0), fma(tail, half_pi<double>(0), head * half_pi<double>(1)));
    return {quarters, rest * (sign ? -0x1p-64 : 0x1p-64)};
}

/* x is not negative. Infinity gives NaN. */
template <typename R> GPU_INLINE angle<R> reduce_angle(R x) {
    if (x >= R(sizeof(R) == 4 ? 0x1p16 : 0x1p30) && x < R(INFINITY)) {
        angle<double> large = reduce_large(x);
        return {large.quarters, (R)large.rest};
    }
    R quarters = rint(x * R(M_2_PI));
    EACH(term, 3) x = fma(-quarters, half_pi<R>(term), x);
    return {(int)quarters, x};
}

/* Taylor's series of the sine or cosine, from the term of this POWER on, over x^POWER. */
template <int POWER, typename R> GPU_INLINE R series(R square, double coefficient) {
    if constexpr (POWER >= (sizeof(R) == 4 ? 9 : 17))
        return (R)coefficient;
    else
        return fma(series<POWER + 2>(square, -coefficient / ((POWER + 1) * (POWER + 2))), square,
                   (R)coefficient);
}

template <typename R> GPU_INLINE R trigonometric(int opcode, R x) {
    angle<R> a = reduce_angle(fabs(x));
    R square = a.rest * a.rest;
    R sine = fma(series<3>(square, -1. / 6), square * a.rest, a.rest);
    R cosine = series<0>(square, 1);
    int quarters = a.quarters + (opcode == FUSED_COS);
    R result = quarters & 1 ? cosine : sine;
    if (opcode == FUSED_TAN)
        result /= quarters & 1 ? -sine : cosine;
    else if (quarters & 2)
        result = -result;
    return opcode != FUSED_COS && signbit(x) ? -result : result;
}

} // namespace fused

#endif
