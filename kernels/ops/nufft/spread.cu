/* Spreading. A warp owns a tile, and each lane keeps the sums of a few of its cells in registers.
 * The warp takes 32 candidates at a time: each lane whose point touches the tile writes that
 * point's weights to shared memory, and then all lanes add those points, in order. */
#include "kernels/ops/nufft/gridding.cuh"
#include "kernels/ops/nufft/tiles.cuh"

namespace nonuniform {

/* A tile's cells are numbered in C order. This is where one lies on an axis of the tile. */
GPU_INLINE int coordinate(int rank, int axis, int cell) {
    cell >>= (axis < 1 ? nufft_tile_bits(rank, 1) : 0) + (axis < 2 ? nufft_tile_bits(rank, 2) : 0);
    return cell & ((1 << nufft_tile_bits(rank, axis)) - 1);
}

/* Where a cell of a tile is in its grid, or -1 if the tile overhangs the grid there. */
GPU_INLINE int64_t cell_in_grid(const nufft_tiling &tiling, const tile &tile, int rank, int cell) {
    int64_t index = 0;
    bool inside = true;
#pragma unroll
    for (int axis = 0; axis < NUFFT_MAX_RANK; axis++) {
        if (axis < NUFFT_MAX_RANK - rank)
            continue;
        int at = tile.place[axis] << nufft_tile_bits(rank, axis) | coordinate(rank, axis, cell);
        inside &= at < tiling.fine[axis];
        index = index * tiling.fine[axis] + at;
    }
    return inside ? index : -1;
}

/* A point has a weight for each cell of each edge of the tile, one axis after the other. */
HOST_DEVICE_CONSTEXPR int weights_before(int rank, int axis) {
    return (axis > 0 && rank > 2 ? 1 << nufft_tile_bits(rank, 0) : 0) +
           (axis > 1 && rank > 1 ? 1 << nufft_tile_bits(rank, 1) : 0) +
           (axis > 2 ? 1 << nufft_tile_bits(rank, 2) : 0);
}

GPU_INLINE int64_t piece_sums_start(const nufft_tiling &tiling, int64_t member, int64_t piece) {
    return (member * tiling.piece_count + piece) * nufft_tile_cells(tiling.rank);
}

/* Reads shared memory that is aligned to 16 bytes, in accesses of that size. */
template <typename T, int COUNT> GPU_INLINE void copy_packets(T (&to)[COUNT], const T *from) {
#pragma unroll
    for (int i = 0; i < COUNT; i += packet<T>::size) {
        uint4 bits = *(const uint4 *)(from + i);
        memcpy(to + i, &bits, sizeof bits);
    }
}

template <typename T, int RANK, int GROUP> struct spreader {
    static constexpr int OUTER = NUFFT_MAX_RANK - RANK;
    /* A lane's cells follow each other along the first axis, STEP cell numbers apart. */
    static constexpr int CELLS = nufft_tile_cells(RANK) / 32, STEP = RANK == 2 ? 8 : 32;

    struct alignas(16) point {
        T weights[weights_before(RANK, NUFFT_MAX_RANK)]; /* Zero beyond the kernel's ends. */
        complex<T> values[GROUP];
    };

    /* An odd number of 16 bytes, so that lanes write to different banks. */
    union row {
        point staged;
        char padding[16 * (sizeof(point) / 16 | 1)];
    };

    const nufft_gridding_job &job;
    const tile &owned;
    const group<GROUP> &members;
    complex<T> sums[GROUP][CELLS];

    GPU_INLINE static int first_cell() {
        return lane() / STEP * STEP * CELLS + lane() % STEP;
    }

    /* Whether a sorted point touches the tile. It sets `first`, as counted from the tile. */
    GPU_INLINE bool touches(int64_t index, int (&first)[RANK]) const {
        const nufft_tiling &tiling = job.tiling;
        bool touching = true;
#pragma unroll
        for (int axis = OUTER; axis < NUFFT_MAX_RANK; axis++) {
            int bits = nufft_tile_bits(RANK, axis);
            int from = __ldg(tiling.first[axis] + index) - (owned.place[axis] << bits);
            int end = from + tiling.width;
            touching &= (end > 0 && from < 1 << bits) || end > tiling.fine[axis];
            first[axis - OUTER] = from;
        }
        return touching;
    }

    /* `cell` is counted from the tile, and may lie outside it. */
    GPU_INLINE void set_weight(point &staged, int axis, int cell, T weight) const {
        unsigned wrapped = wrap(cell, job.tiling.fine[axis]);
        if (wrapped < 1u << nufft_tile_bits(RANK, axis))
            staged.weights[weights_before(RANK, axis) + wrapped] = weight;
    }

    /* Returns whether the point's values are finite. */
    GPU_INLINE bool stage(int64_t index, const int (&first)[RANK], const int64_t (&values)[GROUP],
                          point &staged) const {
        const nufft_tiling &tiling = job.tiling;
        point cleared = {};
        int order = __ldg(tiling.order + index);
        bool is_finite = true;
#pragma unroll
        for (int member = 0; member < GROUP; member++) {
            complex<T> value = cleared.values[member] = load<T>(job.values, values[member] + order);
            is_finite &= isfinite(value.re) & isfinite(value.im);
        }
        staged = cleared;

        T t[RANK];
#pragma unroll
        for (int axis = OUTER; axis < NUFFT_MAX_RANK; axis++)
            t[axis - OUTER] = __ldg((const T *)tiling.t[axis] + index);
#pragma unroll 1
        for (int tap = 0, mirror = tiling.width - 1; tap <= mirror; tap++, mirror--) {
            weight_pair<T> pairs[RANK];
            evaluate(job.polynomials, tap, t, pairs);
#pragma unroll
            for (int axis = OUTER; axis < NUFFT_MAX_RANK; axis++) {
                set_weight(staged, axis, first[axis - OUTER] + tap, pairs[axis - OUTER].at_tap());
                set_weight(staged, axis, first[axis - OUTER] + mirror,
                           pairs[axis - OUTER].at_mirror());
            }
        }
        return is_finite;
    }

    /* A value that is not finite must not meet the zeros beyond its kernel's ends. */
    template <bool skips_zeros> GPU_INLINE void add(const point &staged) {
        T across = 1, along[CELLS];
#pragma unroll
        for (int axis = OUTER + 1; axis < NUFFT_MAX_RANK; axis++)
            across *=
                staged.weights[weights_before(RANK, axis) + coordinate(RANK, axis, first_cell())];
        if constexpr (RANK == 1)
            along[0] = staged.weights[lane()];
        else
            copy_packets(along, staged.weights + (RANK == 2 ? lane() / STEP * CELLS : 0));
#pragma unroll
        for (int member = 0; member < GROUP; member++) {
            complex<T> value = staged.values[member] * across;
#pragma unroll
            for (int cell = 0; cell < CELLS; cell++) {
                if (!skips_zeros || (along[cell] != 0 && across != 0))
                    sums[member][cell].add(along[cell], value);
            }
        }
    }

    GPU_INLINE void add_candidates(const candidates &nearby, int begin, int count, row *rows) {
        const nufft_tiling &tiling = job.tiling;
        int64_t values[GROUP];
#pragma unroll
        for (int member = 0; member < GROUP; member++)
            values[member] = members.of(member, members.values);
#pragma unroll 1
        for (int done = 0; done < count; done += 32) {
            int own = done + lane(), first[RANK];
            int64_t index =
                owned.set * tiling.count + nearby.position(begin + min(own, count - 1), RANK);
            bool touching = touches(index, first) && own < count;
            unsigned takers = __ballot_sync(ALL_LANES, touching);
            bool is_finite = !touching || stage(index, first, values,
                                                rows[__popc(takers & ((1u << lane()) - 1))].staged);
            __syncwarp();
            if (__all_sync(ALL_LANES, is_finite)) {
#pragma unroll(GROUP *CELLS > 8 ? 1 : 4)
                for (int taken = 0; taken < __popc(takers); taken++)
                    add<false>(rows[taken].staged);
            } else {
#pragma unroll 1
                for (int taken = 0; taken < __popc(takers); taken++)
                    add<true>(rows[taken].staged);
            }
            __syncwarp();
        }
    }

    /* Empties the sums into memory. A tile's first piece, which is not listed, goes to the grid. */
    GPU_INLINE void flush(int64_t piece, bool adds) {
        bool listed = piece < job.tiling.piece_count;
        complex<T> *to[GROUP];
#pragma unroll
        for (int member = 0; member < GROUP; member++) {
            int64_t grid = members.of(member, members.grid);
            int64_t own_sums = piece_sums_start(job.tiling, members.first_member + member, piece);
            to[member] =
                listed ? (complex<T> *)job.piece_sums + own_sums : (complex<T> *)job.grids + grid;
        }
#pragma unroll
        for (int i = 0; i < CELLS; i++) {
            int cell = first_cell() + i * STEP;
            int64_t index = listed ? cell : cell_in_grid(job.tiling, owned, RANK, cell);
#pragma unroll
            for (int member = 0; member < GROUP; member++) {
                complex<T> &sum = sums[member][i];
                if (index >= 0 && member < members.size)
                    to[member][index] = adds ? to[member][index] + sum : sum;
                sum = {};
            }
        }
    }

    /* Long sums of like terms drift, so the registers only ever hold a stretch of a piece. */
    GPU_INLINE void spread_piece(int64_t piece, int number, row *rows) {
        constexpr int STRETCH = 256;
        candidates nearby(job.tiling, owned, RANK);
        int begin = number * nufft_piece_points(RANK), done = 0;
        int count = min(nearby.count - begin, nufft_piece_points(RANK));
#pragma unroll 1
        do {
            add_candidates(nearby, begin + done, min(count - done, STRETCH), rows);
            flush(piece, done > 0);
            done += STRETCH;
        } while (done < count);
    }
};

GPU_INLINE bool has_set(const nufft_round &round, int64_t set) {
    return set >= round.first_set && set < round.first_set + round.sets;
}

/* The listed pieces are full, so they start before the tiles do. */
template <typename T, int RANK, int GROUP> GPU_INLINE void spread(const nufft_gridding_job &job) {
    using worker = spreader<T, RANK, GROUP>;
    __shared__ typename worker::row rows[NUFFT_SPREAD_THREADS];
    const nufft_tiling &tiling = job.tiling;
    const nufft_round &round = job.round;
    int64_t groups = (round.members + GROUP - 1) / GROUP;
    int64_t count = (tiling.piece_count + round.sets * tiling.tile_count) * groups;
    for (int64_t item = warp_index(); item < count; item += warp_count()) {
        int64_t slot = item, group_number = take_digit(slot, groups);
        nufft_piece piece = {round.first_set * tiling.tile_count + slot - tiling.piece_count};
        if (slot < tiling.piece_count)
            piece = tiling.pieces[slot];
        tile owned(tiling, piece.tile, RANK);
        if (!has_set(round, owned.set))
            continue;
        group<GROUP> members(job, owned.set - round.first_set, group_number, true);
        worker{job, owned, members, {}}.spread_piece(slot, piece.number,
                                                     rows + threadIdx.x / 32 * 32);
    }
}

/* Adds the listed pieces to the grids. The threads of a tile's first listed piece add them all. */
template <typename T> GPU_INLINE void add_pieces(const nufft_gridding_job &job) {
    const nufft_tiling &tiling = job.tiling;
    int cells = nufft_tile_cells(tiling.rank);
    int64_t count = job.round.members * tiling.piece_count * cells;
    for (int64_t i = thread_index(); i < count; i += thread_count()) {
        int64_t member = i, cell = take_digit(member, cells);
        nufft_piece piece = tiling.pieces[take_digit(member, tiling.piece_count)];
        if (piece.number != 1)
            continue;
        tile owned(tiling, piece.tile, tiling.rank);
        int64_t index = cell_in_grid(tiling, owned, tiling.rank, cell);
        if (index < 0 || !has_set(job.round, owned.set))
            continue;
        index += grid_start(job, owned.set - job.round.first_set, member, NUFFT_TARGET);
        complex<double> sum = ((complex<T> *)job.grids)[index].template as<double>();
#pragma unroll 4
        for (int64_t later = 0; later < piece.last_number; later++)
            sum = sum + load<T>(job.piece_sums, i + later * cells).template as<double>();
        store(job.grids, index, sum.as<T>());
    }
}

NUFFT_GRIDDING_KERNELS(spread, (NUFFT_SPREAD_THREADS, 6))
NUFFT_KERNELS(add_pieces, nufft_gridding_job)

} // namespace nonuniform
