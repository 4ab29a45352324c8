/* The kernels of footprint_filter. The padded copy holds keys, so that the inner loop is the same
 * for floats and integers. */
#include "kernels/ops/filter/elements.cuh"
#include "kernels/ops/filter/footprint.h"
#include "kernels/ops/filter/gpu.h"

using namespace gpu;
using namespace filter;

enum { NOT_IN_FOOTPRINT = -1 };

/* The padded copy has at least as many elements as the footprint. */
extern "C" __global__ __launch_bounds__(FILTER_THREADS) void footprint_prepare(footprint_job job) {
    ordering order(job.dtype, job.kind);
    for (int64_t i = thread_index(); i < job.padded_count; i += thread_count()) {
        if (i < job.mask_count)
            job.offsets[i] = job.mask[i] ? footprint_offset(&job, job.sizes, i) : NOT_IN_FOOTPRINT;
        int64_t source = footprint_source(&job, FOOTPRINT_RANK, i);
        uint64_t bits =
            source == EDGE_OUTSIDE ? job.cval_bits : load_bits(job.x, job.dtype, source);
        store_bits(job.padded, job.dtype, i, order.key(bits));
    }
}

template <typename Key>
GPU_INLINE uint64_t least_key(const footprint_job &job, int64_t corner, uint64_t neutral) {
    Key least = (Key)neutral;
#pragma unroll 2
    for (int64_t k = 0; k < job.mask_count; k++) {
        int64_t offset = __ldg(job.offsets + k);
        if (offset != NOT_IN_FOOTPRINT) {
            Key key = __ldg((const Key *)job.padded + corner + offset);
            least = key < least ? key : least;
        }
    }
    return least;
}

extern "C" __global__ __launch_bounds__(FILTER_THREADS) void footprint_combine(footprint_job job) {
    ordering order(job.dtype, job.kind);
    uint64_t neutral = order.key(job.neutral_bits);
    uint32_t bits = bits_of(job.dtype);
    for (int64_t i = thread_index(); i < job.count; i += thread_count()) {
        int64_t corner = footprint_offset(&job, job.lengths, i);
        uint64_t key = bits == 8    ? least_key<uint8_t>(job, corner, neutral)
                       : bits == 16 ? least_key<uint16_t>(job, corner, neutral)
                       : bits == 32 ? least_key<uint32_t>(job, corner, neutral)
                                    : least_key<uint64_t>(job, corner, neutral);
        store_bits(job.output, job.dtype, i, order.element(key));
    }
}
