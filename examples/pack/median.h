/* What the median filter's C and CUDA files share. */
#ifndef MEDIAN_H
#define MEDIAN_H

#include <gpud/pack.h>
#include <stddef.h>

#ifdef __CUDACC__
#define MEDIAN_INLINE __device__ static inline
#else
#define MEDIAN_INLINE static inline
#endif

enum { MEDIAN_MAX_SIZE = 7 };

/* A line is one row of one image, with its channels interleaved. */
struct median_job {
    const void *input;
    void *output;
    int64_t lines, height, width, channels;
    int32_t size;
    gpud_dtype dtype;
};

MEDIAN_INLINE int64_t median_clamp(int64_t position, int64_t length) {
    return position < 0 ? 0 : position < length ? position : length - 1;
}

/* The first element of the line `down` rows below, within the same image. */
MEDIAN_INLINE int64_t median_line_start(const struct median_job *job, int64_t line, int down) {
    int64_t y = line % job->height;
    return (line - y + median_clamp(y + down, job->height)) * job->width * job->channels;
}

/* Turns a float's bits into an integer of the same order, and back. That order is total, so NaNs
 * and signed zeros give the same result everywhere. */
MEDIAN_INLINE int32_t median_key(int32_t bits) {
    return bits < 0 ? bits ^ INT32_MAX : bits;
}

/* gpud 0.1 has no `should_stop`. */
static inline int median_should_stop(const gpud_call *call) {
    return call->host->size > offsetof(gpud_host, should_stop) && call->host->should_stop(call);
}

struct median_job median_job_of(const gpud_call *call);

gpud_callback median_reference, median_cpu;

#endif
