/* u8 pixels on CPUs that shuffle bytes. Converting them costs more than moving them, so they are
 * taken apart into a vector for each channel, and each byte is converted once.
 *
 * Three vectors of bytes make four groups of LANES pixels. While a group is worked on, each block
 * holds four of its pixels in its first twelve bytes. */
#ifndef GPUD_HSV_PLANAR_H
#define GPUD_HSV_PLANAR_H

#include "kernels/ops/hsv/bytes.h"

enum { GROUP_LANES = 3 * BLOCKS }; /* The 32-bit lanes that a group fills in memory. */

/* `group` must be a constant here and below. */
SIMD_INLINE vi32 spread_group(const vi32 vectors[3], int group) {
    vi32 lanes = vi32_lane_numbers();
    int first = group * GROUP_LANES;
    vi32 joined = vi32_select(lanes >= first % LANES, vectors[first / LANES],
                              vectors[(first + GROUP_LANES - 1) / LANES]);
    return vi32_permute(joined, (first + (lanes >> 2) * 3 + (lanes & 3)) & (LANES - 1));
}

/* Moves a group's bytes to the lanes that they have in the vectors of the output. */
SIMD_INLINE vi32 close_group(vi32 spread, int group) {
    vi32 within = (vi32_lane_numbers() - group * GROUP_LANES) & (LANES - 1);
    return vi32_permute(spread, within / 3 * 4 + within % 3);
}

SIMD_INLINE vi32 mix_group(const vf32 matrix[3][3], vi32 spread) {
    vi32 pixel = vi32_lane_numbers() & 3, mixed[4];
    vf32 rgb[3];
    UNROLLED(c, 3) {
        rgb[c] = vf32_from_i32(
            (vi32)SIMD_X86(shuffle_epi8)((vbits)spread, (vbits)(3 * pixel + (c | ~0xff))));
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

/* Replaces three vectors of bytes with their outputs. */
SIMD_INLINE void mix_planar(const vf32 matrix[3][3], vi32 vectors[3]) {
    vi32 groups[4];
    UNROLLED(group, 4) {
        groups[group] = close_group(mix_group(matrix, spread_group(vectors, group)), group);
    }
    UNROLLED(i, 3) {
        vectors[i] = vi32_select(vi32_lane_numbers() < (i + 1) * GROUP_LANES - i * LANES, groups[i],
                                 groups[i + 1]);
    }
}

#endif
