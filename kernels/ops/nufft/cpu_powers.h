/* Spreading and interpolating in one dimension, where a bin has more points than cells.
 *
 * All the points that start at one cell see the same cells through the same polynomials in t. So
 * interpolation first adds those up into one polynomial for each cell, and a point then costs one
 * polynomial instead of one for each tap. This is known as Farrow's structure. Spreading is its
 * transpose: it sums value * t^power in each cell, and applies the coefficients to those sums.
 *
 * A vector holds the complex coefficients of CELL_LANES successive powers. */
#ifndef GPUD_NUFFT_CPU_POWERS_H
#define GPUD_NUFFT_CPU_POWERS_H

#include "kernels/ops/nufft/cpu_weights.h"

enum {
    MOST_POWERS = 16,
    POWER_VECTORS = MOST_POWERS / CELL_LANES,
    SHORT_BIN = 1 << SHORT_BIN_BITS
};

/* A tap's mirror image has the same coefficients, but for the signs of the odd powers. */
struct powers {
    int vectors; /* For one polynomial; 0 if this method does not apply. */
    int width;
    int64_t length; /* Of the fine grid. */
    vreal coefficients[NUFFT_MAX_WIDTH / 2][POWER_VECTORS];
};

/* Some points of one bin. */
struct bin_part {
    const struct powers *powers;
    const word *positions;
    const uint32_t *origins;
    int64_t count;
    int fraction_bits, cell_count;
    cell *cells; /* The bin's first. */
    cell *values;
};

static void set_powers(struct powers *powers, const struct nufft_transform *transform) {
    const struct nufft_polynomials *polynomials = &transform->tables->polynomials;
    const struct sorted *sorted = transform->sorted;
    int width = powers->width = transform->layout->kernel.width;
    bool applies = CELL_LANES > 1 && transform->layout->rank == 1 &&
                   sorted->bin_bits[0] <= SHORT_BIN_BITS && polynomials->degree < MOST_POWERS;
    powers->vectors = applies ? polynomials->degree / CELL_LANES + 1 : 0;
    powers->length = transform->layout->fine[0];
    for (int tap = 0; 2 * tap < width; tap++) {
        double share = 2 * tap + 1 == width ? 0.5 : 1; /* The middle tap is its own image. */
        for (int i = 0; i < powers->vectors * REAL_LANES; i++)
            powers->coefficients[tap][i / REAL_LANES][i % REAL_LANES] =
                (real)(share * polynomials->coefficients[i / 2][tap]);
    }
}

/* In nanoseconds. A polynomial has about as many powers as the kernel has taps. */
static double powers_time(int64_t points, int64_t cells, int width) {
    double vectors = (double)pieces(width, CELL_LANES), pairs = (double)pieces(width, 2);
    return (double)points * (2 + 0.2 * vectors) + (double)cells * pairs * 0.25 * (vectors + 1);
}

/* The values are all over the caller's array, and fetching them would be the slowest part. So the
 * work on the cells also prefetches for the points that come next. */
enum { POINTS_AHEAD = 2 * SHORT_BIN };
_Static_assert((int)POINTS_AHEAD <= SPARE_ENTRIES, "the sorted arrays can be read that far ahead");

SIMD_INLINE void prefetch_point(const struct bin_part *part, int64_t point) {
    __builtin_prefetch(part->values + part->origins[point]);
}

/* 1 in the lanes of the powers that have this bit, and 0 in the others. */
SIMD_INLINE vreal powers_with(int bit) {
    vreal lanes = {0};
#pragma GCC unroll 16
    for (int lane = 0; lane < REAL_LANES; lane++)
        lanes[lane] = lane / 2 & bit ? 1 : 0;
    return lanes;
}

/* Returns the first vector of the powers of t, and sets the factor from one vector to the next. */
SIMD_INLINE vreal first_powers(real t, vreal *step) {
    vreal power = VREAL(splat)(t), product = VREAL(splat)(1);
#pragma GCC unroll 4
    for (int bit = 1; bit < CELL_LANES; bit *= 2, power *= power)
        product *= VREAL(fma)(power, powers_with(bit), 1 - powers_with(bit));
    *step = power;
    return product;
}

/* The polynomials are coefficients when interpolating, and sums of powers when spreading. */
SIMD_INLINE void visit_polynomials(struct bin_part part, bool spreads, vreal *polynomials,
                                   int vectors) {
    for (int64_t first = 0; first < part.count; first += BATCH) {
        real t[BATCH];
        word cells[BATCH];
        for (int i = 0; i < BATCH; i += REAL_LANES) {
            vword position;
            memcpy(&position, part.positions + first + i, sizeof position);
            __builtin_prefetch(part.positions + first + i + POINTS_AHEAD);
            __builtin_prefetch(part.origins + first + i + SPARE_ENTRIES);
            VREAL(store)(t + i, kernel_argument(position, part.fraction_bits));
            position = (position >> part.fraction_bits & (SHORT_BIN - 1)) * (word)vectors;
            memcpy(cells + i, &position, sizeof position);
        }
        const uint32_t *origins = part.origins + first;
        int64_t count = lesser(BATCH, part.count - first);
        for (int64_t i = 0; i < count; i++) {
            if (first + POINTS_AHEAD < part.count)
                prefetch_point(&part, first + i + POINTS_AHEAD);
            vreal step, term = first_powers(t[i], &step), *polynomial = polynomials + cells[i];
            if (spreads) {
                /* The earlier request for this value may have been dropped. */
                __builtin_prefetch(part.values + origins[i + 16]);
                term *= splat_cell(part.values + origins[i]);
                for (int v = 0; v < vectors; v++, term *= step)
                    polynomial[v] += term;
                continue;
            }
            vreal sum = polynomial[vectors - 1];
            for (int v = vectors - 2; v >= 0; v--)
                sum = VREAL(fma)(sum, step, polynomial[v]);
            store_sum_of_cells(part.values + origins[i], sum * term);
        }
    }
}

SIMD_INLINE void interpolate_by_powers(struct bin_part part, vreal *polynomials, int vectors) {
    int width = part.powers->width;
    vreal signs = 1 - 2 * powers_with(1);
    for (int64_t i = 0; i < part.cell_count; i++) {
        const cell *left = part.cells + i, *right = left + width - 1;
        prefetch_point(&part, 2 * i);
        prefetch_point(&part, 2 * i + 1);
        vreal sums[POWER_VECTORS];
        for (int v = 0; v < vectors; v++)
            sums[v] = (vreal){0};
        for (int64_t tap = 0; 2 * tap < width; tap++) {
            vreal pair = VREAL(fma)(splat_cell(right - tap), signs, splat_cell(left + tap));
            for (int v = 0; v < vectors; v++)
                sums[v] = VREAL(fma)(pair, part.powers->coefficients[tap][v], sums[v]);
        }
        for (int v = 0; v < vectors; v++)
            polynomials[i * vectors + v] = sums[v];
    }
    visit_polynomials(part, false, polynomials, vectors);
}

SIMD_INLINE void spread_by_powers(struct bin_part part, vreal *polynomials, int vectors) {
    int width = part.powers->width, touched = part.cell_count + width - 1;
    memset(polynomials, 0, sizeof(vreal) * part.cell_count * vectors);
    visit_polynomials(part, true, polynomials, vectors);
    /* For each cell, what the first half of the taps give it, and what their images do. */
    vreal sums[SHORT_BIN + NUFFT_MAX_WIDTH][2], signs = 1 - 2 * powers_with(1);
    memset(sums, 0, sizeof *sums * touched);
    for (int64_t tap = 0, ahead = 0; 2 * tap < width; tap++) {
        vreal coefficients[POWER_VECTORS];
        for (int v = 0; v < vectors; v++)
            coefficients[v] = part.powers->coefficients[tap][v];
        for (int64_t i = 0; i < part.cell_count; i++) {
            if (i % 2 == 0 && ahead < POINTS_AHEAD)
                prefetch_point(&part, part.count + ahead++);
            vreal sum = polynomials[i * vectors] * coefficients[0];
            for (int v = 1; v < vectors; v++)
                sum = VREAL(fma)(polynomials[i * vectors + v], coefficients[v], sum);
            sums[i + tap][0] += sum;
            sums[i + width - 1 - tap][1] += sum;
        }
    }
    for (int i = 0; i < touched; i++) {
        cell sum;
        store_sum_of_cells(&sum, VREAL(fma)(sums[i][1], signs, sums[i][0]));
        part.cells[i] = (cell){part.cells[i].re + sum.re, part.cells[i].im + sum.im};
    }
}

static __attribute__((noinline)) void visit_by_powers(const struct bin_part *part, bool spreads) {
    vreal polynomials[SHORT_BIN * POWER_VECTORS];
#define VISIT(count)                                                                    \
    if (CELL_LANES > 1 && (count) <= POWER_VECTORS && part->powers->vectors == (count)) \
    (spreads ? spread_by_powers(*part, polynomials, count)                              \
             : interpolate_by_powers(*part, polynomials, count))
    VISIT(1);
    VISIT(2);
    VISIT(3);
    VISIT(4);
    VISIT(5);
    VISIT(6);
    VISIT(7);
    VISIT(8);
#undef VISIT
}

#endif
