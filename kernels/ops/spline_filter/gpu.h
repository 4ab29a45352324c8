/* What the prefilter's launch code and its kernels agree on. */
#ifndef GPUD_SPLINE_FILTER_GPU_H
#define GPUD_SPLINE_FILTER_GPU_H

#include "kernels/ops/spline_filter/spline_filter.h"

enum {
    PREFILTER_THREADS = 256,
    PREFILTER_SEGMENT = 8,    /* The elements of a line that one thread computes. */
    PREFILTER_SHORT_LINE = 48 /* Lines up to this length get one thread each. */
};

/* One pole of a pass, from one array to another. */
struct prefilter_step {
    const void *from;
    void *to;
    uint8_t *is_spoilt; /* For each line: whether it holds a NaN or an infinity. */
    int64_t outer, length, inner;
    enum spline_mode mode;
    struct pole pole;
};

#endif
