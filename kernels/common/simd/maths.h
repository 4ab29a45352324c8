/* Elementary functions on the vectors of simd.h. */
#ifndef GPUD_SIMD_MATHS_H
#define GPUD_SIMD_MATHS_H

#include "kernels/common/simd/simd.h"

/* terms[0] + terms[1] x + terms[2] x^2 and so on. `count` should be a constant. */
SIMD_INLINE vf32 vf32_polynomial(vf32 x, const float *terms, int count) {
    vf32 sum = vf32_splat(terms[count - 1]);
#pragma GCC unroll 16
    for (int i = count - 2; i >= 0; i--)
        sum = vf32_fma(sum, x, vf32_splat(terms[i]));
    return sum;
}

SIMD_INLINE vf64 vf64_polynomial(vf64 x, const double *terms, int count) {
    vf64 sum = vf64_splat(terms[count - 1]);
#pragma GCC unroll 16
    for (int i = count - 2; i >= 0; i--)
        sum = vf64_fma(sum, x, vf64_splat(terms[i]));
    return sum;
}

/* 2^x for x from -126 to 127, with a relative error below 2^-22, and exact for integers. NaN gives
 * NaN; the caller keeps other values out. */
SIMD_INLINE vf32 vf32_exp2(vf32 x) {
    /* The least greatest relative error on -1/2 to 1/2. */
    static const float terms[] = {
        1, 0.693147f, 0.24022242f, 0.055507336f, 0.009671512f, 0.0013264726f};
#if SIMD_BYTES == 64
    vf32 fraction = _mm512_reduce_ps(x, _MM_FROUND_TO_NEAREST_INT);
    return _mm512_scalef_ps(vf32_polynomial(fraction, terms, 6), x - fraction);
#else
    /* Adding this rounds to an integer, and leaves it in the low bits as a biased exponent. */
    const float shifter = 0x1.8p23f + 127;
    vf32 shifted = x + shifter, fraction = x - (shifted - shifter);
    return vf32_polynomial(fraction, terms, 6) * (vf32)((vu32)shifted << 23);
#endif
}

/* Likewise for x from -1022 to 1023, with a relative error below 2^-51. */
SIMD_INLINE vf64 vf64_exp2(vf64 x) {
    static const double terms[] = {1.0,
                                   0.6931471805599492,
                                   0.240226506959091,
                                   0.05550410866448182,
                                   0.009618129107983087,
                                   0.00133335582257998,
                                   0.00015403529994301532,
                                   1.525265942798117e-05,
                                   1.3215653568558735e-06,
                                   1.0208322942639941e-07,
                                   7.038183989209932e-09};
    const double shifter = 0x1.8p52 + 1023;
    vf64 shifted = x + shifter, fraction = x - (shifted - shifter);
    return vf64_polynomial(fraction, terms, 11) * (vf64)((vu64)shifted << 52);
}

#endif
