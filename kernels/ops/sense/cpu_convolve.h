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
#include "kernels/ops/sense/cpu_strips.h"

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
    int64_t first_coil, coils; /* Those that are in the grids. */
    int64_t next_coils;        /* Those that follow them. */
};

static struct convolution describe_convolution(const struct sense_run *run) {
    const struct sense_axis *axes = run->embedding->tables;
    bool is_3d = run->problem.dimensions == 3;
    struct convolution c = {run->call, &axes[0], &axes[is_3d],
                            &axes[2],  is_3d,    run->embedding->spectrum};
    c.lines = run->problem.pixels / c.first->length;
    c.chunks = pieces(c.lines, CHUNK_LINES);
    c.row_groups = 4 * c.down->quarter / VEC_ELEMENTS;
    c.slices = is_3d ? 4 * c.first->quarter : c.row_groups;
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

/* In 3D, copies a chunk's strips to the planes of a coil's grid, or back. */
SIMD_INLINE void exchange_planes(const struct convolution *c, vec *grid, int64_t chunk, vec *strips,
                                 enum way way) {
    int64_t pitch = strip_pitch(c->first), plane_pitch = c->plane_pitch, planes = c->slices;
    int64_t count =
        sense_least(CHUNK_STRIPS, pieces(c->lines, VEC_ELEMENTS) - chunk * CHUNK_STRIPS);
    vec *row = grid + chunk * CHUNK_STRIPS;
    for (int64_t plane = 0; plane < planes; plane++, row += plane_pitch) {
        for (int64_t s = 0; plane + PLANES_AHEAD < planes && s < count; s += LINE_VECTORS)
            __builtin_prefetch(row + PLANES_AHEAD * plane_pitch + s);
        for (int64_t s = 0; s < count; s++) {
            if (way == FORWARD)
                row[s] = strips[s * pitch + plane];
            else
                strips[s * pitch + plane] = row[s];
        }
    }
}

/* Transforms a chunk of a coil along the first axis: in 3D in the thread's buffer, and in 2D where
 * it stays. */
SIMD_INLINE void transform_chunk(const struct convolution *c, int64_t chunk, int64_t coil,
                                 vec *grid, uint32_t thread, enum way way) {
    struct columns columns = {c->first, way == FORWARD ? c->image : c->target,
                              c->maps + coil * c->first->length * c->lines, c->lines,
                              way == BACKWARD && coil > 0};
    vec *strips = c->is_3d ? c->buffers + thread * c->buffer_size
                           : grid + chunk * CHUNK_STRIPS * strip_pitch(c->first);
    if (way == FORWARD)
        chunk_forward(&columns, chunk, strips);
    if (c->is_3d)
        exchange_planes(c, grid, chunk, strips, way);
    if (way == BACKWARD)
        chunk_backward(&columns, chunk, strips);
}

/* Items are chunks. Each brings its coils back, and puts the next ones in their place while that is
 * in the cache. Coils are added in order, so the group's size changes no bit. */
static void exchange_coils(void *context, int64_t begin, int64_t end, uint32_t thread) {
    const struct convolution *c = context;
    for (int64_t chunk = begin; chunk < end; chunk++) {
        for (int64_t i = 0; i < c->coils || i < c->next_coils; i++) {
            vec *grid = c->grids + i * c->grid_size;
            if (i < c->coils)
                transform_chunk(c, chunk, c->first_coil + i, grid, thread, BACKWARD);
            if (i < c->next_coils)
                transform_chunk(c, chunk, c->first_coil + c->coils + i, grid, thread, FORWARD);
        }
    }
}

/* A plane can be large, so this polls. */
static void convolve_plane(const struct convolution *c, vec *plane, const vec *spectrum,
                           vec *buffer) {
    struct columns columns = {c->down, (element *)plane, NULL, c->across->length};
    struct stop_poll poll = {c->call};
    int64_t pitch = strip_pitch(c->down), chunks = pieces(columns.count, CHUNK_LINES);
    int64_t chunk_size = CHUNK_STRIPS * pitch, half = 2 * c->across->quarter;
    for (int64_t chunk = 0; chunk < chunks && !should_stop_after(&poll, chunk_size); chunk++)
        chunk_forward(&columns, chunk, buffer + chunk * chunk_size);
    struct lookahead next = {(uintptr_t)(plane + c->plane_pitch), SQUARE_BYTES, 1};
    for (int64_t group = 0; group < c->row_groups && !should_stop_after(&poll, half); group++) {
        convolve_rows(c->across, buffer + group * VEC_ELEMENTS, pitch, spectrum + group * half,
                      buffer + c->line_at, next);
        next.address += (uintptr_t)(c->plane_pitch / c->row_groups) * SIMD_BYTES;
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
                           c->spectrum + slice * c->row_groups * 2 * c->across->quarter, buffer);
            continue;
        }
        int64_t pitch = strip_pitch(c->down);
        vec *squares = grid + slice * VEC_ELEMENTS;
        struct lookahead next = {(uintptr_t)(squares + VEC_ELEMENTS), (uintptr_t)pitch * SIMD_BYTES,
                                 2};
        convolve_rows(c->across, squares, pitch, c->spectrum + slice * 2 * c->across->quarter,
                      buffer, next);
    }
}

static gpud_status prepare(struct sense_run *run) {
    enum { SMALL_GRID_BYTES = 2 << 20 };
    gpud_call *call = run->call;
    struct convolution c = describe_convolution(run);
    bool is_small = c.grid_size * SIMD_BYTES <= SMALL_GRID_BYTES;
    int64_t group = is_small ? sense_least(call->threads, run->problem.coils) : 1;
    run->convolution.group = group;
    size_t bytes = (size_t)(group * c.grid_size) * SIMD_BYTES;
    if (!(run->convolution.grids = call->host->scratch(call, bytes)))
        return GPUD_NO_MEMORY;
    fft_touch_pages(call, run->convolution.grids, bytes);
    run->convolution.buffers =
        call->host->scratch(call, (size_t)(call->threads * c.buffer_size) * SIMD_BYTES);
    return run->convolution.buffers ? GPUD_OK : GPUD_NO_MEMORY;
}

static gpud_status convolve(struct sense_run *run, const void *image, void *target) {
    gpud_call *call = run->call;
    struct convolution c = describe_convolution(run);
    c.image = (element *)image;
    c.target = target;
    c.maps = call->inputs[SENSE_MAPS].data;
    /* In nanoseconds, for one coil. */
    double outer = 8 * (double)c.grid_size, inner = (c.is_3d ? 3 : 1) * outer;
    int64_t group = run->convolution.group;
    while (!should_stop(call)) {
        c.next_coils = sense_least(group, run->problem.coils - c.first_coil - c.coils);
        call->host->parallel(call, c.chunks, grain_for(outer * (double)group / (double)c.chunks),
                             exchange_coils, &c);
        if (!c.next_coils)
            return GPUD_OK;
        c.first_coil += c.coils;
        c.coils = c.next_coils;
        call->host->parallel(call, c.coils * c.slices, grain_for(inner / (double)c.slices),
                             convolve_slices, &c);
    }
    return GPUD_CANCELLED;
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
    int64_t rows = job->is_3d ? 4 * axes[1].quarter : 1, columns = 4 * axes[2].quarter;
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
                         grain_for((double)padded[2] * SIMD_BYTES / sizeof(element)),
                         arrange_row_groups, &job);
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
