/* Moves channels from first to last, or back. A tile passes through shared memory, so that on both
 * sides neighbouring threads take neighbouring elements. */
#include "kernels/common/gpu/common.cuh"
#include "kernels/ops/resampler/gpu.h"

namespace resampling {

template <typename T> GPU_INLINE void change_layout(const resampler_layout_job &job) {
    __shared__ T tile[RESAMPLER_LAYOUT_TILE + 32];
    uint32_t channels = 1u << job.channel_bits, pixels = RESAMPLER_LAYOUT_TILE / channels;
    uint32_t pitch = pixels + 32 / channels; /* The padding spreads a warp over the banks. */
    uint64_t across = (uint64_t)(job.pixels - 1) / pixels + 1;
    uint64_t down = (uint64_t)(job.channels - 1) / channels + 1;
    for (uint64_t index = blockIdx.x; index < job.images * down * across; index += gridDim.x) {
        int64_t first_channel = index % down * channels,
                first_pixel = index / down % across * pixels;
        int64_t image = index / down / across * job.channels * job.pixels;
#pragma unroll
        for (uint32_t writes = 0; writes < 2; writes++) {
            bool is_planar = writes == job.to_planes;
#pragma unroll 1
            for (uint32_t i = threadIdx.x; i < RESAMPLER_LAYOUT_TILE; i += RESAMPLER_THREADS) {
                uint32_t c = is_planar ? i / pixels : i % channels;
                uint32_t p = is_planar ? i % pixels : i / channels;
                int64_t channel = first_channel + c, pixel = first_pixel + p;
                if (channel >= job.channels || pixel >= job.pixels)
                    continue;
                int64_t at = image + (is_planar ? channel * job.pixels + pixel
                                                : pixel * job.channels + channel);
                if (writes)
                    ((T *)job.to)[at] = tile[c * pitch + p];
                else
                    tile[c * pitch + p] = ((const T *)job.from)[at];
            }
            __syncthreads();
        }
    }
}

#define LAYOUT_KERNEL(bytes, T)                                     \
    extern "C" __global__ void __launch_bounds__(RESAMPLER_THREADS) \
        resampler_layout_##bytes(resampler_layout_job job) {        \
        change_layout<T>(job);                                      \
    }

LAYOUT_KERNEL(2, uint16_t)
LAYOUT_KERNEL(4, uint32_t)
LAYOUT_KERNEL(8, uint64_t)

} // namespace resampling
