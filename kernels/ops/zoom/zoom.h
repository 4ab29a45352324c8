/* Separable resampling, which `zoom` and `resize` share. Each works out a table of taps for every
 * axis, and hands a job to the reference, the CPU code or the GPU's. */
#ifndef GPUD_ZOOM_H
#define GPUD_ZOOM_H

#include <gpud/pack.h>
#include <math.h>
#include <stdbool.h>

#include "kernels/common/real_element.h"

enum {
    TAP_CONSTANT = -1,  /* The tap reads the job's constant. */
    TAP_OUTSIDE = -2,   /* Likewise, and the result is the constant whatever the other axes give. */
    TAP_FIXED_BITS = 22 /* Of a weight's fraction, where Pillow computes with integers. */
};

/* One term of an output's weighted sum along an axis. */
struct zoom_tap {
    int32_t index;
    union { /* The weight again, for jobs that compute in float32 or in integers. */
        float single;
        int32_t fixed;
    };
    double weight;
};

struct zoom_axis {
    int64_t from, to; /* Its lengths in the input and in the output. */
    int64_t width;    /* Taps for each output. */
    /* [to, width], on the call's device. If NULL, output i is input `skipped` + i. */
    const struct zoom_tap *taps;
    int64_t skipped;
};

/* Resamples [batch, D, H, W, channels] along its three middle axes.
 *
 * With `classes`, the input has one more axis of that length, among those of the batch or of the
 * channels, and the output is the argmax along it. `batch` and `channels` do not count it. */
struct zoom_job {
    const void *x;
    void *output;
    gpud_dtype x_dtype, dtype; /* `dtype` is that of the values, before any argmax. */
    int64_t batch, channels;
    struct zoom_axis axes[3];
    double constant;
    int64_t classes;
    int64_t after_classes; /* The product of the batch's or the channels' axes that follow them. */
    bool are_classes_in_batch;
    bool is_fixed; /* The elements are bytes, and the taps have `fixed`. Only W is resampled. */
};

HOST_DEVICE struct zoom_tap zoom_tap_at(const struct zoom_axis *axis, int64_t i, int64_t tap) {
    struct zoom_tap same = {0, {1}, 1};
    return axis->taps ? axis->taps[i * axis->width + tap] : same;
}

/* The input that a tap reads, or else a negative number. */
HOST_DEVICE int64_t zoom_index(const struct zoom_axis *axis, int64_t i, int64_t tap) {
    return axis->taps ? axis->taps[i * axis->width + tap].index : axis->skipped + i;
}

/* Where the first class of an output's batch item or channel is among the input's. */
HOST_DEVICE int64_t zoom_first_class(const struct zoom_job *job, int64_t i, bool is_batch) {
    if (!job->classes || job->are_classes_in_batch != is_batch)
        return i;
    return i + i / job->after_classes * (job->classes - 1) * job->after_classes;
}

HOST_DEVICE int64_t zoom_input_channels(const struct zoom_job *job) {
    return job->channels * (job->classes && !job->are_classes_in_batch ? job->classes : 1);
}

/* The elements from one class to the next. */
HOST_DEVICE int64_t zoom_class_stride(const struct zoom_job *job) {
    int64_t item = job->axes[0].from * job->axes[1].from * job->axes[2].from * job->channels;
    return job->after_classes * (job->are_classes_in_batch ? item : 1);
}

/* Whether every output is one input or the constant, so that bits can be copied. */
HOST_DEVICE bool zoom_is_copy(const struct zoom_job *job) {
    return job->x_dtype == job->dtype && !job->classes && job->axes[0].width == 1 &&
           job->axes[1].width == 1 && job->axes[2].width == 1;
}

/* All other jobs compute in float64, as SciPy does, since integers must round as they do there. */
HOST_DEVICE bool zoom_is_single(const struct zoom_job *job) {
    return job->x_dtype == GPUD_F32 && job->dtype == GPUD_F32;
}

/* Weights such as 1/3 make a tie between two integers, or the 1 inside a mask, a little too small
 * on some devices. Adding this much, away from zero, lets all round it the same way. */
#define ZOOM_NUDGE 0x1p-32

HOST_DEVICE void zoom_store(const struct zoom_job *job, int64_t at, double value) {
    bool is_float = job->dtype == GPUD_F32 || job->dtype == GPUD_F64;
    real_element_round(job->output, at, job->dtype,
                       is_float ? value : value + copysign(ZOOM_NUDGE, value));
}

/* What a value becomes when it is stored as `dtype`. An argmax compares these, so that it gives
 * what it would on the stored array. */
HOST_DEVICE double zoom_as_stored(double value, gpud_dtype dtype) {
    if (dtype == GPUD_F64 || dtype == GPUD_F32)
        return dtype == GPUD_F32 ? (float)value : value;
    value += copysign(ZOOM_NUDGE, value);
    if (dtype == GPUD_BOOL)
        return fabs(value) >= 1;
    bool is_signed = (dtype & 0xff) == (GPUD_I8 & 0xff);
    double half_range = (double)(UINT64_C(1) << ((dtype >> 8 & 0xff) - 1));
    double least = is_signed ? -half_range : 0, most = least + 2 * half_range - 1;
    return isnan(value) ? 0 : fmin(fmax(trunc(value + copysign(0.5, value)), least), most);
}

/* NumPy's rule: the first of the greatest values wins, and NaN is greater than any number. */
#define ZOOM_BEATS(value, best) (!((value) <= (best)) && !isnan(best))

/* A block of a kernel has ZOOM_THREADS threads. Each makes one column of ZOOM_ROWS rows. */
enum { ZOOM_THREADS = 128, ZOOM_ROWS = 4 };

/* The tuned kernels take planes of fewer elements than this, whose offsets fit 32 bits. */
enum { ZOOM_SMALL_PLANE = 1 << 30 };

#ifndef __CUDACC__
static inline struct zoom_axis zoom_unchanged(int64_t length) {
    return (struct zoom_axis){length, length, 1, NULL, 0};
}

/* These run a job whose output is not empty. */
typedef gpud_status zoom_runner(gpud_call *call, const struct zoom_job *job);
zoom_runner zoom_job_reference, zoom_job_cpu, zoom_job_gpu;

/* Estimates zoom_job_cpu(). The axes need no tables, but one that would have a table has a width of
 * at least 1, and the others 0. */
double zoom_job_cost(const struct zoom_job *job);
#endif

#endif
