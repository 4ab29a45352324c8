/* Vectors of pixels from scattered addresses, and the shuffles that take them apart and pack them.
 *
 * Plain loads merged in registers stand in for gather instructions, which are slower on AMD CPUs
 * and on Intel ones with recent microcode. A "block" is 16 bytes of a vector. Arguments that give a
 * size or a byte's position must be constants. */
#ifndef GPUD_SIMD_GATHER_H
#define GPUD_SIMD_GATHER_H

#include "kernels/common/simd/simd.h"

enum { BLOCKS = SIMD_BYTES / 16 };

/* For functions with many loads. Under ASan each inlined copy gets its own checks and stack slots,
 * and takes a second to compile. */
#ifdef __SANITIZE_ADDRESS__
#define SIMD_INLINE_BULKY static __attribute__((noinline, unused))
#else
#define SIMD_INLINE_BULKY SIMD_INLINE
#endif

/* Address i is `base` + offsets[i] if `is_relative`, which must be a constant, else absolute[i]. */
struct addresses {
    bool is_relative;
    const char *base;
    const uint32_t *offsets;
    const uintptr_t *absolute;
};

SIMD_INLINE const void *address_at(struct addresses from, int64_t i) {
    return from.is_relative ? from.base + from.offsets[i] : (const char *)from.absolute[i];
}

SIMD_INLINE int32_t load_32_bits(struct addresses from, int64_t i) {
    int32_t bits;
    memcpy(&bits, address_at(from, i), sizeof bits);
    return bits;
}

SIMD_INLINE int64_t load_64_bits(struct addresses from, int64_t i) {
    int64_t bits;
    memcpy(&bits, address_at(from, i), sizeof bits);
    return bits;
}

#if SIMD_BYTES > 16
/* A broadcast from memory takes a load unit only, and a blend runs on any port. */
SIMD_INLINE __m256i gather_two_blocks(struct addresses from, int64_t i, int64_t j, int bytes) {
    if (bytes == 16)
        return _mm256_loadu2_m128i(address_at(from, j), address_at(from, i));
#define LOAD_32(at) _mm256_set1_epi32(load_32_bits(from, at))
#define LOAD_64(at) _mm256_set1_epi64x(load_64_bits(from, at))
    if (bytes == 8)
        return _mm256_blend_epi32(_mm256_blend_epi32(LOAD_64(i), LOAD_64(i + 1), 0xcc),
                                  _mm256_blend_epi32(LOAD_64(j), LOAD_64(j + 1), 0xcc), 0xf0);
    __m256i low =
        _mm256_blend_epi32(_mm256_blend_epi32(LOAD_32(i), LOAD_32(i + 1), 0xaa),
                           _mm256_blend_epi32(LOAD_32(i + 2), LOAD_32(i + 3), 0xaa), 0xcc);
    __m256i high =
        _mm256_blend_epi32(_mm256_blend_epi32(LOAD_32(j), LOAD_32(j + 1), 0xaa),
                           _mm256_blend_epi32(LOAD_32(j + 2), LOAD_32(j + 3), 0xaa), 0xcc);
    return _mm256_blend_epi32(low, high, 0xf0);
#undef LOAD_32
#undef LOAD_64
}
#endif

/* Loads 4, 8 or 16 bytes from each address. Block b starts with address `first` + b `step`. */
SIMD_INLINE_BULKY vi32 vi32_gather(struct addresses from, int64_t first, int step, int bytes) {
#if SIMD_BYTES == 64
    __m256i low = gather_two_blocks(from, first, first + step, bytes);
    __m256i high = gather_two_blocks(from, first + 2 * step, first + 3 * step, bytes);
    return (vi32)_mm512_inserti64x4(_mm512_castsi256_si512(low), high, 1);
#elif SIMD_BYTES == 32
    return (vi32)gather_two_blocks(from, first, first + step, bytes);
#else
    (void)step;
    if (bytes == 16)
        return vi32_load(address_at(from, first));
    if (bytes == 8)
        return (vi32)(vi64){load_64_bits(from, first), load_64_bits(from, first + 1)};
    return (vi32){load_32_bits(from, first), load_32_bits(from, first + 1),
                  load_32_bits(from, first + 2), load_32_bits(from, first + 3)};
#endif
}

/* Takes vi32_gather(from, i, 4, 8) and vi32_gather(from, i + 2, 4, 8), and puts the first four
 * bytes from each of the LANES addresses in halves[0] and the rest in halves[1]. */
SIMD_INLINE void vi32_split_pairs(vi32 a, vi32 b, vi32 halves[2]) {
#ifdef SIMD_X86
    halves[0] = (vi32)SIMD_X86(shuffle_ps)((vf32)a, (vf32)b, 0x88);
    halves[1] = (vi32)SIMD_X86(shuffle_ps)((vf32)a, (vf32)b, 0xdd);
#else
    halves[0] = vuzp1q_s32(a, b);
    halves[1] = vuzp2q_s32(a, b);
#endif
}

/* Byte 0, 1, 2 or 3 of each lane, widened. */
SIMD_INLINE vi32 vi32_byte(vi32 v, int byte) {
#if SIMD_BYTES > 16
    vi32 picks = (vi32_lane_numbers() & 3) * 4 + (byte | ~0xff);
    if (byte == 1 || byte == 2)
        return (vi32)SIMD_X86(shuffle_epi8)((vbits)v, (vbits)picks);
#endif
    return (vi32)((vu32)v >> 8 * byte & 0xff);
}

#if SIMD_BYTES > 16
SIMD_INLINE vi32 vi32_permute(vi32 v, vi32 picks) {
#if SIMD_BYTES == 64
    return (vi32)_mm512_permutexvar_epi32((vbits)picks, (vbits)v);
#else
    return (vi32)_mm256_permutevar8x32_epi32((vbits)v, (vbits)picks);
#endif
}
#endif

/* Fills block b with from[b]. It may read a whole vector. */
SIMD_INLINE vf32 vf32_load_per_block(const float *from) {
#if SIMD_BYTES > 16
    return (vf32)vi32_permute((vi32)vf32_load(from), vi32_lane_numbers() >> 2);
#else
    return vf32_splat(*from);
#endif
}

/* Moves the first `kept` lanes of every block to the front. */
SIMD_INLINE vi32 vi32_pack_blocks(vi32 v, int kept) {
#if SIMD_BYTES > 16
    vi32 lanes = vi32_lane_numbers();
    return kept == 4 ? v : vi32_permute(v, lanes / kept * 4 + lanes % kept);
#else
    (void)kept;
    return v;
#endif
}

/* Stores the first `kept` bytes of every lane, packed. It may write a whole vector. */
SIMD_INLINE void vi32_store_low_bytes(void *to, vi32 v, int kept) {
    if (kept == 4) {
        vi32_store(to, v);
        return;
    }
#if SIMD_BYTES > 16
    vi32 first = (vi32_lane_numbers() & 3) * 4, picks = {0};
    for (int byte = 0; byte < 4; byte++)
        picks |= ((first + byte) / kept * 4 + (first + byte) % kept) << 8 * byte;
    vi32_store(to, vi32_pack_blocks((vi32)SIMD_X86(shuffle_epi8)((vbits)v, (vbits)picks), kept));
#else
    for (int lane = 0; lane < LANES; lane++)
        memcpy((char *)to + lane * kept, &(int32_t){v[lane]}, sizeof(int32_t));
#endif
}

#endif
