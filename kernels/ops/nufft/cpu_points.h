/* Spreading and interpolating runs of sorted points.
 *
 * The loops of cpu_rows.h are compiled for each rank and number of vectors in a row, and unrolled
 * for the most used widths. Longer rows take several passes. */
#ifndef GPUD_NUFFT_CPU_POINTS_H
#define GPUD_NUFFT_CPU_POINTS_H

#include "kernels/ops/nufft/cpu_rows.h"

typedef void pass_function(const struct pass *pass);

/* A function that spreads or interpolates. `width` may use `pass`. A row that is known to take one
 * pass saves some arithmetic on addresses. */
#define DEFINE_PASSES(name, rank, width, vectors, is_only)                    \
    static void spread_##name(const struct pass *pass) {                      \
        if ((rank) == 3)                                                      \
            spread_3d_pass(copy_pass(pass, is_only), width, vectors);         \
        else                                                                  \
            spread_pass(copy_pass(pass, is_only), rank, width, vectors);      \
    }                                                                         \
    static void interpolate_##name(const struct pass *pass) {                 \
        if ((rank) == 3)                                                      \
            interpolate_3d_pass(copy_pass(pass, is_only), width, vectors);    \
        else                                                                  \
            interpolate_pass(copy_pass(pass, is_only), rank, width, vectors); \
    }

SIMD_INLINE struct pass copy_pass(const struct pass *pass, bool is_only) {
    struct pass copy = *pass;
    if (is_only) {
        copy.first_vector = copy.first_plane = 0;
        copy.is_last = true;
    }
    return copy;
}

#define EACH_LENGTH(X, rank) X(rank, 1) X(rank, 2) X(rank, 3) X(rank, 4)
#define EACH_LOOP(X) EACH_LENGTH(X, 1) EACH_LENGTH(X, 2) EACH_LENGTH(X, 3)
#define DEFINE_LOOP(rank, vectors) \
    DEFINE_PASSES(rank##d_##vectors, rank, pass->kernel->width, vectors, false)
#define NAME_LOOP(rank, vectors) {interpolate_##rank##d_##vectors, spread_##rank##d_##vectors},
EACH_LOOP(DEFINE_LOOP)

/* Unrolling pays where a row is few vectors, so that the loop's own work shows. */
enum { LEAST_UNROLLED = 4, MOST_UNROLLED = 8 };
#define ROW_VECTORS(width) (((width) + CELL_LANES - 1) / CELL_LANES)
#define EACH_WIDTH(X, rank) X(rank, 4) X(rank, 5) X(rank, 6) X(rank, 7) X(rank, 8)
#define EACH_UNROLLED(X) EACH_WIDTH(X, 2) EACH_WIDTH(X, 3)
#define DEFINE_UNROLLED(rank, width) \
    DEFINE_PASSES(rank##d_width_##width, rank, width, ROW_VECTORS(width), true)
#define NAME_UNROLLED(rank, width) \
    {interpolate_##rank##d_width_##width, spread_##rank##d_width_##width},
#if SIMD_BYTES >= 32
EACH_UNROLLED(DEFINE_UNROLLED)
#endif

static pass_function *choose_pass(const struct kernel *kernel, bool spreads, int vectors) {
    static pass_function *const loops[][2] = {EACH_LOOP(NAME_LOOP)};
#if SIMD_BYTES >= 32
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
             pass->first_vector += PASS_VECTORS) {
            int rest = vectors - pass->first_vector;
            pass->is_last = pass->end_plane == planes && rest <= PASS_VECTORS;
            choose_pass(kernel, spreads, rest)(pass);
        }
    }
}

/* Spreads or interpolates the sorted points `begin` to `end` - 1, one at a time. */
static void visit_each_point(const struct kernel *kernel, struct weights *weights, bool spreads,
                             const struct view *view, cell *values, int64_t begin, int64_t end) {
    vreal sums[BATCH];
    struct pass pass = {kernel, weights, *view, .values = values, .sums = sums};
    for (int64_t first = begin; first < end; first += BATCH) {
        pass.count = (int)lesser(BATCH, end - first);
        pass.origins = kernel->sorted->origins + first;
        weigh(kernel, first, pass.count, weights);
        run_passes(&pass, spreads);
    }
}

#endif
