/* How the fast code, on the CPU and the GPU, turns any attributes into small dense problems.
 *
 * Along an axis let L be the least common multiple of the strides. Take every (L / stride_1)-th
 * output, numbered t, and every (L / stride_2)-th shift, numbered m. At any one tap of the kernel
 * they pair pixel t of a line through input_a with pixel t + m of a line through input_b, and both
 * lines take every L-th pixel. So once the lines are copied out, with zeros for padding, what is
 * left has no strides, no padding and a kernel of one pixel.
 *
 * Positions leave out the padding, and wrap round at 2^64. A true one lies between -pad and
 * size + pad, so one that wraps lands far before the image, and is still taken for padding. */
#ifndef GPUD_CORRELATION_TILES_H
#define GPUD_CORRELATION_TILES_H

#include "kernels/common/host_device.h"
#include "kernels/ops/correlation/correlation.h"

#ifdef __CUDACC__
namespace correlation {
#endif

/* Splits 0 to `count` - 1 into `runs` runs, each of at most `length` items that lie `step` apart.
 */
struct comb {
    int64_t count, step, runs;
    int length;
};

/* `count` items, from `first` on by the step of their comb. The last runs may be empty. */
struct run {
    int64_t first;
    int count;
};

/* The one parameter of every kernel. */
struct correlation_job {
    struct correlation_shape shape;
    int64_t stride_1[2]; /* Need not be the attribute along an axis with one output. */
    int64_t pixel_step[2], output_step[2]; /* L and L / stride_1. */
    struct comb places[2];                 /* The outputs; for the gradient, the pixels. */
    struct comb shifts[2], channels;
    int64_t tiles;
    float scale;
    const float *features[2], *incoming;
    float *results[2];
};

/* The longest runs that the caller can take, and what it would like them to be multiples of. */
struct run_limit {
    int most, multiple;
};

struct tile_limits {
    struct run_limit places[2], shifts[2], channels;
};

#ifndef __CUDACC__
/* For inputs that have elements. */
struct correlation_job correlation_job_for(const gpud_call *call, const struct tile_limits *limits);
#endif

HOST_DEVICE int64_t tile_min(int64_t a, int64_t b) {
    return a < b ? a : b;
}

/* For a `dividend` above 0. */
HOST_DEVICE int64_t tile_divide_up(int64_t dividend, int64_t divisor) {
    return divisor == 1 ? dividend : (dividend - 1) / divisor + 1;
}

HOST_DEVICE struct run comb_run(const struct comb *comb, int64_t index) {
    int64_t phases = tile_min(comb->step, comb->count);
    struct run run = {index % phases + index / phases * comb->length * comb->step, 0};
    if (run.first < comb->count)
        run.count =
            (int)tile_min(comb->length, tile_divide_up(comb->count - run.first, comb->step));
    return run;
}

/* The run that the lowest digit of *index names, which is then dropped. */
HOST_DEVICE struct run comb_take(const struct comb *comb, int64_t *index) {
    struct run run = comb_run(comb, *index % comb->runs);
    *index /= comb->runs;
    return run;
}

/* Item i of `count` is at `first` + i `step`. Those from `begin` to `end` - 1 are in the tensor. */
struct line {
    int64_t first, step;
    int count, begin, end;
};

HOST_DEVICE struct line line_within(int64_t first, int64_t step, int count, int64_t size) {
    struct line line = {0, step, count, 0, 0};
    if (first >= size || first + (count - 1) * step < 0)
        return line;
    line.first = first;
    line.begin = first < 0 ? (int)tile_divide_up(-first, step) : 0;
    line.end = (int)tile_min(count, tile_divide_up(size - first, step));
    return line;
}

HOST_DEVICE bool line_has(const struct line *line, int i) {
    return i >= line->begin && i < line->end;
}

HOST_DEVICE int64_t line_at(const struct line *line, int i) {
    return line->first + i * line->step;
}

HOST_DEVICE int64_t position_add(int64_t position, int64_t distance) {
    return (int64_t)((uint64_t)position + (uint64_t)distance);
}

HOST_DEVICE int64_t displacement_of(const struct correlation_shape *shape, int64_t shift) {
    return (shift - shape->shifts / 2) * shape->stride_2;
}

/* ---- The costs ---- */

struct range {
    int64_t first, count;
};

/* A tile of costs along one axis. Only taps that take a line into the image are listed. */
struct cost_axis {
    struct run outputs, shifts;
    int64_t starts[2]; /* Of the lines through input_a and input_b, at tap 0. */
    struct range early, late;
};

struct cost_tile {
    struct cost_axis axis[2];
    int64_t image;
};

/* The taps at which a line from `start` to `start` + `reach` overlaps the image. */
HOST_DEVICE struct range taps_within(int64_t start, int64_t reach, int64_t size,
                                     int64_t kernel_size) {
    struct range taps = {0, 0};
    if (start >= size || start + reach <= -kernel_size)
        return taps;
    uint64_t remaining = (uint64_t)size - (uint64_t)start;
    taps.first = start + reach < 0 ? -(start + reach) : 0;
    taps.count =
        (remaining < (uint64_t)kernel_size ? (int64_t)remaining : kernel_size) - taps.first;
    return taps;
}

HOST_DEVICE void cost_axis_find_taps(const struct correlation_job *job, int axis,
                                     struct cost_axis *tile) {
    const struct correlation_shape *shape = &job->shape;
    int64_t from_edge = (int64_t)((uint64_t)tile->outputs.first * (uint64_t)job->stride_1[axis]);
    tile->starts[0] = position_add(from_edge, shape->max_displacement - shape->pad);
    tile->starts[1] = position_add(tile->starts[0], displacement_of(shape, tile->shifts.first));

    int64_t step = job->pixel_step[axis], reach = (tile->outputs.count - 1) * step;
    struct range a = taps_within(tile->starts[0], reach, shape->size[axis], shape->kernel_size);
    struct range b = taps_within(tile->starts[1], reach + (tile->shifts.count - 1) * step,
                                 shape->size[axis], shape->kernel_size);
    tile->early = a.first < b.first ? a : b;
    tile->late = a.first < b.first ? b : a;
    int64_t shared =
        tile_min(tile->early.first + tile->early.count - tile->late.first, tile->late.count);
    if (shared > 0) {
        tile->late.first += shared;
        tile->late.count -= shared;
    }
}

/* Returns false if the tile is empty. */
HOST_DEVICE bool cost_tile_find(const struct correlation_job *job, int64_t index,
                                struct cost_tile *tile) {
    for (int axis = ALONG_X; axis >= ALONG_Y; axis--) {
        tile->axis[axis].shifts = comb_take(&job->shifts[axis], &index);
        tile->axis[axis].outputs = comb_take(&job->places[axis], &index);
        if (tile->axis[axis].shifts.count == 0 || tile->axis[axis].outputs.count == 0)
            return false;
        cost_axis_find_taps(job, axis, &tile->axis[axis]);
    }
    tile->image = index;
    return true;
}

HOST_DEVICE int64_t cost_tap_count(const struct cost_tile *tile, int axis) {
    return tile->axis[axis].early.count + tile->axis[axis].late.count;
}

/* The line through input 0 or 1 at the tile's tap number `index`. */
HOST_DEVICE struct line cost_line(const struct correlation_job *job, const struct cost_tile *tile,
                                  int input, int axis, int64_t index) {
    const struct cost_axis *own = &tile->axis[axis];
    int64_t tap = index < own->early.count ? own->early.first + index
                                           : own->late.first + (index - own->early.count);
    return line_within(position_add(own->starts[input], tap), job->pixel_step[axis],
                       own->outputs.count + (input ? own->shifts.count - 1 : 0),
                       job->shape.size[axis]);
}

/* ---- The gradients ---- */

/* A tile of the gradient for input 0 or 1. */
struct gradient_tile {
    struct run pixels[2], channels;
    int64_t image;
    int input;
};

/* What one run of shifts adds to a tile, along one axis.
 *
 * A pixel of input_a has a weight for each shift: the sum of grad_output over the windows that hold
 * the pixel. Pixel t of the tile gains pixel t + m of the line through the other input, times
 *
 *     for grad_a   the weight of its own pixel t at shift m of the run;
 *     for grad_b   the weight of the other's pixel t + m at shift m from the end of the run. */
struct gradient_term {
    struct run shifts;
    struct line other;
    /* Pixel i of input_a is in the windows of outputs line_at(&weights, i) - w, for w from 0 to
     * `windows` - 1, as far as those exist. For at least one to exist, the line must have i. */
    struct line weights;
    int64_t windows;
};

/* Returns false if the tile is empty. */
HOST_DEVICE bool gradient_tile_find(const struct correlation_job *job, int64_t index,
                                    struct gradient_tile *tile) {
    tile->channels = comb_take(&job->channels, &index);
    tile->input = (int)(index % 2);
    index /= 2;
    tile->pixels[ALONG_X] = comb_take(&job->places[ALONG_X], &index);
    tile->pixels[ALONG_Y] = comb_take(&job->places[ALONG_Y], &index);
    tile->image = index;
    return tile->pixels[ALONG_X].count > 0 && tile->pixels[ALONG_Y].count > 0;
}

/* For a line of `count` pixels of input_a, the last of which is `offset` past the first window's
 * start. */
HOST_DEVICE void gradient_term_find_windows(const struct correlation_job *job, int axis,
                                            uint64_t offset, int count,
                                            struct gradient_term *term) {
    uint64_t stride = (uint64_t)job->stride_1[axis], kernel_size = (uint64_t)job->shape.kernel_size;
    int64_t outputs = job->shape.outputs[axis], reach = (count - 1) * job->output_step[axis];
    uint64_t earliest = offset < kernel_size ? 0 : (offset - kernel_size) / stride + 1;
    uint64_t latest = offset / stride, useful = (uint64_t)(outputs - 1 + reach);
    if (latest > useful)
        latest = useful;
    term->windows = earliest > latest ? 0 : (int64_t)(latest - earliest + 1);
    term->weights = line_within((int64_t)latest - reach, job->output_step[axis], count,
                                outputs + term->windows - 1);
}

/* The term of run `index` of the shifts. Returns false if it adds nothing. */
HOST_DEVICE bool gradient_term_find(const struct correlation_job *job,
                                    const struct gradient_tile *tile, int axis, int64_t index,
                                    struct gradient_term *term) {
    const struct correlation_shape *shape = &job->shape;
    struct run pixels = tile->pixels[axis];
    term->shifts = comb_run(&job->shifts[axis], index);
    int64_t step = job->pixel_step[axis], displacement = displacement_of(shape, term->shifts.first);
    int extra = term->shifts.count - 1;
    if (extra < 0)
        return false;

    /* With the padding counted in, these two are never negative and fit 64 bits. */
    uint64_t last = (uint64_t)(pixels.first + (pixels.count - 1) * step) + (uint64_t)shape->pad;
    uint64_t origin =
        (uint64_t)shape->max_displacement + (uint64_t)(tile->input ? displacement : 0);
    if (last < origin)
        return false;
    gradient_term_find_windows(job, axis, last - origin, pixels.count + (tile->input ? extra : 0),
                               term);

    int64_t distance = tile->input ? -(displacement + extra * step) : displacement;
    term->other = line_within(position_add(pixels.first, distance), step, pixels.count + extra,
                              shape->size[axis]);
    if (tile->input) { /* A pixel in no window must not count, even if it is infinite. */
        if (term->other.begin < term->weights.begin)
            term->other.begin = term->weights.begin;
        term->other.end = (int)tile_min(term->other.end, term->weights.end);
    }
    return term->windows > 0 && term->weights.begin < term->weights.end;
}

/* The outputs whose windows hold a pixel that term->weights has. */
HOST_DEVICE struct range gradient_windows(const struct gradient_term *term, int i,
                                          int64_t outputs) {
    int64_t latest = line_at(&term->weights, i);
    struct range windows = {latest < term->windows ? 0 : latest - term->windows + 1, 0};
    windows.count = tile_min(latest + 1, outputs) - windows.first;
    return windows;
}

#ifdef __CUDACC__
} // namespace correlation
#endif

#endif
