/* A block warps a tile of the output, so that under any rotation its taps are close together and
 * come from the L1 cache. Neighbouring threads write neighbouring bytes. */
#include "kernels/ops/projective/small.cuh"

namespace projective {

/* The block's rows of image `n`, in the columns from `left`. */
template <typename Method, typename Unit>
GPU_INLINE void warp_tile(const projective_grid &grid, int64_t n, int64_t left) {
    const projective_job &job = grid.job;
    int64_t units = grid.units, x = left + (threadIdx.x >> grid.lane_bits);
    uint32_t lanes = 1u << grid.lane_bits;
    image<Unit> source(job, n, units);
    transform map(job, (uint64_t)n / (uint64_t)job.sharing);
    int64_t top = blockIdx.y * grid.rows_per_block;
    int64_t bottom = x < job.output_width ? min(top + grid.rows_per_block, job.output_height) : 0;
#pragma unroll 1
    for (int64_t y = top + threadIdx.y; y < bottom; y += blockDim.y) {
        sample at = Method::locate(job, map.at((float)x, (float)y));
        Unit *row = (Unit *)job.output + (n * job.output_height + y) * job.output_width * units;
#pragma unroll 1
        for (int64_t unit = threadIdx.x & (lanes - 1); unit < units; unit += lanes)
            row[x * units + unit] = unit_at<Method>(job, source, at, unit);
    }
}

template <typename Method, typename Unit> GPU_INLINE void warp_tiles(const projective_grid &grid) {
    int64_t columns = blockDim.x >> grid.lane_bits;
    for (int64_t n = blockIdx.z; n < grid.job.batch; n += gridDim.z) {
        for (int64_t left = blockIdx.x * columns; left < grid.job.output_width;
             left += gridDim.x * columns)
            warp_tile<Method, Unit>(grid, n, left);
    }
}

#define PROJECTIVE_KERNEL(name, blocks, ...)                                       \
    extern "C" __global__ void __launch_bounds__(PROJECTIVE_BLOCK_THREADS, blocks) \
        projective_##name(projective_grid grid) {                                  \
        __VA_ARGS__(grid);                                                         \
    }

/* A name ends in the bytes of a unit. The widest units would spill at four blocks to an SM. */
#define PROJECTIVE_ANY(name, Method, Unit) \
    PROJECTIVE_KERNEL(name, sizeof(Unit) < 16 ? 4 : 3, warp_tiles<Method, Unit>)

#define PROJECTIVE_SMALL(name, Method, Unit, units) \
    PROJECTIVE_KERNEL(name, 4, warp_small_pixels<Method, Unit, units>)

PROJECTIVE_ANY(copy_1, nearest, uint8_t)
PROJECTIVE_ANY(copy_2, nearest, uint16_t)
PROJECTIVE_ANY(copy_4, nearest, uint32_t)
PROJECTIVE_ANY(copy_8, nearest, uint64_t)
PROJECTIVE_ANY(copy_16, nearest, uint4)
PROJECTIVE_ANY(uint8_1, bilinear<uint8_t>, uint8_t)
PROJECTIVE_ANY(uint8_4, bilinear<uint8_t>, uint32_t)
PROJECTIVE_ANY(float16_2, bilinear<gpu::f16>, uint16_t)
PROJECTIVE_ANY(float16_8, bilinear<gpu::f16>, uint64_t)
PROJECTIVE_ANY(float16_16, bilinear<gpu::f16>, uint4)
PROJECTIVE_ANY(float32_4, bilinear<float>, uint32_t)
PROJECTIVE_ANY(float32_16, bilinear<float>, uint4)
PROJECTIVE_ANY(float64_8, bilinear<double>, uint64_t)
PROJECTIVE_ANY(float64_16, bilinear<double>, uint4)
PROJECTIVE_ANY(int16_2, bilinear<int16_t>, uint16_t)
PROJECTIVE_ANY(uint16_2, bilinear<uint16_t>, uint16_t)
PROJECTIVE_ANY(int32_4, bilinear<int32_t>, uint32_t)
PROJECTIVE_ANY(int64_8, bilinear<int64_t>, uint64_t)

PROJECTIVE_SMALL(copy_1x1, nearest, uint8_t, 1)
PROJECTIVE_SMALL(copy_1x2, nearest, uint16_t, 1)
PROJECTIVE_SMALL(copy_1x4, nearest, uint32_t, 1)
PROJECTIVE_SMALL(copy_3x1, nearest, uint8_t, 3)
PROJECTIVE_SMALL(copy_3x2, nearest, uint16_t, 3)
PROJECTIVE_SMALL(copy_3x4, nearest, uint32_t, 3)
PROJECTIVE_SMALL(uint8_1x1, bilinear<uint8_t>, uint8_t, 1)
PROJECTIVE_SMALL(uint8_1x4, bilinear<uint8_t>, uint32_t, 1)
PROJECTIVE_SMALL(uint8_3x1, bilinear<uint8_t>, uint8_t, 3)
PROJECTIVE_SMALL(int16_1x2, bilinear<int16_t>, uint16_t, 1)
PROJECTIVE_SMALL(int16_3x2, bilinear<int16_t>, uint16_t, 3)
PROJECTIVE_SMALL(uint16_1x2, bilinear<uint16_t>, uint16_t, 1)
PROJECTIVE_SMALL(uint16_3x2, bilinear<uint16_t>, uint16_t, 3)
PROJECTIVE_SMALL(float16_1x2, bilinear<gpu::f16>, uint16_t, 1)
PROJECTIVE_SMALL(float16_3x2, bilinear<gpu::f16>, uint16_t, 3)
PROJECTIVE_SMALL(float32_1x4, bilinear<float>, uint32_t, 1)
PROJECTIVE_SMALL(float32_3x4, bilinear<float>, uint32_t, 3)

#undef PROJECTIVE_ANY
#undef PROJECTIVE_SMALL
#undef PROJECTIVE_KERNEL

} // namespace projective
