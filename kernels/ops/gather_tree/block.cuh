/* A block traces whole batches, with their parents in shared memory. It takes the same three steps
 * as the kernels for larger trees, and a thread has one beam of one segment here too. */
#ifndef GPUD_GATHER_TREE_BLOCK_CUH
#define GPUD_GATHER_TREE_BLOCK_CUH

#include "kernels/common/gpu/common.cuh"
#include "kernels/ops/gather_tree/gpu.h"

extern "C" __global__ void __launch_bounds__(GATHER_TREE_BLOCK_THREADS, 1)
    gather_tree_by_block(gather_tree_job job) {
    constexpr int STEPS = GATHER_TREE_BLOCK_STEPS;
    constexpr uint32_t BAD = 1 << 15; /* Such a parent leads to beam 0. */
    __shared__ uint16_t parents[STEPS][GATHER_TREE_BLOCK_THREADS], exits[GATHER_TREE_BLOCK_THREADS];
    __shared__ uint32_t first_ends[GATHER_TREE_BLOCK_THREADS];
    const gather_tree &tree = job.tree;
    uint32_t column = threadIdx.x % job.block_beams, own = column % tree.width;
    uint32_t siblings = threadIdx.x - own; /* The thread that has the batch's first beam. */
    int begin = threadIdx.x / job.block_beams * STEPS;
    int64_t at = (int64_t)blockIdx.x * job.block_beams + column, first = begin * tree.row + at;
    int live = at < tree.row ? gather_tree_length(&tree, at / tree.width) - begin : 0;
#pragma unroll
    for (int i = 0; i < STEPS; i++) {
        uint32_t parent = i < live ? __ldg(tree.parents + first + i * tree.row) : own;
        parents[i][threadIdx.x] = parent < tree.width ? parent : BAD;
    }
    first_ends[threadIdx.x] = UINT32_MAX;
    __syncthreads();

    uint32_t beam = own;
#pragma unroll
    for (int i = STEPS - 1; i >= 0; i--)
        beam = parents[i][siblings + beam] % BAD;
    exits[threadIdx.x] = beam;
    __syncthreads();

    beam = own;
#pragma unroll 1
    for (uint32_t later = blockDim.x - job.block_beams + column - own; later > siblings;
         later -= job.block_beams)
        beam = exits[later + beam];
    int32_t ids[STEPS];
    uint32_t first_end = UINT32_MAX, bad_step = 0, bad_beam = 0;
#pragma unroll
    for (int i = STEPS - 1; i >= 0; i--) {
        ids[i] = i < live ? __ldg(tree.ids + first + i * tree.row - own + beam) : tree.end_token;
        first_end = ids[i] == tree.end_token ? begin + i : first_end;
        uint32_t parent = parents[i][siblings + beam];
        if (parent == BAD && bad_step == 0)
            bad_step = begin + i, bad_beam = beam;
        beam = parent % BAD;
    }
    if (bad_step > 0)
        atomicMin((unsigned long long *)job.refusal,
                  gather_tree_refusal(&tree, bad_step, at - own + bad_beam));
    if (first_end != UINT32_MAX)
        atomicMin(first_ends + column, first_end);
    __syncthreads();

    int steps = at < tree.row ? (int)tree.steps - begin : 0;
#pragma unroll
    for (int i = 0; i < STEPS; i++) {
        if (i < steps)
            tree.beams[first + i * tree.row] =
                begin + i < first_ends[column] ? ids[i] : tree.end_token;
    }
}

#endif
