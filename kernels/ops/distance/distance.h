/* euclidean_distance_transform. */
#ifndef GPUD_DISTANCE_H
#define GPUD_DISTANCE_H

#include <math.h>

#include "kernels/common/host_device.h"
#include "kernels/common/simd/isa.h"

enum { DISTANCE_DTYPE };

/* The longest height or width. It keeps coordinates in 32 bits and squared distances in 64. */
#define DISTANCE_MAX_SIDE INT32_MAX

struct distance_shape {
    int64_t images, height, width, channels;
};

/* How the fast code sees the tensors. A pixel's gap is its distance to the nearest zero of its
 * column; gaps are found first, and then each row is searched. Rows cost scratch memory and are
 * the unit of parallel work, so a plane that is much wider than high is seen transposed. */
struct distance_view {
    int64_t images, rows, columns, channels;
    int64_t image_stride, row_stride, column_stride; /* In elements. */
    int64_t lines;                                   /* The columns of all channels of an image. */
};

/* The root of `square`, as a double that rounds to the output's dtype as the true root does. */
HOST_DEVICE double distance_root(int64_t square, int is_f64) {
    double root = sqrt((double)square);
    if (square < INT64_C(1) << 52)
        return root;
    /* Here a double may lose bits of the square, or fall on a tie between two floats. */
    int64_t whole = (int64_t)(root + 0.5), rest = square - whole * whole;
    if (is_f64)
        return (double)whole + (double)rest / (root + (double)whole);
    return (double)whole + 0.5 * ((rest > 0) - (rest < 0));
}

#ifndef __CUDACC__
struct distance_shape distance_shape_of(const gpud_tensor *images);
struct distance_view distance_view_of(const gpud_tensor *images);

gpud_callback distance_reference, distance_gpu;
ISA_DECLARE(distance_cpu);
#endif

#endif
