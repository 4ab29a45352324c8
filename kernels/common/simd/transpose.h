/* Transposing a square of floats in registers. */
#ifndef GPUD_SIMD_TRANSPOSE_H
#define GPUD_SIMD_TRANSPOSE_H

#include "kernels/common/simd/simd.h"

/* Transposes each 16-byte block of four vectors as a 4 x 4 square. */
SIMD_INLINE void vf32_transpose_blocks(vf32 v[4]) {
#ifdef SIMD_X86
    vf32 low_01 = SIMD_X86(unpacklo_ps)(v[0], v[1]), high_01 = SIMD_X86(unpackhi_ps)(v[0], v[1]);
    vf32 low_23 = SIMD_X86(unpacklo_ps)(v[2], v[3]), high_23 = SIMD_X86(unpackhi_ps)(v[2], v[3]);
    v[0] = SIMD_X86(shuffle_ps)(low_01, low_23, 0x44);
    v[1] = SIMD_X86(shuffle_ps)(low_01, low_23, 0xee);
    v[2] = SIMD_X86(shuffle_ps)(high_01, high_23, 0x44);
    v[3] = SIMD_X86(shuffle_ps)(high_01, high_23, 0xee);
#else
    vf32 low_02 = vzip1q_f32(v[0], v[2]), high_02 = vzip2q_f32(v[0], v[2]);
    vf32 low_13 = vzip1q_f32(v[1], v[3]), high_13 = vzip2q_f32(v[1], v[3]);
    v[0] = vzip1q_f32(low_02, low_13);
    v[1] = vzip2q_f32(low_02, low_13);
    v[2] = vzip1q_f32(high_02, high_13);
    v[3] = vzip2q_f32(high_02, high_13);
#endif
}

/* Lane j of v[i] and lane i of v[j] change places. */
SIMD_INLINE void vf32_transpose(vf32 v[LANES]) {
#pragma GCC unroll 4
    for (int i = 0; i < LANES; i += 4)
        vf32_transpose_blocks(v + i);
#if SIMD_BYTES > 16
#pragma GCC unroll 4
    for (int i = 0; i < 4; i++) {
#if SIMD_BYTES == 64
        vf32 even_01 = _mm512_shuffle_f32x4(v[i], v[i + 4], 0x88);
        vf32 odd_01 = _mm512_shuffle_f32x4(v[i], v[i + 4], 0xdd);
        vf32 even_23 = _mm512_shuffle_f32x4(v[i + 8], v[i + 12], 0x88);
        vf32 odd_23 = _mm512_shuffle_f32x4(v[i + 8], v[i + 12], 0xdd);
        v[i] = _mm512_shuffle_f32x4(even_01, even_23, 0x88);
        v[i + 4] = _mm512_shuffle_f32x4(odd_01, odd_23, 0x88);
        v[i + 8] = _mm512_shuffle_f32x4(even_01, even_23, 0xdd);
        v[i + 12] = _mm512_shuffle_f32x4(odd_01, odd_23, 0xdd);
#else
        vf32 low = _mm256_permute2f128_ps(v[i], v[i + 4], 0x20);
        v[i + 4] = _mm256_permute2f128_ps(v[i], v[i + 4], 0x31);
        v[i] = low;
#endif
    }
#endif
}

#endif
