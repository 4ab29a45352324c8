/* struct fft_kernels: moving lines into a buffer, one to a lane, and back again. */
#ifndef GPUD_FFT_TILES_H
#define GPUD_FFT_TILES_H

#include "kernels/ops/fft/passes.h"

/* Some lines and their buffer, in which each VEC_ELEMENTS of them have `vectors` vectors. */
struct strip {
    element *data;
    int64_t step, pitch, lines;
    vec *buffer;
    int64_t vectors;
    const int32_t *position; /* Where inputs go; NULL if they stay in order. */
};

enum transfer { LOAD, STORE };

SIMD_INLINE vec *slot(const struct strip *strip, int64_t index, enum transfer transfer) {
    return strip->buffer + (transfer == LOAD && strip->position ? strip->position[index] : index);
}

/* For lines that lie side by side. */
SIMD_INLINE void move_columns(struct strip strip, int64_t begin, int64_t end,
                              enum transfer transfer) {
    int64_t rest = strip.lines % VEC_ELEMENTS, whole = strip.lines - rest;
    for (int64_t i = begin; i < end; i++) {
        element *row = strip.data + i * strip.step;
        vec *at = slot(&strip, i, transfer);
        for (int64_t line = 0; line < whole; line += VEC_ELEMENTS, at += strip.vectors) {
            if (transfer == LOAD)
                *at = vec_load(row + line);
            else
                vec_store(row + line, *at);
        }
        if (rest && transfer == LOAD)
            *at = vec_load_part(row + whole, rest);
        else if (rest)
            vec_store_part(row + whole, *at, rest);
    }
}

/* For a vector's worth of contiguous lines, and at least as many elements. Lanes without a line
 * share the last one, which is stored last. The final square may overlap the one before. */
SIMD_INLINE void move_rows(struct strip strip, int64_t begin, int64_t end, enum transfer transfer) {
    enum { ROWS_AHEAD = 16 };
    uintptr_t ahead = (uintptr_t)(ROWS_AHEAD * strip.pitch) * sizeof(element);
    element *rows[VEC_ELEMENTS];
    UNROLLED for (int lane = 0; lane < VEC_ELEMENTS; lane++) rows[lane] =
        strip.data + (lane < strip.lines ? lane : strip.lines - 1) * strip.pitch;
    for (int64_t next = begin; next < end; next += VEC_ELEMENTS) {
        int64_t i = next < end - VEC_ELEMENTS ? next : end - VEC_ELEMENTS;
        vec square[VEC_ELEMENTS];
        if (transfer == LOAD) {
            UNROLLED for (int k = 0; k < VEC_ELEMENTS; k++)
                __builtin_prefetch((const void *)((uintptr_t)(rows[k] + i) + ahead));
        }
        UNROLLED for (int k = 0; k < VEC_ELEMENTS; k++) square[k] =
            transfer == LOAD ? vec_load(rows[k] + i) : strip.buffer[i + k];
        vec_transpose(square);
        UNROLLED for (int k = VEC_ELEMENTS - 1; k >= 0; k--) {
            if (transfer == LOAD)
                *slot(&strip, i + k, LOAD) = square[k];
            else
                vec_store(rows[k] + i, square[k]);
        }
    }
}

/* For a vector's worth of lines in any layout. */
SIMD_INLINE void move_elements(struct strip strip, int64_t begin, int64_t end,
                               enum transfer transfer) {
    int64_t lines = strip.lines < VEC_ELEMENTS ? strip.lines : VEC_ELEMENTS;
    for (int64_t i = begin; i < end; i++) {
        vec *at = slot(&strip, i, transfer);
        if (transfer == LOAD)
            *at = (vec){0};
        for (int64_t lane = 0; lane < lines; lane++) {
            element *outside = strip.data + i * strip.step + lane * strip.pitch;
            element *inside = (element *)at + lane;
            memcpy(transfer == LOAD ? inside : outside, transfer == LOAD ? outside : inside,
                   sizeof(element));
        }
    }
}

SIMD_INLINE void move(struct strip strip, int64_t begin, int64_t end, enum transfer transfer) {
    if (strip.pitch == 1) {
        move_columns(strip, begin, end, transfer);
        return;
    }
    element *data = strip.data;
    for (int64_t line = 0, lines = strip.lines; line < lines; line += VEC_ELEMENTS) {
        strip.data = data + line * strip.pitch;
        strip.lines = lines - line;
        if (strip.step == 1 && end - begin >= VEC_ELEMENTS)
            move_rows(strip, begin, end, transfer);
        else
            move_elements(strip, begin, end, transfer);
        strip.buffer += strip.vectors;
    }
}

static void load(const struct strip *strip, int64_t begin, int64_t end) {
    move(*strip, begin, end, LOAD);
}

static void store(const struct strip *strip, int64_t begin, int64_t end) {
    move(*strip, begin, end, STORE);
}

/* Bluestein's method on inputs that are in order. The backward transform is a forward one whose
 * output is read in reverse. */
static void run_chirped(const struct fft_tile *tile, vec *buffer, vec *spare) {
    const element *chirp = tile->chirp.chirp, *spectrum = tile->chirp.spectrum;
    int64_t length = tile->length, padded = tile->chirp.padded;
    for (int64_t i = 0; i < length; i++)
        buffer[i] = vec_times_element(buffer[i], &chirp[i]);
    run_passes(&tile->passes, &(struct buffer){spare, 1, 0},
               &(struct fft_side){(char *)buffer, VEC_ELEMENTS, 1, length, padded}, NULL);
    for (int64_t i = 0; i < padded; i++)
        spare[i] = vec_times_element(spare[i], &spectrum[i]);
    run_passes(&tile->passes, &(struct buffer){buffer, 1, 0},
               &(struct fft_side){(char *)spare, VEC_ELEMENTS, 1, padded, padded}, NULL);
    for (int64_t i = 0; i < length; i++)
        buffer[i] = vec_times_element(buffer[i ? padded - i : 0], &chirp[i]);
}

static void apply_twiddles(const struct fft_plan *plan, int64_t column, vec *buffer) {
    int64_t rows = plan->tiles[0].length;
    const element *coarse = (const element *)plan->coarse + column / FFT_FINE_LINES * rows;
    const element *fine = (const element *)plan->fine + column % FFT_FINE_LINES;
    for (int64_t k = 0; k < rows; k++)
        buffer[k] = vec_times(vec_times_element(buffer[k], &coarse[k]),
                              vec_load(fine + k * FFT_FINE_LINES));
}

/* The lines of one call, and how they get to and from the buffer. */
struct job {
    const struct fft_lines *lines;
    const struct fft_tile *tile;
    vec *buffer;
    bool reads_directly, writes_directly; /* In the first and the last pass. */
};

static struct fft_side from_line(struct fft_side side, int64_t line) {
    side.data = (char *)((element *)side.data + line * side.pitch);
    return side;
}

static struct strip strip_of(const struct job *job, struct fft_side side, int64_t count) {
    const int32_t *position = job->tile->chirp.padded ? NULL : job->tile->passes.position;
    return (struct strip){(element *)side.data,      side.step, side.pitch, count, job->buffer,
                          fft_tile_pitch(job->tile), position};
}

/* Transforms the lines from `first` on that `part` has space for. */
SIMD_INLINE void transform_part(const struct job *job, const struct buffer *part, int64_t first) {
    const struct fft_tile *tile = job->tile;
    struct fft_side from = from_line(job->lines->from, first),
                    to = from_line(job->lines->to, first);
    for (int64_t v = 0; v < part->count && !job->reads_directly; v++)
        for (int64_t i = from.gap; i < from.gap_end; i++)
            part->vectors[v * part->pitch + (tile->chirp.padded ? i : tile->passes.position[i])] =
                (vec){0};
    if (tile->chirp.padded)
        run_chirped(tile, part->vectors, job->buffer + tile->width / SIMD_BYTES * part->pitch);
    else
        run_passes(&tile->passes, part, job->reads_directly ? &from : NULL,
                   job->writes_directly ? &to : NULL);
    for (int64_t v = 0; v < part->count && job->lines->twiddled; v++)
        apply_twiddles(job->lines->twiddled, first + v * VEC_ELEMENTS,
                       part->vectors + v * part->pitch);
}

/* Whether a strip of the full width stays in the nearest cache, so that a pass can cover it all. */
static bool is_short(const struct fft_tile *tile) {
    return !tile->chirp.padded && tile->length * tile->width <= NEAR_CACHE_BYTES * 3 / 4;
}

static void transform_strip(const struct job *job, int64_t first, int64_t count) {
    const struct fft_side *from = &job->lines->from, *to = &job->lines->to;
    if (!job->reads_directly) {
        struct strip strip = strip_of(job, from_line(*from, first), count);
        load(&strip, 0, from->gap);
        load(&strip, from->gap_end, job->tile->length);
    }
    int64_t vectors = (count + VEC_ELEMENTS - 1) / VEC_ELEMENTS, pitch = fft_tile_pitch(job->tile);
    int64_t together = is_short(job->tile) ? vectors : 1;
    for (int64_t v = 0; v < vectors; v += together)
        transform_part(job, &(struct buffer){job->buffer + v * pitch, together, pitch},
                       first + v * VEC_ELEMENTS);
    if (!job->writes_directly) {
        struct strip strip = strip_of(job, from_line(*to, first), count);
        store(&strip, 0, to->gap);
        store(&strip, to->gap_end, job->tile->length);
    }
}

/* A step that falls on few of a cache's sets is better served by wide copies. */
static bool can_be_direct(const struct fft_tile *tile, const struct fft_side *side, int pass) {
    return side->pitch == 1 && side->step * sizeof(element) % 1024 && !tile->chirp.padded &&
           tile->passes.count > 1 && is_unrolled(tile->passes.pass[pass].radix);
}

static void transform(const struct fft_lines *lines, int64_t begin, int64_t end, void *buffer) {
    const struct fft_tile *tile = lines->tile;
    struct job job = {lines, tile, buffer, can_be_direct(tile, &lines->from, 0),
                      can_be_direct(tile, &lines->to, tile->passes.count - 1)};
    bool wide = is_short(tile) || (lines->from.pitch == 1 && !job.reads_directly) ||
                (lines->to.pitch == 1 && !job.writes_directly);
    int64_t width = wide ? tile->width / (int64_t)sizeof(element) : VEC_ELEMENTS;
    int64_t ragged = (end - begin) % VEC_ELEMENTS, whole = end - ragged;
    for (int64_t line = begin; line < whole; line += width)
        transform_strip(&job, line, whole - line < width ? whole - line : width);
    if (ragged)
        transform_strip(&(struct job){lines, tile, buffer, false, false}, whole, ragged);
}

static void multiply(const struct fft_side *from, const struct fft_side *to, const void *factors,
                     int64_t begin, int64_t end) {
    const element *source = (const element *)from->data, *factor = factors;
    element *target = (element *)to->data;
    int64_t i = begin;
    for (; from->step == 1 && to->step == 1 && i + VEC_ELEMENTS <= end; i += VEC_ELEMENTS)
        vec_store(target + i, vec_times(vec_load(source + i), vec_load(factor + i)));
    for (; i < end; i++) {
        vec product = vec_times_element(vec_load_part(source + i * from->step, 1), factor + i);
        vec_store_part(target + i * to->step, product, 1);
    }
}

#endif
