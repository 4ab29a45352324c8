/* Interpolation by B-splines along one axis, with the conventions of scipy.ndimage: which samples
 * a real coordinate reads, and with what weights. spline_taps() puts the steps together. */
#ifndef GPUD_COMMON_SPLINES_H
#define GPUD_COMMON_SPLINES_H

#include <math.h>
#include <stdbool.h>
#include <stdint.h>

#include "kernels/common/host_device.h"

enum { SPLINE_MAX_ORDER = 5, SPLINE_MAX_TAPS = SPLINE_MAX_ORDER + 1 };

/* What lies beyond the samples a b c d. SciPy's filters know fewer modes, and by "constant" and
 * "wrap" they mean the two that start with "grid" here. */
enum spline_mode {
    SPLINE_CONSTANT,      /* Any coordinate past a or d gives the constant. */
    SPLINE_GRID_CONSTANT, /* k k | a b c d | k k, interpolated like other samples. */
    SPLINE_NEAREST,       /* a a | a b c d | d d */
    SPLINE_REFLECT,       /* b a | a b c d | d c */
    SPLINE_MIRROR,        /* c b | a b c d | c b */
    SPLINE_WRAP,          /* Coordinates repeat with the distance from a to d as their period. */
    SPLINE_GRID_WRAP      /* c d | a b c d | a b */
};

/* For CHOICES(), in the same order. */
#define SPLINE_MODE_NAMES \
    "constant", "grid-constant", "nearest", "reflect", "mirror", "wrap", "grid-wrap"

/* Brings a coordinate that is outside 0 to `length` - 1 to within one sample of that range, for
 * the modes that repeat. The arithmetic is SciPy's, since it decides ties. */
HOST_DEVICE double spline_fold(double x, int64_t length, enum spline_mode mode) {
    double n = (double)length;
    if (length == 1)
        return 0;
    double period = mode == SPLINE_MIRROR    ? 2 * n - 2
                    : mode == SPLINE_REFLECT ? 2 * n
                    : mode == SPLINE_WRAP    ? n - 1
                                             : n;
    bool is_before = x < 0;
    x -= period * trunc((is_before && mode == SPLINE_GRID_WRAP ? x + 1 : x) / period);
    if (mode == SPLINE_MIRROR)
        return is_before ? (x <= 1 - n ? x + period : -x) : x >= n ? period - x : x;
    if (mode == SPLINE_REFLECT)
        return is_before ? (x < -n ? x + period : -x - 1) : x >= n ? period - x - 1 : x;
    return is_before ? x + period : x;
}

/* The sample that stands at any `index`, or -1 for the constant. `length` is at least 1. */
HOST_DEVICE int64_t spline_sample_at(int64_t index, int64_t length, enum spline_mode mode) {
    if (index >= 0 && index < length)
        return index;
    if (mode == SPLINE_GRID_CONSTANT)
        return -1;
    if (mode == SPLINE_NEAREST || length == 1)
        return index < 0 ? 0 : length - 1;
    /* Indices are seldom more than a period away, so this is quicker than a division. */
    int64_t repeats_edge = mode == SPLINE_REFLECT;
    while (index < 0 || index >= length) {
        if (mode == SPLINE_GRID_WRAP)
            index += index < 0 ? length : -length;
        else
            index = index < 0 ? -index - repeats_edge : 2 * length - 2 + repeats_edge - index;
    }
    return index;
}

/* Sets the `order` + 1 weights for a point that is a fraction `t` through its cell, by de Boor's
 * recurrence. Cells start at samples for odd orders, and halfway between them for even ones. */
HOST_DEVICE void spline_weights(double t, int order, double *weights) {
    weights[0] = 1;
    for (int degree = 1; degree <= order; degree++) {
        double carried = 0, rest = 1;
        for (int i = 0; i < degree; i++) {
            double share = weights[i] * (1.0 / degree);
            weights[i] = carried + (i + 1 - t) * share;
            carried = (t + (degree - 1 - i)) * share;
            rest -= weights[i];
        }
        weights[degree] = rest;
    }
}

/* Applies the mode to a coordinate, and finds the first of its `order` + 1 samples and its fraction
 * for spline_weights(). Returns false if the result is the constant. Whatever `x` is, *first is
 * within a few samples of the axis. */
HOST_DEVICE bool spline_locate(double x, int64_t length, int order, enum spline_mode mode,
                               int64_t *first, double *t) {
    double last = (double)(length - 1);
    if (length == 0)
        return false;
    if (!(x >= 0 && x <= last) && mode != SPLINE_NEAREST && mode != SPLINE_GRID_CONSTANT) {
        if (mode == SPLINE_CONSTANT || x != x)
            return false;
        x = spline_fold(x, length, mode);
        if (!(x >= -1 && x <= last + 1)) /* It was infinite, or too large to fold. */
            return false;
    }
    double shifted = order % 2 ? x : x + 0.5, cell = floor(shifted);
    *t = shifted - cell;
    cell = cell > -SPLINE_MAX_TAPS ? cell : -SPLINE_MAX_TAPS;
    cell = cell < last + SPLINE_MAX_TAPS ? cell : last + SPLINE_MAX_TAPS;
    *first = (int64_t)cell - order / 2;
    return true;
}

/* The value at a coordinate is the sum over i <= order of weights[i] times sample indices[i], where
 * index -1 stands for the constant. */
struct spline_taps {
    int64_t indices[SPLINE_MAX_TAPS];
    double weights[SPLINE_MAX_TAPS];
};

/* Returns false, and sets nothing, if the result is the constant whatever the other axes give. For
 * coefficients that were padded, add the padding to `x` and pass the padded length. */
HOST_DEVICE bool spline_taps(double x, int64_t length, int order, enum spline_mode mode,
                             struct spline_taps *taps) {
    int64_t first;
    double t;
    if (!spline_locate(x, length, order, mode, &first, &t))
        return false;
    spline_weights(t, order, taps->weights);
    for (int i = 0; i <= order; i++)
        taps->indices[i] = spline_sample_at(first + i, length, mode);
    return true;
}

#endif
