#include "kernels/common/launch.h"

#include <math.h>

#include "kernels/ops/gather_tree/gpu.h"

enum { MIN_SEGMENT_STEPS = 8, ENOUGH_THREADS = 1 << 18 };

/* A thread waits for one load for each later segment and each step of its own, so the square root
 * is best, unless the beams alone fill the GPU. */
static int64_t segment_steps(const struct gather_tree *tree) {
    int64_t most_segments = (ENOUGH_THREADS - 1) / tree->row + 1;
    int64_t steps = (int64_t)ceil(sqrt((double)tree->steps));
    int64_t least = (tree->steps - 1) / most_segments + 1;
    steps = steps > least ? steps : least;
    return steps > MIN_SEGMENT_STEPS ? steps : MIN_SEGMENT_STEPS;
}

static gpud_status launch_segments(gpud_call *call, const char *kernel, int64_t segments,
                                   struct gather_tree_job job) {
    return LAUNCH(call, kernel, blocks_for(segments * job.tree.row, GATHER_TREE_THREADS),
                  GATHER_TREE_THREADS, job);
}

/* The batches of a block that traces them alone, or 0 if the tree is too large for that. They fill
 * a sector of each step if they can, and a block of the usual size. */
static int64_t block_batches(const struct gather_tree *tree, int64_t segments) {
    enum { MOST_SEGMENTS = 128, SECTOR_BEAMS = 8, USUAL_THREADS = 256 };
    if (segments > MOST_SEGMENTS || tree->row > INT32_MAX)
        return 0;
    int64_t threads = segments * tree->width, most = GATHER_TREE_BLOCK_THREADS / threads;
    int64_t batches = (SECTOR_BEAMS - 1) / tree->width + 1;
    batches = batches < most ? batches : most;
    return batches > USUAL_THREADS / threads ? batches : USUAL_THREADS / threads;
}

gpud_status gather_tree_gpu(gpud_call *call) {
    struct gather_tree_job job = {gather_tree_of(call), call->refusal};
    if (job.tree.steps == 0 || job.tree.row == 0)
        return GPUD_OK;
    int64_t short_segments = (job.tree.steps - 1) / GATHER_TREE_BLOCK_STEPS + 1;
    job.block_beams = (uint32_t)block_batches(&job.tree, short_segments) * job.tree.width;
    if (job.block_beams)
        return LAUNCH(call, "gather_tree_by_block", blocks_for(job.tree.row, job.block_beams),
                      (uint32_t)short_segments * job.block_beams, job);

    job.segment_steps = segment_steps(&job.tree);
    job.segments = (job.tree.steps - 1) / job.segment_steps + 1;
    job.first_ends = call->host->scratch(call, job.segments * job.tree.row * sizeof(uint32_t));
    if (!job.first_ends)
        return GPUD_NO_MEMORY;
    job.exits = job.first_ends + job.tree.row;

    call->host->fill(call, job.first_ends, 0xff, job.tree.row * sizeof(uint32_t));
    launch_segments(call, "gather_tree_find_exits", job.segments - 1, job);
    launch_segments(call, "gather_tree_walk", job.segments, job);
    return launch_segments(call, "gather_tree_pad", job.segments, job);
}
