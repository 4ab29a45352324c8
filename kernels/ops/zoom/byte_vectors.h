/* The instructions on bytes and on pairs of 16 bits that resizing needs. */
#ifndef GPUD_ZOOM_BYTE_VECTORS_H
#define GPUD_ZOOM_BYTE_VECTORS_H

#include "kernels/common/simd/simd.h"

/* Adds up the products of the two signed halves of each lane. */
SIMD_INLINE vu32 weigh_pairs(vu32 pixels, uint32_t weights) {
#ifdef SIMD_X86
    return (vu32)SIMD_X86(madd_epi16)((vbits)pixels, (vbits)vu32_splat(weights));
#else
    return (pixels & 0xffff) * (uint32_t)(int16_t)weights +
           (pixels >> 16) * (uint32_t)(int16_t)(weights >> 16);
#endif
}

/* Saturates four vectors to bytes. Each 16 bytes take four lanes of each vector in turn. */
SIMD_INLINE vu8 packed(const vu32 *values) {
#ifdef SIMD_X86
    return (vu8)SIMD_X86(packus_epi16)(SIMD_X86(packs_epi32)((vbits)values[0], (vbits)values[1]),
                                       SIMD_X86(packs_epi32)((vbits)values[2], (vbits)values[3]));
#else
    int16x8_t first = vcombine_s16(vqmovn_s32((vi32)values[0]), vqmovn_s32((vi32)values[1]));
    int16x8_t second = vcombine_s16(vqmovn_s32((vi32)values[2]), vqmovn_s32((vi32)values[3]));
    return vcombine_u8(vqmovun_s16(first), vqmovun_s16(second));
#endif
}

/* Within each 16 bytes, the lower or upper 8 of `a` and of `b` take turns. */
SIMD_INLINE vu8 interleaved(vu8 a, vu8 b, int is_upper) {
#ifdef SIMD_X86
    return (vu8)(is_upper ? SIMD_X86(unpackhi_epi8)((vbits)a, (vbits)b)
                          : SIMD_X86(unpacklo_epi8)((vbits)a, (vbits)b));
#else
    return is_upper ? vzip2q_u8(a, b) : vzip1q_u8(a, b);
#endif
}

/* Reorders each 16 bytes by the indices in `order`. */
SIMD_INLINE vu8 shuffled(vu8 bytes, vu8 order) {
#if SIMD_BYTES > 16
    return (vu8)SIMD_X86(shuffle_epi8)((vbits)bytes, (vbits)order);
#elif defined(SIMD_X86)
    vu8 result = {0};
    for (int i = 0; i < 16; i++)
        result[i] = bytes[order[i] & 15];
    return result;
#else
    return vqtbl1q_u8(bytes, order);
#endif
}

/* 16 bytes of every fourth row. */
SIMD_INLINE vu8 load_blocks(const uint8_t *from, int64_t stride) {
#if SIMD_BYTES == 16
    (void)stride;
    return vu8_load(from);
#else
    __m256i half = _mm256_castsi128_si256(_mm_loadu_si128((const void *)from));
    half = _mm256_inserti128_si256(half, _mm_loadu_si128((const void *)(from + 4 * stride)), 1);
#if SIMD_BYTES == 32
    return (vu8)half;
#else
    __m512i whole = _mm512_castsi256_si512(half);
    whole = _mm512_inserti32x4(whole, _mm_loadu_si128((const void *)(from + 8 * stride)), 2);
    return (vu8)_mm512_inserti32x4(whole, _mm_loadu_si128((const void *)(from + 12 * stride)), 3);
#endif
#endif
}

#endif
