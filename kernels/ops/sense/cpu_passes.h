/* The passes of a struct sense_axis over a strip: 2 `half` vectors, each lane of which is a line.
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

/* Hides a pointer from the compiler, which would otherwise keep an address for each of a
 * butterfly's elements, and run out of registers. */
SIMD_INLINE vec *step_over(vec *at, int64_t vectors) {
    at += vectors;
    __asm__("" : "+r"(at));
    return at;
}

/* The radix is a times b, as for butterfly(). */
SPECIALISED void run_radix(const struct sense_pass *pass, vec *cells, int64_t count, enum way way,
                           int a, int b) {
    int radix = a * b;
    int64_t span = pass->span;
    const element *table = pass->twiddles[way];
    element roots[LARGEST_UNROLLED]; /* A copy, which stores to the cells cannot change. */
    UNROLLED for (int q = 0; q < radix; q++) roots[q] = ((const element *)pass->roots)[q];
    for (vec *block = cells; block < cells + count; block += radix * span) {
        const element *twiddles = table;
        for (int64_t j = 0; j < span; j++, twiddles += radix) {
            vec x[LARGEST_UNROLLED], *at = block + j;
            x[0] = *at;
            UNROLLED for (int q = 1; q < radix; q++) {
                at = step_over(at, span);
                x[q] = way == BACKWARD ? vec_times_element(*at, &twiddles[q]) : *at;
            }
            butterfly(x, a, b, roots);
            UNROLLED for (int q = radix - 1; q > 0; q--) {
                vec output = x[output_of(q, radix, way)];
                *at = way == FORWARD ? vec_times_element(output, &twiddles[q]) : output;
                at = step_over(at, -span);
            }
            *at = x[0];
        }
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
        RADIX(3, 3);
        RADIX(2, 5);
        RADIX(4, 3);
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

/* The halves of a strip are independent. They take turns if both would crowd the nearest cache. */
static int64_t cells_at_once(const struct sense_axis *axis) {
    return axis->half * SIMD_BYTES <= 8 << 10 ? 2 * axis->half : axis->half;
}

static void run_outer_passes(const struct sense_axis *axis, vec *cells, int64_t count,
                             enum way way) {
    for (int p = 0; p < axis->pass_count; p++)
        run_pass(&axis->passes[way == FORWARD ? p : axis->pass_count - 1 - p], cells, count, way);
}

static void transform_forward(const struct sense_axis *axis, vec *strip) {
    for (int64_t first = 0, count = cells_at_once(axis); first < 2 * axis->half; first += count) {
        run_outer_passes(axis, strip + first, count, FORWARD);
        run_last_pass(strip + first, count, FORWARD);
    }
}

static void transform_backward(const struct sense_axis *axis, vec *strip) {
    for (int64_t first = 0, count = cells_at_once(axis); first < 2 * axis->half; first += count) {
        run_last_pass(strip + first, count, BACKWARD);
        run_outer_passes(axis, strip + first, count, BACKWARD);
    }
}

/* There and back, with `half` vectors of the spectrum in between. */
static void filter_strip(const struct sense_axis *axis, vec *strip, const vec *spectrum) {
    for (int64_t first = 0, count = cells_at_once(axis); first < 2 * axis->half; first += count) {
        run_outer_passes(axis, strip + first, count, FORWARD);
        run_middle_pass(strip + first, count, spectrum + first / 2);
        run_outer_passes(axis, strip + first, count, BACKWARD);
    }
}

#endif
