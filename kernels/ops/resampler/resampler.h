/* resampler and resampler_grad. A point's "taps" are the four pixels around it, in C order. */
#ifndef GPUD_RESAMPLER_H
#define GPUD_RESAMPLER_H

#include "kernels/common/simd/isa.h"

enum { RESAMPLER_DATA, RESAMPLER_WARP, RESAMPLER_GRAD_OUTPUT };
enum { RESAMPLER_DATA_FORMAT };
enum { RESAMPLER_TAPS = 4 };

struct resampler {
    const void *data, *warp;
    const void *grad_output; /* For the gradient only, as is grad_warp. */
    void *output;            /* For the gradient, grad_data. */
    void *grad_warp;
    int64_t images, height, width, channels;
    int64_t points; /* Of each image. */
    gpud_dtype dtype;
};

#ifndef __CUDACC__
#include <stdbool.h>

/* For a call with its channels last, which is all that the code below takes. */
struct resampler resampler_of(const gpud_call *call);

/* If there are no points or no data, every result is zero: this sets them and returns true. */
bool resampler_clear_if_empty(gpud_call *call);

/* Calls `run`, on copies with their channels last if the call has them first. */
gpud_status resampler_run_channels_last(gpud_call *call, gpud_callback *run, bool on_gpu);

gpud_callback resampler_reference, resampler_grad_reference, resampler_gpu, resampler_grad_gpu;
ISA_DECLARE(resampler_cpu);
ISA_DECLARE(resampler_grad_cpu);
#endif

#endif
