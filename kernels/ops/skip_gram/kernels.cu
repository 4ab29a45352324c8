/* A block lays out the pairs of a tile of tokens in shared memory. Then its threads go by output,
 * 16 bytes each, so that stores are coalesced whatever the windows are. */
#include "kernels/common/gpu/prefix_sum.cuh"
#include "kernels/ops/skip_gram/gpu.h"

namespace grams {

constexpr int TILE = SKIP_GRAM_TILE;

/* The pairs of a tile's tokens. A token past the end has none. */
struct layout {
    int64_t offsets[TILE + 1]; /* In the outputs. */
    int64_t before[TILE];      /* Labels to the left. */
};

struct token_pairs {
    int64_t before, count;
};

GPU_INLINE token_pairs own_pairs(const skip_gram &gram, int64_t tile) {
    int64_t position = tile * TILE + threadIdx.x;
    if (position >= gram.count)
        return {0, 0};
    skip_gram_reach reach = skip_gram_reach_of(&gram, position);
    return {reach.before, reach.before + gram.self + reach.after};
}

GPU_INLINE void lay_out(const skip_gram_job &job, int64_t tile, layout &shared) {
    token_pairs own = own_pairs(job.gram, tile);
    int64_t first = job.offsets ? job.offsets[tile] : skip_gram_fixed_pairs(&job.gram, tile * TILE);
    /* Its barriers also wait for the readers of the last layout. */
    gpu::prefix<int64_t> sums = gpu::block_prefix_sum<TILE>(own.count);
    shared.offsets[threadIdx.x] = first + sums.before;
    shared.before[threadIdx.x] = own.before;
    if (threadIdx.x == 0)
        shared.offsets[TILE] = first + sums.total;
    __syncthreads();
}

/* The token of the tile that has this pair. */
GPU_INLINE int owner_of(const layout &shared, int64_t pair) {
    int token = 0;
#pragma unroll
    for (int step = TILE / 2; step > 0; step /= 2)
        token += shared.offsets[token + step] <= pair ? step : 0;
    return token;
}

/* Writes those pairs of the packet at `first` that belong to the tile. */
template <typename T>
GPU_INLINE void emit_packet(const skip_gram_job &job, int64_t tile, const layout &shared,
                            int64_t first) {
    constexpr int SIZE = gpu::packet<T>::size;
    const T *x = (const T *)job.input + job.gram.start + tile * TILE;
    int64_t begin = max(first, shared.offsets[0]), end = min(first + SIZE, shared.offsets[TILE]);
    gpu::packet<T> tokens, labels;
    int token = owner_of(shared, begin);
#pragma unroll
    for (int i = 0; i < SIZE; i++) {
        int64_t pair = min(max(first + i, begin), end - 1);
        while (shared.offsets[token + 1] <= pair)
            token++;
        int64_t distance = pair - shared.offsets[token] - shared.before[token];
        tokens.elements[i] = __ldg(x + token);
        labels.elements[i] = __ldg(x + token + distance + (distance >= 0 ? 1 - job.gram.self : 0));
    }
    if (end - begin == SIZE) {
        gpu::store_packet((T *)job.tokens + first, tokens);
        gpu::store_packet((T *)job.labels + first, labels);
        return;
    }
#pragma unroll
    for (int i = 0; i < SIZE; i++) {
        if (first + i >= begin && first + i < end) {
            ((T *)job.tokens)[first + i] = tokens.elements[i];
            ((T *)job.labels)[first + i] = labels.elements[i];
        }
    }
}

template <typename T> GPU_INLINE void emit(const skip_gram_job &job) {
    constexpr int SIZE = gpu::packet<T>::size;
    __shared__ layout shared;
    for (int64_t block = blockIdx.x; block < job.tiles * job.shares; block += gridDim.x) {
        int64_t tile = block / job.shares, share = block % job.shares;
        lay_out(job, tile, shared);
        int64_t begin = shared.offsets[0], end = shared.offsets[TILE];
        int64_t first = (begin / SIZE + share * TILE + threadIdx.x) * SIZE;
        for (; max(first, begin) < end; first += job.shares * TILE * SIZE)
            emit_packet<T>(job, tile, shared, first);
    }
}

} // namespace grams

#define SKIP_GRAM_KERNEL(name, threads) \
    extern "C" __global__ void __launch_bounds__(threads) name(skip_gram_job job)

SKIP_GRAM_KERNEL(skip_gram_count_tiles, SKIP_GRAM_TILE) {
    int64_t pairs = grams::own_pairs(job.gram, blockIdx.x).count;
    int64_t total = gpu::block_prefix_sum<SKIP_GRAM_TILE>(pairs).total;
    if (threadIdx.x == 0)
        job.offsets[blockIdx.x] = total;
}

SKIP_GRAM_KERNEL(skip_gram_sum_tiles, SKIP_GRAM_SUM_THREADS) {
    gpu::prefix_sum_in_place<SKIP_GRAM_SUM_THREADS>(job.offsets, job.tiles);
}

SKIP_GRAM_KERNEL(skip_gram_emit_16, SKIP_GRAM_TILE) {
    grams::emit<int16_t>(job);
}

SKIP_GRAM_KERNEL(skip_gram_emit_32, SKIP_GRAM_TILE) {
    grams::emit<int32_t>(job);
}

SKIP_GRAM_KERNEL(skip_gram_emit_64, SKIP_GRAM_TILE) {
    grams::emit<int64_t>(job);
}
