/* The elementary functions on vectors. cpu_functions.c includes this once for each precision.
 *
 * A formula covers the usual arguments, and sets the sign bit of `*rare` in the other lanes, which
 * then go to the C library. No lane's result depends on another's argument. The polynomials are
 * Taylor's. docs/reference/fused.md states the accuracy. */

#define VECTOR ISA_PASTE(NAME(vector), t)
#define MASK ISA_PASTE(NAME(mask), t)
#define UNSIGNED ISA_PASTE(NAME(unsigned), t)
#if BITS == 32
#define V(name) vf32_##name
typedef vf32 VECTOR;
typedef vi32 MASK;
typedef vu32 UNSIGNED;
#else
#define V(name) vf64_##name
typedef vf64 VECTOR;
typedef vi64 MASK;
typedef vu64 UNSIGNED;
#endif

#define WIDTH (SIMD_BYTES * 8 / BITS)
#define BIAS BY_PRECISION(127, 1023)
#define SIGN ((MASK)V(splat)(-0.0f))
#define LEAST_NORMAL BY_PRECISION(0x1p-126f, 0x1p-1022)
#define ALL_WHOLE BY_PRECISION(0x1p23f, 0x1p52) /* From here on, every float is an integer. */
#define SHIFTER (ALL_WHOLE * 3 / 2) /* Adding this rounds to an integer, kept in the low bits. */
#define LOG2_E ((REAL)1.4426950408889634)
/* The high part is so short that its product with any exponent is exact. */
#define LN2_HIGH BY_PRECISION(0x1.62e4p-1f, 0x1.62e42feep-1)
#define LN2_LOW BY_PRECISION(0x1.7f7d1cp-20f, 0x1.a39ef35793c76p-33)
#define FMA(a, b, c) V(fma)(a, V(splat)(b), c) /* `b` is a scalar. */
#define FORMULA(name)                                                              \
    SIMD_INLINE VECTOR NAME(name##_of)(VECTOR x, __attribute__((unused)) VECTOR y, \
                                       __attribute__((unused)) MASK * rare)

SIMD_INLINE bool NAME(has_sign_bit)(MASK mask) {
    return vi32_mask_bits((vi32)mask) & BY_PRECISION(0xffff, 0xaaaa);
}

/* Negative unless `x` is from +0 to `most`. Floats of one sign are ordered as their bits are. */
SIMD_INLINE MASK NAME(exceeds)(VECTOR x, REAL most) {
    return (MASK)(((UNSIGNED)V(splat)(most) - (UNSIGNED)x) | (UNSIGNED)x);
}

SIMD_INLINE VECTOR NAME(with_sign)(VECTOR magnitude, VECTOR x) {
    return (VECTOR)((MASK)V(abs)(magnitude) | ((MASK)x & SIGN));
}

/* a b - product, exactly, where `product` is close to a b. */
SIMD_INLINE VECTOR NAME(product_error)(VECTOR a, VECTOR b, VECTOR product) {
    if (HAS_FMA)
        return V(fma)(a, b, -product);
    const int dropped = MANTISSA_BITS / 2 + 1;
    VECTOR a_high = (VECTOR)((UNSIGNED)a >> dropped << dropped), a_low = a - a_high;
    VECTOR b_high = (VECTOR)((UNSIGNED)b >> dropped << dropped), b_low = b - b_high;
    return a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low;
}

FORMULA(rint) {
    VECTOR magnitude = V(abs)(x);
    VECTOR shifter = (VECTOR)((MASK)(magnitude < ALL_WHOLE) & (MASK)V(splat)(ALL_WHOLE));
    return NAME(with_sign)(magnitude + shifter - shifter, x);
}

FORMULA(floor) {
    VECTOR near = NAME(rint_of)(x, y, rare);
    return near - (VECTOR)((MASK)(near > x) & (MASK)V(splat)(1));
}

FORMULA(ceil) {
    return -NAME(floor_of)(-x, y, rare);
}

FORMULA(trunc) {
    return NAME(with_sign)(NAME(floor_of)(V(abs)(x), y, rare), x);
}

FORMULA(hypot) {
    VECTOR sum = V(fma)(x, x, y * y);
    *rare = NAME(exceeds)(sum - LEAST_NORMAL * ALL_WHOLE, BY_PRECISION(0x1p127f, 0x1p1023));
    if (NAME(has_sign_bit)(*rare))
        *rare &= (MASK)(V(abs)(x) + V(abs)(y) != 0);
    return V(sqrt)(sum);
}

/* e^r - 1, for |r| up to about ln(2) / 2. */
SIMD_INLINE VECTOR NAME(small_expm1)(VECTOR r) {
    static const REAL terms[] = {1 / 2.0,       1 / 6.0,        1 / 24.0,        1 / 120.0,
                                 1 / 720.0,     1 / 5040.0,     1 / 40320.0,     1 / 362880.0,
                                 1 / 3628800.0, 1 / 39916800.0, 1 / 479001600.0, 1 / 6227020800.0};
    return V(fma)(V(polynomial)(r, terms, BY_PRECISION(6, 12)), r * r, r);
}

/* 2^n, of n + SHIFTER. It must be normal. */
SIMD_INLINE VECTOR NAME(power_of_two)(VECTOR shifted) {
    return (VECTOR)(((UNSIGNED)shifted + BIAS) << MANTISSA_BITS);
}

/* v 2^n, rounded once, even if 2^n is too large or small to be a float. */
SIMD_INLINE VECTOR NAME(scale)(VECTOR v, VECTOR n) {
#if SIMD_BYTES == 64 && BITS == 32
    return _mm512_scalef_ps(v, n);
#elif SIMD_BYTES == 64
    return _mm512_scalef_pd(v, n);
#else
    VECTOR half = FMA(n, 0.5f, V(splat)(SHIFTER));
    return v * NAME(power_of_two)(half) * NAME(power_of_two)(n - (half - SHIFTER) + SHIFTER);
#endif
}

/* NaN stays. */
SIMD_INLINE VECTOR NAME(clamp)(VECTOR x, REAL bound) {
    return V(min)(V(splat)(bound), V(max)(V(splat)(-bound), x));
}

FORMULA(exp) {
    x = NAME(clamp)(x, BY_PRECISION(120, 800));
    VECTOR n = FMA(x, LOG2_E, V(splat)(SHIFTER)) - SHIFTER;
    return NAME(scale)(1 + NAME(small_expm1)(FMA(n, -LN2_LOW, FMA(n, -LN2_HIGH, x))), n);
}

FORMULA(exp2) {
    x = NAME(clamp)(x, BY_PRECISION(170, 1150));
    VECTOR n = x + SHIFTER - SHIFTER;
    return NAME(scale)(1 + NAME(small_expm1)((x - n) * (REAL)0.69314718055994531), n);
}

FORMULA(expm1) {
    VECTOR bounded = V(max)(V(splat)(-40), x);
    *rare = (MASK)(x > BY_PRECISION(87, 708));
    VECTOR shifted = FMA(bounded, LOG2_E, V(splat)(SHIFTER)), n = shifted - SHIFTER;
    VECTOR power = NAME(power_of_two)(shifted), r = FMA(n, -LN2_LOW, FMA(n, -LN2_HIGH, bounded));
    return NAME(with_sign)(V(fma)(power, NAME(small_expm1)(r), power - 1), x);
}

FORMULA(tanh) {
    MASK never;
    VECTOR e = NAME(expm1_of)(2 * V(min)(V(splat)(20), V(abs)(x)), y, &never);
    return NAME(with_sign)(e / (e + 2), x);
}

/* x = 2^exponent m, with m from sqrt(1/2) to sqrt(2), for a normal x above 0. Returns m. */
SIMD_INLINE VECTOR NAME(split)(VECTOR x, VECTOR *exponent) {
    UNSIGNED one = (UNSIGNED)V(splat)(1), least = (UNSIGNED)V(splat)((REAL)0.70710678118654752);
    UNSIGNED biased = ((UNSIGNED)x + (one - least)) >> MANTISSA_BITS;
    *exponent = (VECTOR)(biased | (UNSIGNED)V(splat)(ALL_WHOLE)) - (ALL_WHOLE + BIAS);
    return (VECTOR)((UNSIGNED)x + one - (biased << MANTISSA_BITS));
}

/* log(m) = 2 atanh(s) = 2 s + s^3 P(s^2), where s = (m - 1) / (m + 1). This is P. */
SIMD_INLINE VECTOR NAME(log_series)(VECTOR square, int extra_terms) {
    static const REAL terms[] = {2 / 3.0,  2 / 5.0,  2 / 7.0,  2 / 9.0,  2 / 11.0, 2 / 13.0,
                                 2 / 15.0, 2 / 17.0, 2 / 19.0, 2 / 21.0, 2 / 23.0};
    return V(polynomial)(square, terms, BY_PRECISION(4, 10) + extra_terms);
}

SIMD_INLINE MASK NAME(is_not_normal)(VECTOR x) {
    return NAME(exceeds)((VECTOR)((UNSIGNED)x - (UNSIGNED)V(splat)(LEAST_NORMAL)),
                         BY_PRECISION(0x1p126f, 0x1p1022));
}

/* log(x) + extra, times a factor, where log(2) times that factor is high + low. With f = m - 1,
 * 2 s = f - s f, which keeps the error of s out of the largest term. */
SIMD_INLINE VECTOR NAME(logarithm)(VECTOR x, VECTOR extra, REAL factor, REAL high, REAL low,
                                   MASK *rare) {
    VECTOR exponent, f = NAME(split)(x, &exponent) - 1, s = f / (f + 2), square = s * s;
    VECTOR rest = V(fma)(s, V(fma)(square, NAME(log_series)(square, 0), -f), extra);
    VECTOR result = FMA(exponent, high, FMA(f, factor, FMA(exponent, low, rest * factor)));
    *rare = NAME(is_not_normal)(x);
    if (!NAME(has_sign_bit)(*rare))
        return result;
    *rare &= (MASK)(x != 0);
    return V(select)((MASK)(x == 0), V(splat)(-INFINITY), result);
}

FORMULA(log) {
    return NAME(logarithm)(x, V(splat)(0), 1, LN2_HIGH, LN2_LOW, rare);
}

FORMULA(log2) {
    return NAME(logarithm)(x, V(splat)(0), LOG2_E, 1, 0, rare);
}

FORMULA(log10) {
    return NAME(logarithm)(x, V(splat)(0), (REAL)0.43429448190325183, 0x1.344p-2f,
                           (REAL)4.6050389811952137e-6, rare);
}

FORMULA(log1p) {
    VECTOR sum = x + 1, lost = V(min)(x, V(splat)(1)) - (sum - V(max)(x, V(splat)(1)));
    return NAME(with_sign)(NAME(logarithm)(sum, lost / sum, 1, LN2_HIGH, LN2_LOW, rare), x);
}

/* A power is exp(y log |x|). The exponent's error becomes the result's, so the logarithm is kept as
 * high + low, where `tail` is a part of `low`. */
struct NAME(long_logarithm) {
    VECTOR high, low, tail;
};

SIMD_INLINE struct NAME(long_logarithm) NAME(long_logarithm_of)(VECTOR x) {
    VECTOR exponent, m = NAME(split)(V(abs)(x), &exponent);
    VECTOR f = m - 1, sum = m + 1, inverse = 1 / sum, s = f * inverse, square = s * s;
    VECTOR s_low = V(fma)(s, sum - 1 - m, -NAME(product_error)(s, sum, f)) * inverse;
    VECTOR tail = s * square * NAME(log_series)(square, 1), whole = exponent * LN2_HIGH;
    VECTOR log_high = FMA(s, 2, whole);
    VECTOR log_low = FMA(s, 2, whole - log_high) + FMA(s_low, 2, FMA(exponent, LN2_LOW, tail));
    return (struct NAME(long_logarithm)){log_high, log_low, tail};
}

SIMD_INLINE VECTOR NAME(power_from)(struct NAME(long_logarithm) log, VECTOR x, VECTOR y,
                                    MASK *rare) {
    VECTOR high = y * log.high, low = V(fma)(y, log.low, NAME(product_error)(y, log.high, high));
    VECTOR both = high + low, shifted = FMA(both, LOG2_E, V(splat)(SHIFTER)), n = shifted - SHIFTER;
    VECTOR r = FMA(n, -LN2_HIGH, high) + FMA(n, -LN2_LOW, low);
    VECTOR result = (1 + NAME(small_expm1)(r)) * NAME(power_of_two)(shifted);

    /* The tail has only one float's precision, which a large y would expose. */
    MASK is_hard = NAME(exceeds)(V(abs)(both), BY_PRECISION(87, 708)) |
                   NAME(exceeds)(V(abs)(y * log.tail), 0.0625f);
    *rare = is_hard | NAME(is_not_normal)(x);
    if (!NAME(has_sign_bit)(*rare))
        return result;
    MASK is_zero = (MASK)(x == 0) & (MASK)(y > 0);
    VECTOR rounded = V(abs)(y) + ALL_WHOLE;
    MASK is_whole = (MASK)(rounded - ALL_WHOLE == V(abs)(y)) & (MASK)(rounded < 2 * ALL_WHOLE);
    *rare = ((is_hard | NAME(is_not_normal)(V(abs)(x))) & ~is_zero) | ((MASK)x & ~is_whole);
    return (VECTOR)(((MASK)result & ~is_zero) |
                    ((MASK)x & (MASK)((UNSIGNED)rounded << (BITS - 1))));
}

/* sin(x + quarters pi / 2). Cody and Waite's reduction has two short parts of pi / 2, whose
 * multiples are exact. Very near a multiple of pi / 2, its three parts are too few. */
SIMD_INLINE VECTOR NAME(sine)(VECTOR x, int quarters, MASK *rare) {
    static const REAL sines[] = {-1 / 6.0,          1 / 120.0,         -1 / 5040.0,
                                 1 / 362880.0,      -1 / 39916800.0,   1 / 6227020800.0,
                                 -1 / 1307674368e3, 1 / 355687428096e3};
    static const REAL cosines[] = {-1 / 2.0,           1 / 24.0,         -1 / 720.0,
                                   1 / 40320.0,        -1 / 3628800.0,   1 / 479001600.0,
                                   -1 / 87178291200.0, 1 / 20922789888e3};
    VECTOR shifted = FMA(x, (REAL)0.63661977236758134, V(splat)(SHIFTER)), n = shifted - SHIFTER;
    VECTOR r = FMA(n, BY_PRECISION(-0x1.92p+0f, -0x1.921fb548p+0), x);
    r = FMA(n, BY_PRECISION(-0x1.fb8p-12f, 0x1.de973dc8p-31), r);
    r = FMA(n, BY_PRECISION(0x1.5dde98p-23f, 0x1.9d9cceba3f91fp-62), r);
    *rare = NAME(exceeds)(V(abs)(x), BY_PRECISION(25000, 1e7)) |
            (MASK)FMA(V(abs)(n), BY_PRECISION(-0x1p-20f, -0x1p-56), V(abs)(r));
    VECTOR square = r * r;
    VECTOR sine = V(fma)(V(polynomial)(square, sines, BY_PRECISION(4, 8)), square * r, r);
    VECTOR cosine = V(fma)(V(polynomial)(square, cosines, BY_PRECISION(5, 8)), square, V(splat)(1));
    UNSIGNED quadrant = (UNSIGNED)shifted + quarters;
    VECTOR result = V(select)((MASK)(0 - (quadrant & 1)), cosine, sine);
    return (VECTOR)((UNSIGNED)result ^ quadrant >> 1 << (BITS - 1));
}

FORMULA(sin) {
    return (VECTOR)((MASK)NAME(sine)(V(abs)(x), 0, rare) ^ ((MASK)x & SIGN));
}

FORMULA(cos) {
    return NAME(sine)(x, 1, rare);
}

#include "kernels/ops/fused/cpu_formulas_derived.h"

/* Out of line, so that the loops need not save their vectors around a call that seldom comes. */
static __attribute__((noinline)) void NAME(redo_rare)(REAL *to, int opcode, struct slot x,
                                                      struct slot y, const MASK *rare,
                                                      int64_t start, int64_t end) {
    for (; start < end; start += WIDTH) {
        uint32_t bits = vi32_mask_bits((vi32)*rare++) & BY_PRECISION(0xffff, 0xaaaa);
        for (; bits; bits &= bits - 1) {
            int64_t i = start + __builtin_ctz(bits) / (BITS / 32);
            if (i < end)
                to[i] = NAME(fused_apply)(opcode, *BUNDLE_OF(REAL, x, i), *BUNDLE_OF(REAL, y, i));
        }
    }
}

/* Defines a loop for a formula of `x` and `y`, the vectors of number k in their span. `prepare` is
 * a statement that runs on a whole span first. It splits a long formula in two, since a CPU
 * overlaps only short chains of dependent instructions. */
#define DEFINE_SPLIT_FUNCTION(name, prepare, formula)                                           \
    static void NAME(name##_loop)(void *to, const struct fused_instruction *instruction,        \
                                  const struct slot *slots, int64_t count,                      \
                                  struct upcoming upcoming) {                                   \
        struct slot xs = slots[instruction->operands[0]], ys = slots[instruction->operands[1]]; \
        __attribute__((unused)) struct NAME(long_logarithm) prepared[SPAN / WIDTH];             \
        for (int64_t start = 0; start < count; start += SPAN) {                                 \
            int64_t end = lesser(start + SPAN, count);                                          \
            MASK rares[SPAN / WIDTH], any = {0};                                                \
            for (int64_t i = start, k = 0; i < end; i += WIDTH, k++) {                          \
                __attribute__((unused)) VECTOR x = V(load)(BUNDLE_OF(REAL, xs, i));             \
                prepare;                                                                        \
            }                                                                                   \
            for (int64_t i = start, k = 0; i < end; i += BUNDLE) {                              \
                const REAL *first = BUNDLE_OF(REAL, xs, i), *second = BUNDLE_OF(REAL, ys, i);   \
                prefetch_share(upcoming, i);                                                    \
                _Pragma("GCC unroll 1") for (int64_t at = 0, stop = lesser(BUNDLE, end - i);    \
                                             at < stop; at += WIDTH, k++) {                     \
                    VECTOR x = V(load)(first + at), y = V(load)(second + at);                   \
                    MASK rare = {0};                                                            \
                    V(store)((REAL *)to + i + at, formula);                                     \
                    any |= rares[k] = rare;                                                     \
                }                                                                               \
            }                                                                                   \
            if (NAME(has_sign_bit)(any))                                                        \
                NAME(redo_rare)(to, instruction->opcode, xs, ys, rares, start, end);            \
        }                                                                                       \
    }
#define SPAN (32 * WIDTH)
_Static_assert(SPAN % BUNDLE == 0, "Each span starts a bundle.");
#define DEFINE_FUNCTION(name) DEFINE_SPLIT_FUNCTION(name, , NAME(name##_of)(x, y, &rare))

DEFINE_FUNCTION(rint)
DEFINE_FUNCTION(floor)
DEFINE_FUNCTION(ceil)
DEFINE_FUNCTION(trunc)
DEFINE_FUNCTION(hypot)
DEFINE_FUNCTION(exp)
DEFINE_FUNCTION(exp2)
DEFINE_FUNCTION(expm1)
DEFINE_FUNCTION(tanh)
DEFINE_FUNCTION(log)
DEFINE_FUNCTION(log2)
DEFINE_FUNCTION(log10)
DEFINE_FUNCTION(log1p)
DEFINE_SPLIT_FUNCTION(pow, prepared[k] = NAME(long_logarithm_of)(x),
                      NAME(power_from)(prepared[k], x, y, &rare))
DEFINE_FUNCTION(sin)
DEFINE_FUNCTION(cos)
DEFINE_FUNCTION(sinh)
DEFINE_FUNCTION(cosh)
DEFINE_FUNCTION(tan)
DEFINE_FUNCTION(arctan2)
DEFINE_FUNCTION(arctan)
DEFINE_FUNCTION(arcsin)
DEFINE_FUNCTION(arccos)
DEFINE_FUNCTION(arcsinh)
DEFINE_FUNCTION(arccosh)
DEFINE_FUNCTION(arctanh)
DEFINE_FUNCTION(cbrt)
DEFINE_FUNCTION(fmod)
DEFINE_FUNCTION(remainder)
DEFINE_FUNCTION(floor_divide)

#undef V
#undef REAL
#undef BITS
#undef MANTISSA_BITS
#undef NAME
#undef BY_PRECISION
