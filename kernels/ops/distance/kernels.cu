/* The row pass. Column i offers (x - i)^2 + gap(i)^2 to pixel x, which takes the least offer. */
#include "kernels/ops/distance/columns.cuh"

namespace distance {

constexpr uint32_t WHOLE_WARP = ~0u;

template <typename Range> GPU_INLINE typename Range::square squared(uint32_t size) {
    return (typename Range::square)size * size;
}

GPU_INLINE void write_double(const distance_job &job, int64_t at, double root) {
    if (job.dtype == GPUD_F64) {
        ((double *)job.output)[at] = root;
    } else if (job.dtype == GPUD_F32) {
        ((float *)job.output)[at] = (float)root;
    } else {
        uint16_t half;
        asm("cvt.rn.f16.f64 %0, %1;" : "=h"(half) : "d"(root));
        ((uint16_t *)job.output)[at] = half;
    }
}

template <typename Range>
GPU_INLINE void write_root(const distance_job &job, int64_t at, typename Range::square square) {
    bool is_finite = square < squared<Range>(Range::no_zero);
    /* Doubles are slow on most GPUs, and a float holds a square below 2^24 exactly. */
    if (job.dtype == GPUD_F64 || (is_finite && square >= 1 << 24)) {
        double root = distance_root(is_finite ? square : 0, job.dtype == GPUD_F64);
        write_double(job, at, is_finite ? root : INFINITY);
        return;
    }
    float root = is_finite ? sqrtf((float)(int32_t)square) : INFINITY;
    if (job.dtype == GPUD_F32)
        ((float *)job.output)[at] = root;
    else
        ((gpu::f16 *)job.output)[at] = gpu::narrow<gpu::f16>(root);
}

/* A thread per pixel, which looks outward until no column can do better. */
template <typename Range> GPU_INLINE void search_short_rows(const distance_job &job) {
    const distance_view &view = job.view;
    int64_t count = view.images * view.image_stride;
    for (int64_t i = gpu::thread_index(); i < count; i += gpu::thread_count()) {
        place at = place_of(i, view.rows, view.lines);
        int32_t x = (int32_t)(at.line / view.channels), to_end = (int32_t)view.columns - 1 - x;
        const auto *gap = (const typename Range::gap *)job.gaps + i;
        auto least = squared<Range>(__ldg(gap));
        for (int32_t step = 1; step <= max(x, to_end) && squared<Range>(step) < least; step++) {
            /* Past an end, the end's gap at too great a distance is harmless. */
            uint32_t left = __ldg(gap - min(step, x) * view.channels);
            uint32_t right = __ldg(gap + min(step, to_end) * view.channels);
            least = min(least, squared<Range>(min(left, right)) + squared<Range>(step));
        }
        write_root<Range>(job,
                          at.image * view.image_stride + at.row * view.row_stride +
                              x * view.column_stride + (at.line - x * view.channels),
                          least);
    }
}

/* One row of a group of channels, with its gaps in global memory. Its columns are taken `grain` at
 * a time. Their bid is their least offer, less rebate(x). */
template <typename Range> struct row {
    using square = typename Range::square;
    static constexpr int grain = 1;
    const typename Range::gap *gaps;
    int64_t stride;

    GPU_INLINE row(const distance_job &job, const typename Range::gap *first, int, char *)
        : gaps(first), stride(job.view.channels) {
    }

    GPU_INLINE square bid(int channel, int32_t column, int32_t x) const {
        return squared<Range>(abs(x - column)) +
               squared<Range>(__ldg(gaps + column * stride + channel));
    }

    static GPU_INLINE square rebate(int32_t) {
        return 0;
    }
};

/* The same with column^2 + gap^2 staged in shared memory, so that one load brings four. */
template <> struct row<near> {
    static constexpr int grain = 4;
    int32_t *staged;
    int32_t pitch;

    GPU_INLINE row(const distance_job &job, const near::gap *gaps, int channels, char *shared)
        : staged((int32_t *)(shared + job.staged_offset)), pitch(job.tiles * DISTANCE_TILE + 4) {
        int channel = threadIdx.x & ((1 << job.group_shift) - 1);
        int32_t end = channel < channels ? job.tiles * DISTANCE_TILE : 0;
#pragma unroll 4
        for (int32_t column = threadIdx.x >> job.group_shift; column < end;
             column += blockDim.x >> job.group_shift) {
            int32_t gap = column < job.view.columns
                              ? __ldg(gaps + column * job.view.channels + channel)
                              : near::no_zero;
            staged[channel * pitch + column] = column * column + gap * gap;
        }
    }

    GPU_INLINE int32_t bid(int channel, int32_t column, int32_t x) const {
        int4 four = *(const int4 *)&staged[channel * pitch + column];
        int32_t slope = -2 * x;
        return min(min(four.x, four.y + slope), min(four.z + 2 * slope, four.w + 3 * slope)) +
               column * slope;
    }

    static GPU_INLINE int32_t rebate(int32_t x) {
        return x * x;
    }
};

template <typename Range>
GPU_INLINE typename Range::square least_offer(const row<Range> &gaps, int channel, int32_t first,
                                              int32_t last, int32_t x) {
    auto least = gaps.bid(channel, first, x);
#pragma unroll 2
    for (int32_t column = first + gaps.grain; column <= last; column += gaps.grain)
        least = min(least, gaps.bid(channel, column, x));
    return least + gaps.rebate(x);
}

/* Each team of `size` lanes finds the grain with a best column for its pixel x, among those from
 * `first` to `last`. The whole warp calls this. */
template <typename Range>
GPU_INLINE int32_t find_winner(const row<Range> &gaps, int channel, int32_t first, int32_t last,
                               int32_t x, uint32_t size) {
    uint32_t member = threadIdx.x & (size - 1), step = size * gaps.grain;
    int32_t winner = min(first + member * gaps.grain, (uint32_t)last);
    auto own = gaps.bid(channel, winner, x);
#pragma unroll 1
    for (uint32_t column = winner + step; column <= last; column += step) {
        auto bid = gaps.bid(channel, column, x);
        winner = bid < own ? column : winner;
        own = min(own, bid);
    }
    auto least = own;
#pragma unroll
    for (int distance = 16; distance > 0; distance /= 2)
        least = min(least, __shfl_xor_sync(WHOLE_WARP, least, distance & (size - 1)));
    uint32_t winners = __ballot_sync(WHOLE_WARP, own == least) >> (threadIdx.x % 32 - member);
    return __shfl_sync(WHOLE_WARP, winner, __ffs(winners) - 1, size);
}

/* The best column never moves left as x moves right, so the winners at the two ends of a stretch
 * bound all between. Each round halves the stretches and looks at each column about once. In the
 * end, a channel's entries t and t + 1 of `bounds` enclose the winners of tile t. */
template <typename Range>
GPU_INLINE void find_bounds(const distance_job &job, const row<Range> &gaps, int channels,
                            int32_t *bounds) {
    int32_t tiles = job.tiles;
    if (threadIdx.x < channels) {
        bounds[threadIdx.x * (tiles + 1)] = 0;
        bounds[threadIdx.x * (tiles + 1) + tiles] = (int32_t)(job.view.columns - 1) & -gaps.grain;
    }
    __syncthreads();
#pragma unroll 1
    for (int level = first_bit<false>(tiles - 1); level >= 0; level--) {
        /* A lane gets two grains of a stretch of the usual length, or more. */
        int bits = gaps.grain == 1 ? 5 : min(level + 3, 5), step = 1 << level;
        int32_t ahead = (threadIdx.x % 32 >> bits) * 2 * step;
#pragma unroll 1
        for (int32_t first = ((threadIdx.x & ~31) >> bits) * 2 * step + step; first < tiles;
             first += (blockDim.x >> bits) * 2 * step) {
            /* A team without a stretch repeats the warp's first. */
            int32_t t = first + ahead < tiles ? first + ahead : first;
#pragma unroll 1
            for (int channel = 0; channel < channels; channel++) {
                int32_t *own = bounds + channel * (tiles + 1);
                int32_t winner =
                    find_winner(gaps, channel, own[t - step], own[min(t + step, tiles)],
                                t * DISTANCE_TILE, 1 << bits);
                if (t == first + ahead && (threadIdx.x & ((1 << bits) - 1)) == 0)
                    own[t] = winner;
            }
        }
        __syncthreads();
    }
}

/* A warp's squares pass through shared memory, so that its stores follow the output's order. */
template <typename Range>
GPU_INLINE void search_tiles(const distance_job &job, const row<Range> &gaps, int channels,
                             const int32_t *bounds, char *shared, int64_t first) {
    int32_t lane = threadIdx.x % 32, warp = threadIdx.x / 32, shift = job.group_shift;
    auto *squares = (typename Range::square *)shared + (warp << shift) * DISTANCE_TILE_PITCH;
    for (int32_t t = warp; t < job.tiles; t += blockDim.x / 32) {
#pragma unroll 1
        for (int channel = 0; channel < channels; channel++) {
            const int32_t *own = bounds + channel * (job.tiles + 1) + t;
            squares[channel * DISTANCE_TILE_PITCH + lane] =
                least_offer(gaps, channel, own[0], own[1], t * DISTANCE_TILE + lane);
        }
        __syncwarp();
        int channel = lane & ((1 << shift) - 1);
#pragma unroll 1
        for (int32_t pixel = lane >> shift; pixel < DISTANCE_TILE; pixel += 32 >> shift) {
            int32_t x = t * DISTANCE_TILE + pixel;
            if (channel < channels && x < job.view.columns)
                write_root<Range>(job, first + x * job.view.column_stride + channel,
                                  squares[channel * DISTANCE_TILE_PITCH + pixel]);
        }
        __syncwarp();
    }
}

template <typename Range> GPU_INLINE void search_long_rows(const distance_job &job) {
    extern __shared__ __align__(16) char distance_shared[];
    const distance_view &view = job.view;
    int32_t *bounds = (int32_t *)(distance_shared + job.bounds_offset);
    int64_t groups = ((view.channels - 1) >> job.group_shift) + 1;
    for (int64_t i = blockIdx.x; i < view.images * view.rows * groups; i += gridDim.x) {
        place at = place_of(i, view.rows, groups);
        int64_t channel = at.line << job.group_shift;
        int channels = (int)min(view.channels - channel, (int64_t)1 << job.group_shift);
        row<Range> gaps(job,
                        (const typename Range::gap *)job.gaps +
                            (at.image * view.rows + at.row) * view.lines + channel,
                        channels, distance_shared);
        find_bounds(job, gaps, channels, bounds);
        search_tiles(job, gaps, channels, bounds, distance_shared,
                     at.image * view.image_stride + at.row * view.row_stride + channel);
        __syncthreads();
    }
}

/* Asking for two resident blocks keeps ptxas from spilling to reach more. */
#define DISTANCE_KERNEL(name, ...)                                                             \
    extern "C" __global__ void __launch_bounds__(DISTANCE_THREADS, 2) name(distance_job job) { \
        __VA_ARGS__(job);                                                                      \
    }

DISTANCE_KERNEL(distance_leaves, build_leaves<uint8_t, uint32_t>)
DISTANCE_KERNEL(distance_leaves_by_4, build_leaves<uint32_t, uint4>)
DISTANCE_KERNEL(distance_branches, build_branches)
DISTANCE_KERNEL(distance_gaps_near, find_gaps<near>)
DISTANCE_KERNEL(distance_gaps_far, find_gaps<far>)
DISTANCE_KERNEL(distance_short_rows_near, search_short_rows<near>)
DISTANCE_KERNEL(distance_short_rows_far, search_short_rows<far>)
DISTANCE_KERNEL(distance_long_rows_near, search_long_rows<near>)
DISTANCE_KERNEL(distance_long_rows_far, search_long_rows<far>)

} // namespace distance
