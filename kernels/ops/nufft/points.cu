/* The kernels that check points and make a plan of them. */
#include "kernels/ops/nufft/tiles.cuh"

namespace nonuniform {

GPU_INLINE void lower(uint64_t *least, uint64_t value) {
    atomicMin((unsigned long long *)least, value);
}

GPU_INLINE void lower_by_warp(uint64_t *least, uint64_t value) {
#pragma unroll
    for (int distance = 16; distance > 0; distance /= 2)
        value = min(value, __shfl_xor_sync(ALL_LANES, value, distance));
    if (lane() == 0)
        lower(least, value);
}

/* A warp for each NUFFT_SURVEY_POINTS of a set. */
template <typename T> GPU_INLINE void survey(const nufft_survey_job &job) {
    const nufft_points &points = job.points;
    int64_t shares = (points.count - 1) / NUFFT_SURVEY_POINTS + 1;
    for (int64_t item = warp_index(); item < points.sets * shares; item += warp_count()) {
        int64_t set = item, begin = take_digit(set, shares) * NUFFT_SURVEY_POINTS;
        int64_t end = min(begin + NUFFT_SURVEY_POINTS, points.count);
        uint64_t refusal = UINT64_MAX;
#pragma unroll 1
        for (int column = 0; column < points.dimensions; column++) {
            uint64_t least = UINT64_MAX, greatest = 0;
#pragma unroll 2
            for (int64_t point = begin + lane(); point < end; point += 32) {
                uint64_t position = (set * points.count + point) * points.dimensions + column;
                double x = __ldg((const T *)points.data + position);
                refusal = fabs(x) <= points.bound ? refusal : min(refusal, position);
                least = min(least, nufft_ordered(__double_as_longlong(x)));
                greatest = max(greatest, nufft_ordered(__double_as_longlong(x)));
            }
            if (job.extents) {
                uint64_t *extent = job.extents + (set * points.dimensions + column) * 2;
                lower_by_warp(extent, least);
                lower_by_warp(extent + 1, ~greatest);
            }
        }
        if (refusal != UINT64_MAX)
            lower(job.refusal, points.refusal + refusal);
    }
}

struct location {
    int first;
    double t;
};

/* `point` is counted through all sets. One that is not finite has been refused; it goes to 0. */
template <typename T>
GPU_INLINE location locate(const nufft_sort_job &job, int64_t point, int axis) {
    double x = __ldg((const T *)job.points.data + point * job.points.dimensions + job.column[axis]);
    int fine = job.tiling.fine[axis];
    double edge = fma(turns_of(isfinite(x) ? x : 0), (double)fine,
                      job.origin * fine - 0.5 * job.tiling.width);
    int first = (int)ceil(edge);
    return {first < 0 ? first + fine : first, 2 * (first - edge) - 1};
}

/* The number of the tile that holds a cell, counted on from `number` whole grids. */
template <typename F>
GPU_INLINE int64_t tile_number(const nufft_tiling &tiling, int64_t number, F cell_on) {
#pragma unroll
    for (int axis = 0; axis < NUFFT_MAX_RANK; axis++) {
        if (axis >= NUFFT_MAX_RANK - tiling.rank)
            number =
                number * tiling.tiles[axis] + (cell_on(axis) >> nufft_tile_bits(tiling.rank, axis));
    }
    return number;
}

template <typename T> GPU_INLINE void bin(const nufft_sort_job &job) {
    const nufft_tiling &tiling = job.tiling;
    for (int64_t i = thread_index(); i < tiling.sets * tiling.count; i += thread_count()) {
        int64_t set = i, order = take_digit(set, tiling.count);
        uint64_t tile =
            tile_number(tiling, set, [&](int axis) { return locate<T>(job, i, axis).first; });
        job.records[i] = tile << job.order_bits | order;
    }
}

/* After the records are sorted. */
template <typename T> GPU_INLINE void place(const nufft_sort_job &job) {
    const nufft_tiling &tiling = job.tiling;
    for (int64_t i = thread_index(); i < tiling.sets * tiling.count; i += thread_count()) {
        int order = job.records[i] & ((1u << job.order_bits) - 1);
        int64_t point = i / tiling.count * tiling.count + order;
        tiling.order[i] = order;
#pragma unroll
        for (int axis = 0; axis < NUFFT_MAX_RANK; axis++) {
            if (axis < NUFFT_MAX_RANK - tiling.rank)
                continue;
            location located = locate<T>(job, point, axis);
            tiling.first[axis][i] = located.first;
            ((T *)tiling.t[axis])[i] = (T)located.t;
        }
    }
}

NUFFT_KERNELS(survey, nufft_survey_job)
NUFFT_KERNELS(bin, nufft_sort_job)
NUFFT_KERNELS(place, nufft_sort_job)

extern "C" __global__ void __launch_bounds__(NUFFT_THREADS) nufft_find_starts(nufft_tiling tiling) {
    int64_t count = tiling.sets * (tiling.tile_count + 1);
    for (int64_t i = thread_index(); i < count; i += thread_count()) {
        int64_t set = i, tile = take_digit(set, tiling.tile_count + 1);
        int low = 0, high = tiling.count;
        while (low < high) {
            int middle = low + (high - low) / 2;
            int64_t point = set * tiling.count + middle;
            if (tile_number(tiling, 0, [&](int axis) { return tiling.first[axis][point]; }) < tile)
                low = middle + 1;
            else
                high = middle;
        }
        tiling.starts[i] = low;
    }
}

/* A warp for each tile. Tiles enter the list in any order, on which no result depends. */
extern "C" __global__ void __launch_bounds__(NUFFT_THREADS)
    nufft_list_pieces(nufft_pieces_job job) {
    const nufft_tiling &tiling = job.tiling;
    for (int64_t i = warp_index(); i < tiling.sets * tiling.tile_count; i += warp_count()) {
        int count = candidates(tiling, tile(tiling, i, tiling.rank), tiling.rank).count;
        int last_number = (count - 1) / nufft_piece_points(tiling.rank);
        if (last_number == 0)
            continue;
        unsigned long long slot = 0;
        if (lane() == 0)
            slot = atomicAdd((unsigned long long *)job.piece_count, last_number);
        slot = __shfl_sync(ALL_LANES, slot, 0);
#pragma unroll 1
        for (int piece = lane(); piece < last_number; piece += 32)
            tiling.pieces[slot + piece] = {i, piece + 1, last_number};
    }
}

} // namespace nonuniform
