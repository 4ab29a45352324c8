/* Vectors of one precision, for a header that is compiled once for float and once for double.
 * Define REAL_BYTES as 4 or 8 first. VREAL(load) is then vf32_load or vf64_load, and so on. */
#ifndef GPUD_SIMD_REAL_H
#define GPUD_SIMD_REAL_H

#include "kernels/common/simd/simd.h"

#if REAL_BYTES == 4
typedef float real;
typedef vf32 reals;
typedef vi32 real_mask;
#define REAL_DTYPE GPUD_F32
#define VREAL(name) vf32_##name
#else
typedef double real;
typedef vf64 reals;
typedef vi64 real_mask;
#define REAL_DTYPE GPUD_F64
#define VREAL(name) vf64_##name
#endif

enum { REAL_LANES = SIMD_BYTES / REAL_BYTES };

SIMD_INLINE uint32_t vf32_mask_bits(vi32 mask) {
    return vi32_mask_bits(mask);
}

SIMD_INLINE uint32_t vf64_mask_bits(vi64 mask) {
#if SIMD_BYTES == 64
    return _mm512_movepi64_mask((vbits)mask);
#elif defined(SIMD_X86)
    return (uint32_t)SIMD_X86(movemask_pd)((vf64)mask);
#else
    return (uint32_t)((mask[0] < 0) | (mask[1] < 0) << 1);
#endif
}

/* On SSE2 it is exact only below 2^51. */
SIMD_INLINE vf64 vf64_floor(vf64 v) {
#if SIMD_BYTES > 16
    return SIMD_X86(floor_pd)(v);
#elif defined(SIMD_X86)
    vf64 nearest = v + 0x1.8p52 - 0x1.8p52;
    return nearest - (vf64)((vi64)(nearest > v) & (vi64)vf64_splat(1));
#else
    return vrndmq_f64(v);
#endif
}

/* Toward zero, into the first lanes. NaN and values out of range give a negative number or
 * INT32_MAX. */
SIMD_INLINE vi32 vf32_to_indices(vf32 v) {
#ifdef SIMD_X86
    return vi32_truncate(v);
#else
    return vi32_truncate(vf32_max(v, vf32_splat(-1)));
#endif
}

SIMD_INLINE vi32 vf64_to_indices(vf64 v) {
#if SIMD_BYTES == 64
    return (vi32)_mm512_zextsi256_si512(_mm512_cvttpd_epi32(v));
#elif SIMD_BYTES == 32
    return (vi32)_mm256_zextsi128_si256(_mm256_cvttpd_epi32(v));
#elif defined(SIMD_X86)
    return (vi32)_mm_cvttpd_epi32(v);
#else
    return vcombine_s32(vqmovn_s64(vcvtq_s64_f64(vf64_max(v, vf64_splat(-1)))), vdup_n_s32(0));
#endif
}

/* DOUBLE_LANES floats, widened. */
SIMD_INLINE vf64 vf64_load_floats(const float *from) {
#if SIMD_BYTES == 64
    return _mm512_cvtps_pd(_mm256_loadu_ps(from));
#elif SIMD_BYTES == 32
    return _mm256_cvtps_pd(_mm_loadu_ps(from));
#else
    return (vf64){from[0], from[1]};
#endif
}

/* The lanes of `low` and then those of `high`, rounded. */
SIMD_INLINE vf32 vf32_narrow(vf64 low, vf64 high) {
#if SIMD_BYTES == 64
    return _mm512_insertf32x8(_mm512_castps256_ps512(_mm512_cvtpd_ps(low)), _mm512_cvtpd_ps(high),
                              1);
#elif SIMD_BYTES == 32
    return _mm256_set_m128(_mm256_cvtpd_ps(high), _mm256_cvtpd_ps(low));
#else
    return (vf32){(float)low[0], (float)low[1], (float)high[0], (float)high[1]};
#endif
}

#endif
