/* The kernel's weights for a batch of sorted points.
 *
 * Polynomials are evaluated with a point in each lane, so no lane is idle whatever the width, and a
 * tap shares its work with its mirror image. The last axis's weights are then transposed, so that a
 * point has them side by side as the cells of a row are. */
#ifndef GPUD_NUFFT_CPU_WEIGHTS_H
#define GPUD_NUFFT_CPU_WEIGHTS_H

#include "kernels/ops/nufft/cpu_sort.h"

enum { MAX_TERMS = NUFFT_MAX_DEGREE / 2 + 1, MAX_ROW_VECTORS = NUFFT_MAX_WIDTH / CELL_LANES };

struct kernel {
    int rank, width;
    int terms;                                     /* Of the even part, and of the odd part. */
    int row_vectors;                               /* How many cover a row of the kernel. */
    real parts[NUFFT_MAX_WIDTH / 2][MAX_TERMS][2]; /* The highest power first; even, then odd. */
    const struct sorted *sorted;
};

struct weights {
    _Alignas(64) real taps[NUFFT_MAX_RANK][NUFFT_MAX_WIDTH][BATCH];
    word cells[NUFFT_MAX_RANK][BATCH];
    vreal rows[MAX_ROW_VECTORS][BATCH]; /* The last axis's weights, each twice, and then zeros. */
};

static void set_kernel(struct kernel *kernel, const struct nufft_transform *transform) {
    const struct nufft_polynomials *polynomials = &transform->tables->polynomials;
    kernel->rank = transform->layout->rank;
    kernel->width = transform->layout->kernel.width;
    kernel->terms = polynomials->degree / 2 + 1;
    kernel->row_vectors = (int)pieces(kernel->width, CELL_LANES);
    kernel->sorted = transform->sorted;
    for (int tap = 0; 2 * tap < kernel->width; tap++) {
        for (int power = 0; power < 2 * kernel->terms; power++)
            kernel->parts[tap][kernel->terms - 1 - power / 2][power % 2] =
                (real)polynomials->coefficients[power][tap];
    }
}

/* Sets the zeros that weigh() leaves alone. */
static void clear_weights(const struct kernel *kernel, struct weights *weights) {
    for (int tap = kernel->width; tap % CELL_LANES; tap++)
        memset(weights->taps[kernel->rank - 1][tap], 0, BATCH * sizeof(real));
}

/* The t of layout.h. The fraction becomes the mantissa of a number from 2 to 4. */
SIMD_INLINE vreal kernel_argument(vword position, int fraction_bits) {
    vword mantissa = ~position << (REAL_BITS - fraction_bits) >> (REAL_BITS == 32 ? 9 : 12);
    return (vreal)(mantissa | (vword)VREAL(splat)(2)) - 3;
}

enum { CHAINS = 4 }; /* Vectors of points in flight, to hide the latency of Horner's rule. */

static void weigh_axis(const struct kernel *kernel, const word *positions, int fraction_bits,
                       word *cells, real *taps) {
    vreal t[CHAINS], square[CHAINS];
    for (int i = 0; i < CHAINS; i++) {
        vword position;
        memcpy(&position, positions + i * REAL_LANES, sizeof position);
        __builtin_prefetch(positions + BATCH + i * REAL_LANES);
        vword first = position >> fraction_bits;
        memcpy(cells + i * REAL_LANES, &first, sizeof first);
        t[i] = kernel_argument(position, fraction_bits);
        square[i] = t[i] * t[i];
    }
    int width = kernel->width, terms = kernel->terms;
    for (int tap = 0; 2 * tap < width; tap++) {
        const real(*parts)[2] = kernel->parts[tap];
        vreal even[CHAINS], odd[CHAINS];
        for (int i = 0; i < CHAINS; i++) {
            even[i] = VREAL(splat)(parts[0][0]);
            odd[i] = VREAL(splat)(parts[0][1]);
        }
        for (int term = 1; term < terms; term++) {
            for (int i = 0; i < CHAINS; i++) {
                even[i] = VREAL(fma)(even[i], square[i], VREAL(splat)(parts[term][0]));
                odd[i] = VREAL(fma)(odd[i], square[i], VREAL(splat)(parts[term][1]));
            }
        }
        for (int i = 0; i < CHAINS; i++) {
            real *lanes = taps + i * REAL_LANES;
            VREAL(store)(lanes + (width - 1 - tap) * BATCH, VREAL(fma)(odd[i], -t[i], even[i]));
            VREAL(store)(lanes + tap * BATCH, VREAL(fma)(odd[i], t[i], even[i]));
        }
    }
}

/* From CELL_LANES taps of a vector of points to one vector for each point. */
SIMD_INLINE void transpose_taps(const real *taps, vreal *rows) {
    vreal in[CELL_LANES], out[CELL_LANES];
    for (int i = 0; i < CELL_LANES; i++)
        in[i] = VREAL(load)(taps + i * BATCH);
#pragma GCC unroll 4
    for (int round = 1; round < CELL_LANES; round *= 2) {
        for (int i = 0; i < CELL_LANES / 2; i++)
            zip(in[i], in[i + CELL_LANES / 2], &out[2 * i], &out[2 * i + 1]);
        for (int i = 0; i < CELL_LANES; i++)
            in[i] = out[i];
    }
    for (int i = 0; i < CELL_LANES; i++)
        zip(in[i], in[i], &rows[2 * i], &rows[2 * i + 1]);
}

/* For at least `count` points from the sorted one numbered `first`. */
static void weigh(const struct kernel *kernel, int64_t first, int count, struct weights *weights) {
    const struct sorted *sorted = kernel->sorted;
    for (int axis = 0; axis < kernel->rank; axis++) {
        for (int point = 0; point < count; point += CHAINS * REAL_LANES)
            weigh_axis(kernel, sorted->positions[axis] + first + point, sorted->fraction_bits[axis],
                       &weights->cells[axis][point], &weights->taps[axis][0][point]);
    }
    for (int point = 0; point < count; point += 64 / sizeof *sorted->origins)
        __builtin_prefetch(sorted->origins + first + 2 * BATCH + point);
    int width = kernel->width, last = kernel->rank - 1;
    for (int point = 0; point < count; point += REAL_LANES) {
        for (int tap = 0; tap < width; tap += CELL_LANES)
            transpose_taps(&weights->taps[last][tap][point],
                           &weights->rows[tap / CELL_LANES][point]);
    }
}

#endif
