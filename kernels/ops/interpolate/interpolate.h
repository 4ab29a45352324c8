/* Interpolation of an array along 1 to 3 of its axes, at listed points or under an affine map. */
#ifndef GPUD_INTERPOLATE_H
#define GPUD_INTERPOLATE_H

#include "kernels/common/real_element.h"
#include "kernels/common/simd/isa.h"
#include "kernels/common/splines.h"

/* The attributes' positions. */
enum {
    INTERPOLATE_ORDER,
    INTERPOLATE_LABEL,
    INTERPOLATE_MODE,
    INTERPOLATE_CVAL,
    INTERPOLATE_AXIS,
    INTERPOLATE_SHAPE,
    INTERPOLATE_PAD,
    INTERPOLATE_DTYPE
};

enum interpolation_method {
    METHOD_BLEND, /* A weighted sum of samples, rounded to the output's dtype. */
    METHOD_COPY,  /* Order 0 within one dtype, which keeps every bit. */
    METHOD_VOTE   /* The label with the greatest linear weight. */
};

/* x is [images, lengths..., channels], and the output is [images, shape..., channels]. Both arrays
 * of three end with the axes that exist, and start with lengths of 1. */
struct interpolation {
    const void *x, *coordinates;
    const double *shifts; /* What an affine map adds to a position first, or NULL. */
    void *output;
    int64_t images, lengths[3], shape[3], channels;
    int64_t strides[3], image_elements, points; /* These follow from the lengths and the shape. */
    int32_t first_axis;                         /* The first of `lengths` that exists. */
    int32_t matrix_columns;                     /* With the offsets; 0 if the points are listed. */
    int32_t order, element_bytes;               /* The bytes are those of the output. */
    enum interpolation_method method;
    enum spline_mode mode;
    gpud_dtype x_dtype, coordinate_dtype, dtype;
    double pad, cval;
    uint64_t cval_bits;    /* cval as an element of the output. */
    int64_t first_element; /* Of the output, for one launch on a GPU. */
};

/* An affine map's offset for an axis of x, plus its terms for the first `terms` axes of `shape`.
 * They are added in SciPy's order, since that decides ties. */
HOST_DEVICE double affine_sum(const struct interpolation *job, int axis, const int64_t position[3],
                              int terms) {
    int columns = job->matrix_columns;
    const double *offset =
        (const double *)job->coordinates + (axis - job->first_axis + 1) * columns - 1;
    double sum = *offset;
    for (int i = 0; i < terms; i++) {
        if (3 - i < columns) {
            double shift = job->shifts ? job->shifts[columns - 4 + i] : 0;
            sum += ((double)position[i] + shift) * offset[i - 3];
        }
    }
    return sum;
}

/* Where a point lies on an axis of x, before padding. Only affine maps use `position`, which is its
 * index in `shape`. */
HOST_DEVICE double interpolation_coordinate(const struct interpolation *job, int axis,
                                            int64_t point, const int64_t position[3]) {
    if (job->matrix_columns)
        return affine_sum(job, axis, position, 3);
    int64_t index = (axis - job->first_axis) * job->points + point;
    return job->coordinate_dtype == GPUD_F32 ? ((const float *)job->coordinates)[index]
                                             : ((const double *)job->coordinates)[index];
}

HOST_DEVICE void interpolation_position(const struct interpolation *job, int64_t point,
                                        int64_t position[3]) {
    int64_t row = point / job->shape[2];
    position[0] = row / job->shape[1];
    position[1] = row - position[0] * job->shape[1];
    position[2] = point - row * job->shape[2];
}

HOST_DEVICE uint64_t load_bits(const void *data, int64_t index, int bytes) {
    return bytes == 1   ? ((const uint8_t *)data)[index]
           : bytes == 2 ? ((const uint16_t *)data)[index]
           : bytes == 4 ? ((const uint32_t *)data)[index]
                        : ((const uint64_t *)data)[index];
}

HOST_DEVICE void store_bits(void *data, int64_t index, int bytes, uint64_t bits) {
    if (bytes == 1)
        ((uint8_t *)data)[index] = (uint8_t)bits;
    else if (bytes == 2)
        ((uint16_t *)data)[index] = (uint16_t)bits;
    else if (bytes == 4)
        ((uint32_t *)data)[index] = (uint32_t)bits;
    else
        ((uint64_t *)data)[index] = bits;
}

/* A number that sorts as the label with these bits does. Both zeros of a float are one label. */
HOST_DEVICE uint64_t label_rank(const struct interpolation *job, uint64_t bits) {
    const uint64_t sign = (uint64_t)1 << 63;
    bits <<= 64 - 8 * job->element_bytes;
    if (job->dtype == GPUD_F32 || job->dtype == GPUD_F64)
        return bits > sign ? ~bits : bits | sign;
    bool is_signed = (job->dtype & 0xff) == (GPUD_I8 & 0xff);
    return is_signed ? bits ^ sign : bits;
}

/* The label whose corners weigh the most, or the least of those that tie. */
HOST_DEVICE uint64_t winning_label(const struct interpolation *job, const uint64_t labels[8],
                                   const double weights[8]) {
    uint64_t ranks[8], best = labels[0], best_rank = 0;
    double best_weight = 0;
    for (int i = 0; i < 8; i++)
        ranks[i] = label_rank(job, labels[i]);
    for (int i = 0; i < 8; i++) {
        double weight = 0;
        for (int j = 0; j < 8; j++)
            weight += ranks[j] == ranks[i] ? weights[j] : 0;
        if (weight > best_weight || (weight == best_weight && ranks[i] < best_rank)) {
            best = labels[i];
            best_rank = ranks[i];
            best_weight = weight;
        }
    }
    return best;
}

#ifndef __CUDACC__
struct interpolation interpolation_of(const gpud_call *call);

/* The samples of a window on an axis: one for each tap, or the whole axis if that is shorter. */
static inline int window_length(const struct interpolation *job, int axis) {
    return job->lengths[axis] > job->order ? job->order + 1 : (int)job->lengths[axis];
}

/* Whether the CPU can load order + 1 rows of order + 1 samples, if need be the same row again. */
static inline bool has_whole_rows(const struct interpolation *job) {
    for (int axis = 0; axis < 2; axis++) {
        if (job->lengths[axis] > 1 && job->lengths[axis] <= job->order)
            return false;
    }
    return job->lengths[2] > job->order;
}

/* The reference's result for every channel of one point. */
void interpolate_point(const gpud_call *call, const struct interpolation *job, int64_t image,
                       int64_t point);

gpud_callback interpolate_reference, interpolate_gpu;
ISA_DECLARE(interpolate_cpu);
#endif

#endif
