/* The passes of struct fft_passes over a buffer of vectors, each lane of which is a line. */
#ifndef GPUD_FFT_PASSES_H
#define GPUD_FFT_PASSES_H

#include "kernels/ops/fft/butterflies.h"
#include "kernels/ops/fft/plan.h"

enum { NEAR_CACHE_BYTES = 32 << 10 };

/* Space for `count` vectors' worth of lines, `pitch` vectors apart. */
struct buffer {
    vec *vectors;
    int64_t count, pitch;
};

SIMD_INLINE bool in_gap(const struct fft_side *side, int64_t index) {
    return (uint64_t)(index - side->gap) < (uint64_t)(side->gap_end - side->gap);
}

/* The hardware does not foresee a step from row to row, so a pass over columns asks for those of
 * the next strip. */
SIMD_INLINE void prefetch_next_strip(const element *column) {
    __builtin_prefetch((const void *)((uintptr_t)column + FFT_WIDEST_TILE));
}

/* Hides a value from the compiler, which would otherwise keep an address for each of a butterfly's
 * inputs and outputs, and run out of registers. */
#define ADVANCE(variable, by)         \
    do {                              \
        (variable) += (by);           \
        __asm__("" : "+r"(variable)); \
    } while (0)

/* In the rest, the radix is a times b, as for butterfly(). */

SPECIALISED void run_first(vec *vectors, int64_t length, const element *roots, int a, int b) {
    for (vec *block = vectors; block < vectors + length; block += a * b) {
        vec x[LARGEST_UNROLLED];
        UNROLLED for (int q = 0; q < a * b; q++) x[q] = block[q];
        butterfly(x, a, b, roots);
        UNROLLED for (int q = 0; q < a * b; q++) block[q] = x[q];
    }
}

/* The first pass, on lines that lie side by side and are read where they are. Going
 * backward, butterfly j takes the inputs -j, -j - part and so on, modulo the length. */
SPECIALISED void run_first_from(const struct fft_passes *passes, vec *vectors, struct fft_side from,
                                const element *roots, int a, int b) {
    int64_t length = passes->length, part = length / (a * b);
    int64_t apart = passes->backward ? -part : part;
    const element *data = (const element *)from.data;
    const int32_t *position = passes->position;
    for (int64_t j = 0; j < part; j++) {
        int64_t index = apart < 0 && j ? length - j : j;
        vec x[LARGEST_UNROLLED], *block = vectors + position[index];
        UNROLLED for (int q = 0; q < a * b; q++) {
            x[q] = (vec){0};
            if (!in_gap(&from, index)) {
                x[q] = vec_load(data + index * from.step);
                prefetch_next_strip(data + index * from.step);
            }
            ADVANCE(index, q == 0 && index + apart < 0 ? length + apart : apart);
        }
        butterfly(x, a, b, roots);
        UNROLLED for (int q = 0; q < a * b; q++) block[q] = x[q];
    }
}

/* If to.data is set this is the last pass, and it writes lines that lie side by side. */
SPECIALISED void run_later(vec *vectors, int64_t length, int64_t span, const element *table,
                           struct fft_side to, const element *roots, int a, int b) {
    int radix = a * b;
    for (vec *block = vectors; block < vectors + length; block += radix * span) {
        const element *twiddles = table + radix;
        for (int64_t j = 0; j < span; j++, twiddles += radix - 1) {
            vec x[LARGEST_UNROLLED], *at = block + j;
            x[0] = *at;
            UNROLLED for (int q = 1; q < radix; q++) {
                ADVANCE(at, span);
                x[q] = vec_times_element(*at, &twiddles[q - 1]);
            }
            butterfly(x, a, b, roots);
            if (to.data) {
                int64_t index = j;
                UNROLLED for (int q = 0; q < radix; q++) {
                    if (!in_gap(&to, index)) {
                        vec_store((element *)to.data + index * to.step, x[q]);
                        prefetch_next_strip((element *)to.data + index * to.step);
                    }
                    ADVANCE(index, span);
                }
            } else {
                UNROLLED for (int q = radix - 1; q >= 0; q--) {
                    *at = x[q];
                    ADVANCE(at, q ? -span : 0);
                }
            }
        }
    }
}

SPECIALISED void run_unrolled(const struct fft_passes *passes, const struct fft_pass *pass,
                              const struct buffer *buffer, int64_t length,
                              const struct fft_side *columns, int a, int b) {
    const element *table = (const element *)passes->twiddles + pass->table;
    element roots[LARGEST_UNROLLED]; /* A copy, which stores to the buffer cannot change. */
    UNROLLED for (int q = 0; q < a * b; q++) roots[q] = table[q];
    for (int64_t i = 0; i < buffer->count; i++) {
        vec *vectors = buffer->vectors + i * buffer->pitch;
        struct fft_side side = {0};
        if (columns)
            side = (struct fft_side){columns->data + i * SIMD_BYTES, columns->step, 1, columns->gap,
                                     columns->gap_end};
        if (pass->span > 1)
            run_later(vectors, length, pass->span, table, side, roots, a, b);
        else if (columns)
            run_first_from(passes, vectors, side, roots, a, b);
        else
            run_first(vectors, length, roots, a, b);
    }
}

static void run_prime(const struct fft_passes *passes, const struct fft_pass *pass,
                      const struct buffer *buffer, int64_t length) {
    const element *table = (const element *)passes->twiddles + pass->table;
    int64_t span = pass->span;
    int radix = pass->radix;
    for (int64_t i = 0; i < buffer->count; i++)
        for (int64_t block = 0; block < length; block += radix * span)
            for (int64_t j = 0; j < span; j++)
                butterfly_prime(buffer->vectors + i * buffer->pitch + block + j, span, radix, table,
                                table + radix + j * (radix - 1));
}

static bool is_unrolled(int radix) {
    return radix <= 7 || radix % 2 == 0 || radix % 3 == 0;
}

/* One pass over the first `length` vectors. If it is unrolled, the first of several can take its
 * input from `columns`, and the last put its output there, which hides the wait for memory behind
 * the arithmetic. */
static void run_pass(const struct fft_passes *passes, int index, const struct buffer *buffer,
                     int64_t length, const struct fft_side *columns) {
    const struct fft_pass *pass = &passes->pass[index];
#define RADIX(a, b)                                                \
    case (a) * (b):                                                \
        run_unrolled(passes, pass, buffer, length, columns, a, b); \
        return
    switch (pass->radix) {
        RADIX(2, 1);
        RADIX(3, 1);
        RADIX(4, 1);
        RADIX(5, 1);
        RADIX(2, 3);
        RADIX(7, 1);
        RADIX(8, 1);
        RADIX(3, 3);
        RADIX(2, 5);
        RADIX(4, 3);
        RADIX(4, 5);
    default:
        run_prime(passes, pass, buffer, length);
    }
#undef RADIX
}

/* Passes `first` to `end` - 1 within the buffer, depth first until parts fit the nearest cache. */
static void run_between(const struct fft_passes *passes, int first, int end,
                        const struct buffer *buffer, int64_t length) {
    if (length * SIMD_BYTES <= NEAR_CACHE_BYTES || end - first <= 1) {
        for (int index = first; index < end; index++)
            run_pass(passes, index, buffer, length, NULL);
        return;
    }
    int64_t block = (int64_t)passes->pass[end - 1].span * passes->pass[end - 1].radix;
    for (int64_t start = 0; start < length; start += block) {
        struct buffer part = {buffer->vectors + start, buffer->count, buffer->pitch};
        run_between(passes, first, end - 1, &part, block);
        run_pass(passes, end - 1, &part, block, NULL);
    }
}

/* Without `from` or `to`, the inputs or outputs are in the buffer. */
static void run_passes(const struct fft_passes *passes, const struct buffer *buffer,
                       const struct fft_side *from, const struct fft_side *to) {
    if (from)
        run_pass(passes, 0, buffer, passes->length, from);
    run_between(passes, from ? 1 : 0, passes->count - (to ? 1 : 0), buffer, passes->length);
    if (to)
        run_pass(passes, passes->count - 1, buffer, passes->length, to);
}

#endif
