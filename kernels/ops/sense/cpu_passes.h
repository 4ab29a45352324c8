/* The passes of a struct sense_axis over a strip: 4 `quarter` vectors, each lane of which is a
 * line.
 */
#ifndef GPUD_SENSE_CPU_PASSES_H
#define GPUD_SENSE_CPU_PASSES_H

#include "kernels/ops/fft/butterflies.h"
#include "kernels/ops/sense/axis.h"

enum way { FORWARD, BACKWARD };

/* Butterflies only go forward. A backward one is the same with its outputs in reverse. */
SIMD_INLINE int output_of(int q, int radix, enum way way) {
    return way == BACKWARD && q ? radix - q : q;
}

/* These loops are limited by how many instructions a core can take in. So a value that is used
 * twice should be loaded once, which the compiler does not do unless it loses sight of the load. */
SIMD_INLINE vec load_once(const vec *cell) {
    vec v = *cell;
#ifdef __x86_64__
    __asm__("" : "+v"(v));
#endif
    return v;
}

/* A twiddle in every lane. */
struct factor {
    vec re, im;
};

SIMD_INLINE struct factor factor_of(const element *twiddle) {
    return (struct factor){VEC(splat)(twiddle->re), VEC(splat)(twiddle->im)};
}

SIMD_INLINE vec times_factor(vec v, struct factor factor) {
    return vec_times_parts(v, factor.re, factor.im);
}

/* The first pass: from the two inputs to a cell of each quarter. `factors` begins with number 1. */
SIMD_INLINE void split_quarters(vec a, vec b, const struct factor *factors, vec *cell,
                                int64_t quarter) {
    cell[0] = a + b;
    cell[quarter] = times_factor(vec_minus_i(a, b), factors[0]);
    cell[2 * quarter] = times_factor(a - b, factors[1]);
    cell[3 * quarter] = times_factor(vec_plus_i(a, b), factors[2]);
}

/* Its adjoint, which is the last pass back. */
SIMD_INLINE void join_quarters(const vec *cell, int64_t quarter, const struct factor *factors,
                               vec *a, vec *b) {
    vec first = times_factor(load_once(cell + quarter), factors[0]);
    vec second = times_factor(load_once(cell + 2 * quarter), factors[1]);
    vec third = times_factor(load_once(cell + 3 * quarter), factors[2]);
    *a = (cell[0] + second) + (first + third);
    *b = vec_plus_i(cell[0] - second, first - third);
}

SIMD_INLINE void load_turns(const struct sense_axis *axis, int64_t cell, enum way way,
                            struct factor factors[3]) {
    const element *turns = (const element *)axis->turns[way] + 4 * cell;
    UNROLLED for (int q = 0; q < 3; q++) factors[q] = factor_of(&turns[q + 1]);
}

/* The radix is a times b, as for butterfly(). The twiddles are `kept`, unless that is NULL. */
SPECIALISED void run_butterfly(vec *cell, int64_t span, const struct factor *kept,
                               const element *twiddles, const element *roots, enum way way, int a,
                               int b) {
    vec x[LARGEST_UNROLLED];
    UNROLLED for (int q = 0; q < a * b; q++) {
        x[q] = load_once(cell + q * span);
        if (way == BACKWARD && q)
            x[q] = times_factor(x[q], kept ? kept[q] : factor_of(&twiddles[q]));
    }
    butterfly(x, a, b, roots);
    UNROLLED for (int q = 0; q < a * b; q++) {
        vec y = x[output_of(q, a * b, way)];
        if (way == FORWARD && q)
            y = times_factor(y, kept ? kept[q] : factor_of(&twiddles[q]));
        cell[q * span] = y;
    }
}

/* All blocks have the same twiddles. If there are registers to keep those in, each is loaded once
 * and serves every block in turn. Otherwise it is quicker to go through the cells in order. */
SPECIALISED void run_radix(const struct sense_pass *pass, vec *cells, int64_t count, enum way way,
                           int a, int b) {
    int radix = a * b;
    int64_t span = pass->span;
    const element *twiddles = pass->twiddles[way];
    element roots[LARGEST_UNROLLED]; /* A copy, which stores to the cells cannot change. */
    UNROLLED for (int q = 0; q < radix; q++) roots[q] = ((const element *)pass->roots)[q];
    if (3 * radix >= (SIMD_BYTES == 64 ? 32 : 16)) {
        for (int64_t first = 0; first < count; first += radix * span) {
            for (int64_t j = 0; j < span; j++)
                run_butterfly(cells + first + j, span, NULL, twiddles + j * radix, roots, way, a,
                              b);
        }
        return;
    }
    for (int64_t j = 0; j < span; j++, twiddles += radix) {
        struct factor kept[LARGEST_UNROLLED];
        UNROLLED for (int q = 1; q < radix; q++) kept[q] = factor_of(&twiddles[q]);
        for (int64_t first = j; first < count; first += radix * span)
            run_butterfly(cells + first, span, kept, twiddles, roots, way, a, b);
    }
}

static void run_pass(const struct sense_pass *pass, vec *cells, int64_t count, enum way way) {
#define RADIX(a, b)                                        \
    case (a) * (b):                                        \
        if (way == FORWARD)                                \
            run_radix(pass, cells, count, FORWARD, a, b);  \
        else                                               \
            run_radix(pass, cells, count, BACKWARD, a, b); \
        return
    switch ((int)pass->radix) {
        RADIX(2, 1);
        RADIX(3, 1);
        RADIX(4, 1);
        RADIX(5, 1);
        RADIX(2, 3);
        RADIX(7, 1);
        RADIX(8, 1);
    default:
        __builtin_unreachable();
    }
#undef RADIX
}

SIMD_INLINE void run_last_pass(vec *cells, int64_t count, enum way way) {
    for (vec *block = cells; block < cells + count; block += SENSE_LAST_RADIX) {
        vec x[SENSE_LAST_RADIX];
        UNROLLED for (int q = 0; q < SENSE_LAST_RADIX; q++) x[q] = block[q];
        butterfly_8(x);
        UNROLLED for (int q = 0; q < SENSE_LAST_RADIX; q++) block[q] =
            x[output_of(q, SENSE_LAST_RADIX, way)];
    }
}

/* The last pass forward, the product with the spectrum and the first pass back, in registers. A
 * vector of the spectrum serves two cells: one with its real parts, and the next with the others.
 */
SIMD_INLINE void run_middle_pass(vec *cells, int64_t count, const vec *spectrum) {
    for (vec *block = cells; block < cells + count; block += SENSE_LAST_RADIX) {
        vec x[SENSE_LAST_RADIX];
        UNROLLED for (int q = 0; q < SENSE_LAST_RADIX; q++) x[q] = block[q];
        butterfly_8(x);
        UNROLLED for (int q = 0; q < SENSE_LAST_RADIX; q += 2, spectrum++) {
            x[q] *= __builtin_shufflevector(*spectrum, *spectrum, EACH_ELEMENT(REAL_TWICE));
            x[q + 1] *=
                __builtin_shufflevector(*spectrum, *spectrum, EACH_ELEMENT(IMAGINARY_TWICE));
        }
        butterfly_8(x);
        UNROLLED for (int q = 0; q < SENSE_LAST_RADIX; q++) block[q] =
            x[output_of(q, SENSE_LAST_RADIX, BACKWARD)];
    }
}

/* The quarters of a strip are independent. They take turns if all would crowd the nearest cache. */
static int64_t cells_at_once(const struct sense_axis *axis) {
    int64_t count = 4 * axis->quarter;
    while (count > axis->quarter && count * SIMD_BYTES > 24 << 10)
        count /= 2;
    return count;
}

static void run_outer_passes(const struct sense_axis *axis, vec *cells, int64_t count,
                             enum way way) {
    for (int p = 0; p < axis->pass_count; p++)
        run_pass(&axis->passes[way == FORWARD ? p : axis->pass_count - 1 - p], cells, count, way);
}

static void transform_forward(const struct sense_axis *axis, vec *strip) {
    for (int64_t first = 0, count = cells_at_once(axis); first < 4 * axis->quarter;
         first += count) {
        run_outer_passes(axis, strip + first, count, FORWARD);
        run_last_pass(strip + first, count, FORWARD);
    }
}

static void transform_backward(const struct sense_axis *axis, vec *strip) {
    for (int64_t first = 0, count = cells_at_once(axis); first < 4 * axis->quarter;
         first += count) {
        run_last_pass(strip + first, count, BACKWARD);
        run_outer_passes(axis, strip + first, count, BACKWARD);
    }
}

/* There and back, with 2 `quarter` vectors of the spectrum in between. */
static void filter_strip(const struct sense_axis *axis, vec *strip, const vec *spectrum) {
    for (int64_t first = 0, count = cells_at_once(axis); first < 4 * axis->quarter;
         first += count) {
        run_outer_passes(axis, strip + first, count, FORWARD);
        run_middle_pass(strip + first, count, spectrum + first / 2);
        run_outer_passes(axis, strip + first, count, BACKWARD);
    }
}

#endif
