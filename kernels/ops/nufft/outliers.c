/* Choosing the boxes of outliers.h. The candidates leave out 0, 1, 2, 4 and so on of the extreme
 * coordinates at each end of each axis. */
#include "kernels/ops/nufft/outliers.h"

#include <math.h>

#include "kernels/common/stop.h"

static const double MAX_CELLS = 0x1p30, MAX_DIRECT_TERMS = 0x1p24;

enum { CANDIDATES = 11, MOST_LEFT_OUT = 1 << (CANDIDATES - 2) };

/* The size of the FFT if both stages oversample by 2 and use the widest kernel. */
static double implied_cells(int dimensions, const struct nufft_box boxes[2]) {
    double cells = 1;
    for (int axis = 0; axis < dimensions; axis++) {
        const double *points = boxes[0].extents + 2 * axis, *others = boxes[1].extents + 2 * axis;
        cells *= (points[1] / 2 - points[0] / 2) * (others[1] / 2 - others[0] / 2) * 8 / M_PI +
                 2 * NUFFT_MAX_WIDTH;
    }
    return cells;
}

bool nufft_boxes_fit(const struct nufft_problem *problem, const struct nufft_box boxes[2]) {
    return implied_cells(problem->points.dimensions, boxes) <= MAX_CELLS;
}

/* Only rough, since choosing a layout for each pair of candidates would take too long. */
static double grid_cost(const struct nufft_problem *problem, const struct nufft_costs *costs,
                        const struct nufft_box boxes[2]) {
    int dimensions = problem->points.dimensions;
    return implied_cells(dimensions, boxes) * pow(0.7, dimensions) * (costs->cell + 2 * costs->fft);
}

bool nufft_may_have_outliers(const struct nufft_problem *problem, const struct nufft_costs *costs,
                             const struct nufft_box boxes[2]) {
    const struct nufft_demand *demand = &problem->demand;
    double point = costs->point(demand->dtype, demand->dimensions,
                                nufft_gridding_width(demand->dtype, demand->tol));
    double entries = (double)(problem->points.count + problem->frequencies.count);
    return !nufft_boxes_fit(problem, boxes) ||
           grid_cost(problem, costs, boxes) > 2 * entries * point;
}

double nufft_outliers_cost(const struct nufft_problem *problem, const struct nufft_costs *costs,
                           const struct nufft_box boxes[2]) {
    enum { LEAST_OUTPUTS = 4 }; /* Fewer would leave lanes of a vector idle. */
    double outputs = boxes[1].outliers ? fmax((double)boxes[1].outliers, LEAST_OUTPUTS) : 0;
    return costs->term * ((double)boxes[0].outliers * (double)problem->frequencies.count +
                          outputs * (double)problem->points.count);
}

static double coordinate_at(const struct nufft_points *list, const void *coordinates, int64_t entry,
                            int axis) {
    int64_t index = entry * list->dimensions + axis;
    return list->dtype == GPUD_C64 ? ((const float *)coordinates)[index]
                                   : ((const double *)coordinates)[index];
}

/* Puts `value` in place of the top of a heap that has its greatest value there. */
static void replace_top(double *heap, int64_t count, double value) {
    int64_t at = 0;
    for (int64_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && heap[child + 1] > heap[child];
        if (!(heap[child] > value))
            break;
        heap[at] = heap[child];
    }
    heap[at] = value;
}

/* The `count` least values of sign * coordinate, in rising order. */
static void find_least(const gpud_call *call, const struct nufft_points *list,
                       const void *coordinates, int axis, double sign, int64_t count,
                       double *least) {
    for (int64_t i = 0; i < count; i++)
        least[i] = INFINITY;
    for (int64_t entry = 0; entry < list->count && !should_stop_at(call, entry); entry++) {
        double value = sign * coordinate_at(list, coordinates, entry, axis);
        if (value < least[0])
            replace_top(least, count, value);
    }
    for (int64_t end = count - 1; end > 0; end--) {
        double greatest = least[0];
        replace_top(least, end, least[end]);
        least[end] = greatest;
    }
}

static void find_candidates(const gpud_call *call, const struct nufft_points *list,
                            const void *coordinates, struct nufft_box candidates[CANDIDATES]) {
    int64_t most = list->count / 8 < MOST_LEFT_OUT ? list->count / 8 : MOST_LEFT_OUT;
    for (int axis = 0; axis < list->dimensions; axis++) {
        double ends[2][MOST_LEFT_OUT + 1] = {{0}}; /* The second is negated. */
        find_least(call, list, coordinates, axis, 1, most + 1, ends[0]);
        find_least(call, list, coordinates, axis, -1, most + 1, ends[1]);
        for (int i = 0; i < CANDIDATES; i++) {
            int64_t asked = (1 << i) / 2 < most ? (1 << i) / 2 : most;
            /* Those that are close to the others are taken back, as they hardly widen the box. */
            double margin = -ends[1][asked] / 8 - ends[0][asked] / 8;
            for (int end = 0; end < 2; end++) {
                int64_t left_out = asked;
                while (left_out > 0 && ends[end][left_out - 1] >= ends[end][asked] - margin)
                    left_out--;
                candidates[i].extents[2 * axis + end] = (end ? -1 : 1) * ends[end][left_out];
                candidates[i].outliers += left_out;
            }
        }
    }
}

gpud_status nufft_shrink_boxes(gpud_call *call, const struct nufft_problem *problem,
                               const struct nufft_costs *costs, const void *const coordinates[2],
                               struct nufft_box boxes[2]) {
    struct nufft_box candidates[2][CANDIDATES] = {0};
    find_candidates(call, &problem->points, coordinates[0], candidates[0]);
    find_candidates(call, &problem->frequencies, coordinates[1], candidates[1]);
    if (should_stop(call))
        return GPUD_CANCELLED;
    double least_cost = INFINITY;
    for (int i = 0; i < CANDIDATES * CANDIDATES; i++) {
        struct nufft_box pair[] = {candidates[0][i / CANDIDATES], candidates[1][i % CANDIDATES]};
        double cost = grid_cost(problem, costs, pair) + nufft_outliers_cost(problem, costs, pair);
        if (nufft_boxes_fit(problem, pair) && cost < least_cost) {
            least_cost = cost;
            boxes[0] = pair[0];
            boxes[1] = pair[1];
        }
    }
    if (nufft_boxes_fit(problem, boxes) ||
        (double)problem->points.count * (double)problem->frequencies.count <= MAX_DIRECT_TERMS)
        return GPUD_OK;
    return call->host->refuse(call,
                              "the extents of points and frequencies imply a grid of %.4g cells; "
                              "the most is %.0f",
                              implied_cells(problem->points.dimensions, boxes), MAX_CELLS);
}

int64_t nufft_list_outliers(const struct nufft_points *list, const void *coordinates,
                            const struct nufft_box *box, int32_t *numbers) {
    int64_t count = 0;
    for (int64_t entry = 0; entry < list->count && count < box->outliers; entry++) {
        bool is_outside = false;
        for (int axis = 0; axis < list->dimensions; axis++) {
            double x = coordinate_at(list, coordinates, entry, axis);
            is_outside |= x < box->extents[2 * axis] || x > box->extents[2 * axis + 1];
        }
        if (is_outside)
            numbers[count++] = (int32_t)entry;
    }
    return count;
}
