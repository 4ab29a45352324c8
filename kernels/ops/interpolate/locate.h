/* Finds the samples and weights of a run's points, in the precision that REAL_BYTES chooses.
 *
 * Every point gets a window of order + 1 consecutive samples on each axis, wholly inside x. Taps
 * beyond an edge stand for samples near it, so their weights move to those samples, and the code
 * that reads windows never meets an edge. Points that no window serves are left to the reference.
 */
#ifndef GPUD_INTERPOLATE_LOCATE_H
#define GPUD_INTERPOLATE_LOCATE_H

#include "kernels/common/simd/real.h"
#include "kernels/common/stop.h"
#include "kernels/ops/interpolate/runs.h"

enum { GROUPS = RUN_POINTS / REAL_LANES, ALL_LANES = (1 << REAL_LANES) - 1 };

/* One vector of points. Each set of lanes has a bit for each lane. */
struct group {
    reals weights[3][SPLINE_MAX_TAPS]; /* Not set for order 0, nor for axes that do not exist. */
    real_mask is_constant;
    uint32_t offsets[REAL_LANES]; /* Of the windows' first samples, in bytes. */
    uint32_t constant_lanes;      /* These take cval. */
    uint32_t moved_lanes;         /* These have weights that moved. */
    uint32_t reference_lanes;     /* These are left to the reference. */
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

/* The coordinates of DOUBLE_LANES points from `at`. */
SIMD_INLINE vf64 wide_coordinates(const struct run *run, int axis, int64_t at) {
    static const double lanes[] = {0, 1, 2, 3, 4, 5, 6, 7};
    if (run->job->matrix_columns)
        return run->origins[axis] +
               (run->column + (double)at + vf64_load(lanes) + run->shift) * run->slopes[axis];
    if (REAL_BYTES == 8 && run->job->coordinate_dtype == GPUD_F32)
        return vf64_load_floats((const float *)run->coordinates[axis] + at);
    return vf64_load((const double *)run->coordinates[axis] + at);
}

/* Floors are taken in the coordinates' own precision, so that every path picks the same samples. */
SIMD_INLINE struct split split_coordinates(const struct run *run, int axis, int64_t at, int order) {
    const struct interpolation *job = run->job;
    int64_t size = job->coordinate_dtype == GPUD_F32 ? 4 : 8;
    if (!job->matrix_columns) {
        uintptr_t next =
            (uintptr_t)run->coordinates[axis] + (uintptr_t)(at * size + run->bytes_to_next);
        __builtin_prefetch((const void *)next); // NOLINT(performance-no-int-to-ptr)
        if (size > REAL_BYTES)
            __builtin_prefetch(
                (const void *)(next + SIMD_BYTES)); // NOLINT(performance-no-int-to-ptr)
    }
#if REAL_BYTES == 4
    if (size == 4) {
        vf32 x = vf32_load((const float *)run->coordinates[axis] + at), cell = vf32_floor(x);
        return (struct split){cell + (float)job->pad, x - cell};
    }
#endif
    vf64 cells[8 / REAL_BYTES], fractions[8 / REAL_BYTES];
    for (int64_t i = 0; i < 8 / REAL_BYTES; i++) {
        vf64 x = wide_coordinates(run, axis, at + i * DOUBLE_LANES) + job->pad;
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

SIMD_INLINE void set_offsets(const struct run *run, const reals starts[3], struct group *group) {
    typedef int32_t indices __attribute__((vector_size(4 * REAL_LANES)));
    typedef uint32_t offsets __attribute__((vector_size(4 * REAL_LANES)));
    offsets sum = {0};
    for (int axis = 0; axis < 3; axis++)
        sum += (offsets) __builtin_convertvector(starts[axis], indices) * run->steps[axis];
    memcpy(group->offsets, &sum, sizeof sum);
}

SIMD_INLINE reals modulo(reals index, real period) {
    return index - period * VREAL(floor)((index + splat(0.5)) * (1 / period));
}

/* As spline_sample_at(), except that the constant gives the nearest sample. */
SIMD_INLINE reals sample_at(reals index, real length, enum spline_mode mode) {
    if (mode == SPLINE_NEAREST || mode == SPLINE_GRID_CONSTANT)
        return clamp(index, splat(length - 1));
    if (mode == SPLINE_GRID_WRAP)
        return modulo(index, length);
    real turn = 2 * length - (mode == SPLINE_REFLECT ? 1 : 2);
    if (mode == SPLINE_CONSTANT) /* The points that count are inside, so their taps are near. */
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
        real_mask is_outside = (real_mask)((x.cell < 0) | (x.cell >= length - 1));
        reals from_middle = VREAL(abs)(x.fraction - splat(0.5));
        *is_hard |= ~(real_mask)(VREAL(abs)(x.cell) < far);
        if (order == 0 && mode != SPLINE_NEAREST && mode != SPLINE_GRID_CONSTANT)
            *is_hard |= is_outside & (real_mask)(from_middle < close);
        if (mode == SPLINE_WRAP) {
            *is_hard |= is_outside & (real_mask)(from_middle > splat(0.5 - close));
            first += modulo(x.cell, length - 1) - x.cell;
        }
    }
    if (mode == SPLINE_GRID_CONSTANT) {
        real_mask is_beyond = {0};
        if (blends_cval_to_itself(job))
            is_beyond = (real_mask)((first < (real)-order) | (first >= length));
        group->is_constant |= is_beyond;
        *is_hard |= ~is_beyond & (real_mask)((first < 0) | (first + (real)order >= length));
    }
    reals last_start = splat(length - (real)(order + 1)), start = last_start, end = {0};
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
    reals starts[3] = {0};
    real_mask is_hard = {0};
#pragma GCC unroll 1
    for (int axis = job->first_axis; axis < 3; axis++) {
        reals first = first_tap(x[axis], order);
        starts[axis] = clamp(first, splat((double)(job->lengths[axis] - order - 1)));
        if (order == 0 ||
            VREAL(mask_bits)((real_mask)(first != starts[axis])) & ~group->constant_lanes)
            starts[axis] = move_window(job, axis, x[axis], order, group, &is_hard);
    }
    set_offsets(run, starts, group);
    if (job->mode == SPLINE_CONSTANT)
        return;
    group->constant_lanes = VREAL(mask_bits)(group->is_constant & ~is_hard);
    group->reference_lanes = VREAL(mask_bits)(is_hard);
}

static __attribute__((noinline)) void
locate_at_edges(const struct run *run, const struct split x[3], int order, struct group *group) {
    if (order == 1)
        move_windows(run, x, 1, group);
    else if (order == 3)
        move_windows(run, x, 3, group);
    else
        move_windows(run, x, order, group);
}

/* `order` should be a constant. */
SIMD_INLINE void locate_group(const struct run *run, int64_t at, int order, struct group *group) {
    const struct interpolation *job = run->job;
    struct split x[3] = {0};
    /* `margin` is negative outside x, and `fractions` is NaN if any coordinate is not finite. */
    reals starts[3] = {0}, margin = {0}, overhang = {0}, fractions = {0};
#pragma GCC unroll 3
    for (int axis = 0; axis < 3; axis++) {
        if (axis < job->first_axis)
            continue;
        reals last = splat((double)(job->lengths[axis] - 1));
        x[axis] = split_coordinates(run, axis, at, order);
        reals first = first_tap(x[axis], order), t = x[axis].fraction;
        starts[axis] = clamp(first, last - (real)order);
        margin = VREAL(min)(margin, VREAL(min)(x[axis].cell, last - x[axis].cell - t));
        overhang = VREAL(max)(overhang, VREAL(abs)(first - starts[axis]));
        fractions += t;
        if (order % 2 == 0)
            t += splat(0.5) - where((real_mask)(t >= splat(0.5)), splat(1));
        set_weights(t, order, group->weights[axis]);
    }
    set_offsets(run, starts, group);
    real_mask is_outside = (real_mask)(VREAL(fma)(fractions, splat(0), margin) != 0);
    uint32_t outside = VREAL(mask_bits)(is_outside);
    uint32_t overhanging = VREAL(mask_bits)((real_mask)(overhang > 0));
    bool is_constant = job->mode == SPLINE_CONSTANT;
    group->is_constant = is_constant ? is_outside : (real_mask){0};
    group->constant_lanes = is_constant ? outside : 0;
    group->moved_lanes = is_constant ? overhanging & ~outside : overhanging | outside;
    group->reference_lanes = 0;
    if (group->moved_lanes) {
        struct split copies[3] = {x[0], x[1], x[2]}; /* So that x can stay in registers. */
        locate_at_edges(run, copies, order, group);
    }
}

SIMD_INLINE void locate_groups(const struct run *run, int order, struct group *restrict groups) {
    for (int64_t i = 0; i < group_count(run); i++)
        locate_group(run, i * REAL_LANES, order, &groups[i]);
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
