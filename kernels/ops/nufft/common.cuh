/* What all of the NUFFT's kernels use. */
#ifndef GPUD_NUFFT_COMMON_CUH
#define GPUD_NUFFT_COMMON_CUH

#include "kernels/common/gpu/common.cuh"
#include "kernels/ops/nufft/gpu.h"

namespace nonuniform {

using gpu::thread_count;
using gpu::thread_index;

constexpr unsigned ALL_LANES = ~0u;
constexpr double TURNS_PER_RADIAN = 0.15915494309189533577;

template <typename T> struct alignas(2 * sizeof(T)) complex {
    T re, im;

    GPU_INLINE complex operator+(complex other) const {
        return {re + other.re, im + other.im};
    }

    GPU_INLINE complex operator*(T factor) const {
        return {re * factor, im * factor};
    }

    GPU_INLINE complex operator*(complex other) const {
        return {fma(re, other.re, -(im * other.im)), fma(re, other.im, im * other.re)};
    }

    GPU_INLINE void add(T weight, complex term) {
        re = fma(weight, term.re, re);
        im = fma(weight, term.im, im);
    }

    template <typename U> GPU_INLINE complex<U> as() const {
        return {(U)re, (U)im};
    }
};

/* Element `index` of an array of complex numbers that the kernel does not write. */
template <typename T> GPU_INLINE complex<T> load(const void *array, int64_t index) {
    if constexpr (sizeof(T) == sizeof(float)) {
        float2 value = __ldg((const float2 *)array + index);
        return {value.x, value.y};
    } else {
        double2 value = __ldg((const double2 *)array + index);
        return {value.x, value.y};
    }
}

template <typename T> GPU_INLINE void store(void *array, int64_t index, complex<T> value) {
    ((complex<T> *)array)[index] = value;
}

GPU_INLINE int lane() {
    return threadIdx.x % 32;
}

GPU_INLINE int64_t warp_index() {
    return thread_index() >> 5;
}

GPU_INLINE int64_t warp_count() {
    return thread_count() >> 5;
}

/* Takes the lowest digit off a number in mixed radix. */
GPU_INLINE int64_t take_digit(int64_t &number, int64_t radix) {
    int64_t rest = (uint64_t)number / (uint64_t)radix, digit = number - rest * radix;
    number = rest;
    return digit;
}

/* For an index below twice the length. */
GPU_INLINE int wrap(int index, int length) {
    return index < length ? index : index - length;
}

/* An angle as a part of a turn, from -1/2 to 1/2. */
GPU_INLINE double turns_of(double radians) {
    double turns = radians * TURNS_PER_RADIAN;
    return turns - rint(turns);
}

GPU_INLINE complex<double> rotation(double turns) {
    complex<double> value;
    sincospi(2 * turns, &value.im, &value.re);
    return value;
}

/* The frequencies of a mode of a grid with this shape. */
template <typename I>
GPU_INLINE void frequencies_of(int64_t mode, const I (&shape)[NUFFT_MAX_RANK], int rank,
                               int (&frequencies)[NUFFT_MAX_RANK]) {
#pragma unroll
    for (int axis = NUFFT_MAX_RANK - 1; axis >= 0; axis--) {
        if (axis < rank)
            frequencies[axis] = (axis ? take_digit(mode, shape[axis]) : mode) - shape[axis] / 2;
        else
            frequencies[axis] = 0;
    }
}

/* The transform of a set and a member that are counted from the round's first. */
GPU_INLINE int64_t transform_of(const nufft_round &round, int64_t set, int64_t member) {
    return (round.first_set + set) * round.batch.members + round.first_member + member;
}

} // namespace nonuniform

/* Defines the kernels nufft_NAME_c64 and nufft_NAME_c128, which call NAME<T>(job). Unless it is
 * told how many blocks a multiprocessor needs, ptxas spills registers to fit more. */
#define NUFFT_KERNELS(name, job_type)                              \
    extern "C" __global__ void __launch_bounds__(NUFFT_THREADS, 3) \
        nufft_##name##_c64(job_type job) {                         \
        name<float>(job);                                          \
    }                                                              \
    extern "C" __global__ void __launch_bounds__(NUFFT_THREADS, 3) \
        nufft_##name##_c128(job_type job) {                        \
        name<double>(job);                                         \
    }

#endif
