/* The unscaled complex FFT along one axis of a tensor, where it lies. The tensor is taken as
 * [count, length, inner], and its middle axis is transformed. */
#ifndef GPUD_FFT_AXIS_H
#define GPUD_FFT_AXIS_H

#include "kernels/ops/fft/fft.h"

struct fft_axis {
    gpud_dtype dtype; /* GPUD_C64 or GPUD_C128. */
    int sign;
    int64_t length, inner; /* Both from 1. */
};

/* Matrices of [length, inner] elements. The two arrays of a run are the same or do not overlap,
 * and their distances may differ only if `inner` is 1. */
struct fft_array {
    void *data;
    int64_t distance; /* In elements, from one matrix to the next. */
};

/* Like fft_prepare(), but on the GPU it leaves the scratch to the caller, so that several axes can
 * share theirs. */
gpud_status fft_prepare_axis(gpud_call *call, const struct fft_axis *axis, enum fft_use use,
                             struct fft *fft);

/* With a `call` it uses host->parallel, and `thread` is 0. A task passes NULL and its own thread.
 */
void fft_run_axis(gpud_call *call, uint32_t thread, const struct fft *fft, struct fft_array from,
                  struct fft_array to, int64_t count);

size_t fft_axis_gpu_scratch_bytes(const struct fft *fft, int64_t count);

gpud_status fft_run_axis_gpu(gpud_call *call, const struct fft *fft, void *scratch,
                             struct fft_array from, struct fft_array to, int64_t count);

#endif
