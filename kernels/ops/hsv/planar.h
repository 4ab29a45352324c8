/* u8 pixels on CPUs that shuffle bytes. Converting them costs more than moving them, so they are
 * taken apart into a vector for each channel, and each byte is converted once.
 *
 * Three vectors of bytes make four groups of LANES pixels. While a group is worked on, each block
 * holds four of its pixels in twelve neighbouring bytes. */
#ifndef GPUD_HSV_PLANAR_H
#define GPUD_HSV_PLANAR_H

#include "kernels/ops/hsv/bytes.h"

enum { GROUP_LANES = 3 * BLOCKS }; /* The 32-bit lanes that a group fills in memory. */

/* With two blocks, a load that starts 4 bytes early puts four whole pixels in each. */
enum { FIRST_BLOCK_SKIP = BLOCKS == 2 ? 4 : 0 };

/* `group` must be a constant here and below. */
SIMD_INLINE vi32 spread_group(const uint8_t *from, int group) {
    int first = group * GROUP_LANES;
    if (FIRST_BLOCK_SKIP)
        return (vi32)vu8_load(from + 4 * first - FIRST_BLOCK_SKIP);
    vi32 lanes = vi32_lane_numbers();
    vi32 joined =
        vi32_select(lanes >= first % LANES, (vi32)vu8_load(from + first / LANES * SIMD_BYTES),
                    (vi32)vu8_load(from + (first + GROUP_LANES - 1) / LANES * SIMD_BYTES));
    return vi32_permute(joined, (first + (lanes >> 2) * 3 + (lanes & 3)) & (LANES - 1));
}

/* The first `count` lanes of `low`, and the rest of `high`. `count` is 2, 4 or 6 for each two
 * blocks. */
SIMD_INLINE vi32 join_lanes(vi32 low, vi32 high, int count) {
#if SIMD_BYTES == 32
    if (count == 2)
        return (vi32)_mm256_blend_epi32((vbits)low, (vbits)high, 0xfc);
    if (count == 4)
        return (vi32)_mm256_blend_epi32((vbits)low, (vbits)high, 0xf0);
    return (vi32)_mm256_blend_epi32((vbits)low, (vbits)high, 0xc0);
#else
    return vi32_select(vi32_lane_numbers() < count, low, high);
#endif
}

/* Moves a group's bytes to the lanes that they have in the vectors of the output. */
SIMD_INLINE vi32 close_group(vi32 spread, int group) {
    vi32 within = (vi32_lane_numbers() - group * GROUP_LANES) & (LANES - 1);
    return vi32_permute(spread, within / 3 * 4 + within % 3);
}

SIMD_INLINE vi32 mix_group(const vf32 matrix[3][3], vi32 spread) {
    vi32 pixel = vi32_lane_numbers() & 3, mixed[4];
    vi32 starts = 3 * pixel + ((vi32_lane_numbers() < 4) & FIRST_BLOCK_SKIP);
    vf32 rgb[3];
    UNROLLED(c, 3) {
        rgb[c] = vf32_from_i32(
            (vi32)SIMD_X86(shuffle_epi8)((vbits)spread, (vbits)(starts + (c | ~0xff))));
    }
    UNROLLED(c, 3) {
        mixed[c] = vi32_truncate(
            vf32_fma(matrix[c][2], rgb[2], vf32_fma(matrix[c][1], rgb[1], matrix[c][0] * rgb[0])));
    }
    mixed[3] = mixed[2];
    vi32 picks = {0};
    UNROLLED(byte, 4) {
        vi32 at = 4 * pixel + byte;
        picks |= (at % 3 * 4 + at / 3) << 8 * byte;
    }
    return (vi32)SIMD_X86(shuffle_epi8)((vbits)narrow_quarters(mixed), (vbits)picks);
}

/* Gives the outputs of three vectors of bytes. It may read 4 bytes on either side of them. */
SIMD_INLINE void mix_planar(const vf32 matrix[3][3], const uint8_t *from, vi32 vectors[3]) {
    vi32 groups[4];
    UNROLLED(group, 4) {
        groups[group] = close_group(mix_group(matrix, spread_group(from, group)), group);
    }
    UNROLLED(i, 3) {
        vectors[i] = join_lanes(groups[i], groups[i + 1], (i + 1) * GROUP_LANES - i * LANES);
    }
}

#endif
