/* Blends float32 in single precision. */
#define REAL_BYTES 4
#include "kernels/common/simd/transpose.h"
#include "kernels/ops/interpolate/blend.h"

SIMD_INLINE void load_pairs(const char *const rows[4], int count, const struct group *group,
                            vf32 pairs[4][2]) {
    vi32 halves[2][4], split[2];
    gather_rows(rows, count, group, 0, 4, 8, halves[0]);
    gather_rows(rows, count, group, 2, 4, 8, halves[1]);
    for (int row = 0; row < count; row++) {
        vi32_split_pairs(halves[0][row], halves[1][row], split);
        pairs[row][0] = (vf32)split[0];
        pairs[row][1] = (vf32)split[1];
    }
}

/* Lane `lane` of each block, all over that block. */
SIMD_INLINE vf32 spread_in_blocks(vf32 v, int lane) {
#if SIMD_BYTES > 16
    return SIMD_X86(permutevar_ps)(v, (vbits)vi32_splat(lane));
#else
    return vf32_splat(v[lane]);
#endif
}

/* Each block of 16 bytes sums the rows of one point's window. The four sums that it is left with
 * are transposed, to meet the last axis's weights. */
SIMD_INLINE vf32 cubic_sum(const struct run *run, const struct group *group, int axes) {
    vf32 columns[4];
#pragma GCC unroll 1
    for (int lane = 0; lane < 4; lane++) {
        vf32 weights[4], sum = {0};
        for (int j = 0; j < 4; j++)
            weights[j] = spread_in_blocks(group->weights[1][j], lane);
        for (int i = 0; i < (axes == 3 ? 4 : 1); i++) {
            vf32 plane = {0};
            for (int j = 0; j < 4; j++) {
                struct addresses rows = {true, tap_address(run, i, j, 0), group->offsets};
                vf32 row = (vf32)vi32_gather(rows, lane, 4, 16);
                plane = j ? vf32_fma(row, weights[j], plane) : row * weights[0];
            }
            sum = axes == 3 ? vf32_fma(plane, spread_in_blocks(group->weights[0][i], lane), sum)
                            : plane;
        }
        columns[lane] = sum;
    }
    vf32_transpose_blocks(columns);
    return mix(columns, group->weights[2]) + mix(columns + 2, group->weights[2] + 2);
}

void ISA_NAME(blend_run_f32)(const struct run *run) {
    blend_run(run);
}
