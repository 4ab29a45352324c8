/* What the files of separable_filter share. The operator is a series of passes, one for each axis,
 * and each pass stores its results in the output's dtype. */
#ifndef GPUD_FILTER_H
#define GPUD_FILTER_H

#include <math.h>

#include "kernels/common/edges.h"
#include "kernels/common/simd/isa.h"

enum { FILTER_X, FILTER_WEIGHTS }; /* The inputs' positions, and then the attributes'. */
enum {
    FILTER_KIND,
    FILTER_SIZES,
    FILTER_AXES,
    FILTER_ORIGINS,
    FILTER_MODE,
    FILTER_CVAL,
    FILTER_DTYPE,
    FILTER_PRECISE
};

enum filter_kind { FILTER_CORRELATE, FILTER_MEAN, FILTER_MINIMUM, FILTER_MAXIMUM };

enum { FILTER_MAX_SIZE = 1 << 24 };

/* A pass sees the tensor as [outer, length, inner], and filters the middle axis. The window of
 * position i holds the `size` positions from i - before on. */
struct filter_pass {
    const void *from;
    void *to;
    const double *weights;
    int64_t outer, length, inner, size, before;
    double cval;
    uint64_t cval_bits; /* For a minimum or a maximum: cval as an element, in the low bytes. */
    gpud_dtype from_dtype, to_dtype;
    enum filter_kind kind;
    enum edge_mode mode;
};

/* A pass is cut into tiles of `lines` x `rows` x `width` results, along its three axes. A tile's
 * input has size - 1 more rows. Tiles are numbered in C order, with `along` of them on the middle
 * axis and `across` on the last. */
struct filter_tiling {
    int64_t lines, rows, width;
    int64_t along, across, count;
};

/* Where a tile starts, and its lengths, which are less at the tensor's ends. */
struct filter_tile {
    int64_t line, row, column;
    int64_t lines, rows, width;
};

HOST_DEVICE int64_t filter_min(int64_t a, int64_t b) {
    return a < b ? a : b;
}

HOST_DEVICE int64_t filter_max(int64_t a, int64_t b) {
    return a > b ? a : b;
}

/* Rounds up. */
HOST_DEVICE int64_t filter_divide(int64_t count, int64_t part) {
    return (count + part - 1) / part;
}

HOST_DEVICE bool filter_is_extreme(enum filter_kind kind) {
    return kind == FILTER_MINIMUM || kind == FILTER_MAXIMUM;
}

HOST_DEVICE struct filter_tile filter_tile_at(const struct filter_pass *pass,
                                              const struct filter_tiling *tiling, int64_t number) {
    struct filter_tile tile;
    tile.column = number % tiling->across * tiling->width;
    tile.row = number / tiling->across % tiling->along * tiling->rows;
    tile.line = number / tiling->across / tiling->along * tiling->lines;
    tile.lines = filter_min(tiling->lines, pass->outer - tile.line);
    tile.rows = filter_min(tiling->rows, pass->length - tile.row);
    tile.width = filter_min(tiling->width, pass->inner - tile.column);
    return tile;
}

/* 1 if an odd number of weights is symmetric, -1 if it is antisymmetric, and otherwise 0. */
HOST_DEVICE int filter_symmetry(const double *weights, int64_t size) {
    bool is_even = size % 2, is_odd = size % 2;
    for (int64_t k = 0; k < size / 2 && (is_even || is_odd); k++) {
        is_even &= weights[k] == weights[size - 1 - k];
        is_odd &= weights[k] == -weights[size - 1 - k];
    }
    return is_even ? 1 : is_odd ? -1 : 0;
}

/* Results become integers as they do in SciPy on x86-64. They are truncated to int32, or to int64
 * if the dtype has values outside that, and then wrap around. NaN and what does not fit give the
 * least int32 or int64. */
HOST_DEVICE int32_t filter_to_i32(double value) {
    return fabs(value) < 0x1p31 ? (int32_t)value : INT32_MIN;
}

HOST_DEVICE int64_t filter_to_i64(double value) {
    return fabs(value) < 0x1p63 ? (int64_t)value : INT64_MIN;
}

HOST_DEVICE uint64_t filter_to_u64(double value) {
    if (value >= 0x1p63)
        return value < 0x1p64 ? (uint64_t)value : 0;
    return (uint64_t)filter_to_i64(value);
}

HOST_DEVICE void filter_store(void *data, gpud_dtype dtype, int64_t index, double value) {
    if (dtype == GPUD_F32)
        ((float *)data)[index] = (float)value;
    else if (dtype == GPUD_F64)
        ((double *)data)[index] = value;
    else if (dtype == GPUD_U8 || dtype == GPUD_I8)
        ((uint8_t *)data)[index] = (uint8_t)filter_to_i32(value);
    else if (dtype == GPUD_U16 || dtype == GPUD_I16)
        ((uint16_t *)data)[index] = (uint16_t)filter_to_i32(value);
    else if (dtype == GPUD_BOOL)
        ((uint8_t *)data)[index] = (uint8_t)filter_to_i32(value) != 0;
    else if (dtype == GPUD_I32)
        ((int32_t *)data)[index] = filter_to_i32(value);
    else if (dtype == GPUD_U32)
        ((uint32_t *)data)[index] = (uint32_t)filter_to_i64(value);
    else if (dtype == GPUD_I64)
        ((int64_t *)data)[index] = filter_to_i64(value);
    else
        ((uint64_t *)data)[index] = filter_to_u64(value);
}

#ifndef __CUDACC__
extern const gpud_dtype filter_dtypes[];

/* These describe a call whose lists of axes, sizes and origins have been checked. The pass's
 * `from` and `to` are left NULL. */
uint32_t filter_pass_count(const gpud_call *call);
uint32_t filter_axis(const gpud_call *call, uint32_t index);
struct filter_pass filter_pass_of(const gpud_call *call, uint32_t index);

/* Whether the call may be computed in float32. */
bool filter_allows_float32(const gpud_call *call);

/* The nearest element to `value` toward zero, in the low bytes. */
uint64_t filter_element_bits(gpud_dtype dtype, double value);

/* Runs each pass in turn, between the output and one scratch tensor. With `in_place`, those after
 * the first go from the output to itself. Does nothing if the tensor has no elements. */
typedef gpud_status filter_pass_runner(gpud_call *call, const struct filter_pass *pass,
                                       void *context);
gpud_status filter_run_passes(gpud_call *call, filter_pass_runner *run, void *context,
                              bool in_place);

/* Tiles at most `width` wide, whose input has about `elements` elements. It has more if that would
 * leave fewer than `least_rows` rows of results. */
struct filter_tiling filter_tiling_of(const struct filter_pass *pass, int64_t width,
                                      int64_t elements, int64_t least_rows);

gpud_callback separable_filter_reference, separable_filter_gpu;
ISA_DECLARE(separable_filter_cpu);
#endif

#endif
