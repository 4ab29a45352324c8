/* Complex numbers on the GPU, and transforms of up to 16 of them. */
#ifndef GPUD_FFT_BUTTERFLY_CUH
#define GPUD_FFT_BUTTERFLY_CUH

#include "kernels/common/gpu/common.cuh"

namespace fourier {

template <typename T> struct alignas(2 * sizeof(T)) complex { T re, im; };

template <typename T> GPU_INLINE complex<T> operator+(complex<T> a, complex<T> b) {
    return {a.re + b.re, a.im + b.im};
}

template <typename T> GPU_INLINE complex<T> operator-(complex<T> a, complex<T> b) {
    return {a.re - b.re, a.im - b.im};
}

template <typename T> GPU_INLINE complex<T> operator*(complex<T> a, complex<T> b) {
    return {fma(a.re, b.re, -(a.im * b.im)), fma(a.re, b.im, a.im * b.re)};
}

template <typename T> GPU_INLINE complex<T> times_i(complex<T> a) {
    return {-a.im, a.re};
}

template <typename T> GPU_INLINE complex<T> add_scaled(complex<T> a, T scale, complex<T> b) {
    return {fma(scale, b.re, a.re), fma(scale, b.im, a.im)};
}

GPU_INLINE complex<float> look_up(const complex<float> *entry) {
    float2 value = __ldg((const float2 *)entry);
    return {value.x, value.y};
}

GPU_INLINE complex<double> look_up(const complex<double> *entry) {
    double2 value = __ldg((const double2 *)entry);
    return {value.x, value.y};
}

/* exp(-2 pi i power / radix), for a power below half of the radix. Both are known when compiling.
 */
template <typename T> GPU_INLINE complex<T> root_of_unity(int power, int radix) {
    constexpr double sin_60 = 0.86602540378443864676;
    constexpr double cos_22 = 0.92387953251128675613, sin_22 = 0.38268343236508977173; /* 22.5. */
    switch (1680 * power / radix) {
    case 1680 / 16:
        return {T(cos_22), T(-sin_22)};
    case 1680 * 3 / 16:
        return {T(sin_22), T(-cos_22)};
    case 1680 * 5 / 16:
        return {T(-sin_22), T(-cos_22)};
    case 1680 * 7 / 16:
        return {T(-cos_22), T(-sin_22)};
    case 1680 / 8:
        return {T(M_SQRT1_2), T(-M_SQRT1_2)};
    case 1680 / 7:
        return {T(0.62348980185873353053), T(-0.78183148246802980871)};
    case 1680 / 6:
        return {T(0.5), T(-sin_60)};
    case 1680 / 5:
        return {T(0.30901699437494742410), T(-0.95105651629515357212)};
    case 1680 * 2 / 7:
        return {T(-0.22252093395631440429), T(-0.97492791218182360702)};
    case 1680 / 3:
        return {T(-0.5), T(-sin_60)};
    case 1680 * 3 / 8:
        return {T(-M_SQRT1_2), T(-M_SQRT1_2)};
    case 1680 * 2 / 5:
        return {T(-0.80901699437494742410), T(-0.58778525229247312917)};
    default: /* Three sevenths. */
        return {T(-0.90096886790241912624), T(-0.43388373911755812048)};
    }
}

/* A forward transform in registers. */
template <int radix, typename T> GPU_INLINE void butterfly(complex<T> (&x)[radix]) {
    constexpr int half = radix / 2;
    if constexpr (radix % 2 == 0) {
        complex<T> even[half], odd[half];
#pragma unroll
        for (int q = 0; q < half; q++) {
            even[q] = x[2 * q];
            odd[q] = x[2 * q + 1];
        }
        butterfly(even);
        butterfly(odd);
#pragma unroll
        for (int k = 0; k < half; k++) {
            complex<T> turned = k == 0           ? odd[k]
                                : 4 * k == radix ? complex<T>{odd[k].im, -odd[k].re}
                                                 : odd[k] * root_of_unity<T>(k, radix);
            x[k] = even[k] + turned;
            x[k + half] = even[k] - turned;
        }
    } else if constexpr (radix > 1) {
        complex<T> first = x[0], sums[half + 1], differences[half + 1];
#pragma unroll
        for (int q = 1; q <= half; q++) {
            sums[q] = x[q] + x[radix - q];
            differences[q] = x[q] - x[radix - q];
            x[0] = x[0] + sums[q];
        }
#pragma unroll
        for (int k = 1; k <= half; k++) {
            complex<T> cosines = first, sines = {0, 0};
#pragma unroll
            for (int q = 1; q <= half; q++) {
                int power = q * k % radix;
                complex<T> root = root_of_unity<T>(power > half ? radix - power : power, radix);
                cosines = add_scaled(cosines, root.re, sums[q]);
                sines = add_scaled(sines, power > half ? -root.im : root.im, differences[q]);
            }
            x[k] = cosines + times_i(sines);
            x[radix - k] = cosines - times_i(sines);
        }
    }
}

} // namespace fourier

#endif
