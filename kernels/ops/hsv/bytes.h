/* Shifting, widening and narrowing the bytes of vectors. A "block" is 16 bytes of a vector. */
#ifndef GPUD_HSV_BYTES_H
#define GPUD_HSV_BYTES_H

#include "kernels/common/simd/gather.h"

/* NOLINTNEXTLINE(bugprone-macro-parentheses): `i` is a name. */
#define UNROLLED(i, count) _Pragma("GCC unroll 4") for (int i = 0; i < (count); i++)

/* Three consecutive vectors of a row; the middle one is at `at`. */
struct window {
    const uint8_t *at;
    vu8 before, middle, after;
};

#if SIMD_BYTES > 16
/* The vector that starts `blocks` blocks into `low`, and goes on into `high`. */
#if SIMD_BYTES == 64
#define JOIN_BLOCKS(low, high, blocks) \
    _mm512_alignr_epi64((vbits)(high), (vbits)(low), 2 * (blocks))
#else
#define JOIN_BLOCKS(low, high, blocks) _mm256_permute2x128_si256((vbits)(low), (vbits)(high), 0x21)
#endif

#define SHIFT_CASES(bytes)                                                     \
    case bytes:                                                                \
        return (vu8)SIMD_X86(alignr_epi8)(ahead, (vbits)window.middle, bytes); \
    case -(bytes):                                                             \
        return (vu8)SIMD_X86(alignr_epi8)((vbits)window.middle, behind, 16 - (bytes))
#endif

/* The vector at window.at + `offset`, a constant power of two from 2 to 16 or its negative. Wide
 * loads that straddle cache lines would halve the rate at which lines come in from memory. */
SIMD_INLINE vu8 window_shifted(struct window window, int offset) {
#if SIMD_BYTES > 16
    vbits behind = JOIN_BLOCKS(window.before, window.middle, BLOCKS - 1);
    vbits ahead = JOIN_BLOCKS(window.middle, window.after, 1);
    switch (offset) {
        SHIFT_CASES(2);
        SHIFT_CASES(4);
        SHIFT_CASES(8);
    default:
        return (vu8)(offset < 0 ? behind : ahead);
    }
#else
    return vu8_load(window.at + offset);
#endif
}

/* Each byte of the mask is all ones or 0. With AVX2, vi32_select() would be three instructions. */
SIMD_INLINE vu8 select_bytes(vu8 mask, vu8 yes, vu8 no) {
#if SIMD_BYTES == 32
    return (vu8)_mm256_blendv_epi8((vbits)no, (vbits)yes, (vbits)mask);
#else
    return (vu8)vi32_select((vi32)mask, (vi32)yes, (vi32)no);
#endif
}

#if SIMD_BYTES == 16
/* Bytes 4 `quarter` to 4 `quarter` + 3. `quarter` must be a constant. */
SIMD_INLINE vi32 widen_quarter(vu8 bytes, int quarter) {
#ifdef SIMD_X86
    vbits zero = {0};
    vbits half =
        quarter < 2 ? _mm_unpacklo_epi8((vbits)bytes, zero) : _mm_unpackhi_epi8((vbits)bytes, zero);
    return (vi32)(quarter % 2 ? _mm_unpackhi_epi16(half, zero) : _mm_unpacklo_epi16(half, zero));
#else
    uint16x8_t half = quarter < 2 ? vmovl_u8(vget_low_u8(bytes)) : vmovl_high_u8(bytes);
    return (vi32)(quarter % 2 ? vmovl_high_u16(half) : vmovl_u16(vget_low_u16(half)));
#endif
}
#endif

/* Clamps to 0..255. Each block takes its four quarters from that block of the four vectors. */
SIMD_INLINE vu8 narrow_quarters(const vi32 quarters[4]) {
#ifdef SIMD_X86
    return (vu8)SIMD_X86(packus_epi16)(
        SIMD_X86(packs_epi32)((vbits)quarters[0], (vbits)quarters[1]),
        SIMD_X86(packs_epi32)((vbits)quarters[2], (vbits)quarters[3]));
#else
    int16x8_t low = vqmovn_high_s32(vqmovn_s32(quarters[0]), quarters[1]);
    int16x8_t high = vqmovn_high_s32(vqmovn_s32(quarters[2]), quarters[3]);
    return vqmovun_high_s16(vqmovun_s16(low), high);
#endif
}

/* The first or the second LANES of a vector of f16. */
SIMD_INLINE vf32 widen_halves(vu8 halves, int second) {
#if SIMD_BYTES == 64
    return _mm512_cvtph_ps(second ? _mm512_extracti64x4_epi64((vbits)halves, 1)
                                  : _mm512_castsi512_si256((vbits)halves));
#elif SIMD_BYTES == 32
    return _mm256_cvtph_ps(second ? _mm256_extracti128_si256((vbits)halves, 1)
                                  : _mm256_castsi256_si128((vbits)halves));
#else
    uint16_t elements[2 * LANES];
    vu16_store(elements, (vu16)halves);
    return vf32_load_half(elements + second * LANES);
#endif
}

/* The reverse. Joining the two in memory would stall the load that follows. */
SIMD_INLINE vu8 narrow_halves(const vf32 floats[2]) {
#if SIMD_BYTES == 64
    return (vu8)_mm512_inserti64x4(
        _mm512_castsi256_si512(_mm512_cvtps_ph(floats[0], _MM_FROUND_TO_NEAREST_INT)),
        _mm512_cvtps_ph(floats[1], _MM_FROUND_TO_NEAREST_INT), 1);
#elif SIMD_BYTES == 32
    return (vu8)_mm256_set_m128i(_mm256_cvtps_ph(floats[1], _MM_FROUND_TO_NEAREST_INT),
                                 _mm256_cvtps_ph(floats[0], _MM_FROUND_TO_NEAREST_INT));
#else
    uint16_t elements[2 * LANES];
    vf32_store_half(elements, floats[0]);
    vf32_store_half(elements + LANES, floats[1]);
    return (vu8)vu16_load(elements);
#endif
}

#endif
