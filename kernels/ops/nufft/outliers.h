/* The outliers of type 3. Its grid grows with the extents of the points times those of the
 * frequencies, so a few far ones are left out of the grid and summed directly. */
#ifndef GPUD_NUFFT_OUTLIERS_H
#define GPUD_NUFFT_OUTLIERS_H

#include "kernels/ops/nufft/nufft.h"

/* Arrays of two are for the points and then the frequencies of one set. */

/* What goes through the grid. */
struct nufft_box {
    double extents[2 * NUFFT_MAX_RANK]; /* The least and the greatest coordinate on each axis. */
    int64_t outliers;                   /* At most this many are outside. */
};

/* Whether the grid for these boxes is within the limit on its size. */
bool nufft_boxes_fit(const struct nufft_problem *problem, const struct nufft_box boxes[2]);

/* Whether the grid costs so much that outliers are worth looking for. */
bool nufft_may_have_outliers(const struct nufft_problem *problem, const struct nufft_costs *costs,
                             const struct nufft_box boxes[2]);

/* Takes boxes that hold everything, and shrinks them if that saves time. Refuses the call if no
 * boxes fit and the direct sum is too long, which does not depend on `costs`. `coordinates` are in
 * host memory. */
gpud_status nufft_shrink_boxes(gpud_call *call, const struct nufft_problem *problem,
                               const struct nufft_costs *costs, const void *const coordinates[2],
                               struct nufft_box boxes[2]);

/* The cost of the direct sums for the outliers. */
double nufft_outliers_cost(const struct nufft_problem *problem, const struct nufft_costs *costs,
                           const struct nufft_box boxes[2]);

/* Writes the numbers of up to box->outliers entries that are outside, and returns their count. */
int64_t nufft_list_outliers(const struct nufft_points *list, const void *coordinates,
                            const struct nufft_box *box, int32_t *numbers);

#endif
