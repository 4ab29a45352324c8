/* A pass of a stable radix sort: count each tile's digits, add up the counts, move the records. */
#include "kernels/common/gpu/prefix_sum.cuh"
#include "kernels/common/gpu/sort.h"

namespace sorting {

constexpr int WARPS = SORT_THREADS / 32;

GPU_INLINE uint32_t digit_of(const sort_job &job, uint64_t record) {
    return record >> job.shift & (SORT_DIGITS - 1);
}

/* A block for each tile. */
extern "C" __global__ void __launch_bounds__(SORT_THREADS) sort_count(sort_job job) {
    __shared__ uint32_t counts[SORT_DIGITS];
    counts[threadIdx.x] = 0;
    __syncthreads();
    int64_t first = (int64_t)blockIdx.x * SORT_TILE_RECORDS + threadIdx.x;
#pragma unroll
    for (int i = 0; i < SORT_TILE_RECORDS; i += SORT_THREADS) {
        if (first + i < job.count)
            atomicAdd(&counts[digit_of(job, job.from[first + i])], 1);
    }
    __syncthreads();
    job.counts[threadIdx.x * job.tiles + blockIdx.x] = counts[threadIdx.x];
}

/* A block for each digit. */
extern "C" __global__ void __launch_bounds__(SORT_THREADS) sort_scan(sort_job job) {
    int64_t total =
        gpu::prefix_sum_in_place<SORT_THREADS>(job.counts + blockIdx.x * job.tiles, job.tiles);
    if (threadIdx.x == 0)
        job.totals[blockIdx.x] = total;
}

/* Where the first of this tile's records with the thread's digit goes. */
GPU_INLINE int64_t find_destination(const sort_job &job) {
    const int64_t *counts = job.counts + threadIdx.x * job.tiles;
    gpu::prefix<int64_t> tiles = {0, 0};
    if (job.tiles > SORT_FEW_TILES) {
        tiles = {counts[blockIdx.x], job.totals[threadIdx.x]};
    } else {
#pragma unroll 1
        for (int tile = 0; tile < job.tiles; tile++) {
            tiles.before += tile < blockIdx.x ? counts[tile] : 0;
            tiles.total += counts[tile];
        }
    }
    return gpu::block_prefix_sum<SORT_THREADS>(tiles.total).before + tiles.before;
}

/* The lanes with the same digit. A ballot for each bit takes a fixed time, whereas that of
 * __match_any_sync grows with the distinct values, of which there are usually close to 32. */
GPU_INLINE uint32_t lanes_with(uint32_t digit) {
    uint32_t others = 0;
#pragma unroll
    for (int bit = 0; bit < SORT_DIGIT_BITS; bit++) {
        bool is_set = digit & 1 << bit;
        others |= __ballot_sync(~0u, is_set) ^ (is_set ? ~0u : 0);
    }
    return ~others;
}

/* Counts a record from each lane, and gives the number of earlier ones with the same digit. */
GPU_INLINE uint32_t rank_in_warp(uint32_t *counts, uint32_t digit) {
    uint32_t peers = lanes_with(digit), counted = counts[digit];
    uint32_t earlier = __popc(peers & ((1u << threadIdx.x % 32) - 1));
    __syncwarp();
    if (earlier == 0)
        counts[digit] = counted + __popc(peers);
    __syncwarp();
    return counted + earlier;
}

/* A block for each tile, which it sorts in shared memory so that it writes runs of records. The
 * last tile is filled up with records that sort behind all others. */
extern "C" __global__ void __launch_bounds__(SORT_THREADS) sort_move(sort_job job) {
    __shared__ uint32_t places[WARPS][SORT_DIGITS]; /* First counts, then places in `sorted`. */
    __shared__ uint64_t sorted[SORT_TILE_RECORDS];
    __shared__ int64_t moves[SORT_DIGITS]; /* From a place in `sorted` to one in the output. */
    int64_t tile_start = (int64_t)blockIdx.x * SORT_TILE_RECORDS;
    int warp = threadIdx.x / 32;
    int64_t first = tile_start + warp * 32 * SORT_THREAD_RECORDS + threadIdx.x % 32;
    uint64_t records[SORT_THREAD_RECORDS];
    uint32_t ranks[SORT_THREAD_RECORDS];
#pragma unroll
    for (int i = 0; i < SORT_THREAD_RECORDS; i++)
        records[i] = first + 32 * i < job.count ? job.from[first + 32 * i] : UINT64_MAX;
#pragma unroll
    for (int other = 0; other < WARPS; other++)
        places[other][threadIdx.x] = 0;
    __syncthreads();
#pragma unroll
    for (int i = 0; i < SORT_THREAD_RECORDS; i++)
        ranks[i] = rank_in_warp(places[warp], digit_of(job, records[i]));
    __syncthreads();

    uint32_t count = 0;
#pragma unroll
    for (int other = 0; other < WARPS; other++)
        count += places[other][threadIdx.x];
    uint32_t place = gpu::block_prefix_sum<SORT_THREADS>(count).before;
    moves[threadIdx.x] = find_destination(job) - place;
#pragma unroll
    for (int other = 0; other < WARPS; other++) {
        uint32_t counted = places[other][threadIdx.x];
        places[other][threadIdx.x] = place;
        place += counted;
    }
    __syncthreads();

#pragma unroll
    for (int i = 0; i < SORT_THREAD_RECORDS; i++)
        sorted[places[warp][digit_of(job, records[i])] + ranks[i]] = records[i];
    __syncthreads();
#pragma unroll
    for (int i = 0; i < SORT_THREAD_RECORDS; i++) {
        int at = i * SORT_THREADS + threadIdx.x;
        if (tile_start + at < job.count)
            job.to[moves[digit_of(job, sorted[at])] + at] = sorted[at];
    }
}

} // namespace sorting
