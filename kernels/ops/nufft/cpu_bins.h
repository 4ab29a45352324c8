/* Going through the bins of a set of sorted points, and choosing the method for each. */
#ifndef GPUD_NUFFT_CPU_BINS_H
#define GPUD_NUFFT_CPU_BINS_H

#include "kernels/ops/nufft/cpu_points.h"
#include "kernels/ops/nufft/cpu_powers.h"

struct point_set {
    const struct kernel *kernel;
    const struct powers *powers;
    int64_t first; /* Its place in the sorted arrays. */
    const uint32_t *starts;
    cell *values; /* In the caller's order. */
};

/* The bin of a sorted point, which is known not to come before `least`. */
static int64_t find_bin(const struct point_set *set, int64_t least, int64_t point) {
    if (point < set->starts[least + 1])
        return least;
    for (int64_t count = set->kernel->sorted->bin_count - least; count > 1; count -= count / 2)
        least += set->starts[least + count / 2] <= point ? count / 2 : 0;
    return least;
}

static void find_corner(const struct kernel *kernel, int64_t bin, int64_t *corner) {
    const struct sorted *sorted = kernel->sorted;
    for (int axis = kernel->rank - 1; axis >= 0; bin /= sorted->bins[axis--])
        corner[axis] = bin % sorted->bins[axis] << sorted->bin_bits[axis];
}

/* A sorted position lacks the high bits of its cell. This moves the view by those of `bin`, and
 * returns the end of the run of bins that have the same ones. */
static int64_t add_high_bits(const struct kernel *kernel, int64_t bin, struct view *view) {
    const struct sorted *sorted = kernel->sorted;
    int64_t corner[NUFFT_MAX_RANK] = {0}, end = sorted->bin_count, inner = 1;
    find_corner(kernel, bin, corner);
    for (int axis = kernel->rank - 1; axis >= 0; inner *= sorted->bins[axis--]) {
        int64_t span = INT64_C(1) << (REAL_BITS - sorted->fraction_bits[axis]);
        int64_t high = corner[axis] & -span, whole = inner * sorted->bins[axis];
        view->origin -= high * view->stride[axis];
        int64_t next = lesser(whole, inner * ((high + span) >> sorted->bin_bits[axis]));
        if (high || next < whole)
            end = lesser(end, bin - bin % whole + next);
    }
    return end;
}

/* It goes by the whole bin, so that it does not matter how threads share the points. */
static bool suits_powers(const struct point_set *set, int64_t bin) {
    return set->powers->vectors && set->starts[bin + 1] - set->starts[bin] >= SHORT_BIN;
}

/* Spreads or interpolates the set's sorted points `begin` to `end` - 1. */
static void visit_points(const struct point_set *set, struct weights *weights, bool spreads,
                         const struct view *view, int64_t begin, int64_t end) {
    const struct sorted *sorted = set->kernel->sorted;
    for (int64_t bin = 0, next; begin < end; begin = next) {
        bin = find_bin(set, bin, begin);
        if (suits_powers(set, bin)) {
            int64_t first = set->first + begin, corner = bin << sorted->bin_bits[0];
            next = lesser(end, set->starts[++bin]);
            visit_by_powers(&(struct bin_part){set->powers, sorted->positions[0] + first,
                                               sorted->origins + first, next - begin,
                                               sorted->fraction_bits[0],
                                               (int)lesser(SHORT_BIN, set->powers->length - corner),
                                               view->cells + (corner - view->origin), set->values},
                            spreads);
            continue;
        }
        struct view moved = *view;
        int64_t end_bin = add_high_bits(set->kernel, bin, &moved);
        if (!set->powers->vectors)
            bin = end_bin;
        while (bin < end_bin && set->starts[bin] < end && !suits_powers(set, bin))
            bin++;
        next = lesser(end, set->starts[bin]);
        visit_each_point(set->kernel, weights, spreads, &moved, set->values, set->first + begin,
                         set->first + next);
    }
}

#endif
