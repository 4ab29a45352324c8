/* Moves the columns or the rows of a matrix into strips and back, and transforms them there. */
#ifndef GPUD_SENSE_CPU_STRIPS_H
#define GPUD_SENSE_CPU_STRIPS_H

#include "kernels/ops/sense/cpu_passes.h"
#include "kernels/ops/sense/cpu_steps.h"

/* Rows are read and written this many strips at a time, so that whole cache lines are used. */
enum { CHUNK_BYTES = 256, CHUNK_STRIPS = CHUNK_BYTES / SIMD_BYTES };
enum { CHUNK_LINES = CHUNK_STRIPS * VEC_ELEMENTS, LINE_VECTORS = 64 / SIMD_BYTES };
enum { ROWS_AHEAD = 4, PLANES_AHEAD = 16 };

/* An odd number of cache lines, so that arrays of this size do not compete for a cache's sets. */
static int64_t odd_pitch(int64_t vectors) {
    return (pieces(vectors, LINE_VECTORS) | 1) * LINE_VECTORS;
}

static int64_t strip_pitch(const struct sense_axis *axis) {
    return odd_pitch(4 * axis->quarter);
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

SIMD_INLINE vec load_columns(const struct columns *columns, int64_t offset, int64_t count) {
    vec v = load_some(columns->data + offset, count);
    return columns->maps ? vec_times(v, load_some(columns->maps + offset, count)) : v;
}

SIMD_INLINE void store_columns(const struct columns *columns, int64_t offset, int64_t count,
                               vec v) {
    if (columns->maps)
        v = vec_times(v, conjugate(load_some(columns->maps + offset, count)));
    if (columns->adds)
        v += load_some(columns->data + offset, count);
    store_some(columns->data + offset, v, count);
}

/* The first pass on one strip, for a row and the one that is a quarter further. `rows` of those two
 * are in the image. */
SIMD_INLINE void move_rows(const struct columns *columns, int64_t offset, int64_t count, int rows,
                           const struct factor *turns, vec *cell, int64_t quarter, enum way way) {
    int64_t further = offset + quarter * columns->count;
    vec a = {0}, b = {0};
    if (way == FORWARD) {
        if (rows > 0)
            a = load_columns(columns, offset, count);
        if (rows > 1)
            b = load_columns(columns, further, count);
        split_quarters(a, b, turns, cell, quarter);
        return;
    }
    join_quarters(cell, quarter, turns, &a, &b);
    if (rows > 0)
        store_columns(columns, offset, count, a);
    if (rows > 1)
        store_columns(columns, further, count, b);
}

/* The hardware does not foresee a step from row to row. A chunk that begins inside a cache line
 * ends in a further one. */
SIMD_INLINE void prefetch_row(const struct columns *columns, int64_t row, int64_t first) {
    for (uintptr_t i = 0, at = (uintptr_t)(row * columns->count + first) * sizeof(element);
         i <= CHUNK_BYTES; i += 64) {
        __builtin_prefetch((const void *)((uintptr_t)columns->data + at + i));
        __builtin_prefetch((const void *)((uintptr_t)columns->maps + at + i));
    }
}

/* Moves `count` columns from `first` on into their strips, or back. */
SIMD_INLINE void move_chunk(struct columns columns, int64_t first, int64_t count, vec *strips,
                            enum way way) {
    int64_t length = columns.axis->length, quarter = columns.axis->quarter;
    int64_t pitch = strip_pitch(columns.axis);
    for (int64_t row = 0; row < quarter; row++) {
        int64_t offset = row * columns.count + first, end = offset + count;
        int rows = (row < length) + (row + quarter < length);
        struct factor turns[3];
        load_turns(columns.axis, row, way, turns);
        if (columns.maps && row + ROWS_AHEAD < quarter) {
            prefetch_row(&columns, row + ROWS_AHEAD, first);
            prefetch_row(&columns, row + ROWS_AHEAD + quarter, first);
        }
        vec *cell = strips + row;
        for (; rows == 2 && offset + VEC_ELEMENTS <= end; offset += VEC_ELEMENTS, cell += pitch)
            move_rows(&columns, offset, VEC_ELEMENTS, 2, turns, cell, quarter, way);
        for (; offset < end; offset += VEC_ELEMENTS, cell += pitch)
            move_rows(&columns, offset, end - offset, rows, turns, cell, quarter, way);
    }
}

static int64_t chunk_lines(const struct columns *columns, int64_t chunk) {
    return sense_least(CHUNK_LINES, columns->count - chunk * CHUNK_LINES);
}

static void chunk_forward(const struct columns *columns, int64_t chunk, vec *strips) {
    const struct sense_axis *axis = columns->axis;
    int64_t count = chunk_lines(columns, chunk);
    move_chunk(*columns, chunk * CHUNK_LINES, count, strips, FORWARD);
    for (int64_t s = 0; s < pieces(count, VEC_ELEMENTS); s++)
        transform_forward(axis, strips + s * strip_pitch(axis));
}

static void chunk_backward(const struct columns *columns, int64_t chunk, vec *strips) {
    int64_t count = chunk_lines(columns, chunk);
    for (int64_t s = 0; s < pieces(count, VEC_ELEMENTS); s++)
        transform_backward(columns->axis, strips + s * strip_pitch(columns->axis));
    move_chunk(*columns, chunk * CHUNK_LINES, count, strips, BACKWARD);
}

enum { SQUARE_BYTES = VEC_ELEMENTS * SIMD_BYTES };

/* Data that a later step will need, in pieces of a square's size. convolve_rows() asks for `pieces`
 * of them with each pair of squares. */
struct lookahead {
    uintptr_t address, step;
    int pieces;
};

SIMD_INLINE void prefetch_piece(struct lookahead *ahead) {
    UNROLLED for (uintptr_t offset = 0; offset < SQUARE_BYTES; offset += 64)
        __builtin_prefetch((const void *)(ahead->address + offset));
    ahead->address += ahead->step;
}

/* These do nothing with a square that is past the image's last column. It counts as zeros. */
SIMD_INLINE void load_square(const vec *squares, int64_t pitch, int64_t index, int64_t count,
                             vec *x) {
    UNROLLED for (int k = 0; k < VEC_ELEMENTS; k++) x[k] = (vec){0};
    if (index >= count)
        return;
    UNROLLED for (int k = 0; k < VEC_ELEMENTS; k++) x[k] = squares[index * pitch + k];
    vec_transpose(x);
}

SIMD_INLINE void store_square(vec *squares, int64_t pitch, int64_t index, int64_t count, vec *x) {
    if (index >= count)
        return;
    vec_transpose(x);
    UNROLLED for (int k = 0; k < VEC_ELEMENTS; k++) squares[index * pitch + k] = x[k];
}

/* Convolves a vector's worth of neighbouring rows. They cross the columns' strips, which are
 * `pitch` apart, in squares. Transposing those gives a strip of rows in `line`.
 *
 * The spectrum and the grid are seldom in a near cache, and are read in bursts that the hardware
 * cannot keep up with. So the next ones are fetched a little at a time. */
static void convolve_rows(const struct sense_axis *axis, vec *squares, int64_t pitch,
                          const vec *spectrum, vec *line, struct lookahead grid) {
    int64_t quarter = axis->quarter, count = pieces(axis->length, VEC_ELEMENTS);
    int64_t apart = quarter / VEC_ELEMENTS;
    struct lookahead next = {(uintptr_t)(spectrum + 2 * quarter), SQUARE_BYTES};
    vec a[VEC_ELEMENTS], b[VEC_ELEMENTS];
    struct factor turns[3];
    for (int64_t square = 0; square < apart; square++) {
        load_square(squares, pitch, square, count, a);
        load_square(squares, pitch, square + apart, count, b);
        prefetch_piece(&next);
        UNROLLED for (int k = 0; k < VEC_ELEMENTS; k++) {
            load_turns(axis, square * VEC_ELEMENTS + k, FORWARD, turns);
            split_quarters(a[k], b[k], turns, line + square * VEC_ELEMENTS + k, quarter);
        }
    }
    filter_strip(axis, line, spectrum);
    for (int64_t square = 0; square < apart; square++) {
        prefetch_piece(&next);
        UNROLLED for (int k = 0; k < VEC_ELEMENTS; k++) {
            load_turns(axis, square * VEC_ELEMENTS + k, BACKWARD, turns);
            join_quarters(line + square * VEC_ELEMENTS + k, quarter, turns, &a[k], &b[k]);
        }
        for (int piece = 0; piece < grid.pieces; piece++)
            prefetch_piece(&grid);
        store_square(squares, pitch, square, count, a);
        store_square(squares, pitch, square + apart, count, b);
    }
}

#endif
