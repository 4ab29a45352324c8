/* The formulas of tail.h on vectors. cpu.c includes this once for each precision, with
 *
 *     REAL, VECTOR, MASK   the types of an element, a vector and a comparison's result
 *     V(name)              the vector layer's name for a function, such as vf32_name
 *     OF_PRECISION(NAME)   the name of a constant in tail.h, such as NAME_F32
 *
 * Products are ordered so that, with fused multiply-adds, a tiny a^2 is never rounded by itself:
 * it could be subnormal, which is slow. */
#include "kernels/common/simd/maths.h"
#include "kernels/ops/gelu/tail.h"

#define CONSTANT(value) V(splat)((REAL)(value))

/* In the tanh form, the exponent over a. */
SIMD_INLINE VECTOR V(tanh_rate)(VECTOR a) {
    return V(fma)(a * CONSTANT(-M_LOG2E * GELU_TANH_CUBIC), a,
                  CONSTANT(-M_LOG2E * GELU_TANH_LINEAR));
}

/* The power of two that gives e. */
SIMD_INLINE VECTOR V(exponent)(VECTOR a, bool approximate) {
    return approximate ? a * V(tanh_rate)(a) : V(fma)(a * CONSTANT(-M_LOG2E / 2), a, CONSTANT(-1));
}

SIMD_INLINE VECTOR V(erfcx)(VECTOR a) {
    static const REAL numerator[] = {OF_PRECISION(GELU_ERFCX_NUMERATOR)};
    static const REAL denominator[] = {OF_PRECISION(GELU_ERFCX_DENOMINATOR)};
    return V(polynomial)(a, numerator, sizeof numerator / sizeof *numerator) /
           V(polynomial)(a, denominator, sizeof denominator / sizeof *denominator);
}

SIMD_INLINE VECTOR V(tail_q)(VECTOR a, VECTOR e, bool approximate) {
    return approximate ? e / (1 + e) : e * V(erfcx)(a);
}

SIMD_INLINE VECTOR V(tail_d)(VECTOR a, VECTOR e, bool approximate) {
    if (!approximate)
        return e * V(fma)(a, CONSTANT(-GELU_SQRT_2_OVER_PI), V(erfcx)(a));
    /* TANH_LINEAR + 3 TANH_CUBIC a^2, from the rate that is at hand. */
    VECTOR steepness =
        V(fma)(V(tanh_rate)(a), CONSTANT(-3 * M_LN2), CONSTANT(-2 * GELU_TANH_LINEAR));
    VECTOR q = V(tail_q)(a, e, true);
    return q * V(fma)(q - 1, a * steepness, CONSTANT(1));
}

/* Replaces each of the WAYS vectors with gelu of it, or with the derivative there. */
SIMD_INLINE void V(gelu)(VECTOR *x, bool approximate, bool derivative) {
    REAL end = approximate ? OF_PRECISION(GELU_TANH_END) : OF_PRECISION(GELU_EXACT_END);
    MASK within[WAYS];
    VECTOR a[WAYS], e[WAYS];
    FOR_EACH_WAY(i) {
        within[i] = ~(MASK)(V(abs)(x[i]) >= end);        /* NaN counts as within, and so spreads. */
        a[i] = (VECTOR)((MASK)V(abs)(x[i]) & within[i]); /* 0 beyond, which makes a q 0. */
        e[i] = V(exponent)(a[i], approximate);
    }
    FOR_EACH_WAY(i) {
        e[i] = V(exp2)(e[i]);
    }
    FOR_EACH_WAY(i) {
        if (derivative) {
            VECTOR d = (VECTOR)((MASK)V(tail_d)(a[i], e[i], approximate) & within[i]);
            x[i] = V(select)((MASK)(x[i] < 0), d, 1 - d);
        } else { /* With -0, a result of zero has the sign of x. */
            x[i] = V(fma)(-a[i], V(tail_q)(a[i], e[i], approximate), V(max)(CONSTANT(-0.0), x[i]));
        }
    }
}

#undef CONSTANT
#undef REAL
#undef VECTOR
#undef MASK
#undef V
#undef OF_PRECISION
