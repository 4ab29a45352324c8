/* The inner loops of cpu_smooth.c: float32 sums with symmetric weights. `weights` has those from
 * the window's edge to its centre, which is number `radius`. */
#ifndef GPUD_FILTER_SMOOTH_H
#define GPUD_FILTER_SMOOTH_H

#include "kernels/common/simd/simd.h"

/* How many neighbouring rows or planes are computed together, so that they share their loads. */
enum { GROUP = 4 };

enum { CACHE_LINE_FLOATS = 16 };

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
        RADIUS_CASE(7, function, __VA_ARGS__) \
        RADIUS_CASE(8, function, __VA_ARGS__) \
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
#pragma GCC unroll 8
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
                     int64_t radius, int64_t count) {
    WITH_RADIUS(radius, sum_rows_with, to, rows, weights, count)
}

/* GROUP lines to be filtered along themselves. A window's elements lie `step` apart, and reach
 * beyond both ends of a line's `count` elements, which are at least a vector's worth. */
struct lines {
    const float *from;
    int64_t stride, count, step;
    float *to[GROUP];
    /* These sums wait for no memory, so meanwhile they fetch GROUP rows of the input and of the
     * output that are needed soon. Any address will do. */
    uintptr_t next_input, next_output, row_bytes;
};

/* The vector `shift` elements from `centre`. With AVX-512, one from two registers is quicker than a
 * load, which would always straddle two cache lines. */
SIMD_INLINE vf32 load_shifted(const float *centre, int64_t shift, bool is_small) {
#if SIMD_BYTES == 64
    if (is_small) {
        const float *first = shift < 0 ? centre - LANES : centre;
        vi32 lanes = vi32_lane_numbers() + (int32_t)(shift < 0 ? shift + LANES : shift);
        return _mm512_permutex2var_ps(vf32_load(first), (vbits)lanes, vf32_load(first + LANES));
    }
#endif
    (void)is_small;
    return vf32_load(centre + shift);
}

SIMD_INLINE void sum_along_with(struct lines lines, const float *weights, int64_t step,
                                int64_t radius, bool is_small) {
    float own_weights[SMALL_RADIUS + 1];
    for (int64_t k = 0; is_small && k <= radius; k++)
        own_weights[k] = weights[k];
    weights = is_small ? own_weights : weights;
    for (int64_t next = 0; next < lines.count; next += LANES) {
        int64_t at = next < lines.count - LANES ? next : lines.count - LANES;
        for (uintptr_t g = 0; next % CACHE_LINE_FLOATS == 0 && g < GROUP; g++) {
            uintptr_t offset = g * lines.row_bytes + (uintptr_t)next * sizeof(float);
            /* NOLINTBEGIN(performance-no-int-to-ptr) */
            __builtin_prefetch((const void *)(lines.next_input + offset), 0, 2);
            __builtin_prefetch((const void *)(lines.next_output + offset), 0, 2);
            /* NOLINTEND(performance-no-int-to-ptr) */
        }
        vf32 sums[GROUP];
        for (int g = 0; g < GROUP; g++)
            sums[g] = vf32_load(lines.from + g * lines.stride + at) * weights[radius];
#pragma GCC unroll 8
        for (int64_t k = 0; k < radius; k++) {
            for (int g = 0; g < GROUP; g++) {
                const float *centre = lines.from + g * lines.stride + at;
                int64_t reach = (radius - k) * step;
                vf32 pair =
                    load_shifted(centre, -reach, is_small) + load_shifted(centre, reach, is_small);
                sums[g] = vf32_fma(pair, vf32_splat(weights[k]), sums[g]);
            }
        }
        for (int g = 0; g < GROUP; g++)
            vf32_store(lines.to[g] + at, sums[g]);
    }
}

static void sum_along(const struct lines *lines, const float *weights, int64_t radius) {
    if (lines->step == 1) {
        WITH_RADIUS(radius, sum_along_with, *lines, weights, 1)
    } else {
        sum_along_with(*lines, weights, lines->step, radius, false);
    }
}

#endif
