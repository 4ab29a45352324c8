/* What spreading and interpolation share. Both are templates on the real type T, the RANK, and the
 * GROUP: how many members of a set a warp serves with one evaluation of the kernel. Each member
 * gets the same arithmetic in a group of any size. */
#ifndef GPUD_NUFFT_GRIDDING_CUH
#define GPUD_NUFFT_GRIDDING_CUH

#include "kernels/ops/nufft/common.cuh"

namespace nonuniform {

using gpu::packet;

/* A tap's polynomial at t, as its even and odd parts. */
template <typename T> struct weight_pair {
    T even, odd, t;

    GPU_INLINE T at_tap() const {
        return fma(odd, t, even);
    }

    /* The weight of the tap that is as far from the kernel's other end. */
    GPU_INLINE T at_mirror() const {
        return fma(odd, -t, even);
    }
};

/* For one tap on each axis. */
template <typename T, int RANK>
GPU_INLINE void evaluate(const nufft_polynomial_table &table, int tap, const T (&t)[RANK],
                         weight_pair<T> (&pairs)[RANK]) {
#pragma unroll
    for (int axis = 0; axis < RANK; axis++)
        pairs[axis] = {0, 0, t[axis]};
    const T *coefficients = (const T *)table.coefficients + tap * packet<T>::size;
    int left = table.packets;
#pragma unroll 1
    do {
        packet<T> terms = gpu::load_packet(coefficients);
        coefficients += NUFFT_MAX_WIDTH * packet<T>::size;
#pragma unroll
        for (int term = 0; term < packet<T>::size; term += 2) {
#pragma unroll
            for (weight_pair<T> &pair : pairs) {
                pair.odd = fma(pair.odd, pair.t * pair.t, terms.elements[term]);
                pair.even = fma(pair.even, pair.t * pair.t, terms.elements[term + 1]);
            }
        }
    } while (--left);
}

/* Where a transform's grid begins. It is the batch's `operand`, if the batch picks it. */
GPU_INLINE int64_t grid_start(const nufft_gridding_job &job, int64_t set, int64_t member,
                              nufft_operand operand) {
    const nufft_round &round = job.round;
    int64_t index = job.grids_by_batch
                        ? nufft_batch_index(&round.batch, transform_of(round, set, member), operand)
                        : set * round.members + member;
    return index * job.tiling.cell_count;
}

/* Where a group's arrays begin. Each lane works out one member's. A last group that is not full
 * repeats its last member. */
template <int GROUP> struct group {
    int64_t first_member, values, grid;
    int size;

    GPU_INLINE group(const nufft_gridding_job &job, int64_t set, int64_t number, bool spreads)
        : first_member(number * GROUP),
          size(min(job.round.members - first_member, (int64_t)GROUP)) {
        int64_t member = first_member + min(lane() % GROUP, size - 1);
        values = nufft_batch_index(&job.round.batch, transform_of(job.round, set, member),
                                   spreads ? NUFFT_SOURCE : NUFFT_TARGET) *
                 job.tiling.count;
        grid = grid_start(job, set, member, spreads ? NUFFT_TARGET : NUFFT_SOURCE);
    }

    /* The whole warp calls this, with `values` or `grid`. */
    GPU_INLINE static int64_t of(int member, int64_t start) {
        return GROUP == 1 ? start : __shfl_sync(ALL_LANES, start, member);
    }
};

} // namespace nonuniform

/* Defines nufft_NAME_DTYPE_RANKd_alone and nufft_NAME_DTYPE_RANKd_grouped. `bounds` has the
 * threads of a block and the fewest blocks of a multiprocessor. */
#define NUFFT_GRIDDING_KERNELS(name, bounds)                                       \
    NUFFT_GRIDDING_RANKS(name, bounds, c64, float, alone, 1)                       \
    NUFFT_GRIDDING_RANKS(name, bounds, c128, double, alone, 1)                     \
    NUFFT_GRIDDING_RANKS(name, bounds, c64, float, grouped, NUFFT_GROUP_BYTES / 8) \
    NUFFT_GRIDDING_RANKS(name, bounds, c128, double, grouped, NUFFT_GROUP_BYTES / 16)

#define NUFFT_GRIDDING_RANKS(name, bounds, dtype, T, form, members) \
    NUFFT_GRIDDING_KERNEL(name, bounds, dtype, T, form, members, 1) \
    NUFFT_GRIDDING_KERNEL(name, bounds, dtype, T, form, members, 2) \
    NUFFT_GRIDDING_KERNEL(name, bounds, dtype, T, form, members, 3)

#define NUFFT_GRIDDING_KERNEL(name, bounds, dtype, T, form, members, rank)                         \
    extern "C" __global__ void __launch_bounds__ bounds nufft_##name##_##dtype##_##rank##d_##form( \
        nufft_gridding_job job) {                                                                  \
        name<T, rank, members>(job);                                                               \
    }

#endif
