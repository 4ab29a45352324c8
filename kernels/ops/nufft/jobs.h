/* The work that the NUFFT's operators hand to a device, in structs that GPU kernels can take too.
 * Pointers are the device's, and `dtype` is GPUD_C64 or GPUD_C128, with reals to match. */
#ifndef GPUD_NUFFT_JOBS_H
#define GPUD_NUFFT_JOBS_H

#include <gpud/types.h>
#include <stdbool.h>

#include "kernels/common/host_device.h"

enum {
    NUFFT_MAX_RANK = 3,
    NUFFT_MAX_WIDTH = 16,
    NUFFT_MAX_DEGREE = 19,
    NUFFT_SPECTRUM_TERMS = 20,
    NUFFT_MAX_LENGTH = 1 << 28, /* Of an axis of a caller's grid. */
    NUFFT_MAX_POINTS = INT32_MAX
};

/* A bad element of `points` is refused by its position, and one of `frequencies` by this more. */
#define NUFFT_FREQUENCY_REFUSAL (UINT64_C(1) << 62)

enum nufft_operand { NUFFT_SOURCE, NUFFT_POINTS, NUFFT_FREQUENCIES, NUFFT_TARGET, NUFFT_OPERANDS };

/* Broadcast leading axes. The transforms that share their points form a set, and are numbered
 * set * members + member. In types 1 and 2, set s has the s-th array of points. */
struct nufft_batch {
    int64_t sets, members;
    int rank;
    struct nufft_batch_axis {
        int64_t length, stride[NUFFT_OPERANDS];
    } axes[GPUD_MAX_RANK]; /* The fastest first. */
};

/* Which of an operand's arrays a transform uses. */
HOST_DEVICE int64_t nufft_batch_index(const struct nufft_batch *batch, int64_t transform,
                                      enum nufft_operand operand) {
    int64_t index = 0;
#ifdef __CUDACC__
#pragma unroll 1
#endif
    for (int axis = 0; axis + 1 < batch->rank; axis++) {
        int64_t rest = transform / batch->axes[axis].length;
        index += (transform - rest * batch->axes[axis].length) * batch->axes[axis].stride[operand];
        transform = rest;
    }
    return batch->rank ? index + transform * batch->axes[batch->rank - 1].stride[operand] : 0;
}

/* Real coordinates, [sets, count, dimensions]. One is bad unless its size is at most `bound`, which
 * is finite and a value of their type; it is then raised as `refusal` plus its position. */
struct nufft_points {
    const void *data;
    gpud_dtype dtype;
    int dimensions;
    int64_t sets, count;
    double bound;
    uint64_t refusal;
};

/* The kernel's Fourier transform, as a Chebyshev series in 2 (frequency / limit)^2 - 1. */
struct nufft_spectrum {
    double limit; /* In radians per cell. */
    double terms[NUFFT_SPECTRUM_TERMS];
};

HOST_DEVICE double nufft_spectrum_at(const struct nufft_spectrum *spectrum, double frequency) {
    double ratio = frequency / spectrum->limit, y = 2 * ratio * ratio - 1, next = 0, after = 0;
    for (int term = NUFFT_SPECTRUM_TERMS - 1; term > 0; term--) {
        double sum = spectrum->terms[term] - after + 2 * y * next;
        after = next;
        next = sum;
    }
    return spectrum->terms[0] - after + y * next;
}

/* One side of a direct sum: arrays of `count` coordinates, or if `data` is NULL the integer
 * frequencies of a grid of this shape. */
struct nufft_side {
    const void *data;
    enum nufft_operand operand; /* Picks the array. */
    int64_t count, shape[NUFFT_MAX_RANK];
    const int32_t *picks; /* Unless NULL, only these entries take part. */
    int64_t pick_count;
};

HOST_DEVICE int64_t nufft_side_count(const struct nufft_side *side) {
    return side->picks ? side->pick_count : side->count;
}

HOST_DEVICE int64_t nufft_side_entry(const struct nufft_side *side, int64_t index) {
    return side->picks ? side->picks[index] : index;
}

/* target[k] = sum over p of source[p] exp(sign i to[k] . from[p]), for the transforms `first` to
 * `first + count - 1`. The coordinates have been checked. */
struct nufft_direct_job {
    const void *source;
    void *target;
    gpud_dtype dtype;
    int dimensions, sign;
    bool adds; /* To what the target holds. */
    struct nufft_side from, to;
    int64_t first, count;
    struct nufft_batch batch;
};

/* For type 3. With y = coordinates[p] - centre, in double:
 *   scaled[p] = y * scale
 *   factors[p] = exp(i (y . slope + phase)), and if `deconvolves`, divided for each axis by the
 *                spectrum at y * scale.
 * Outside `extents`, which has the least and the greatest on each axis, the factor is zero
 * and `scaled` is some point inside. */
struct nufft_rescale_job {
    const void *coordinates;
    void *scaled, *factors;
    gpud_dtype dtype;
    int dimensions;
    bool deconvolves;
    int64_t count;
    double centre[NUFFT_MAX_RANK], scale[NUFFT_MAX_RANK], slope[NUFFT_MAX_RANK], phase;
    double extents[2 * NUFFT_MAX_RANK];
    struct nufft_spectrum spectrum;
};

/* target[p] = source[p], from real to complex. */
struct nufft_widen_job {
    const void *source;
    void *target;
    gpud_dtype dtype;
    int64_t count;
};

/* target[p] = source[p] * factors[p]. The source may be the target. */
struct nufft_multiply_job {
    const void *source, *factors;
    void *target;
    gpud_dtype dtype;
    int64_t count;
};

/* target[axis, grid, k] = source[grid, k] times k's frequency on that axis. */
struct nufft_weigh_job {
    const void *source;
    void *target;
    gpud_dtype dtype;
    int dimensions;
    int64_t grids, count, shape[NUFFT_MAX_RANK];
};

/* sums[set, p] = the sum over members of terms[the member's NUFFT_TARGET index, p]. */
struct nufft_sum_job {
    const void *terms;
    void *sums;
    gpud_dtype dtype;
    int64_t count;
    struct nufft_batch batch;
};

/* gradient[set, p, axis] = the sum over members of Re(conj(value) * sign i * slope), where the
 * value is values[the member's `operand` index, p] and the slope is
 * slopes[axis, the member's NUFFT_TARGET index, p]. */
struct nufft_slope_job {
    const void *values, *slopes;
    void *gradient;
    gpud_dtype dtype;
    int dimensions, sign;
    enum nufft_operand operand;
    int64_t count;
    struct nufft_batch batch;
};

#endif
