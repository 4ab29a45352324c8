/* The normal operator as a convolution, which never stores or transforms the zero padding.
 *
 * In 2D the columns of a coil's view are transformed, a strip of neighbouring columns at a time.
 * Each padded row then goes forward, is multiplied and comes back while it is in the nearest cache,
 * and last the columns come back. In 3D the first axis is transformed, each of its planes is
 * convolved as in 2D, and the first axis comes back. So the scratch is twice the image, where the
 * padded grid would be four or eight times. */
#ifndef GPUD_SENSE_CPU_CONVOLVE_H
#define GPUD_SENSE_CPU_CONVOLVE_H

#include "kernels/common/stop.h"
#include "kernels/ops/sense/cpu_passes.h"
#include "kernels/ops/sense/cpu_steps.h"

/* Rows are read and written this many strips at a time, so that whole cache lines are used. */
enum { CHUNK_BYTES = 256, CHUNK_STRIPS = CHUNK_BYTES / SIMD_BYTES };
enum { CHUNK_LINES = CHUNK_STRIPS * VEC_ELEMENTS, LINE_VECTORS = 64 / SIMD_BYTES };
enum { ROWS_AHEAD = 8 };

/* An odd number of cache lines, so that arrays of this size do not compete for a cache's sets. */
static int64_t odd_pitch(int64_t vectors) {
    return (pieces(vectors, LINE_VECTORS) | 1) * LINE_VECTORS;
}

static int64_t strip_pitch(const struct sense_axis *axis) {
    return odd_pitch(2 * axis->half);
}

/* A matrix whose columns are transformed along `axis`. On the way in they are multiplied by the
 * maps if there are any. On the way out they are multiplied by the conjugates, and may be added. */
struct columns {
    const struct sense_axis *axis;
    element *data;
    const element *maps;
    int64_t count;
    bool adds;
};

SIMD_INLINE void load_vector(const struct columns *columns, int64_t offset, int64_t count,
                             const element *turn, vec *cell, int64_t half) {
    vec v = load_some(columns->data + offset, count);
    if (columns->maps)
        v = vec_times(v, load_some(columns->maps + offset, count));
    cell[0] = v;
    cell[half] = vec_times_element(v, turn);
}

SIMD_INLINE void store_vector(const struct columns *columns, int64_t offset, int64_t count,
                              const element *turn, const vec *cell, int64_t half) {
    vec v = cell[0] + vec_times_element(cell[half], turn);
    if (columns->maps)
        v = vec_times(v, conjugate(load_some(columns->maps + offset, count)));
    if (columns->adds)
        v += load_some(columns->data + offset, count);
    store_some(columns->data + offset, v, count);
}

/* Moves `count` columns from `first` on into their strips, or back. */
SIMD_INLINE void move_chunk(struct columns columns, int64_t first, int64_t count, vec *strips,
                            enum way way) {
    int64_t length = columns.axis->length, half = columns.axis->half;
    int64_t pitch = strip_pitch(columns.axis);
    const element *turns = columns.axis->turns[way];
    for (int64_t row = 0; row < length; row++) {
        int64_t offset = row * columns.count + first, end = offset + count;
        element turn = turns[row];
        vec *cell = strips + row;
        /* The hardware does not foresee a step from row to row. */
        for (int64_t i = 0; columns.maps && row + ROWS_AHEAD < length && i < count;
             i += LINE_VECTORS * VEC_ELEMENTS) {
            __builtin_prefetch(columns.data + offset + ROWS_AHEAD * columns.count + i);
            __builtin_prefetch(columns.maps + offset + ROWS_AHEAD * columns.count + i);
        }
        for (; offset + VEC_ELEMENTS <= end; offset += VEC_ELEMENTS, cell += pitch) {
            if (way == FORWARD)
                load_vector(&columns, offset, VEC_ELEMENTS, &turn, cell, half);
            else
                store_vector(&columns, offset, VEC_ELEMENTS, &turn, cell, half);
        }
        if (offset < end && way == FORWARD)
            load_vector(&columns, offset, end - offset, &turn, cell, half);
        else if (offset < end)
            store_vector(&columns, offset, end - offset, &turn, cell, half);
    }
}

static void clear_padding(const struct sense_axis *axis, vec *strip, int64_t first) {
    for (int64_t i = first, half = axis->half; i < half; i++)
        strip[i] = strip[half + i] = (vec){0};
}

static int64_t chunk_lines(const struct columns *columns, int64_t chunk) {
    return sense_least(CHUNK_LINES, columns->count - chunk * CHUNK_LINES);
}

static void chunk_forward(const struct columns *columns, int64_t chunk, vec *strips) {
    const struct sense_axis *axis = columns->axis;
    int64_t count = chunk_lines(columns, chunk);
    move_chunk(*columns, chunk * CHUNK_LINES, count, strips, FORWARD);
    for (int64_t s = 0; s < pieces(count, VEC_ELEMENTS); s++) {
        clear_padding(axis, strips + s * strip_pitch(axis), axis->length);
        transform_forward(axis, strips + s * strip_pitch(axis));
    }
}

static void chunk_backward(const struct columns *columns, int64_t chunk, vec *strips) {
    int64_t count = chunk_lines(columns, chunk);
    for (int64_t s = 0; s < pieces(count, VEC_ELEMENTS); s++)
        transform_backward(columns->axis, strips + s * strip_pitch(columns->axis));
    move_chunk(*columns, chunk * CHUNK_LINES, count, strips, BACKWARD);
}

/* Data that a later step will need. Each square of convolve_rows() asks for one piece of it. */
struct lookahead {
    uintptr_t address, step, bytes;
};

SIMD_INLINE void prefetch_piece(struct lookahead *ahead) {
    for (uintptr_t offset = 0; offset < ahead->bytes; offset += 64)
        __builtin_prefetch((const void *)(ahead->address + offset), 0, 2);
    ahead->address += ahead->step;
}

enum { SQUARE_BYTES = VEC_ELEMENTS * SIMD_BYTES };

/* Convolves a vector's worth of neighbouring rows. They cross the columns' strips, which are
 * `pitch` apart, in squares. Transposing those gives a strip of rows in `line`.
 *
 * The spectrum and the grid are seldom in a near cache, and are read in bursts that the hardware
 * cannot keep up with. So the next ones are fetched a little at a time. */
static void convolve_rows(const struct sense_axis *axis, vec *squares, int64_t pitch,
                          const vec *spectrum, vec *line, struct lookahead grid) {
    struct lookahead next = {(uintptr_t)(spectrum + axis->half), SQUARE_BYTES / 2, SQUARE_BYTES / 2};
    int64_t half = axis->half, end = pieces(axis->length, VEC_ELEMENTS) * VEC_ELEMENTS;
    const element *there = axis->turns[FORWARD], *back = axis->turns[BACKWARD];
    vec *square = squares, x[VEC_ELEMENTS];
    for (int64_t i = 0; i < end; i += VEC_ELEMENTS, square += pitch) {
        UNROLLED for (int k = 0; k < VEC_ELEMENTS; k++) x[k] = square[k];
        prefetch_piece(&next);
        vec_transpose(x);
        UNROLLED for (int k = 0; k < VEC_ELEMENTS; k++) {
            line[i + k] = x[k];
            line[half + i + k] = vec_times_element(x[k], &there[i + k]);
        }
    }
    clear_padding(axis, line, end);
    filter_strip(axis, line, spectrum);
    square = squares;
    for (int64_t i = 0; i < end; i += VEC_ELEMENTS, square += pitch) {
        UNROLLED for (int k = 0; k < VEC_ELEMENTS; k++) x[k] =
            line[i + k] + vec_times_element(line[half + i + k], &back[i + k]);
        prefetch_piece(&next);
        prefetch_piece(&grid);
        vec_transpose(x);
        UNROLLED for (int k = 0; k < VEC_ELEMENTS; k++) square[k] = x[k];
    }
}

/* One product with the normal operator, and the group of coils that it has got to. */
struct convolution {
    const gpud_call *call;
    const struct sense_axis *first, *down, *across; /* In 2D, `down` is the first axis too. */
    bool is_3d;
    const vec *spectrum;
    int64_t lines, chunks;      /* Along the first axis. */
    int64_t row_groups;         /* In a plane. */
    int64_t slices;             /* What the middle step takes one by one: planes, or row groups. */
    int64_t plane_pitch;        /* In 3D. */
    int64_t grid_size, line_at; /* A coil's scratch; and where a thread's has the strip of rows. */
    int64_t buffer_size;        /* A thread's scratch. */
    vec *grids, *buffers;
    element *image, *target;
    const element *maps;
    int64_t first_coil, coils;
};

static struct convolution describe_convolution(const struct sense_run *run) {
    const struct sense_axis *axes = run->embedding->tables;
    bool is_3d = run->problem.dimensions == 3;
    struct convolution c = {run->call, &axes[0], &axes[is_3d],
                            &axes[2],  is_3d,    run->embedding->spectrum};
    c.lines = run->problem.pixels / c.first->length;
    c.chunks = pieces(c.lines, CHUNK_LINES);
    c.row_groups = 2 * c.down->half / VEC_ELEMENTS;
    c.slices = is_3d ? 2 * c.first->half : c.row_groups;
    c.plane_pitch = odd_pitch(pieces(c.lines, VEC_ELEMENTS));
    int64_t plane_size = pieces(c.across->length, VEC_ELEMENTS) * strip_pitch(c.down);
    int64_t chunk_size = CHUNK_STRIPS * strip_pitch(c.first);
    c.grid_size = is_3d ? c.slices * c.plane_pitch : plane_size;
    c.line_at = !is_3d ? 0 : plane_size > chunk_size ? plane_size : chunk_size;
    c.buffer_size = c.line_at + strip_pitch(c.across);
    c.grids = run->convolution.grids;
    c.buffers = run->convolution.buffers;
    return c;
}

static struct columns first_axis_columns(const struct convolution *c, int64_t coil, enum way way) {
    const element *maps = c->maps + (c->first_coil + coil) * c->first->length * c->lines;
    return (struct columns){c->first, way == FORWARD ? c->image : c->target, maps, c->lines,
                            way == BACKWARD && c->first_coil + coil > 0};
}

/* In 3D, copies a chunk's strips to the planes of a coil's grid, or back. */
SIMD_INLINE void exchange_planes(const struct convolution *c, vec *grid, int64_t chunk, vec *strips,
                                 enum way way) {
    int64_t pitch = strip_pitch(c->first), plane_pitch = c->plane_pitch, planes = c->slices;
    int64_t count =
        sense_least(CHUNK_STRIPS, pieces(c->lines, VEC_ELEMENTS) - chunk * CHUNK_STRIPS);
    vec *row = grid + chunk * CHUNK_STRIPS;
    for (int64_t plane = 0; plane < planes; plane++, row += plane_pitch) {
        for (int64_t s = 0; plane + ROWS_AHEAD < planes && s < count; s += LINE_VECTORS)
            __builtin_prefetch(row + ROWS_AHEAD * plane_pitch + s);
        for (int64_t s = 0; s < count; s++) {
            if (way == FORWARD)
                row[s] = strips[s * pitch + plane];
            else
                strips[s * pitch + plane] = row[s];
        }
    }
}

/* In 3D a chunk is transformed in the thread's buffer, and in 2D where it stays. */
static vec *chunk_strips(const struct convolution *c, vec *grid, int64_t chunk, uint32_t thread) {
    return c->is_3d ? c->buffers + thread * c->buffer_size
                    : grid + chunk * CHUNK_STRIPS * strip_pitch(c->first);
}

/* Items are the chunks of each coil. */
static void first_axis_forward(void *context, int64_t begin, int64_t end, uint32_t thread) {
    const struct convolution *c = context;
    for (int64_t item = begin; item < end; item++) {
        int64_t coil = item / c->chunks, chunk = item % c->chunks;
        struct columns columns = first_axis_columns(c, coil, FORWARD);
        vec *grid = c->grids + coil * c->grid_size, *strips = chunk_strips(c, grid, chunk, thread);
        chunk_forward(&columns, chunk, strips);
        if (c->is_3d)
            exchange_planes(c, grid, chunk, strips, FORWARD);
    }
}

/* Items are chunks. Each adds up its coils in order, so the group's size changes no bit. */
static void first_axis_backward(void *context, int64_t begin, int64_t end, uint32_t thread) {
    const struct convolution *c = context;
    for (int64_t item = begin * c->coils; item < end * c->coils; item++) {
        int64_t chunk = item / c->coils, coil = item % c->coils;
        struct columns columns = first_axis_columns(c, coil, BACKWARD);
        vec *grid = c->grids + coil * c->grid_size, *strips = chunk_strips(c, grid, chunk, thread);
        if (c->is_3d)
            exchange_planes(c, grid, chunk, strips, BACKWARD);
        chunk_backward(&columns, chunk, strips);
    }
}

/* A plane can be large, so this polls. */
static void convolve_plane(const struct convolution *c, vec *plane, const vec *spectrum,
                           vec *buffer) {
    struct columns columns = {c->down, (element *)plane, NULL, c->across->length};
    struct stop_poll poll = {c->call};
    int64_t pitch = strip_pitch(c->down), chunks = pieces(columns.count, CHUNK_LINES);
    int64_t chunk_size = CHUNK_STRIPS * pitch, half = c->across->half;
    for (int64_t chunk = 0; chunk < chunks && !should_stop_after(&poll, chunk_size); chunk++)
        chunk_forward(&columns, chunk, buffer + chunk * chunk_size);
    struct lookahead next = {(uintptr_t)(plane + c->plane_pitch), SQUARE_BYTES / 2, SQUARE_BYTES / 2};
    for (int64_t group = 0; group < c->row_groups && !should_stop_after(&poll, half); group++) {
        convolve_rows(c->across, buffer + group * VEC_ELEMENTS, pitch, spectrum + group * half,
                      buffer + c->line_at, next);
        next.address += (uintptr_t)pieces(columns.count, VEC_ELEMENTS) * next.step;
    }
    for (int64_t chunk = 0; chunk < chunks && !should_stop_after(&poll, chunk_size); chunk++)
        chunk_backward(&columns, chunk, buffer + chunk * chunk_size);
}

/* Items are the slices of each coil. */
static void convolve_slices(void *context, int64_t begin, int64_t end, uint32_t thread) {
    const struct convolution *c = context;
    vec *buffer = c->buffers + thread * c->buffer_size;
    for (int64_t item = begin; item < end; item++) {
        vec *grid = c->grids + item / c->slices * c->grid_size;
        int64_t slice = item % c->slices;
        if (c->is_3d) {
            convolve_plane(c, grid + slice * c->plane_pitch,
                           c->spectrum + slice * c->row_groups * c->across->half, buffer);
            continue;
        }
        int64_t pitch = strip_pitch(c->down);
        vec *squares = grid + slice * VEC_ELEMENTS;
        struct lookahead next = {(uintptr_t)(squares + VEC_ELEMENTS), (uintptr_t)pitch * SIMD_BYTES, SQUARE_BYTES};
        convolve_rows(c->across, squares, pitch, c->spectrum + slice * c->across->half, buffer, next);
    }
}

/* Items are coils. A small grid then stays in one core's cache between the two steps. */
static void convolve_coils(void *context, int64_t begin, int64_t end, uint32_t thread) {
    const struct convolution *c = context;
    for (int64_t coil = begin; coil < end; coil++) {
        first_axis_forward(context, coil * c->chunks, (coil + 1) * c->chunks, thread);
        convolve_slices(context, coil * c->slices, (coil + 1) * c->slices, thread);
    }
}

static gpud_status prepare(struct sense_run *run) {
    enum { SMALL_GRID_BYTES = 2 << 20 };
    gpud_call *call = run->call;
    struct convolution c = describe_convolution(run);
    bool is_small = c.grid_size * SIMD_BYTES <= SMALL_GRID_BYTES;
    int64_t group = is_small ? sense_least(call->threads, run->problem.coils) : 1;
    run->convolution.group = group;
    run->convolution.grids = call->host->scratch(call, (size_t)(group * c.grid_size) * SIMD_BYTES);
    run->convolution.buffers =
        call->host->scratch(call, (size_t)(call->threads * c.buffer_size) * SIMD_BYTES);
    return run->convolution.grids && run->convolution.buffers ? GPUD_OK : GPUD_NO_MEMORY;
}

static gpud_status convolve(struct sense_run *run, const void *image, void *target) {
    gpud_call *call = run->call;
    struct convolution c = describe_convolution(run);
    c.image = (element *)image;
    c.target = target;
    c.maps = call->inputs[SENSE_MAPS].data;
    /* In nanoseconds, for one coil: each step along the first axis, and the step between them. */
    double outer = 4 * (double)c.grid_size, inner = (c.is_3d ? 12 : 4) * outer;
    for (; c.first_coil < run->problem.coils; c.first_coil += c.coils) {
        if (should_stop(call))
            return GPUD_CANCELLED;
        c.coils = sense_least(run->convolution.group, run->problem.coils - c.first_coil);
        double chunk = outer / (double)c.chunks;
        if (c.coils > 1 && c.coils == call->threads) {
            call->host->parallel(call, c.coils, grain_for(outer + inner), convolve_coils, &c);
        } else {
            call->host->parallel(call, c.coils * c.chunks, grain_for(chunk), first_axis_forward,
                                 &c);
            call->host->parallel(call, c.coils * c.slices, grain_for(inner / (double)c.slices),
                                 convolve_slices, &c);
        }
        call->host->parallel(call, c.chunks, grain_for(chunk * (double)c.coils),
                             first_axis_backward, &c);
    }
    return GPUD_OK;
}

struct arranging {
    const struct sense_axis *axes;
    bool is_3d;
    const real *transformed;
    real *spectrum;
};

/* Items are the row groups of each plane. Their spectra are laid out for run_middle_pass(). */
static void arrange_row_groups(void *context, int64_t begin, int64_t end, uint32_t thread) {
    (void)thread;
    const struct arranging *job = context;
    const struct sense_axis *axes = job->axes;
    int64_t rows = job->is_3d ? 2 * axes[1].half : 1, columns = 2 * axes[2].half;
    const int32_t *across = axes[2].frequencies;
    for (int64_t group = begin; group < end; group++) {
        for (int64_t lane = 0; lane < VEC_ELEMENTS; lane++) {
            int64_t row = group * VEC_ELEMENTS + lane, z = axes[0].frequencies[row / rows];
            int64_t y = job->is_3d ? axes[1].frequencies[row % rows] : 0;
            const real *from = job->transformed + 2 * (z / 2 * rows + y) * columns + z % 2;
            real *to = job->spectrum + group * VEC_ELEMENTS * columns + 2 * lane;
            for (int64_t x = 0; x < columns; x += 2, to += 2 * VEC_ELEMENTS) {
                to[0] = from[2 * (int64_t)across[x]];
                to[1] = from[2 * (int64_t)across[x + 1]];
            }
        }
    }
}

static gpud_status arrange(gpud_call *call, const struct sense_problem *problem,
                           const void *transformed, struct sense_embedding *embedding) {
    const int32_t *padded = embedding->padded;
    struct sense_axis *axes = call->host->plan_memory(call, SENSE_AXES * sizeof *axes, 0);
    if (!(embedding->tables = axes))
        return GPUD_NO_MEMORY;
    for (int i = 0; i < SENSE_AXES; i++) {
        if (padded[i] > 1 &&
            !sense_axis_build(call, problem->dtype, problem->shape[i], padded[i], &axes[i]))
            return GPUD_NO_MEMORY;
    }
    struct arranging job = {axes, problem->dimensions == 3, transformed, embedding->spectrum};
    call->host->parallel(call, (int64_t)padded[0] * padded[1] / VEC_ELEMENTS,
                         grain_for((double)padded[2] * VEC_ELEMENTS), arrange_row_groups, &job);
    return GPUD_OK;
}

#define CPU_DEVICE(nufft_device)                                                                  \
    {                                                                                             \
        .nufft = &(nufft_device), .group_bytes = 32 << 20, .convolution = 0.45, .expand = expand, \
        .combine = combine, .weigh = weigh, .modulate = modulate, .fold = fold,                   \
        .iterate = iterate, .part_reals = 1 << 16, .pad = sense_axis_pad, .arrange = arrange,     \
        .prepare = prepare, .convolve = convolve                                                  \
    }

#endif
