/* Finding the points that may touch a tile. */
#ifndef GPUD_NUFFT_TILES_CUH
#define GPUD_NUFFT_TILES_CUH

#include "kernels/common/gpu/prefix_sum.cuh"
#include "kernels/ops/nufft/common.cuh"

namespace nonuniform {

struct tile {
    int64_t set;
    int place[NUFFT_MAX_RANK];

    /* `number` is counted through all sets. */
    GPU_INLINE tile(const nufft_tiling &tiling, int64_t number, int rank) {
#pragma unroll
        for (int axis = NUFFT_MAX_RANK - 1; axis >= 0; axis--)
            place[axis] = axis < NUFFT_MAX_RANK - rank ? 0 : take_digit(number, tiling.tiles[axis]);
        set = number;
    }
};

/* Tiles in a row on one axis, which may go round its end. */
struct tile_run {
    int first, count;
};

/* The tiles where a kernel can begin that reaches the tile at `place`. */
GPU_INLINE tile_run tiles_in_reach(const nufft_tiling &tiling, int rank, int axis, int place) {
    int bits = nufft_tile_bits(rank, axis), tiles = tiling.tiles[axis];
    int cell = (place << bits) - (tiling.width - 1);
    if (axis < NUFFT_MAX_RANK - rank)
        return {0, 1};
    if (cell >= 0)
        return {cell >> bits, place - (cell >> bits) + 1};
    int first = (cell + tiling.fine[axis]) >> bits;
    return {first, min(tiles - first + place + 1, tiles)};
}

/* The points of the tiles in reach of one tile, numbered from 0. Each lane knows those of one row
 * of tiles along the last axis; the widest kernel reaches 4 x 6 rows. */
struct candidates {
    int count;
    int before;            /* The candidates of earlier lanes. */
    int start, start_tail; /* The row's first candidate, and how many follow it up to the end. */
    int row_start;

    /* The whole warp calls this. */
    GPU_INLINE candidates(const nufft_tiling &tiling, const tile &tile, int rank) {
        tile_run runs[NUFFT_MAX_RANK];
#pragma unroll
        for (int axis = 0; axis < NUFFT_MAX_RANK; axis++)
            runs[axis] = tiles_in_reach(tiling, rank, axis, tile.place[axis]);
        int own = start = start_tail = row_start = 0;
        if (lane() < runs[0].count * runs[1].count) {
            int plane = wrap(runs[0].first + lane() / runs[1].count, tiling.tiles[0]);
            int row = wrap(runs[1].first + lane() % runs[1].count, tiling.tiles[1]);
            const int32_t *starts = tiling.starts + tile.set * (tiling.tile_count + 1) +
                                    ((int64_t)plane * tiling.tiles[1] + row) * tiling.tiles[2];
            int end = runs[2].first + runs[2].count, tail_end = min(end, tiling.tiles[2]);
            row_start = __ldg(starts);
            start = __ldg(starts + runs[2].first);
            start_tail = __ldg(starts + tail_end) - start;
            own = start_tail + (__ldg(starts + end - tail_end) - row_start);
        }
        int through = gpu::warp_running_sum(own);
        before = through - own;
        count = __shfl_sync(ALL_LANES, through, 31);
    }

    /* Where a candidate is among its set's sorted points. The whole warp calls this. */
    GPU_INLINE int position(int number, int rank) const {
        int owner = 0;
#pragma unroll
        for (int step = rank == 3 ? 16 : rank == 2 ? 2 : 0; step > 0; step /= 2)
            owner += __shfl_sync(ALL_LANES, before, owner + step) <= number ? step : 0;
        number -= __shfl_sync(ALL_LANES, before, owner);
        int tail = __shfl_sync(ALL_LANES, start_tail, owner);
        int from = __shfl_sync(ALL_LANES, start, owner);
        int wrapped_from = __shfl_sync(ALL_LANES, row_start, owner);
        return number < tail ? from + number : wrapped_from + (number - tail);
    }
};

} // namespace nonuniform

#endif
