/* Finds the samples and weights of a run's points, in the precision that REAL_BYTES chooses.
 *
 * Every point gets a window of up to order + 1 consecutive samples on each axis, wholly inside x.
 * Taps beyond an edge stand for samples near it, so their weights move to those samples, and the
 * code that reads windows never meets an edge. Points that no window serves are left to the
 * reference.
 */
#ifndef GPUD_INTERPOLATE_LOCATE_H
#define GPUD_INTERPOLATE_LOCATE_H

#include "kernels/common/simd/gather.h"
#include "kernels/common/simd/real.h"
#include "kernels/common/stop.h"
#include "kernels/ops/interpolate/runs.h"

enum { GROUPS = RUN_POINTS / REAL_LANES, ALL_LANES = (1 << REAL_LANES) - 1 };

/* One vector of points. Each set of lanes has a bit for each lane. */
struct group {
    reals weights[3][SPLINE_MAX_TAPS]; /* Not set for order 0, nor for axes that do not exist. */
    uint32_t offsets[LANES];           /* Of the windows' first samples, in bytes. */
    uint32_t constant_lanes;           /* These take cval. */
    uint32_t moved_lanes;              /* These have weights that moved. */
    uint32_t reference_lanes;          /* These are left to the reference. */
};

/* A coordinate as its floor and the rest, which may have been rounded up to 1. */
struct split {
    reals cell, fraction;
};

SIMD_INLINE int64_t group_count(const struct run *run) {
    return (run->count + REAL_LANES - 1) / REAL_LANES;
}

SIMD_INLINE reals splat(double value) {
    return VREAL(splat)((real)value);
}

SIMD_INLINE reals where(real_mask mask, reals value) {
    return (reals)(mask & (real_mask)value);
}

/* NaN gives 0. */
SIMD_INLINE reals clamp(reals value, reals most) {
    return VREAL(min)(VREAL(max)(value, splat(0)), most);
}

SIMD_INLINE real_mask mask_of(uint32_t lanes) {
#if REAL_BYTES == 4
    return (vi32_splat((int32_t)lanes) & 1 << vi32_lane_numbers()) != 0;
#else
    static const int64_t bits[] = {1, 2, 4, 8, 16, 32, 64, 128};
    return (vi64_splat(lanes) & vi64_load(bits)) != 0;
#endif
}

/* The address may be anywhere, so it is computed as an integer. */
#define PREFETCH(pointer, bytes, ...) \
    __builtin_prefetch((const void *)((uintptr_t)(pointer) + (uintptr_t)(bytes)), __VA_ARGS__)

/* Floors are taken in the coordinates' own precision, so that every path picks the same samples. */
SIMD_INLINE struct split split_coordinates(const struct run *run, int axis, int64_t at, int order,
                                           bool has_floats, double pad) {
    const float *floats = (const float *)run->coordinates[axis] + at;
    const double *doubles = (const double *)run->coordinates[axis] + (has_floats ? 0 : at);
    /* Coordinates are used once, so they are prefetched past the cache that keeps the samples. */
    if (has_floats)
        PREFETCH(floats, run->coordinates_ahead, 0, 0);
#if REAL_BYTES == 4
    if (has_floats) {
        vf32 x = vf32_load(floats), cell = vf32_floor(x);
        return (struct split){cell + (float)pad, x - cell};
    }
#endif
    vf64 cells[8 / REAL_BYTES], fractions[8 / REAL_BYTES];
    for (int i = 0; i < 8 / REAL_BYTES; i++, doubles += DOUBLE_LANES) {
        if (!has_floats)
            PREFETCH(doubles, run->coordinates_ahead, 0, 0);
        vf64 x =
            (has_floats ? vf64_load_floats(floats) : run->origins[axis] + vf64_load(doubles)) + pad;
        cells[i] = vf64_floor(x);
        fractions[i] = x - cells[i];
        if (order == 0) /* The fraction must be on the side of 0.5 that x + 0.5 rounds to. */
            fractions[i] = vf64_select((vi64)(x + 0.5 < cells[i] + 1),
                                       vf64_min(vf64_splat(0.4999999), fractions[i]),
                                       vf64_max(vf64_splat(0.5), fractions[i]));
    }
#if REAL_BYTES == 4
    return (struct split){vf32_narrow(cells[0], cells[1]), vf32_narrow(fractions[0], fractions[1])};
#else
    return (struct split){cells[0], fractions[0]};
#endif
}

/* As spline_weights(). */
SIMD_INLINE void set_weights(reals t, int order, reals *weights) {
    reals u = 1 - t;
    if (order == 1) {
        weights[0] = u;
        weights[1] = REAL_BYTES == 8 ? 1 - u : t;
    } else if (order == 3) {
        weights[0] = u * u * (u * splat(1.0 / 6));
        weights[1] = VREAL(fma)(t * t, VREAL(fma)(t, splat(0.5), splat(-1)), splat(2.0 / 3));
        weights[2] = VREAL(fma)(u * u, VREAL(fma)(u, splat(0.5), splat(-1)), splat(2.0 / 3));
        weights[3] = t * t * (t * splat(1.0 / 6));
    } else if (order > 0) {
        weights[0] = splat(1);
        for (int degree = 1; degree <= order; degree++) {
            reals carried = {0}, inverse = splat(1.0 / degree);
            for (int i = 0; i < degree; i++) {
                reals share = weights[i] * inverse;
                weights[i] = VREAL(fma)(u + (real)i, share, carried);
                carried = (t + (real)(degree - 1 - i)) * share;
            }
            weights[degree] = carried;
        }
    }
}

SIMD_INLINE reals first_tap(struct split x, int order) {
    reals first = x.cell - (real)(order >> 1);
    return order % 2 ? first : first + where((real_mask)(x.fraction >= splat(0.5)), splat(1));
}

/* Whatever the offsets are, the windows then lie in x. */
SIMD_INLINE void set_offsets(const struct run *run, vu32 offsets, struct group *group) {
#if SIMD_BYTES > 16
    offsets = (vu32)SIMD_X86(min_epu32)((vbits)offsets, (vbits)vu32_splat(run->last_window));
#else
    offsets &= (vu32)(offsets <= run->last_window);
#endif
    vu32_store(group->offsets, offsets);
}

SIMD_INLINE reals modulo(reals index, real period) {
    return index - period * VREAL(floor)((index + splat(0.5)) * (1 / period));
}

/* As spline_sample_at(), except that the constant gives the nearest sample. */
SIMD_INLINE reals sample_at(reals index, real length, enum spline_mode mode) {
    if (mode == SPLINE_NEAREST || mode == SPLINE_GRID_CONSTANT || length == 1)
        return clamp(index, splat(length - 1));
    if (mode == SPLINE_GRID_WRAP)
        return modulo(index, length);
    real turn = 2 * length - (mode == SPLINE_REFLECT ? 1 : 2);
    /* The points that count are inside, so on all but the shortest axes their taps turn once. */
    if (mode == SPLINE_CONSTANT && length >= SPLINE_MAX_TAPS)
        index = VREAL(abs)(index);
    else
        index = modulo(index, mode == SPLINE_REFLECT ? turn + 1 : turn);
    return VREAL(min)(index, turn - index);
}

/* Whether a weighted sum of nothing but cval is sure to come out as cval. */
SIMD_INLINE bool blends_cval_to_itself(const struct interpolation *job) {
    if (job->method != METHOD_BLEND || job->cval == 0)
        return true;
    if (job->dtype == GPUD_F32 || job->dtype == GPUD_F64)
        return !isinf(job->cval);
    return job->dtype != GPUD_BOOL && fabs(job->cval) < 1e9 && job->cval == (int32_t)job->cval;
}

/* Moves one axis's weights into a window inside x, and returns where that starts. Adds the lanes
 * that it cannot serve to *is_hard, and those with every tap on the constant to the group's. */
SIMD_INLINE reals move_window(const struct interpolation *job, int axis, struct split x, int order,
                              struct group *group, real_mask *is_hard) {
    const real close = (real)1e-6, far = REAL_BYTES == 4 ? MOST_CELLS_F32 : MOST_CELLS_F64;
    enum spline_mode mode = job->mode;
    real length = (real)job->lengths[axis];
    reals first = first_tap(x, order), samples[SPLINE_MAX_TAPS];
    if (mode != SPLINE_CONSTANT) {
        /* The reference folds the coordinate rather than the taps, which matters at a tie. */
        real_mask is_outside = {0};
        if (length > 1)
            is_outside = (real_mask)((x.cell < 0) | (x.cell >= length - 1));
        reals from_middle = VREAL(abs)(x.fraction - splat(0.5));
        *is_hard |= ~(real_mask)(VREAL(abs)(x.cell) < far);
        if (order % 2 == 0 && mode != SPLINE_NEAREST && mode != SPLINE_GRID_CONSTANT)
            *is_hard |= is_outside & (real_mask)(from_middle < close);
        /* On a sample, the tap of weight 0 follows the folded point, and passes on a NaN. */
        if (order % 2 && (mode == SPLINE_MIRROR || mode == SPLINE_REFLECT))
            first += where((real_mask)(x.fraction == 0), sample_at(x.cell, length, mode) - x.cell);
        if (mode == SPLINE_WRAP && length > 1) {
            *is_hard |= is_outside & (real_mask)(from_middle > splat(0.5 - close));
            first += modulo(x.cell, length - 1) - x.cell;
        }
    }
    if (mode == SPLINE_GRID_CONSTANT) {
        real_mask is_beyond = {0};
        if (blends_cval_to_itself(job))
            is_beyond = (real_mask)((first < (real)-order) | (first >= length));
        group->constant_lanes |= VREAL(mask_bits)(is_beyond);
        reals last = first + (real)order;
        if (order == 1 && isfinite(job->cval)) /* On a sample, the second tap adds nothing. */
            last -= where((real_mask)(x.fraction == 0), splat(1));
        *is_hard |= ~is_beyond & (real_mask)((first < 0) | (last >= length));
    }
    reals last_start = splat(length - (real)window_length(job, axis)), start = last_start,
          end = {0};
    for (int k = 0; k <= order; k++) {
        samples[k] = sample_at(first + (real)k, length, mode);
        start = VREAL(min)(samples[k], start);
        end = VREAL(max)(samples[k], end);
    }
    start = clamp(start, last_start);
    if (mode == SPLINE_GRID_WRAP)
        *is_hard |= (real_mask)(end - start > (real)order);
    reals *weights = group->weights[axis], moved[SPLINE_MAX_TAPS] = {0};
    for (int k = 0; order && k <= order; k++) {
        for (int j = 0; j <= order; j++)
            moved[j] += where((real_mask)(samples[k] - start == (real)j), weights[k]);
    }
    for (int j = 0; order && j <= order; j++)
        weights[j] = moved[j];
    return start;
}

SIMD_INLINE void move_windows(const struct run *run, const struct split x[3], int order,
                              struct group *group) {
    const struct interpolation *job = run->job;
    uint32_t lanes = ~group->constant_lanes;
    vu32 offsets = {0};
    real_mask is_hard = {0};
#pragma GCC unroll 1
    for (int axis = job->first_axis; axis < 3; axis++) {
        reals start = first_tap(x[axis], order);
        reals last_start = splat((double)(job->lengths[axis] - order - 1));
        if (order == 0 || job->lengths[axis] <= order ||
            VREAL(mask_bits)((real_mask)(start != clamp(start, last_start))) & lanes)
            start = move_window(job, axis, x[axis], order, group, &is_hard);
        offsets += (vu32)VREAL(to_indices)(start) * run->steps[axis];
    }
    set_offsets(run, offsets, group);
    group->reference_lanes = VREAL(mask_bits)(is_hard) & lanes;
}

/* The other orders' code is compiled for size. */
static __attribute__((noinline, cold)) void
move_windows_of_any_order(const struct run *run, const struct split x[3], struct group *group) {
    move_windows(run, x, run->job->order, group);
}

static __attribute__((noinline)) void
locate_at_edges(const struct run *run, const struct split x[3], int order, struct group *group) {
    if (order == 0)
        move_windows(run, x, 0, group);
    else if (order == 1)
        move_windows(run, x, 1, group);
    else if (order == 3)
        move_windows(run, x, 3, group);
    else
        move_windows_of_any_order(run, x, group);
}

/* `order` and `has_floats` should be constants. */
SIMD_INLINE void locate_groups(const struct run *restrict run, int order, bool has_floats,
                               struct group *restrict groups) {
    const struct interpolation *job = run->job;
    const int first_axis = job->first_axis;
    const double pad = job->pad;
    uint32_t last_starts[3];
    real lasts[3];
    for (int axis = 0; axis < 3; axis++) {
        /* If the taps do not fit on an axis, every point counts as being at an edge. */
        last_starts[axis] =
            job->lengths[axis] > order ? (uint32_t)(job->lengths[axis] - order - 1) : UINT32_MAX;
        lasts[axis] = (real)(job->lengths[axis] - 1);
    }
    for (int64_t g = 0, count = group_count(run); g < count; g++) {
        struct group *group = &groups[g];
        struct split x[3] = {0};
        vu32 offsets = {0}, signs = {0};
#pragma GCC unroll 3
        for (int axis = 0; axis < 3; axis++) {
            if (axis < 2 && axis < first_axis)
                continue;
            x[axis] = split_coordinates(run, axis, g * REAL_LANES, order, has_floats, pad);
            vu32 start = (vu32)VREAL(to_indices)(first_tap(x[axis], order));
            offsets += start * run->steps[axis];
            /* At order 0, a point may be outside although its nearest sample is the first or last.
             */
            signs |= (start - (order == 0)) | (last_starts[axis] - (order == 0) - start);
            reals t = x[axis].fraction;
            if (order % 2 == 0)
                t += splat(0.5) - where((real_mask)(t >= splat(0.5)), splat(1));
            set_weights(t, order, group->weights[axis]);
        }
        set_offsets(run, offsets, group);
        group->constant_lanes = group->moved_lanes = group->reference_lanes = 0;
        uint32_t at_edge = vi32_mask_bits((vi32)signs) & ALL_LANES;
        if (!at_edge)
            continue;
        if (job->mode == SPLINE_CONSTANT) {
            reals margin = {0}, nan_or_zero = {0}; /* The margin is negative outside x. */
#pragma GCC unroll 3
            for (int axis = 0; axis < 3; axis++) {
                reals cell = x[axis].cell, t = x[axis].fraction;
                margin = VREAL(min)(margin, VREAL(min)(cell, lasts[axis] - cell - t));
                nan_or_zero = VREAL(fma)(t, splat(0), nan_or_zero);
            }
            group->constant_lanes = VREAL(mask_bits)((real_mask)(margin != nan_or_zero));
            at_edge = order ? at_edge & ~group->constant_lanes : 0;
        }
        if (at_edge) {
            struct split copies[3] = {x[0], x[1], x[2]}; /* So that x can stay in registers. */
            group->moved_lanes = at_edge;
            locate_at_edges(run, copies, order, group);
        }
    }
}

/* Double precision has more to do for each vector, and gains little from a second copy. */
SIMD_INLINE void locate(const struct run *run, int order, struct group *groups) {
    if (REAL_BYTES == 8)
        locate_groups(run, order, run->has_floats, groups);
    else if (run->has_floats)
        locate_groups(run, order, true, groups);
    else
        locate_groups(run, order, false, groups);
}

/* Many points share each cache line of x, so it is enough to prefetch for a few lanes, which change
 * from run to run. */
SIMD_INLINE void prefetch_samples(const struct run *run, const struct group *group) {
    enum { STEP = REAL_LANES < 4 ? REAL_LANES : 4 };
    for (uint32_t lane = 0; lane < REAL_LANES; lane += STEP)
        PREFETCH(run->samples, run->samples_ahead + group->offsets[lane + run->phase % STEP], 0, 2);
}

/* vi32_gather() from each of `count` rows. It goes half a vector at a time through all the rows, so
 * that the offsets in use fit the registers. */
SIMD_INLINE void gather_rows(const char *const rows[4], int count, const struct group *group,
                             int first, int step, int bytes, vi32 *vectors) {
#if SIMD_BYTES == 64
    __m256i halves[2][4];
    for (int half = 0; half < 2; half++) {
        for (int row = 0; row < count; row++) {
            struct addresses windows = {true, rows[row], group->offsets};
            int lane = first + 2 * half * step;
            halves[half][row] = gather_two_blocks(windows, lane, lane + step, bytes);
            __asm__ volatile("" : "+v"(halves[half][row]));
        }
    }
    for (int row = 0; row < count; row++)
        vectors[row] =
            (vi32)_mm512_inserti64x4(_mm512_castsi256_si512(halves[0][row]), halves[1][row], 1);
#else
    for (int row = 0; row < count; row++)
        vectors[row] =
            vi32_gather((struct addresses){true, rows[row], group->offsets}, first, step, bytes);
#endif
}

/* Overwrites the results of the points that were left to the reference. */
static void finish_with_reference(const struct run *run, const struct group *groups) {
    struct stop_poll poll = {run->call};
    for (int64_t i = 0; i < group_count(run); i++) {
        for (uint32_t lanes = groups[i].reference_lanes; lanes; lanes &= lanes - 1) {
            int64_t at = i * REAL_LANES + __builtin_ctz(lanes);
            if (at >= run->count || should_stop_after(&poll, run->job->channels))
                return;
            interpolate_point(run->call, run->job, run->image, run->point + at);
        }
    }
}

#endif
