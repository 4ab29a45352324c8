/* A block takes one tile of tiles.h at a time. Finding it needs several 64-bit divisions, so one
 * thread does that for all. */
#include "kernels/ops/correlation/costs.cuh"
#include "kernels/ops/correlation/gradients.cuh"

namespace correlation {

template <typename Shared, typename Find>
GPU_INLINE void run_tiles(const correlation_job &job, Find find) {
    __shared__ Shared block;
#pragma unroll 1
    for (int64_t index = blockIdx.x; index < job.tiles; index += gridDim.x) {
        if (threadIdx.x == 0)
            block.has_tile = find(index, &block.tile);
        __syncthreads();
        if (block.has_tile)
            run_tile(job, block);
        __syncthreads();
    }
}

extern "C" __global__ void __launch_bounds__(costs::threads, 2)
    correlation_cost(correlation_job job) {
    run_tiles<costs::shared>(
        job, [&job](int64_t index, cost_tile *tile) { return cost_tile_find(&job, index, tile); });
}

extern "C" __global__ void __launch_bounds__(gradients::threads, 4)
    correlation_cost_grad(correlation_job job) {
    run_tiles<gradients::shared>(job, [&job](int64_t index, gradient_tile *tile) {
        return gradient_tile_find(&job, index, tile);
    });
}

} // namespace correlation
