/* The CPU's ways to run a job, each compiled for every instruction set. */
#ifndef GPUD_ZOOM_CPU_H
#define GPUD_ZOOM_CPU_H

#include "kernels/common/simd/isa.h"
#include "kernels/ops/zoom/zoom.h"

#define ZOOM_DECLARE(name) zoom_runner name##_baseline, name##_avx2, name##_avx512

ZOOM_DECLARE(zoom_f32);
ZOOM_DECLARE(zoom_f64);
ZOOM_DECLARE(zoom_bytes); /* For a job that `is_fixed`. */

/* Keeps a step's loops from sharing registers with the code around it. */
#define NOINLINE __attribute__((noinline))

/* Fewer channels than this do not fill vectors, which then have to run along W. */
enum { ZOOM_MANY_CHANNELS = 16 };

/* Items for a task of some 50 microseconds, if each has that many multiplications. */
static inline int64_t zoom_grain(double products) {
    return products >= 1e6 ? 1 : (int64_t)(1e6 / (products + 500)) + 1;
}

static inline int64_t zoom_min(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static inline int64_t zoom_max(int64_t a, int64_t b) {
    return a > b ? a : b;
}

static inline int64_t zoom_pieces(int64_t length, int64_t piece) {
    return (length + piece - 1) / piece;
}

#endif
