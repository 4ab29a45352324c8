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
    /* In bytes: the strides of x, which are 0 on axes of one sample, and the start of its last
     * window. An image is under 4 GiB. */
    uint32_t steps[3], last_window;
    /* On each axis, point i lies at origins[axis] + coordinates[axis][i]. Those can be read up to a
     * multiple of LANES. They are floats if `has_floats`, with origins of 0, and else doubles. */
    const void *coordinates[3];
    double origins[3];
    bool has_floats;
    /* Hints in bytes: how far on the coordinates and the results of a later run are, and how far
     * from a window the samples are that later runs will need. */
    int64_t coordinates_ahead, results_ahead, samples_ahead;
    uint32_t phase; /* Differs between neighbouring rows and planes. */
};

typedef void run_function(const struct run *run);
run_function ISA_NAME(blend_run_f32), ISA_NAME(blend_run_f64), ISA_NAME(pick_run);

#endif
