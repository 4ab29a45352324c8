/* Blends every other dtype in double precision. */
#define REAL_BYTES 8
#include "kernels/ops/interpolate/blend.h"

SIMD_INLINE void load_pairs(const char *const rows[4], int count, const struct group *group,
                            vf64 pairs[4][2]) {
    vi32 even[4], odd[4];
    gather_rows(rows, count, group, 0, 2, 16, even);
    gather_rows(rows, count, group, 1, 2, 16, odd);
    for (int row = 0; row < count; row++) {
#ifdef SIMD_X86
        pairs[row][0] = SIMD_X86(unpacklo_pd)((vf64)even[row], (vf64)odd[row]);
        pairs[row][1] = SIMD_X86(unpackhi_pd)((vf64)even[row], (vf64)odd[row]);
#else
        pairs[row][0] = vzip1q_f64((vf64)even[row], (vf64)odd[row]);
        pairs[row][1] = vzip2q_f64((vf64)even[row], (vf64)odd[row]);
#endif
    }
}

/* A row of a cubic window. */
typedef double quad __attribute__((vector_size(32)));

SIMD_INLINE vf64 cubic_sum(const struct run *run, const struct group *group, int axes) {
    const vf64(*weights)[SPLINE_MAX_TAPS] = group->weights;
    quad sums[DOUBLE_LANES];
#pragma GCC unroll 1
    for (int lane = 0; lane < DOUBLE_LANES; lane++) {
        quad sum = {0};
        for (int i = 0; i < (axes == 3 ? 4 : 1); i++) {
            quad plane = {0}, row;
            for (int j = 0; j < 4; j++) {
                memcpy(&row, tap_address(run, i, j, 0) + group->offsets[lane], sizeof row);
                plane = j ? plane + row * weights[1][j][lane] : row * weights[1][0][lane];
            }
            sum = axes == 3 ? sum + plane * weights[0][i][lane] : plane;
        }
        sums[lane] = sum;
    }
    vf64 columns[4];
    for (int k = 0; k < 4; k++) {
        double column[DOUBLE_LANES];
        for (int lane = 0; lane < DOUBLE_LANES; lane++)
            column[lane] = sums[lane][k];
        columns[k] = vf64_load(column);
    }
    return mix(columns, weights[2]) + mix(columns + 2, weights[2] + 2);
}

void ISA_NAME(blend_run_f64)(const struct run *run) {
    blend_run(run);
}
