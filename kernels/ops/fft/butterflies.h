/* A butterfly is a forward transform of x[0] to x[radix - 1] in place. With a constant radix its
 * loops unroll and x is registers. `roots` are those of unity, for the radix of the pass. */
#ifndef GPUD_FFT_BUTTERFLIES_H
#define GPUD_FFT_BUTTERFLIES_H

#include "kernels/ops/fft/tables.h"
#include "kernels/ops/fft/vectors.h"

enum { LARGEST_UNROLLED = 20 };

SPECIALISED void butterfly_2(vec *x) {
    vec sum = x[0] + x[1];
    x[1] = x[0] - x[1];
    x[0] = sum;
}

SPECIALISED void butterfly_4(vec *x) {
    vec even_sum = x[0] + x[2], even_difference = x[0] - x[2];
    vec odd_sum = x[1] + x[3], odd_difference = x[1] - x[3];
    x[0] = even_sum + odd_sum;
    x[1] = vec_minus_i(even_difference, odd_difference);
    x[2] = even_sum - odd_sum;
    x[3] = vec_plus_i(even_difference, odd_difference);
}

SPECIALISED void butterfly_8(vec *x) {
    const real half_root = (real)0.70710678118654752440;
    vec even[] = {x[0], x[2], x[4], x[6]}, odd[] = {x[1], x[3], x[5], x[7]};
    butterfly_4(even);
    butterfly_4(odd);
    vec first = vec_minus_i(odd[1], odd[1]), third = vec_plus_i(odd[3], odd[3]);
    x[0] = even[0] + odd[0];
    x[4] = even[0] - odd[0];
    x[1] = vec_add_scaled(even[1], half_root, first);
    x[5] = vec_add_scaled(even[1], -half_root, first);
    x[2] = vec_minus_i(even[2], odd[2]);
    x[6] = vec_plus_i(even[2], odd[2]);
    x[3] = vec_add_scaled(even[3], -half_root, third);
    x[7] = vec_add_scaled(even[3], half_root, third);
}

/* Outputs k and radix - k share their products, since one has the other's roots conjugated. This
 * radix's roots are every `step`th. */
SPECIALISED void butterfly_odd(vec *x, int radix, const element *roots, int step) {
    vec first = x[0], sums[LARGEST_UNROLLED / 2], differences[LARGEST_UNROLLED / 2];
    UNROLLED for (int q = 1; q <= radix / 2; q++) {
        sums[q] = x[q] + x[radix - q];
        differences[q] = x[q] - x[radix - q];
        x[0] += sums[q];
    }
    UNROLLED for (int k = 1; k <= radix / 2; k++) {
        vec cosines = vec_add_scaled(first, roots[k * step].re, sums[1]);
        vec sines = roots[k * step].im * differences[1];
        UNROLLED for (int q = 2; q <= radix / 2; q++) {
            cosines = vec_add_scaled(cosines, roots[q * k % radix * step].re, sums[q]);
            sines = vec_add_scaled(sines, roots[q * k % radix * step].im, differences[q]);
        }
        x[k] = vec_plus_i(cosines, sines);
        x[radix - k] = vec_minus_i(cosines, sines);
    }
}

SPECIALISED void butterfly_simple(vec *x, int radix, const element *roots, int step) {
    if (radix == 2)
        butterfly_2(x);
    else if (radix == 4)
        butterfly_4(x);
    else
        butterfly_odd(x, radix, roots, step);
}

/* A radix of a times b, which are equal or coprime. Coprime factors need no twiddles between them
 * if inputs and outputs are numbered by their remainders. */
SPECIALISED void butterfly_product(vec *x, int a, int b, const element *roots) {
    vec matrix[5][5], line[5];
    UNROLLED for (int j = 0; j < b; j++) {
        UNROLLED for (int i = 0; i < a; i++) line[i] =
            x[a == b ? i * b + j : (i * b + j * a) % (a * b)];
        butterfly_simple(line, a, roots, b);
        UNROLLED for (int i = 0; i < a; i++) matrix[i][j] =
            a == b && i && j ? vec_times_element(line[i], &roots[i * j]) : line[i];
    }
    UNROLLED for (int i = 0; i < a; i++) butterfly_simple(matrix[i], b, roots, a);
    UNROLLED for (int k = 0; k < a * b; k++) x[k] = matrix[k % a][a == b ? k / a : k % b];
}

/* A radix of a times b; b is 1 if it has a butterfly of its own. */
SPECIALISED void butterfly(vec *x, int a, int b, const element *roots) {
    if (b > 1)
        butterfly_product(x, a, b, roots);
    else if (a == 8)
        butterfly_8(x);
    else
        butterfly_simple(x, a, roots, 1);
}

/* As butterfly_odd(), on memory and with loops. */
static inline void butterfly_prime(vec *x, int64_t span, int radix, const element *roots,
                                   const element *twiddles) {
    vec first = x[0], sums[FFT_LARGEST_RADIX / 2 + 1], differences[FFT_LARGEST_RADIX / 2 + 1];
    for (int q = 1; q <= radix / 2; q++) {
        vec low = x[q * span], high = x[(radix - q) * span];
        if (span > 1) {
            low = vec_times_element(low, &twiddles[q - 1]);
            high = vec_times_element(high, &twiddles[radix - q - 1]);
        }
        sums[q] = low + high;
        differences[q] = low - high;
        x[0] += sums[q];
    }
    for (int k = 1; k <= radix / 2; k++) {
        vec cosines = first, sines = {0};
        for (int q = 1, root = k; q <= radix / 2; q++) {
            cosines = vec_add_scaled(cosines, roots[root].re, sums[q]);
            sines = vec_add_scaled(sines, roots[root].im, differences[q]);
            root += root < radix - k ? k : k - radix;
        }
        x[k * span] = vec_plus_i(cosines, sines);
        x[(radix - k) * span] = vec_minus_i(cosines, sines);
    }
}

#endif
