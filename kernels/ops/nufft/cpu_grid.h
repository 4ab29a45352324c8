/* The fine grid of one transform: its margins, and moving modes in and out of it. */
#ifndef GPUD_NUFFT_CPU_GRID_H
#define GPUD_NUFFT_CPU_GRID_H

#include <stdlib.h>

#include "kernels/ops/nufft/cpu_bins.h"

/* An axis that the layout lacks has one cell and no margin. */
struct grid_axis {
    int64_t modes, fine, margin, stride;
    const real *corrections;
};

struct grid {
    struct grid_axis planes, rows, columns;
    bool has_fft;
    cell *cells;
    cell *modes; /* The caller's grid. */
};

/* Sets strides for a box in which kernels start within these lengths, and returns its size. Odd
 * numbers of cache lines keep a kernel's rows from competing for the same places in the cache. */
static int64_t lay_out(const struct kernel *kernel, const int64_t *lengths, int64_t *strides) {
    int64_t size = lengths[kernel->rank - 1] + kernel->row_vectors * CELL_LANES;
    strides[kernel->rank - 1] = 1;
    for (int axis = kernel->rank - 1;; axis--) {
        size = (pieces(size, LINE_CELLS) | 1) * LINE_CELLS;
        if (axis == 0)
            return size;
        strides[axis - 1] = size;
        size *= lengths[axis - 1] + kernel->width - 1;
    }
}

static struct grid describe_grid(const struct nufft_transform *transform, const int64_t *strides) {
    const struct nufft_layout *layout = transform->layout;
    static const real one = 1;
    struct grid_axis axes[NUFFT_MAX_RANK];
    for (int i = 0; i < NUFFT_MAX_RANK; i++) {
        int axis = i - (NUFFT_MAX_RANK - layout->rank);
        axes[i] = axis < 0 ? (struct grid_axis){1, 1, 0, 0, &one}
                           : (struct grid_axis){layout->modes[axis], layout->fine[axis],
                                                layout->kernel.width - 1, strides[axis],
                                                transform->tables->corrections[axis]};
    }
    return (struct grid){axes[0], axes[1], axes[2], layout->has_fft};
}

/* Finds a row, and then the up to three rows in the margins that stand for it. */
static int find_images(const struct grid *grid, int64_t plane, int64_t row, cell *images[4]) {
    int count = 0;
    for (int64_t z = plane; z < grid->planes.fine + grid->planes.margin; z += grid->planes.fine) {
        for (int64_t y = row; y < grid->rows.fine + grid->rows.margin; y += grid->rows.fine)
            images[count++] = grid->cells + z * grid->planes.stride + y * grid->rows.stride;
    }
    return count;
}

static void add_cells(cell *restrict to, const cell *restrict from, int64_t count) {
    for (int64_t i = 0; i < 2 * count; i++)
        ((real *)to)[i] += ((const real *)from)[i];
}

/* After spreading. Items are the rows of the fine grid. */
static void fold_margins(void *context, int64_t begin, int64_t end, uint32_t thread) {
    (void)thread;
    const struct grid *grid = context;
    int64_t fine = grid->columns.fine, margin = grid->columns.margin;
    for (int64_t i = begin; i < end; i++) {
        cell *images[4] = {0};
        int count = find_images(grid, i / grid->rows.fine, i % grid->rows.fine, images);
        for (int image = 1; image < count; image++)
            add_cells(images[0], images[image], fine + margin);
        add_cells(images[0], images[0] + fine, margin);
    }
}

/* Before interpolating. */
static void fill_margins(void *context, int64_t begin, int64_t end, uint32_t thread) {
    (void)thread;
    const struct grid *grid = context;
    int64_t fine = grid->columns.fine, margin = grid->columns.margin;
    for (int64_t i = begin; i < end; i++) {
        cell *images[4] = {0};
        int count = find_images(grid, i / grid->rows.fine, i % grid->rows.fine, images);
        memcpy(images[0] + fine, images[0], margin * sizeof(cell));
        for (int image = 1; image < count; image++)
            memcpy(images[image], images[0], (fine + margin) * sizeof(cell));
    }
}

/* Where a mode lies in the fine grid. Multiplies *factor by its correction. */
static int64_t mode_offset(const struct grid *grid, const struct grid_axis *axis, int64_t mode,
                           real *factor) {
    if (!grid->has_fft)
        return mode * axis->stride;
    int64_t frequency = mode - axis->modes / 2;
    *factor *= axis->corrections[labs(frequency)];
    return (frequency < 0 ? frequency + axis->fine : frequency) * axis->stride;
}

SIMD_INLINE void correct(cell *restrict to, const cell *restrict from, int64_t count, real factor,
                         const real *corrections, int step) {
    for (int64_t i = 0; i < count; i++) {
        real scale = factor * corrections[i * step];
        to[i] = (cell){from[i].re * scale, from[i].im * scale};
    }
}

/* Items are the caller's modes, and go in runs that are next to each other in both grids. */
static void move_modes(const struct grid *grid, bool inward, int64_t begin, int64_t end) {
    int64_t length = grid->columns.modes, middle = grid->has_fft ? length / 2 : 0;
    for (int64_t count; begin < end; begin += count) {
        int64_t row = begin / length, column = begin % length;
        count = lesser(end - begin, (column < middle ? middle : length) - column);
        real factor = 1, first_factor = 1;
        cell *fine = grid->cells + mode_offset(grid, &grid->columns, column, &first_factor);
        fine += mode_offset(grid, &grid->planes, row / grid->rows.modes, &factor);
        fine += mode_offset(grid, &grid->rows, row % grid->rows.modes, &factor);
        cell *to = inward ? fine : grid->modes + begin, *from = inward ? grid->modes + begin : fine;
        if (!grid->has_fft)
            memcpy(to, from, count * sizeof(cell));
        else if (column < middle)
            correct(to, from, count, factor, grid->columns.corrections + (middle - column), -1);
        else
            correct(to, from, count, factor, grid->columns.corrections + (column - middle), 1);
    }
}

static void load_modes(void *context, int64_t begin, int64_t end, uint32_t thread) {
    (void)thread;
    move_modes(context, true, begin, end);
}

static void store_modes(void *context, int64_t begin, int64_t end, uint32_t thread) {
    (void)thread;
    move_modes(context, false, begin, end);
}

#endif
