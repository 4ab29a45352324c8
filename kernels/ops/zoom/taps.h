/* The tables of taps: SciPy's for B-splines, and Pillow's for its filters. They are worked out on
 * the host for every device, so that ties between two samples fall the same way on all. */
#ifndef GPUD_ZOOM_TAPS_H
#define GPUD_ZOOM_TAPS_H

#include "kernels/common/splines.h"
#include "kernels/ops/zoom/zoom.h"

/* A tap's index has 32 bits. */
#define ZOOM_MAX_LENGTH INT32_MAX

struct spline_rule {
    int order;
    enum spline_mode mode;
    bool is_grid_mode;
    int64_t padding; /* Samples at each end of the input that are no part of the zoomed range. */
    double shift;
};

enum resize_method { RESIZE_BILINEAR, RESIZE_NEAREST, RESIZE_BICUBIC };

struct filter_rule {
    enum resize_method method;
    bool antialiases;
    gpud_dtype dtype;
    float begin, end; /* The range of the input that the output covers. Pillow has it in float32. */
};

/* These take an axis with its two lengths and a width of 1. They give it a table in scratch memory,
 * unless resampling would leave it as it is. */
gpud_status spline_table(gpud_call *call, const struct spline_rule *rule, struct zoom_axis *axis);

/* `used` may be NULL, or an unchanged axis of the input's length. That is then narrowed to the
 * inputs that are read, and `axis` is made to resample just those. */
gpud_status filter_table(gpud_call *call, const struct filter_rule *rule, struct zoom_axis *axis,
                         struct zoom_axis *used);

/* About how many taps each of `length` outputs has. */
double filter_width(const struct filter_rule *rule, int64_t length);

#endif
