/* Blends every other dtype in double precision. */
#define REAL_BYTES 8
#include "kernels/ops/interpolate/blend.h"

SIMD_INLINE void load_pairs(const char *from, const struct group *group, vf64 pair[2]) {
    struct addresses windows = {true, from, group->offsets};
    vf64 even = (vf64)vi32_gather(windows, 0, 2, 16), odd = (vf64)vi32_gather(windows, 1, 2, 16);
#ifdef SIMD_X86
    pair[0] = SIMD_X86(unpacklo_pd)(even, odd);
    pair[1] = SIMD_X86(unpackhi_pd)(even, odd);
#else
    pair[0] = vzip1q_f64(even, odd);
    pair[1] = vzip2q_f64(even, odd);
#endif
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
