/* Loads and stores of LANES 16-bit elements as floats. Every `dtype` must be a constant: float16,
 * bfloat16, int16 or uint16. */
#ifndef GPUD_SIMD_NARROW_H
#define GPUD_SIMD_NARROW_H

#include "kernels/common/simd/simd.h"

/* Zero-extended. */
SIMD_INLINE vi32 vi32_load_16(const void *from) {
#if SIMD_BYTES == 64
    return (vi32)_mm512_cvtepu16_epi32(_mm256_loadu_si256(from));
#elif SIMD_BYTES == 32
    return (vi32)_mm256_cvtepu16_epi32(_mm_loadu_si128(from));
#elif defined(SIMD_X86)
    return (vi32)_mm_unpacklo_epi16(_mm_loadl_epi64(from), (vbits){0});
#else
    return (vi32)vmovl_u16(vld1_u16(from));
#endif
}

/* The upper 16 bits of each lane. */
SIMD_INLINE void vi32_store_upper_16(void *to, vi32 v) {
    vbits lower = (vbits)(v >> 16);
#if SIMD_BYTES == 64
    _mm256_storeu_si256(to, _mm512_cvtepi32_epi16(lower));
#elif SIMD_BYTES == 32
    _mm_storeu_si128(
        to, _mm_packs_epi32(_mm256_castsi256_si128(lower), _mm256_extracti128_si256(lower, 1)));
#elif defined(SIMD_X86)
    _mm_storel_epi64(to, _mm_packs_epi32(lower, lower));
#else
    vst1_s16(to, vmovn_s32((vi32)lower));
#endif
}

/* The lower (0) or upper (1) 16 bits of each lane, as an element of any dtype but float16. */
SIMD_INLINE vf32 vf32_from_16(vi32 v, int upper, gpud_dtype dtype) {
    vu32 bits = upper ? (vu32)v : (vu32)v << 16;
    if (dtype == GPUD_BF16)
        return (vf32)(upper ? bits & 0xffff0000 : bits);
    if (dtype == GPUD_I16)
        return vf32_from_i32((vi32)bits >> 16);
    return vf32_from_i32(upper ? (vi32)(bits >> 16) : v & 0xffff);
}

/* The reverse, in the upper 16 bits; the lower ones are zero for an integer, and meaningless for a
 * bfloat16. That is rounded to nearest even. Every NaN becomes the same one, since which of two an
 * operation passes on is up to the compiler. An integer is truncated, and must be in range. */
SIMD_INLINE vi32 vf32_to_upper_16(vf32 v, gpud_dtype dtype) {
    if (dtype != GPUD_BF16)
        return (vi32)((vu32)vi32_truncate(v) << 16);
    vu32 bits = (vu32)v;
    vi32 is_number = v == v; /* NOLINT(misc-redundant-expression) */
    return ((vi32)(bits + 0x7fff + (bits >> 16 & 1)) & is_number) | (0x7fc00000 & ~is_number);
}

SIMD_INLINE vf32 vf32_load_16(const void *from, gpud_dtype dtype) {
    if (dtype == GPUD_U16)
        return vf32_from_i32(vi32_load_16(from));
    return dtype == GPUD_F16 ? vf32_load_half(from) : vf32_from_16(vi32_load_16(from), 0, dtype);
}

SIMD_INLINE void vf32_store_16(void *to, vf32 v, gpud_dtype dtype) {
    if (dtype == GPUD_F16)
        vf32_store_half(to, v);
    else
        vi32_store_upper_16(to, vf32_to_upper_16(v, dtype));
}

/* Two vectors as one of 16-bit elements, in which they take turns. */
SIMD_INLINE vi32 vf32_interleave_16(vf32 lower, vf32 upper, gpud_dtype dtype) {
    return (vi32)((vu32)vf32_to_upper_16(lower, dtype) >> 16 |
                  ((vu32)vf32_to_upper_16(upper, dtype) & 0xffff0000));
}

#endif
