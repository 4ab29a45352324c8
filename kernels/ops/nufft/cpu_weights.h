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

SIMD_INLINE void weigh_axis(const struct kernel *kernel, int terms, const word *positions,
                            int fraction_bits, word *cells, real *taps) {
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
    /* Half of the chains at a time leave space in 16 registers for t and its square. */
    enum { HALF = CHAINS / 2 };
    for (int tap = 0, width = kernel->width; 2 * tap < width; tap++) {
        const real(*parts)[2] = kernel->parts[tap];
        for (int first = 0; first < CHAINS; first += HALF) {
            vreal even[HALF], odd[HALF];
            for (int i = 0; i < HALF; i++) {
                even[i] = VREAL(splat)(parts[0][0]);
                odd[i] = VREAL(splat)(parts[0][1]);
            }
            for (int term = 1; term < terms; term++) {
                for (int i = 0; i < HALF; i++) {
                    even[i] = VREAL(fma)(even[i], square[first + i], VREAL(splat)(parts[term][0]));
                    odd[i] = VREAL(fma)(odd[i], square[first + i], VREAL(splat)(parts[term][1]));
                }
            }
            for (int i = 0; i < HALF; i++) {
                real *lanes = taps + (first + i) * REAL_LANES;
                vreal product = odd[i] * t[first + i];
                VREAL(store)(lanes + (width - 1 - tap) * BATCH, even[i] - product);
                VREAL(store)(lanes + tap * BATCH, even[i] + product);
            }
        }
    }
}

SIMD_INLINE void weigh_axes(const struct kernel *kernel, int terms, int64_t first, int count,
                            struct weights *weights) {
    const struct sorted *sorted = kernel->sorted;
    for (int axis = 0; axis < kernel->rank; axis++) {
        for (int point = 0; point < count; point += CHAINS * REAL_LANES)
            weigh_axis(kernel, terms, sorted->positions[axis] + first + point,
                       sorted->fraction_bits[axis], &weights->cells[axis][point],
                       &weights->taps[axis][0][point]);
    }
}

/* From CELL_LANES taps of a vector of points to one vector for each point. AVX2 has no zip() across
 * a whole vector, so it transposes within halves and then picks one half for each point. */
#if SIMD_BYTES == 32 && REAL_BITS == 32
SIMD_INLINE void transpose_taps(const real *taps, vreal *rows) {
    vreal a = vf32_load(taps), b = vf32_load(taps + BATCH);
    vreal c = vf32_load(taps + 2 * BATCH), d = vf32_load(taps + 3 * BATCH);
    vreal ab[] = {_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b)};
    vreal cd[] = {_mm256_unpacklo_ps(c, d), _mm256_unpackhi_ps(c, d)};
    for (int i = 0; i < 4; i++) {
        vreal both = i % 2 ? _mm256_shuffle_ps(ab[i / 2], cd[i / 2], 0xee)
                           : _mm256_shuffle_ps(ab[i / 2], cd[i / 2], 0x44);
        rows[i] = __builtin_shufflevector(both, both, 0, 0, 1, 1, 2, 2, 3, 3);
        rows[i + 4] = __builtin_shufflevector(both, both, 4, 4, 5, 5, 6, 6, 7, 7);
    }
}
#elif SIMD_BYTES == 32
SIMD_INLINE void transpose_taps(const real *taps, vreal *rows) {
    vreal a = vf64_load(taps), b = vf64_load(taps + BATCH);
    vreal both[] = {_mm256_unpacklo_pd(a, b), _mm256_unpackhi_pd(a, b)};
    for (int i = 0; i < 2; i++) {
        rows[i] = __builtin_shufflevector(both[i], both[i], 0, 0, 1, 1);
        rows[i + 2] = __builtin_shufflevector(both[i], both[i], 2, 2, 3, 3);
    }
}
#else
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
#endif

/* For at least `count` points from the sorted one numbered `first`. */
static void weigh(const struct kernel *kernel, int64_t first, int count, struct weights *weights) {
    const struct sorted *sorted = kernel->sorted;
    switch (kernel->terms) { /* The usual ones are unrolled. */
    case 3:
        weigh_axes(kernel, 3, first, count, weights);
        break;
    case 4:
        weigh_axes(kernel, 4, first, count, weights);
        break;
    case 5:
        weigh_axes(kernel, 5, first, count, weights);
        break;
    case 6:
        weigh_axes(kernel, 6, first, count, weights);
        break;
    default:
        weigh_axes(kernel, kernel->terms, first, count, weights);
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
