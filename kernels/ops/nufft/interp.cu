/* Interpolation. A warp takes 32 sorted points, which lie close together, a few at a time. A team
 * of lanes shares each point, with a lane for each tap, so it reads a row of cells at once. On
 * one axis there is too little to share, and a lane takes a whole point. */
#include "kernels/ops/nufft/gridding.cuh"

namespace nonuniform {

/* For each member, the weighted sum of a point's cells on one axis. */
template <typename T, int GROUP>
GPU_INLINE void sum_line(const nufft_gridding_job &job, int64_t point,
                         const complex<T> *const (&grids)[GROUP], complex<T> (&sums)[GROUP]) {
    const nufft_tiling &tiling = job.tiling;
    int first = __ldg(tiling.first[2] + point);
    const T t[] = {__ldg((const T *)tiling.t[2] + point)};
#pragma unroll 1
    for (int tap = 0, mirror = tiling.width - 1; tap <= mirror; tap++, mirror--) {
        weight_pair<T> pairs[1];
        evaluate(job.polynomials, tap, t, pairs);
#pragma unroll
        for (int member = 0; member < GROUP; member++) {
            complex<T> near = load<T>(grids[member], wrap(first + tap, tiling.fine[2]));
            complex<T> far = load<T>(grids[member], wrap(first + mirror, tiling.fine[2]));
            sums[member].add(pairs[0].at_tap(), near);
            if (tap < mirror)
                sums[member].add(pairs[0].at_mirror(), far);
        }
    }
}

/* For each member, the weighted sum of the cells at this lane's tap of the last axis. */
template <typename T, int RANK, int GROUP>
GPU_INLINE void sum_column(const nufft_gridding_job &job, int64_t point, int tap, int team_size,
                           const complex<T> *const (&grids)[GROUP], complex<T> (&sums)[GROUP]) {
    constexpr int OUTER = NUFFT_MAX_RANK - RANK;
    const nufft_tiling &tiling = job.tiling;
    int first[NUFFT_MAX_RANK] = {};
    T t[RANK], weights[RANK];
#pragma unroll
    for (int axis = OUTER; axis < NUFFT_MAX_RANK; axis++) {
        first[axis] = __ldg(tiling.first[axis] + point);
        t[axis - OUTER] = __ldg((const T *)tiling.t[axis] + point);
    }
    weight_pair<T> pairs[RANK];
    evaluate(job.polynomials, tap, t, pairs);
#pragma unroll
    for (int axis = 0; axis < RANK; axis++)
        weights[axis] = pairs[axis].at_tap();

    int column = wrap(first[2] + tap, tiling.fine[2]);
    int64_t plane_cells = (int64_t)tiling.fine[1] * tiling.fine[2];
#pragma unroll 1
    for (int i = 0; i < (RANK == 3 ? tiling.width : 1); i++) {
        T plane_weight = RANK == 3 ? __shfl_sync(ALL_LANES, weights[0], i, team_size) : 1;
        int64_t top = column + (RANK == 3 ? wrap(first[0] + i, tiling.fine[0]) * plane_cells : 0);
#pragma unroll(GROUP == 1 ? 4 : 2)
        for (int j = 0; j < tiling.width; j++) {
            T weight = plane_weight * __shfl_sync(ALL_LANES, weights[RANK - 2], j, team_size);
            int64_t cell = top + (int64_t)wrap(first[1] + j, tiling.fine[1]) * tiling.fine[2];
#pragma unroll
            for (int member = 0; member < GROUP; member++)
                sums[member].add(weight, load<T>(grids[member], cell));
        }
    }
#pragma unroll
    for (int member = 0; member < GROUP; member++)
        sums[member] = sums[member] * weights[RANK - 1];
}

/* Interpolates at up to 32 points from `begin`, which is counted through all sets. Lanes without
 * a point or a tap of their own repeat the last one, so that they can take part in shuffles. */
template <typename T, int RANK, int GROUP>
GPU_INLINE void interpolate_points(const nufft_gridding_job &job, const group<GROUP> &members,
                                   int64_t begin, int count) {
    int width = job.tiling.width, team_bits = RANK == 1 ? 0 : 32 - __clz(width - 1);
    int team_size = 1 << team_bits, tap = lane() & (team_size - 1);
    const complex<T> *grids[GROUP];
    int64_t values[GROUP];
#pragma unroll
    for (int member = 0; member < GROUP; member++) {
        grids[member] = (const complex<T> *)job.grids + members.of(member, members.grid);
        values[member] = members.of(member, members.values);
    }
#pragma unroll 1
    for (int done = 0; done < count; done += 32 >> team_bits) {
        int own = done + (lane() >> team_bits);
        int64_t point = begin + min(own, count - 1);
        int order = __ldg(job.tiling.order + point);
        complex<T> sums[GROUP] = {};
        if constexpr (RANK == 1)
            sum_line(job, point, grids, sums);
        else
            sum_column<T, RANK>(job, point, min(tap, width - 1), team_size, grids, sums);
#pragma unroll
        for (int member = 0; member < GROUP; member++)
            sums[member] = tap < width ? sums[member] : complex<T>{};
#pragma unroll 1
        for (int distance = team_size / 2; distance > 0; distance /= 2) {
#pragma unroll
            for (complex<T> &sum : sums) {
                sum.re += __shfl_xor_sync(ALL_LANES, sum.re, distance);
                sum.im += __shfl_xor_sync(ALL_LANES, sum.im, distance);
            }
        }
#pragma unroll
        for (int member = 0; member < GROUP; member++) {
            if (tap == 0 && own < count && member < members.size)
                store(job.values, values[member] + order, sums[member]);
        }
    }
}

template <typename T, int RANK, int GROUP> GPU_INLINE void interp(const nufft_gridding_job &job) {
    const nufft_round &round = job.round;
    int64_t count = job.tiling.count, shares = (count + 31) / 32;
    int64_t groups = (round.members + GROUP - 1) / GROUP;
    for (int64_t item = warp_index(); item < round.sets * groups * shares; item += warp_count()) {
        int64_t set = item, begin = take_digit(set, shares) * 32, number = take_digit(set, groups);
        interpolate_points<T, RANK>(job, group<GROUP>(job, set, number, false),
                                    (round.first_set + set) * count + begin,
                                    min(count - begin, (int64_t)32));
    }
}

NUFFT_GRIDDING_KERNELS(interp, (NUFFT_THREADS, 2))

} // namespace nonuniform
