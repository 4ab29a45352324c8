/* A walk is a chain of dependent loads, so the steps are cut into segments that are walked at the
 * same time. Neighbouring threads take neighbouring beams, which keeps their accesses together. */
#include "kernels/ops/gather_tree/block.cuh"

namespace beams {

/* One beam's way through one segment. */
struct leg {
    int64_t segment;
    int64_t at, batch_start; /* Within a step. */
    int64_t length;
    int64_t begin, end; /* The segment's steps. */
    int64_t live_end;   /* Where those that are walked end. */
};

GPU_INLINE leg leg_of(const gather_tree_job &job, int64_t item) {
    const gather_tree &tree = job.tree;
    int64_t segment = item / tree.row, at = item % tree.row, batch = at / tree.width;
    int64_t length = gather_tree_length(&tree, batch), begin = segment * job.segment_steps;
    int64_t end = min(begin + job.segment_steps, tree.steps);
    return {segment, at, batch * tree.width, length, begin, end, min(end, length)};
}

} // namespace beams

#define GATHER_TREE_KERNEL(name) \
    extern "C" __global__ void __launch_bounds__(GATHER_TREE_THREADS) name(gather_tree_job job)

/* No walk may come this way, so a bad parent is only replaced here, and not refused. */
GATHER_TREE_KERNEL(gather_tree_find_exits) {
    const gather_tree &tree = job.tree;
    int64_t count = (job.segments - 1) * tree.row;
    for (int64_t i = gpu::thread_index(); i < count; i += gpu::thread_count()) {
        beams::leg leg = beams::leg_of(job, i + tree.row);
        uint32_t beam = leg.at - leg.batch_start;
        for (int64_t step = leg.live_end - 1; step >= leg.begin; step--) {
            uint32_t parent = __ldg(tree.parents + step * tree.row + leg.batch_start + beam);
            beam = parent < tree.width ? parent : 0;
        }
        job.exits[i] = beam;
    }
}

GATHER_TREE_KERNEL(gather_tree_walk) {
    const gather_tree &tree = job.tree;
    int64_t count = job.segments * tree.row;
    for (int64_t i = gpu::thread_index(); i < count; i += gpu::thread_count()) {
        beams::leg leg = beams::leg_of(job, i);
        uint32_t beam = leg.at - leg.batch_start, first_end = UINT32_MAX;
        for (int64_t later = (leg.length - 1) / job.segment_steps; later > leg.segment; later--)
            beam = __ldg(job.exits + (later - 1) * tree.row + leg.batch_start + beam);

        unsigned long long refusal = GPUD_NO_REFUSAL;
        for (int64_t step = leg.live_end - 1; step >= leg.begin; step--) {
            int64_t from = leg.batch_start + beam;
            int32_t id = __ldg(tree.ids + step * tree.row + from);
            uint32_t parent = __ldg(tree.parents + step * tree.row + from);
            tree.beams[step * tree.row + leg.at] = id;
            first_end = id == tree.end_token ? step : first_end;
            if (parent >= tree.width && step > 0 && refusal == GPUD_NO_REFUSAL)
                refusal = gather_tree_refusal(&tree, step, from);
            beam = parent < tree.width ? parent : 0;
        }
        if (first_end != UINT32_MAX)
            atomicMin(job.first_ends + leg.at, first_end);
        if (refusal != GPUD_NO_REFUSAL)
            atomicMin((unsigned long long *)job.refusal, refusal);
    }
}

GATHER_TREE_KERNEL(gather_tree_pad) {
    const gather_tree &tree = job.tree;
    int64_t count = job.segments * tree.row;
    for (int64_t i = gpu::thread_index(); i < count; i += gpu::thread_count()) {
        beams::leg leg = beams::leg_of(job, i);
        int64_t first = max(leg.begin, min(leg.length, (int64_t)job.first_ends[leg.at]));
        /* Going backward keeps a warp on one step. */
        for (int64_t step = leg.end - 1; step >= first; step--)
            tree.beams[step * tree.row + leg.at] = tree.end_token;
    }
}
