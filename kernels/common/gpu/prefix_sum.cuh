/* Exclusive prefix sums of integers. Every thread of the block must make the call. It is made of
 * whole warps, and has at most THREADS threads. */
#ifndef GPUD_GPU_PREFIX_SUM_CUH
#define GPUD_GPU_PREFIX_SUM_CUH

#include "kernels/common/gpu/common.cuh"

namespace gpu {

template <typename T> struct prefix { T before, total; };

/* The sum of the values of this lane and those below it. */
template <typename T> GPU_INLINE T warp_running_sum(T value) {
#pragma unroll
    for (unsigned step = 1; step < 32; step *= 2) {
        T below = __shfl_up_sync(~0u, value, step);
        value += threadIdx.x % 32 >= step ? below : 0;
    }
    return value;
}

/* Sums the values of the threads before this one, and of all. */
template <int THREADS, typename T> GPU_INLINE prefix<T> block_prefix_sum(T value) {
    __shared__ T warp_totals[THREADS / 32];
    unsigned lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    T running = warp_running_sum(value);
    if (lane == 31)
        warp_totals[warp] = running;
    __syncthreads();
    T warps = warp_running_sum<T>(lane < blockDim.x / 32 ? warp_totals[lane] : 0);
    T through_warp = __shfl_sync(~0u, warps, warp), own_warp = __shfl_sync(~0u, running, 31);
    __syncthreads(); /* The next call may reuse the totals. */
    return {through_warp - own_warp + running - value, __shfl_sync(~0u, warps, 31)};
}

/* One block replaces each value with the sum of those before it, and returns the sum of all. */
template <int THREADS, typename T> GPU_INLINE T prefix_sum_in_place(T *values, int64_t count) {
    T total = 0;
#pragma unroll 1
    for (int64_t first = 0; first < count; first += blockDim.x) {
        int64_t i = first + threadIdx.x;
        prefix<T> sums = block_prefix_sum<THREADS, T>(i < count ? values[i] : 0);
        if (i < count)
            values[i] = total + sums.before;
        total += sums.total;
    }
    return total;
}

} // namespace gpu

#endif
