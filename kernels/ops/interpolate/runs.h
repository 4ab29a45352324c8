/* What the CPU code's files share. It works on runs: a few consecutive points of one row. */
#ifndef GPUD_INTERPOLATE_RUNS_H
#define GPUD_INTERPOLATE_RUNS_H

#include "kernels/common/simd/simd.h"
#include "kernels/ops/interpolate/interpolate.h"

enum {
    RUN_POINTS = 128,
    /* Cells are counted in floating point, so they stay well below where that stops being exact. */
    MOST_CELLS_F32 = 1 << 20,
    MOST_CELLS_F64 = 1 << 30
};

struct run {
    const gpud_call *call;
    const struct interpolation *job;
    int64_t image, point, count;
    const char *samples; /* The image in x. */
    char *results;       /* The first point in the output. */
    /* The strides of x in bytes. An image is smaller than 4 GiB. */
    uint32_t steps[3];
    /* Listed points: the coordinates on each axis, readable up to a multiple of LANES, and how many
     * bytes further on those of the next run are. */
    const char *coordinates[3];
    int64_t bytes_to_next;
    /* An affine map: point i is at origins[axis] + (column + i + shift) slopes[axis]. */
    double origins[3], slopes[3], column, shift;
};

typedef void run_function(const struct run *run);
run_function ISA_NAME(blend_run_f32), ISA_NAME(blend_run_f64), ISA_NAME(pick_run);

#endif
