/* Moving a rectangle of pixels between a tensor of features and shared memory. The unit is a
 * "quad", four channels of one pixel. */
#ifndef GPUD_CORRELATION_PATCH_CUH
#define GPUD_CORRELATION_PATCH_CUH

#include "kernels/common/gpu/common.cuh"
#include "kernels/ops/correlation/gpu.h"

namespace correlation {

constexpr int tile_rows = CORRELATION_TILE_ROWS, tile_shifts = CORRELATION_TILE_SHIFTS;
constexpr int halo = tile_shifts - 1;

using quad = gpu::packet<float>;

/* For shared memory, at a multiple of four floats. */
GPU_INLINE quad read_quad(const float *from) {
    float4 four = *(const float4 *)from;
    return {{four.x, four.y, four.z, four.w}};
}

GPU_INLINE void write_quad(float *to, const quad &four) {
    *(float4 *)to = {four.elements[0], four.elements[1], four.elements[2], four.elements[3]};
}

/* Where a line along y crosses one along x. */
struct patch {
    int64_t origin, strides[2]; /* In elements. */
    int begin[2], end[2];
};

GPU_INLINE patch patch_of(const correlation_job &job, int64_t image, const line &y, const line &x) {
    const correlation_layout &layout = job.shape.features;
    return {image * layout.image + y.first * layout.axis[ALONG_Y] + x.first * layout.axis[ALONG_X],
            {y.step * layout.axis[ALONG_Y], x.step * layout.axis[ALONG_X]},
            {y.begin, x.begin},
            {y.end, x.end}};
}

/* Shares out the quads of a rectangle so that neighbouring threads touch neighbouring memory. */
template <int rows, int columns, int quads, int threads> struct mover {
    static constexpr int pixels = rows * columns, turns = (pixels * quads + threads - 1) / threads;

    const correlation_job &job;
    const patch where;
    const run channels;

    struct item {
        int pixel, channel; /* Within the rectangle. */
        bool exists;
        int count;      /* How many of its channels are in the tensor. */
        int64_t offset; /* Where they are. */
    };

    GPU_INLINE item item_for(int turn) const {
        int index = turn * threads + threadIdx.x;
        bool is_interleaved = job.shape.features.channel == 1;
        int pixel = is_interleaved ? index / quads : index % pixels;
        int channel = 4 * (is_interleaved ? index % quads : index / pixels);
        int y = pixel / columns, x = pixel % columns;
        bool exists = index < pixels * quads;
        bool is_inside = exists & (y >= where.begin[ALONG_Y]) & (y < where.end[ALONG_Y]) &
                         (x >= where.begin[ALONG_X]) & (x < where.end[ALONG_X]);
        return {pixel, channel, exists, is_inside ? channels.count - channel : 0,
                where.origin + y * where.strides[ALONG_Y] + x * where.strides[ALONG_X] +
                    (channels.first + channel) * job.shape.features.channel};
    }

    GPU_INLINE bool has_packets() const {
        return job.shape.features.channel == 1 && job.shape.channels % 4 == 0;
    }

    /* Calls keep(pixel, channel, quad) for the whole rectangle, with zeros outside the tensor.
     * Loads come in batches before their uses, to hide their latency. */
    template <bool packets, typename Keep>
    GPU_INLINE void load_as(const float *tensor, Keep keep) const {
        constexpr int batch = turns <= 5 ? turns : 4;
#pragma unroll 1
        for (int first = 0; first < turns; first += batch) {
            quad loaded[batch] = {};
#pragma unroll
            for (int i = 0; i < batch; i++) {
                item it = item_for(first + i);
                if (packets && it.count > 0)
                    loaded[i] = gpu::load_packet(tensor + it.offset);
#pragma unroll
                for (int c = 0; c < 4; c++) {
                    if (!packets && c < it.count)
                        loaded[i].elements[c] =
                            __ldg(tensor + it.offset + c * job.shape.features.channel);
                }
            }
#pragma unroll
            for (int i = 0; i < batch; i++) {
                item it = item_for(first + i);
                if (it.exists)
                    keep(it.pixel, it.channel, loaded[i]);
            }
        }
    }

    template <typename Keep> GPU_INLINE void load(const float *tensor, Keep keep) const {
        if (has_packets())
            load_as<true>(tensor, keep);
        else
            load_as<false>(tensor, keep);
    }

    /* Stores fetch(pixel, channel) for the part of the rectangle that is in the tensor. */
    template <typename Fetch> GPU_INLINE void store(float *tensor, Fetch fetch) const {
        static_assert(turns * threads == pixels * quads, "every item must exist");
#pragma unroll 1
        for (int turn = 0; turn < turns; turn++) {
            item it = item_for(turn);
            quad four = fetch(it.pixel, it.channel);
            if (has_packets() && it.count > 0)
                gpu::store_packet(tensor + it.offset, four);
#pragma unroll
            for (int c = 0; c < 4; c++) {
                if (!has_packets() && c < it.count)
                    tensor[it.offset + c * job.shape.features.channel] = four.elements[c];
            }
        }
    }
};

} // namespace correlation

#endif
