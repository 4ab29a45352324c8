#include "kernels/common/launch.h"

#include <stdbool.h>

#include "kernels/ops/distance/gpu.h"

enum {
    MAX_STAGED_COLUMNS = 11264, /* They fill the 48 KiB of shared memory that any block can have. */
    MAX_GROUP_COLUMNS = 8192,   /* In all the channels of a group. */
    MAX_GROUP_SHIFT = 3         /* Eight floats fill a sector. */
};

static void launch_threads(gpud_call *call, const char *kernel, int64_t threads,
                           struct distance_job job) {
    LAUNCH(call, kernel, blocks_for(threads, DISTANCE_THREADS), DISTANCE_THREADS, job);
}

static void build_trees(gpud_call *call, struct distance_job job, int levels) {
    const struct distance_view *view = &job.view;
    int64_t lines = view->images * view->lines,
            leaves = lines * distance_level_words(view->rows, 0);
    if (view->column_stride == view->channels && view->lines % 4 == 0)
        launch_threads(call, "distance_leaves_by_4", leaves / 4, job);
    else
        launch_threads(call, "distance_leaves", leaves, job);
    for (job.level = 1; job.level < levels; job.level++)
        launch_threads(call, "distance_branches",
                       lines * distance_level_words(view->rows, job.level), job);
}

static gpud_status search_long_rows(gpud_call *call, struct distance_job job, bool is_near) {
    const struct distance_view *view = &job.view;
    job.tiles = (int32_t)((view->columns - 1) / DISTANCE_TILE + 1);
    uint32_t padded = job.tiles * DISTANCE_TILE, group = 1;
    while (job.group_shift < MAX_GROUP_SHIFT && group < view->channels &&
           (int64_t)padded * 2 * group <= MAX_GROUP_COLUMNS)
        group = 1 << ++job.group_shift;

    /* With several tiles to a warp, the warps wait less for the one with the most candidates. */
    uint32_t warps = job.tiles > 32 ? DISTANCE_THREADS / 32 : (job.tiles + 3) / 4;
    job.staged_offset = warps * group * DISTANCE_TILE_PITCH * (is_near ? 4 : 8);
    job.bounds_offset = job.staged_offset + (is_near ? group * (padded + 4) * 4 : 0);
    int64_t blocks = view->images * view->rows * ((view->channels - 1) / group + 1);
    gpud_launch launch = {is_near ? "distance_long_rows_near" : "distance_long_rows_far",
                          {blocks_for(blocks, 1)},
                          {warps * 32},
                          job.bounds_offset + group * (job.tiles + 1) * 4,
                          sizeof job,
                          &job};
    return call->host->launch(call, &launch);
}

gpud_status distance_gpu(gpud_call *call) {
    int64_t pixels = gpud_tensor_elements(&call->inputs[0]);
    if (pixels == 0)
        return GPUD_OK;
    struct distance_view view = distance_view_of(&call->inputs[0]);
    struct distance_job job = {view, call->inputs[0].data, call->outputs[0].data,
                               .dtype = call->outputs[0].dtype};
    int levels = 0;
    do
        job.tree_words += distance_level_words(view.rows, levels);
    while (distance_level_words(view.rows, levels++) > 1);

    /* Near kernels have 16-bit gaps and 32-bit squares, and far ones twice that. */
    bool is_near = view.columns <= MAX_STAGED_COLUMNS &&
                   view.rows * view.rows + view.columns * view.columns < 1 << 30;
    job.trees = call->host->scratch(call, view.images * job.tree_words * view.lines * 4);
    job.gaps = call->host->scratch(call, pixels * (is_near ? 2 : 4));
    if (!job.trees || !job.gaps)
        return GPUD_NO_MEMORY;

    build_trees(call, job, levels);
    launch_threads(call, is_near ? "distance_gaps_near" : "distance_gaps_far",
                   view.images * distance_level_words(view.rows, 0) * view.lines, job);
    if (view.columns > DISTANCE_TILE)
        return search_long_rows(call, job, is_near);
    return LAUNCH(call, is_near ? "distance_short_rows_near" : "distance_short_rows_far",
                  blocks_for(pixels, DISTANCE_THREADS), DISTANCE_THREADS, job);
}
