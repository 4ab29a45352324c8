/* Spreading and interpolating a batch of points, a row of the kernel at a time.
 *
 * The grid has a margin after the end of each axis, so nothing wraps here. These loops are inlined
 * with constant ranks and lengths by cpu_points.h. */
#ifndef GPUD_NUFFT_CPU_ROWS_H
#define GPUD_NUFFT_CPU_ROWS_H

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
    bool is_last;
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

/* Only the last vector can reach past the kernel. */
SIMD_INLINE vreal weigh_vector(const struct pass *pass, int64_t point, vreal cells, int vector,
                               int vectors) {
    vreal weights = pass->weights->rows[pass->first_vector + vector][point];
    return vector == vectors - 1 ? weighted(cells, weights) : cells * weights;
}

/* A product and a sum are faster here than a fused one, which AMD's CPUs cannot issue beside as
 * many stores. In 2D, the empty asm keeps the compiler from holding an address for each row. */
SIMD_INLINE void spread_plane(cell *cells, int64_t stride, int rank, int width,
                              const real *restrict taps, const vreal *row, int vectors) {
    for (int tap = 0; tap < width; tap++, cells += stride) {
        if (rank == 2)
            __asm__("" : "+r"(cells));
        for (int v = 0; v < vectors; v++) {
            cell *at = cells + v * CELL_LANES;
            store_cells(at, row[v] * taps[tap * BATCH] + load_cells(at));
        }
    }
}

/* The pass is a copy, so that the compiler knows that no store changes it. */
SIMD_INLINE void spread_pass(struct pass pass, int rank, int width, int vectors) {
    for (int64_t i = 0; i < pass.count; i++) {
        int64_t point = rank == 2 && pass.count == BATCH ? i * SKIP & (BATCH - 1) : i;
        __builtin_prefetch(pass.values + pass.origins[i + BATCH]);
        cell *cells = locate(&pass, rank, point);
        vreal value = splat_cell(pass.values + pass.origins[point]), row[PASS_VECTORS];
        for (int v = 0; v < vectors; v++)
            row[v] = weigh_vector(&pass, point, value, v, vectors);
        for (int v = 0; rank == 1 && v < vectors; v++)
            store_cells(cells + v * CELL_LANES, load_cells(cells + v * CELL_LANES) + row[v]);
        if (rank == 2)
            spread_plane(cells, pass.view.stride[0], 2, width, &pass.weights->taps[0][0][point],
                         row, vectors);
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

/* Applies the last axis's weights to a row that has those of the others. */
SIMD_INLINE void finish_row(const struct pass *pass, int64_t point, const vreal *row, int vectors) {
    vreal sum = weigh_vector(pass, point, row[vectors - 1], vectors - 1, vectors);
    for (int v = 0; v < vectors - 1; v++)
        sum += weigh_vector(pass, point, row[v], v, vectors);
    if (pass->first_vector > 0 || pass->first_plane > 0)
        sum += pass->sums[point];
    if (pass->is_last)
        store_sum_of_cells(pass->values + pass->origins[point], sum);
    else
        pass->sums[point] = sum;
}

SIMD_INLINE void interpolate_pass(struct pass pass, int rank, int width, int vectors) {
    for (int64_t point = 0; point < pass.count; point++) {
        __builtin_prefetch(pass.values + pass.origins[point + BATCH], 1);
        const cell *cells = locate(&pass, rank, point);
        vreal row[PASS_VECTORS];
        for (int v = 0; rank == 1 && v < vectors; v++)
            row[v] = load_cells(cells + v * CELL_LANES);
        if (rank == 2)
            interpolate_plane(cells, pass.view.stride[0], width, &pass.weights->taps[0][0][point],
                              row, vectors);
        finish_row(&pass, point, row, vectors);
    }
}

/* In 3D a point has so many rows that it pays to start each on a whole vector of the grid. Accesses
 * that straddle two cache lines would cost more than the further vector that some points then need.
 * Those points are listed apart, since a branch on it could not be predicted. */
struct aligned_points {
    int64_t short_count;
    uint8_t order[BATCH]; /* The points that need no further vector, then the others. */
    cell *cells[BATCH];
};

SIMD_INLINE int64_t misalignment(const struct pass *pass, int64_t point) {
    return pass->weights->cells[2][point] % CELL_LANES;
}

SIMD_INLINE void align_points(const struct pass *pass, int width, int vectors,
                              struct aligned_points *aligned) {
    int64_t spare = vectors * CELL_LANES - (width - pass->first_vector * CELL_LANES);
    int64_t front = 0, back = pass->count - 1;
    for (int64_t point = 0; point < pass->count; point++) {
        int64_t shift = misalignment(pass, point), is_long = shift > 0 && shift > spare;
        aligned->cells[point] = locate(pass, 3, point) - shift;
        aligned->order[front] = aligned->order[back] = (uint8_t)point;
        front += 1 - is_long;
        back -= is_long;
    }
    aligned->short_count = front;
}

/* Bins follow each other along the rows, and the last rows of a plane are new to the cache.
 * A plane with many vectors also has the time to ask further ahead, and for a row that the
 * other points of the bin will need. */
SIMD_INLINE void prefetch_plane(const cell *cells, int64_t stride, int width, int vectors) {
    enum { MANY_VECTORS = 24, FAR_CELLS = 4 * LINE_CELLS };
    const cell *end = cells + (width - 1) * stride + vectors * CELL_LANES;
    __builtin_prefetch(end + LINE_CELLS);
    if (width * vectors >= MANY_VECTORS) {
        __builtin_prefetch(end + FAR_CELLS);
        __builtin_prefetch(end + FAR_CELLS + 2 * stride);
    }
}

SIMD_INLINE void spread_planes(const struct pass *pass, int64_t point, cell *cells, int width,
                               const vreal *unshifted, int vectors) {
    const real(*taps)[NUFFT_MAX_WIDTH][BATCH] = pass->weights->taps;
    const cell *row = (const cell *)unshifted - misalignment(pass, point);
    for (int tap = pass->first_plane; tap < pass->end_plane; tap++, cells += pass->view.stride[0]) {
        prefetch_plane(cells, pass->view.stride[1], width, vectors);
        vreal scaled[PASS_VECTORS + 1];
        for (int v = 0; v < vectors; v++)
            scaled[v] = load_cells(row + v * CELL_LANES) * taps[0][tap][point];
        spread_plane(cells, pass->view.stride[1], 3, width, &taps[1][0][point], scaled, vectors);
    }
}

SIMD_INLINE void spread_3d_pass(struct pass pass, int width, int vectors) {
    /* Each point's value times its last weights, with a vector of zeros on either side. */
    vreal padded[1 + BATCH * (PASS_VECTORS + 1)], *rows = padded + 1;
    int64_t pitch = vectors + 1;
    padded[0] = (vreal){0};
    for (int64_t point = 0; point < pass.count; point++) {
        vreal value = splat_cell(pass.values + pass.origins[point]);
        for (int v = 0; v < vectors; v++)
            rows[point * pitch + v] = weigh_vector(&pass, point, value, v, vectors);
        rows[point * pitch + vectors] = (vreal){0};
    }
    struct aligned_points aligned;
    align_points(&pass, width, vectors, &aligned);
    for (int64_t i = 0; i < pass.count; i++) {
        __builtin_prefetch(pass.values + pass.origins[i + BATCH]);
        int64_t point = aligned.order[i];
        if (i < aligned.short_count)
            spread_planes(&pass, point, aligned.cells[point], width, rows + point * pitch, vectors);
        else
            spread_planes(&pass, point, aligned.cells[point], width, rows + point * pitch,
                          vectors + 1);
    }
}

SIMD_INLINE void interpolate_planes(const struct pass *pass, int64_t point, const cell *cells,
                                    int width, vreal *sums, int vectors) {
    const real(*taps)[NUFFT_MAX_WIDTH][BATCH] = pass->weights->taps;
    vreal row[PASS_VECTORS + 1], plane[PASS_VECTORS + 1];
    for (int v = 0; v < vectors; v++)
        row[v] = (vreal){0};
    for (int tap = pass->first_plane; tap < pass->end_plane; tap++, cells += pass->view.stride[0]) {
        prefetch_plane(cells, pass->view.stride[1], width, vectors);
        interpolate_plane(cells, pass->view.stride[1], width, &taps[1][0][point], plane, vectors);
        for (int v = 0; v < vectors; v++)
            row[v] = VREAL(fma)(plane[v], VREAL(splat)(taps[0][tap][point]), row[v]);
    }
    for (int v = 0; v < vectors; v++)
        sums[v] = row[v];
}

SIMD_INLINE void interpolate_3d_pass(struct pass pass, int width, int vectors) {
    vreal rows[BATCH * (PASS_VECTORS + 1)];
    int64_t pitch = vectors + 1;
    struct aligned_points aligned;
    align_points(&pass, width, vectors, &aligned);
    for (int64_t i = 0; i < pass.count; i++) {
        __builtin_prefetch(pass.values + pass.origins[i], 1);
        int64_t point = aligned.order[i];
        vreal *row = rows + point * pitch;
        row[vectors] = (vreal){0};
        if (i < aligned.short_count)
            interpolate_planes(&pass, point, aligned.cells[point], width, row, vectors);
        else
            interpolate_planes(&pass, point, aligned.cells[point], width, row, vectors + 1);
    }
    for (int64_t point = 0; point < pass.count; point++) {
        const cell *cells = (const cell *)(rows + point * pitch) + misalignment(&pass, point);
        vreal row[PASS_VECTORS];
        for (int v = 0; v < vectors; v++)
            row[v] = load_cells(cells + v * CELL_LANES);
        finish_row(&pass, point, row, vectors);
    }
}

#endif
