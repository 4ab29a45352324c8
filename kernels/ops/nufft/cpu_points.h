/* Spreading and interpolating runs of sorted points.
 *
 * The grid has a margin after the end of each axis, so nothing wraps here. The loops are compiled
 * for each rank and number of vectors in a row, and unrolled for the most used widths. Longer rows
 * take several passes. */
#ifndef GPUD_NUFFT_CPU_POINTS_H
#define GPUD_NUFFT_CPU_POINTS_H

#include "kernels/ops/nufft/cpu_weights.h"

enum { PASS_VECTORS = 4 };

/* Neighbours on a trajectory overlap, and each would wait for the stores of the last. In 2D nothing
 * hides that, so a batch is spread in steps of this odd number. */
enum { SKIP = 25 };

/* A grid, or a box of one whose first cell is `origin` cells into it by these strides. */
struct view {
    cell *cells;
    int64_t origin, stride[NUFFT_MAX_RANK];
};

struct pass {
    const struct kernel *kernel;
    const struct weights *weights;
    struct view view;
    int first_vector, first_plane, end_plane, count;
    const uint32_t *origins;
    cell *values; /* In the caller's order. */
    vreal *sums;  /* For interpolation: the cells of each add up to a point's value. */
};

/* Where the part of a point's kernel that this pass covers begins. */
SIMD_INLINE cell *locate(const struct pass *pass, int rank, int64_t point) {
    int64_t offset = pass->first_vector * CELL_LANES - pass->view.origin;
    if (rank == 3)
        offset += pass->first_plane * pass->view.stride[0];
    for (int axis = 0; axis < rank - 1; axis++)
        offset += (int64_t)pass->weights->cells[axis][point] * pass->view.stride[axis];
    return pass->view.cells + (offset + (int64_t)pass->weights->cells[rank - 1][point]);
}

SIMD_INLINE void spread_plane(cell *cells, int64_t stride, int width, const real *restrict taps,
                              const vreal *row, int vectors) {
    for (int tap = 0; tap < width; tap++, cells += stride) {
        vreal weight = VREAL(splat)(taps[tap * BATCH]);
        for (int v = 0; v < vectors; v++) {
            cell *at = cells + v * CELL_LANES;
            store_cells(at, VREAL(fma)(row[v], weight, load_cells(at)));
        }
    }
}

/* The pass is a copy, so that the compiler knows that no store changes it. */
SIMD_INLINE void spread_pass(struct pass pass, int rank, int width, int vectors) {
    const real(*taps)[NUFFT_MAX_WIDTH][BATCH] = pass.weights->taps;
    const int64_t *stride = pass.view.stride;
    for (int64_t i = 0; i < pass.count; i++) {
        int64_t point = rank == 2 && pass.count == BATCH ? i * SKIP & (BATCH - 1) : i;
        __builtin_prefetch(pass.values + pass.origins[i + BATCH]);
        cell *cells = locate(&pass, rank, point);
        vreal value = splat_cell(pass.values + pass.origins[point]);
        vreal row[PASS_VECTORS], scaled[PASS_VECTORS];
        for (int v = 0; v < vectors; v++)
            row[v] = weighted(value, pass.weights->rows[pass.first_vector + v][point]);
        for (int v = 0; rank == 1 && v < vectors; v++)
            store_cells(cells + v * CELL_LANES, load_cells(cells + v * CELL_LANES) + row[v]);
        if (rank == 2)
            spread_plane(cells, stride[0], width, &taps[0][0][point], row, vectors);
        for (int tap = pass.first_plane; rank == 3 && tap < pass.end_plane; tap++) {
            for (int v = 0; v < vectors; v++)
                scaled[v] = row[v] * taps[0][tap][point];
            spread_plane(cells, stride[1], width, &taps[1][0][point], scaled, vectors);
            cells += stride[0];
        }
    }
}

SIMD_INLINE void interpolate_plane(const cell *cells, int64_t stride, int width, const real *taps,
                                   vreal *row, int vectors) {
    for (int v = 0; v < vectors; v++)
        row[v] = load_cells(cells + v * CELL_LANES) * *taps;
    for (int tap = 1; tap < width; tap++) {
        vreal weight = VREAL(splat)(taps[tap * BATCH]);
        cells += stride;
        for (int v = 0; v < vectors; v++)
            row[v] = VREAL(fma)(load_cells(cells + v * CELL_LANES), weight, row[v]);
    }
}

SIMD_INLINE void interpolate_pass(struct pass pass, int rank, int width, int vectors) {
    const real(*taps)[NUFFT_MAX_WIDTH][BATCH] = pass.weights->taps;
    const int64_t *stride = pass.view.stride;
    bool adds = pass.first_vector > 0 || pass.first_plane > 0;
    for (int64_t point = 0; point < pass.count; point++) {
        __builtin_prefetch(pass.values + pass.origins[point + BATCH], 1);
        const cell *cells = locate(&pass, rank, point);
        vreal row[PASS_VECTORS], plane[PASS_VECTORS];
        for (int v = 0; v < vectors; v++)
            row[v] = rank == 1 ? load_cells(cells + v * CELL_LANES) : (vreal){0};
        if (rank == 2)
            interpolate_plane(cells, stride[0], width, &taps[0][0][point], row, vectors);
        for (int tap = pass.first_plane; rank == 3 && tap < pass.end_plane; tap++) {
            interpolate_plane(cells, stride[1], width, &taps[1][0][point], plane, vectors);
            for (int v = 0; v < vectors; v++)
                row[v] = VREAL(fma)(plane[v], VREAL(splat)(taps[0][tap][point]), row[v]);
            cells += stride[0];
        }
        vreal sum = weighted(row[0], pass.weights->rows[pass.first_vector][point]);
        for (int v = 1; v < vectors; v++)
            sum += weighted(row[v], pass.weights->rows[pass.first_vector + v][point]);
        pass.sums[point] = adds ? pass.sums[point] + sum : sum;
    }
}

typedef void pass_function(const struct pass *pass);

/* A function that spreads or interpolates. `width` and `vectors` may use `pass`. */
#define DEFINE_PASSES(name, rank, width, vectors)             \
    static void spread_##name(const struct pass *pass) {      \
        spread_pass(*pass, rank, width, vectors);             \
    }                                                         \
    static void interpolate_##name(const struct pass *pass) { \
        interpolate_pass(*pass, rank, width, vectors);        \
    }

#define EACH_LENGTH(X, rank) X(rank, 1) X(rank, 2) X(rank, 3) X(rank, 4)
#define EACH_LOOP(X) EACH_LENGTH(X, 1) EACH_LENGTH(X, 2) EACH_LENGTH(X, 3)
#define DEFINE_LOOP(rank, vectors) \
    DEFINE_PASSES(rank##d_##vectors, rank, pass->kernel->width, vectors)
#define NAME_LOOP(rank, vectors) {interpolate_##rank##d_##vectors, spread_##rank##d_##vectors},
EACH_LOOP(DEFINE_LOOP)

/* Unrolling pays where a row is one or two vectors, so that the loop's own work shows. */
enum { LEAST_UNROLLED = 4, MOST_UNROLLED = 8 };
#define ROW_VECTORS(width) (((width) + CELL_LANES - 1) / CELL_LANES)
#define EACH_WIDTH(X, rank) X(rank, 4) X(rank, 5) X(rank, 6) X(rank, 7) X(rank, 8)
#define EACH_UNROLLED(X) EACH_WIDTH(X, 2) EACH_WIDTH(X, 3)
#define DEFINE_UNROLLED(rank, width) \
    DEFINE_PASSES(rank##d_width_##width, rank, width, ROW_VECTORS(width))
#define NAME_UNROLLED(rank, width) \
    {interpolate_##rank##d_width_##width, spread_##rank##d_width_##width},
#if REAL_LANES >= 8
EACH_UNROLLED(DEFINE_UNROLLED)
#endif

static pass_function *choose_pass(const struct kernel *kernel, bool spreads, int vectors) {
    static pass_function *const loops[][2] = {EACH_LOOP(NAME_LOOP)};
#if REAL_LANES >= 8
    static pass_function *const unrolled[][2] = {EACH_UNROLLED(NAME_UNROLLED)};
    enum { WIDTHS = MOST_UNROLLED - LEAST_UNROLLED + 1 };
    if (kernel->rank > 1 && kernel->width >= LEAST_UNROLLED && kernel->width <= MOST_UNROLLED)
        return unrolled[(kernel->rank - 2) * WIDTHS + kernel->width - LEAST_UNROLLED][spreads];
#endif
    return loops[(kernel->rank - 1) * PASS_VECTORS + lesser(vectors, PASS_VECTORS) - 1][spreads];
}

static void run_passes(struct pass *pass, bool spreads) {
    const struct kernel *kernel = pass->kernel;
    int planes = kernel->rank == 3 ? kernel->width : 1, vectors = kernel->row_vectors;
    /* All the planes of a wide kernel do not fit in the cache at once. */
    int step = planes > 10 ? (planes + 2) / 3 : planes;
    for (pass->first_plane = 0; pass->first_plane < planes; pass->first_plane = pass->end_plane) {
        pass->end_plane = (int)lesser(planes, pass->first_plane + step);
        for (pass->first_vector = 0; pass->first_vector < vectors;
             pass->first_vector += PASS_VECTORS)
            choose_pass(kernel, spreads, vectors - pass->first_vector)(pass);
    }
}

/* Spreads or interpolates the sorted points `begin` to `end` - 1, all of one set. */
static void visit_points(const struct kernel *kernel, struct weights *weights, bool spreads,
                         const struct view *view, cell *values, int64_t begin, int64_t end) {
    vreal sums[BATCH];
    struct pass pass = {kernel, weights, *view, .values = values, .sums = sums};
    for (int64_t first = begin; first < end; first += BATCH) {
        int count = pass.count = (int)lesser(BATCH, end - first);
        const uint32_t *origins = pass.origins = kernel->sorted->origins + first;
        weigh(kernel, first, count, weights);
        run_passes(&pass, spreads);
        for (int point = 0; !spreads && point < count; point++)
            store_sum_of_cells(values + origins[point], sums[point]);
    }
}

#endif
