/* A transform as a list of steps, one for each axis, which both devices run. */
#ifndef GPUD_DFT_STEPS_H
#define GPUD_DFT_STEPS_H

#include "kernels/ops/dft/dft.h"
#include "kernels/ops/fft/axis.h"

/* Matrices of real or complex elements. */
struct dft_matrices {
    char *data;
    int64_t distance; /* In real numbers. */
};

/* The transform of the middle axis of [count, length, inner]. */
struct dft_step {
    enum dft_kind kind;
    bool has_real_input;
    int64_t count, length;
    struct fft_axis axis; /* Of the complex FFT, which may be half as long. */
    double scale;
    struct dft_matrices from, to;
    int64_t work_distance; /* Not 0 if the FFT runs in memory of its own. */
    const void *twiddles;
    struct fft fft; /* The device prepares it. */
};

struct dft_steps {
    int count;
    struct dft_step step[GPUD_MAX_RANK];
};

/* Lists the steps, and takes their twiddles and the memory between them. There are none if the
 * output is empty. */
gpud_status dft_make_steps(gpud_call *call, struct dft_steps *steps);

/* How a step's parts are run, and where. */
struct dft_runner {
    void (*convert)(const struct dft_runner *runner, gpud_dtype dtype,
                    struct dft_conversion *conversion);
    void (*transform)(const struct dft_runner *runner, const struct fft *fft, struct fft_array from,
                      struct fft_array to, int64_t count);
    gpud_call *call;
    bool is_in_task; /* Then `thread` is the task's. */
    uint32_t thread;
    char *work;        /* Has dft_work_bytes() for the matrices of one run. */
    void *fft_scratch; /* On the GPU. */
};

size_t dft_work_bytes(const struct dft_step *step, int64_t count);

/* Runs the step on `count` of its matrices, from `first` on. */
void dft_run_step(const struct dft_runner *runner, const struct dft_step *step, int64_t first,
                  int64_t count);

#endif
