/* The inner loops of cpu_smooth.c: float32 sums with symmetric weights. `weights` has those from
 * the window's edge to its centre, which is number `radius`. */
#ifndef GPUD_FILTER_SMOOTH_H
#define GPUD_FILTER_SMOOTH_H

#include "kernels/common/simd/simd.h"

/* How many neighbouring rows or planes are computed together, so that they share their loads. */
enum { GROUP = 4 };

/* The weights of a small radius stay in registers, and its loops are unrolled. */
enum { SMALL_RADIUS = 8 };
#define WITH_RADIUS(radius, function, ...)    \
    switch (radius) {                         \
        RADIUS_CASE(1, function, __VA_ARGS__) \
        RADIUS_CASE(2, function, __VA_ARGS__) \
        RADIUS_CASE(3, function, __VA_ARGS__) \
        RADIUS_CASE(4, function, __VA_ARGS__) \
        RADIUS_CASE(5, function, __VA_ARGS__) \
        RADIUS_CASE(6, function, __VA_ARGS__) \
    default:                                  \
        function(__VA_ARGS__, radius, false); \
    }
#define RADIUS_CASE(radius, function, ...)   \
    case radius:                             \
        function(__VA_ARGS__, radius, true); \
        break;

SIMD_INLINE void sum_rows_at(float *const *to, const float *const *rows, const float *weights,
                             int64_t at, int64_t radius) {
    /* At step k, low[g] is row g + k and high[g] is row g + 2 radius - k. */
    vf32 low[GROUP], high[GROUP], sums[GROUP];
    for (int g = 0; g < GROUP; g++) {
        low[g] = vf32_load(rows[g] + at);
        high[g] = vf32_load(rows[g + 2 * radius] + at);
        sums[g] = vf32_load(rows[g + radius] + at) * weights[radius];
    }
#pragma GCC unroll 6
    for (int64_t k = 0; k < radius; k++) {
        for (int g = 0; g < GROUP; g++)
            sums[g] = vf32_fma(low[g] + high[g], vf32_splat(weights[k]), sums[g]);
        for (int g = 0; g < GROUP - 1; g++) {
            low[g] = low[g + 1];
            high[GROUP - 1 - g] = high[GROUP - 2 - g];
        }
        low[GROUP - 1] = vf32_load(rows[k + GROUP] + at);
        high[0] = vf32_load(rows[2 * radius - k - 1] + at);
    }
    for (int g = 0; g < GROUP; g++)
        vf32_store(to[g] + at, sums[g]);
}

SIMD_INLINE void sum_rows_with(float *const *to, const float *const *rows, const float *weights,
                               int64_t count, int64_t radius, bool is_small) {
    /* The stores could change what the arguments point to, but not these copies. */
    float *own_to[GROUP], own_weights[SMALL_RADIUS + 1];
    const float *own_rows[2 * SMALL_RADIUS + GROUP];
    memcpy(own_to, to, sizeof own_to);
    for (int64_t k = 0; is_small && k <= radius; k++)
        own_weights[k] = weights[k];
    for (int64_t k = 0; is_small && k < 2 * radius + GROUP; k++)
        own_rows[k] = rows[k];
    for (int64_t at = 0; at < count; at += LANES)
        sum_rows_at(own_to, is_small ? own_rows : rows, is_small ? own_weights : weights,
                    at < count - LANES ? at : count - LANES, radius);
}

/* to[g] is the weighted sum of rows g to g + 2 radius, for GROUP values of g. The rows have `count`
 * elements, at least a vector's worth. */
static void sum_rows(float *const *to, const float *const *rows, const float *weights,
                     int64_t radius,
                     int64_t count){WITH_RADIUS(radius, sum_rows_with, to, rows, weights, count)}

SIMD_INLINE void sum_along_with(float *const *to, const float *from, int64_t from_stride,
                                const float *weights, int64_t count, int64_t step, int64_t radius,
                                bool is_small) {
    float *own_to[GROUP], own_weights[SMALL_RADIUS + 1];
    memcpy(own_to, to, sizeof own_to);
    for (int64_t k = 0; is_small && k <= radius; k++)
        own_weights[k] = weights[k];
    weights = is_small ? own_weights : weights;
    for (int64_t next = 0; next < count; next += LANES) {
        int64_t at = next < count - LANES ? next : count - LANES;
        vf32 sums[GROUP];
        for (int g = 0; g < GROUP; g++)
            sums[g] = vf32_load(from + g * from_stride + at) * weights[radius];
#pragma GCC unroll 6
        for (int64_t k = 0; k < radius; k++) {
            for (int g = 0; g < GROUP; g++) {
                const float *centre = from + g * from_stride + at;
                int64_t reach = (radius - k) * step;
                vf32 pair = vf32_load(centre - reach) + vf32_load(centre + reach);
                sums[g] = vf32_fma(pair, vf32_splat(weights[k]), sums[g]);
            }
        }
        for (int g = 0; g < GROUP; g++)
            vf32_store(own_to[g] + at, sums[g]);
    }
}

/* to[g] is the row at from + g from_stride, filtered along itself. A window's elements lie `step`
 * apart, and reach beyond both ends of the row's `count` elements, at least a vector's worth. */
static void sum_along(float *const *to, const float *from, int64_t from_stride,
                      const float *weights, int64_t radius, int64_t count, int64_t step) {
    if (step == 1) {
        WITH_RADIUS(radius, sum_along_with, to, from, from_stride, weights, count, 1)
    } else {
        sum_along_with(to, from, from_stride, weights, count, step, radius, false);
    }
}

#endif
