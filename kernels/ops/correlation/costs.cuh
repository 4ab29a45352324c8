/* A block makes a tile of costs. It stages both inputs as planes, a few channels at a time. A
 * thread sums four pixels at nine shifts along x, and so gets 36 products from four shared loads.
 */
#ifndef GPUD_CORRELATION_COSTS_CUH
#define GPUD_CORRELATION_COSTS_CUH

#include "kernels/ops/correlation/patch.cuh"

namespace correlation::costs {

constexpr int columns = CORRELATION_COST_COLUMNS, depth = CORRELATION_COST_CHANNELS;
constexpr int threads = CORRELATION_COST_THREADS;
constexpr int pixels = tile_rows * columns, displacements = tile_shifts * tile_shifts;

/* Each quad of channels starts eight banks on, which keeps interleaved staging free of conflicts.
 */
template <int rows, int width> struct alignas(16) planes {
    float values[depth * (rows * width + 2)];

    GPU_INLINE float *at(int channel, int pixel) {
        return values + channel * rows * width + channel / 4 * 8 + pixel;
    }

    GPU_INLINE void stage(const correlation_job &job, const float *input, const patch &where,
                          run channels) {
        mover<rows, width, depth / 4, threads>{job, where, channels}.load(
            input, [this](int pixel, int channel, const quad &four) {
                float *to = at(channel, pixel);
#pragma unroll
                for (int c = 0; c < 4; c++)
                    to[c * rows * width] = four.elements[c];
            });
    }
};

struct shared {
    union {
        struct {
            planes<tile_rows, columns> a;
            planes<tile_rows + halo, columns + halo> b;
        } inputs;
        float results[pixels * displacements + tile_rows];
    };
    cost_tile tile;
    patch patches[2];
    bool has_tile;

    /* Each row starts one bank on, so that the threads of a warp write to different ones. */
    GPU_INLINE float &result(int pixel, int displacement) {
        return results[pixel * displacements + pixel / columns + displacement];
    }
};

struct thread_sums {
    int x = threadIdx.x % 8 * 4, y = threadIdx.x / 8 % tile_rows, shift_y = threadIdx.x / 32;
    float values[tile_shifts][4] = {};
};

GPU_INLINE void multiply(shared &block, int channels, thread_sums &sums) {
#pragma unroll 2
    for (int channel = 0; channel < channels; channel++) {
        quad a = read_quad(block.inputs.a.at(channel, sums.y * columns + sums.x));
        const float *row =
            block.inputs.b.at(channel, (sums.y + sums.shift_y) * (columns + halo) + sums.x);
        quad b[3] = {read_quad(row), read_quad(row + 4), read_quad(row + 8)};
#pragma unroll
        for (int shift = 0; shift < tile_shifts; shift++) {
#pragma unroll
            for (int i = 0; i < 4; i++)
                sums.values[shift][i] =
                    fmaf(a.elements[i], b[(shift + i) / 4].elements[(shift + i) % 4],
                         sums.values[shift][i]);
        }
    }
}

GPU_INLINE void add_tap(const correlation_job &job, shared &block, int64_t tap_y, int64_t tap_x,
                        thread_sums &sums) {
    if (threadIdx.x < 2)
        block.patches[threadIdx.x] = patch_of(
            job, block.tile.image, cost_line(&job, &block.tile, threadIdx.x, ALONG_Y, tap_y),
            cost_line(&job, &block.tile, threadIdx.x, ALONG_X, tap_x));
#pragma unroll 1
    for (int64_t first = 0; first < job.shape.channels; first += depth) {
        run channels = {first, (int)tile_min(depth, job.shape.channels - first)};
        __syncthreads();
        block.inputs.a.stage(job, job.features[0], block.patches[0], channels);
        block.inputs.b.stage(job, job.features[1], block.patches[1], channels);
        __syncthreads();
        multiply(block, sums.shift_y < block.tile.axis[ALONG_Y].shifts.count ? channels.count : 0,
                 sums);
    }
}

/* The sums pass through shared memory, to be written in the order of the output's layout. */
GPU_INLINE void store(const correlation_job &job, shared &block, const thread_sums &sums) {
    __syncthreads();
#pragma unroll
    for (int shift = 0; shift < tile_shifts; shift++) {
#pragma unroll
        for (int i = 0; i < 4; i++)
            block.result(sums.y * columns + sums.x + i, sums.shift_y * tile_shifts + shift) =
                sums.values[shift][i] * job.scale;
    }
    __syncthreads();

    const correlation_layout &layout = job.shape.costs;
    const run rows = block.tile.axis[ALONG_Y].outputs, shifts_y = block.tile.axis[ALONG_Y].shifts;
    const run places = block.tile.axis[ALONG_X].outputs, shifts_x = block.tile.axis[ALONG_X].shifts;
    float *top =
        job.results[0] + block.tile.image * layout.image + rows.first * layout.axis[ALONG_Y];
#pragma unroll 1
    for (int index = threadIdx.x; index < columns * displacements; index += threads) {
        int x = layout.channel == 1 ? index / displacements : index % columns;
        int displacement = layout.channel == 1 ? index % displacements : index / columns;
        int j = displacement / tile_shifts, i = displacement % tile_shifts;
        bool exists = (x < places.count) & (j < shifts_y.count) & (i < shifts_x.count);
        int64_t channel = (shifts_y.first + j * job.shifts[ALONG_Y].step) * job.shape.shifts +
                          shifts_x.first + i * job.shifts[ALONG_X].step;
        float *to = top + (places.first + x * job.output_step[ALONG_X]) * layout.axis[ALONG_X] +
                    channel * layout.channel;
#pragma unroll
        for (int y = 0; y < tile_rows; y++) {
            if (exists & (y < rows.count))
                to[y * job.output_step[ALONG_Y] * layout.axis[ALONG_Y]] =
                    block.result(y * columns + x, displacement);
        }
    }
}

GPU_INLINE void run_tile(const correlation_job &job, shared &block) {
    thread_sums sums;
#pragma unroll 1
    for (int64_t tap_y = 0; tap_y < cost_tap_count(&block.tile, ALONG_Y); tap_y++) {
#pragma unroll 1
        for (int64_t tap_x = 0; tap_x < cost_tap_count(&block.tile, ALONG_X); tap_x++)
            add_tap(job, block, tap_y, tap_x, sums);
    }
    store(job, block, sums);
}

} // namespace correlation::costs

#endif
