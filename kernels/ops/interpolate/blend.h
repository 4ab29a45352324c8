/* Weighted sums over the points' windows, in the precision that REAL_BYTES chooses. float is for
 * float32 alone. double takes every dtype, and keeps SciPy's order of operations where the output
 * is an integer, so that ties round alike. */
#include "kernels/ops/interpolate/elements.h"
#include "kernels/ops/interpolate/locate.h"

enum { MANY_CHANNELS = 12 }; /* From here on, vectors go along a point's channels. */

/* The file that includes this one defines these two. The first loads the first two samples of
 * `count` rows of each window, given those rows for an offset of 0. */
SIMD_INLINE void load_pairs(const char *const rows[4], int count, const struct group *group,
                            reals pairs[4][2]);
SIMD_INLINE reals cubic_sum(const struct run *run, const struct group *group, int axes);

SIMD_INLINE const char *tap_address(const struct run *run, int i, int j, int k) {
    return run->samples + (size_t)i * run->steps[0] + (size_t)j * run->steps[1] +
           (size_t)k * run->steps[2];
}

/* The lanes whose results may have been changed by moving weights: a NaN or an infinity may come
 * from a sample of weight 0 that is none of the taps, and rounding may decide a tie. */
SIMD_INLINE uint32_t doubtful_lanes(const struct interpolation *job, reals sum) {
    if (REAL_BYTES == 4 || job->dtype == GPUD_F32 || job->dtype == GPUD_F64)
        return VREAL(mask_bits)((real_mask)(sum * 0 != 0));
    reals size = VREAL(abs)(sum);
    reals gap = job->dtype == GPUD_BOOL ? size - 1 : size - VREAL(floor)(size) - splat(0.5);
    return VREAL(mask_bits)(~(real_mask)(VREAL(abs)(gap) > splat(1e-6)));
}

SIMD_INLINE reals finish_group(const struct interpolation *job, struct group *group, reals sum) {
    if (group->moved_lanes)
        group->reference_lanes |= group->moved_lanes & doubtful_lanes(job, sum);
    return group->constant_lanes
               ? VREAL(select)(mask_of(group->constant_lanes), splat(job->cval), sum)
               : sum;
}

#if REAL_BYTES == 4
static void store_results(gpud_dtype dtype, char *to, int64_t stride, reals *results,
                          int64_t count) {
    (void)dtype;
    if (stride == 1)
        memcpy(to, results, (size_t)count * sizeof(float));
    for (int64_t i = 0; stride > 1 && i < count; i++)
        ((float *)to)[i * stride] = ((const float *)results)[i];
}
#else
/* Rounds as real_element_round() does. */
static void store_results(gpud_dtype dtype, char *to, int64_t stride, reals *results,
                          int64_t count) {
    double least = 0, most = 0;
    elements_range(dtype, &least, &most);
    for (reals *x = results; (least < most || dtype == GPUD_BOOL) &&
                             x < results + (count + REAL_LANES - 1) / REAL_LANES;
         x++) {
        reals half = vf64_select((vi64)(*x < 0), splat(-0.5), splat(0.5));
        reals away = where((vi64)(vf64_abs(*x) >= 0), *x + half);
        if (dtype == GPUD_BOOL)
            *x = where((vi64)(vf64_abs(*x) >= 1), splat(1));
        else
            *x = vf64_min(vf64_max(away, splat(least)), splat(most));
    }
    elements_store(dtype, to, stride, (const double *)results, count);
}
#endif

/* One sample for each point of `count` groups. */
SIMD_INLINE void gather_samples(gpud_dtype dtype, const char *from, const uint32_t *offsets,
                                int64_t count, reals *samples) {
    if (REAL_BYTES == 8)
        elements_gather(dtype, from, offsets, count * REAL_LANES, (double *)samples);
    for (int64_t g = 0; REAL_BYTES == 4 && g < count; g++)
        samples[g] = (reals)vi32_gather((struct addresses){true, from, offsets}, g * LANES, 4, 4);
}

/* Consecutive samples as reals: `from` itself, or their copies in `spare`. */
SIMD_INLINE const real *convert_samples(gpud_dtype dtype, const char *from, int64_t count,
                                        real *spare) {
    if (REAL_BYTES == 4 || dtype == REAL_DTYPE)
        return (const real *)from;
    elements_load(dtype, from, count, (double *)spare);
    return spare;
}

/* Any order and dtype, a channel and a tap at a time. */
static __attribute__((noinline)) void blend_channels(const struct run *run, struct group *groups) {
    const struct interpolation *job = run->job;
    int64_t count = group_count(run), first = 0, end = count;
    uint32_t offsets[RUN_POINTS];
    while (first < end && groups[first].constant_lanes == ALL_LANES)
        first++;
    while (first < end && groups[end - 1].constant_lanes == ALL_LANES)
        end--;
#pragma GCC unroll 1
    for (int64_t g = first; g < end; g++) {
        memcpy(offsets + (g - first) * REAL_LANES, groups[g].offsets, REAL_LANES * sizeof *offsets);
        prefetch_samples(run, &groups[g]);
        for (int axis = 0; axis < 3 && window_length(job, axis) == 1; axis++)
            groups[g].weights[axis][0] = splat(1);
    }
    for (int64_t channel = 0; channel < job->channels; channel++) {
        int64_t skip = channel * (int64_t)gpud_dtype_bytes(job->x_dtype);
        reals sums[GROUPS] = {0}, samples[GROUPS];
        for (int i = 0; i < window_length(job, 0); i++) {
            for (int j = 0; j < window_length(job, 1); j++) {
                for (int k = 0; k < window_length(job, 2); k++) {
                    gather_samples(job->x_dtype, tap_address(run, i, j, k) + skip, offsets,
                                   end - first, samples);
#pragma GCC unroll 1
                    for (int64_t g = first; g < end; g++)
                        sums[g] += samples[g - first] * groups[g].weights[0][i] *
                                   groups[g].weights[1][j] * groups[g].weights[2][k];
                }
            }
        }
#pragma GCC unroll 1
        for (int64_t g = 0; g < count; g++)
            sums[g] = finish_group(job, &groups[g], sums[g]);
        store_results(job->dtype, run->results + channel * job->element_bytes, job->channels, sums,
                      run->count);
    }
}

/* Adds one tap to the sums of `count` channels. */
SIMD_INLINE void add_tap(reals *sums, const real *samples, int64_t count, const real weights[3]) {
#pragma GCC unroll 1
    for (int64_t at = 0; at < count; at += REAL_LANES, sums++) {
        reals x = count - at >= REAL_LANES ? VREAL(load)(samples + at)
                                           : VREAL(load_part)(samples + at, count - at);
        *sums = REAL_BYTES == 4 ? VREAL(fma)(x, splat(weights[0] * weights[1] * weights[2]), *sums)
                                : *sums + x * weights[0] * weights[1] * weights[2];
    }
}

/* NOLINTBEGIN(clang-analyzer-core.*): it does not see that the groups cover the run. */
/* Up to RUN_POINTS channels of one point. */
static void blend_point(const struct run *run, struct group *groups, int64_t point, int64_t channel,
                        int64_t count) {
    const struct interpolation *job = run->job;
    struct group *group = &groups[point / REAL_LANES];
    int lane = (int)(point % REAL_LANES);
    bool is_constant = group->constant_lanes >> lane & 1;
    int64_t skip = group->offsets[lane] + channel * (int64_t)gpud_dtype_bytes(job->x_dtype);
    reals sums[GROUPS];
    real spare[RUN_POINTS];
    for (int64_t g = 0; g < GROUPS; g++)
        sums[g] = splat(is_constant ? job->cval : 0);
    for (int i = 0; !is_constant && i < window_length(job, 0); i++) {
        for (int j = 0; j < window_length(job, 1); j++) {
            for (int k = 0; k < window_length(job, 2); k++) {
                real weights[3] = {
                    job->order && job->first_axis < 1 ? group->weights[0][i][lane] : 1,
                    job->order && job->first_axis < 2 ? group->weights[1][j][lane] : 1,
                    job->order ? group->weights[2][k][lane] : 1};
                const char *from = tap_address(run, i, j, k) + skip;
                add_tap(sums, convert_samples(job->x_dtype, from, count, spare), count, weights);
            }
        }
    }
    int64_t checked = !is_constant && group->moved_lanes >> lane & 1 ? count : 0;
#pragma GCC unroll 1
    for (int64_t g = 0; g * REAL_LANES < checked; g++)
        group->reference_lanes |= (uint32_t)(doubtful_lanes(job, sums[g]) != 0) << lane;
    store_results(job->dtype, run->results + (point * job->channels + channel) * job->element_bytes,
                  1, sums, count);
}
/* NOLINTEND(clang-analyzer-core.*) */

static void blend_points(const struct run *run, struct group *groups) {
    int64_t channels = run->job->channels;
    struct stop_poll poll = {run->call};
    for (int64_t point = 0; point < run->count; point++) {
        for (int64_t channel = 0; channel < channels; channel += RUN_POINTS) {
            int64_t count = channels - channel < RUN_POINTS ? channels - channel : RUN_POINTS;
            blend_point(run, groups, point, channel, count);
            if (should_stop_after(&poll, count))
                return;
        }
    }
}

SIMD_INLINE reals mix(const reals values[2], const reals weights[2]) {
    return VREAL(fma)(values[1], weights[1], values[0] * weights[0]);
}

SIMD_INLINE reals linear_sum(const struct run *run, const struct group *group, int axes) {
    const char *const starts[] = {tap_address(run, 0, 0, 0), tap_address(run, 0, 1, 0),
                                  tap_address(run, 1, 0, 0), tap_address(run, 1, 1, 0)};
    reals pairs[4][2], planes[2];
    load_pairs(starts, 2 * (axes - 1), group, pairs);
    for (int64_t i = 0; i < axes - 1; i++) {
        reals rows[] = {mix(pairs[2 * i], group->weights[2]),
                        mix(pairs[2 * i + 1], group->weights[2])};
        planes[i] = mix(rows, group->weights[1]);
    }
    return axes == 3 ? mix(planes, group->weights[0]) : planes[0];
}

/* For one channel of reals on 2 or 3 axes, where a row of a window is one load. */
static __attribute__((noinline)) void blend_rows(const struct run *restrict run,
                                                 struct group *restrict groups) {
    const struct interpolation *job = run->job;
    reals sums[GROUPS];
    bool is_direct = job->dtype == REAL_DTYPE && run->count % REAL_LANES == 0;
    real *to = is_direct ? (real *)run->results : (real *)sums;
    for (int64_t g = 0; g < group_count(run); g++) {
        struct group *group = &groups[g];
        reals sum = {0};
        prefetch_samples(run, group);
        PREFETCH(run->results, run->results_ahead + g * SIMD_BYTES, 1);
        if (group->constant_lanes != ALL_LANES && job->order == 1)
            sum = job->first_axis ? linear_sum(run, group, 2) : linear_sum(run, group, 3);
        else if (group->constant_lanes != ALL_LANES)
            sum = job->first_axis ? cubic_sum(run, group, 2) : cubic_sum(run, group, 3);
        VREAL(store)(to + g * REAL_LANES, finish_group(job, group, sum));
    }
    if (!is_direct)
        store_results(job->dtype, run->results, 1, sums, run->count);
}

static __attribute__((noinline, cold)) void locate_at_any_order(const struct run *run,
                                                                struct group *groups) {
    locate_groups(run, run->job->order, run->has_floats, groups);
}

static void blend_run(const struct run *run) {
    const struct interpolation *job = run->job;
    struct group groups[GROUPS];
    if (job->order == 1)
        locate(run, 1, groups);
    else if (job->order == 3)
        locate(run, 3, groups);
    else
        locate_at_any_order(run, groups);
    bool gives_floats = job->dtype == GPUD_F32 || job->dtype == GPUD_F64;
    if (job->channels >= MANY_CHANNELS) {
        blend_points(run, groups);
    } else if (job->channels == 1 && job->x_dtype == REAL_DTYPE && job->first_axis < 2 &&
               (job->order == 3 || (job->order == 1 && gives_floats)) && has_whole_rows(job)) {
        blend_rows(run, groups);
    } else {
        blend_channels(run, groups);
    }
    finish_with_reference(run, groups);
}
