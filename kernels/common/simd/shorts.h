/* Vectors of signed 16-bit lanes. */
#ifndef GPUD_SIMD_SHORTS_H
#define GPUD_SIMD_SHORTS_H

#include "kernels/common/simd/simd.h"

enum { SHORT_LANES = SIMD_BYTES / 2 };

typedef int16_t vi16 __attribute__((vector_size(SIMD_BYTES)));
SIMD_DEFINE_BASICS(vi16, int16_t)

SIMD_INLINE vi16 vi16_min(vi16 a, vi16 b) {
#ifdef SIMD_X86
    return (vi16)SIMD_X86(min_epi16)((vbits)a, (vbits)b);
#else
    return vminq_s16(a, b);
#endif
}

SIMD_INLINE vi16 vi16_max(vi16 a, vi16 b) {
#ifdef SIMD_X86
    return (vi16)SIMD_X86(max_epi16)((vbits)a, (vbits)b);
#else
    return vmaxq_s16(a, b);
#endif
}

SIMD_INLINE bool vi16_any_above(vi16 v, vi16 limit) {
#if SIMD_BYTES == 64
    return _mm512_cmpgt_epi16_mask((vbits)v, (vbits)limit) != 0;
#elif defined(SIMD_X86)
    return SIMD_X86(movemask_epi8)((vbits)(v > limit)) != 0;
#else
    return vmaxvq_u16((vu16)(v > limit)) != 0;
#endif
}

/* Writes SHORT_LANES elements. No lane may be negative. */
SIMD_INLINE void vi16_store_widened(int32_t *to, vi16 v) {
#if SIMD_BYTES == 64
    vi32_store(to, (vi32)_mm512_cvtepu16_epi32(_mm512_castsi512_si256((vbits)v)));
    vi32_store(to + LANES, (vi32)_mm512_cvtepu16_epi32(_mm512_extracti64x4_epi64((vbits)v, 1)));
#elif SIMD_BYTES == 32
    vi32_store(to, (vi32)_mm256_cvtepu16_epi32(_mm256_castsi256_si128((vbits)v)));
    vi32_store(to + LANES, (vi32)_mm256_cvtepu16_epi32(_mm256_extracti128_si256((vbits)v, 1)));
#else
    vi32_store(to, (vi32)__builtin_shufflevector(v, (vi16){0}, 0, 8, 1, 9, 2, 10, 3, 11));
    vi32_store(to + LANES, (vi32)__builtin_shufflevector(v, (vi16){0}, 4, 12, 5, 13, 6, 14, 7, 15));
#endif
}

#endif
