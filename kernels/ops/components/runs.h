/* What the passes of the CPU code share.
 *
 * A run is a stretch of equal foreground pixels in one row; runs are numbered from 1 through the
 * whole batch. A word holds one bit for each of 64 consecutive pixels, whatever rows they are in,
 * so the shape of the images does not affect the speed. Only the first pass reads the input. */
#ifndef GPUD_COMPONENTS_RUNS_H
#define GPUD_COMPONENTS_RUNS_H

#include "kernels/common/simd/runs.h"
#include "kernels/ops/components/components.h"

struct runs {
    struct components_view view;
    const char *images;
    int32_t *output;
    int64_t words;

    /* By word. `starts` and `before` also have an entry -1, which is 0. */
    uint64_t *foreground;
    uint64_t *starts; /* The first pixel of each run. */
    uint64_t *links;  /* A pixel for each run of the row above that a run joins. */
    uint32_t *before; /* How many runs start in earlier words. Entry `words` counts them all. */

    /* By run, with space to overrun by a word's worth. Until labels replace them, it holds the
     * parents of a forest in which each tree's root is its first run. */
    uint32_t *labels;
};

/* Tasks over words. The first leaves each word's own count of runs in before[word + 1]. */
gpud_task ISA_NAME(components_find_runs), ISA_NAME(components_paint);

/* Fills in `labels`. */
gpud_status ISA_NAME(components_label_runs)(gpud_call *call, const struct runs *runs);

#endif
