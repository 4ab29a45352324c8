/* Rows of float elements of any width, in chunks of N: a packet, or one element. See rows.h. */
#ifndef GPUD_GPU_ROWS_CUH
#define GPUD_GPU_ROWS_CUH

#include "kernels/common/gpu/common.cuh"

namespace gpu {

/* N elements, in the type that they are computed in. */
template <typename T, int N> struct alignas(N == 1 ? sizeof(compute_t<T>) : 16) chunk {
    compute_t<T> values[N];
};

/* Chunk number `index` of a tensor that the kernel does not write. */
template <typename T, int N> GPU_INLINE chunk<T, N> load_chunk(const void *tensor, int64_t index) {
    chunk<T, N> loaded;
    if constexpr (N == 1) {
        loaded.values[0] = widen(((const T *)tensor)[index]);
    } else {
        packet<T> stored = load_packet((const T *)tensor + index * N);
#pragma unroll
        for (int i = 0; i < N; i++)
            loaded.values[i] = widen(stored.elements[i]);
    }
    return loaded;
}

template <typename T, int N>
GPU_INLINE void store_chunk(void *tensor, int64_t index, const chunk<T, N> &computed) {
    if constexpr (N == 1) {
        ((T *)tensor)[index] = narrow<T>(computed.values[0]);
    } else {
        packet<T> stored;
#pragma unroll
        for (int i = 0; i < N; i++)
            stored.elements[i] = narrow<T>(computed.values[i]);
        store_packet((T *)tensor + index * N, stored);
    }
}

template <typename T, int N>
GPU_INLINE void add_weighted(chunk<T, N> &sum, compute_t<T> weight, const chunk<T, N> &term) {
#pragma unroll
    for (int i = 0; i < N; i++)
        sum.values[i] = fma(weight, term.values[i], sum.values[i]);
}

/* Teams of 2^bits threads take one of `count` items each, and whole warps loop together:
 * `for (team t(bits, count); t.warp_has_work(); t.advance())`, with work under t.has_work(). */
struct team {
    int bits, size, member;
    int64_t count, item;

    GPU_INLINE team(int bits, int64_t count)
        : bits(bits), size(1 << bits), member(threadIdx.x & (size - 1)), count(count),
          item(thread_index() >> bits) {
    }

    GPU_INLINE bool warp_has_work() const {
        return item - (threadIdx.x % 32 >> bits) < count;
    }

    GPU_INLINE bool has_work() const {
        return item < count;
    }

    GPU_INLINE void advance() {
        item += thread_count() >> bits;
    }

    /* The whole warp calls this, and every member gets the same sum. */
    template <typename R> GPU_INLINE R sum(R value) const {
        for (int distance = size / 2; distance > 0; distance /= 2)
            value += __shfl_xor_sync(~0u, value, distance);
        return value;
    }
};

} // namespace gpu

/* Defines the six kernels that call function<T, N>(job). */
#define GPU_ROW_KERNELS(name, function, job_type, threads)                \
    GPU_ROW_KERNELS_OF(name##_f16, function, gpu::f16, job_type, threads) \
    GPU_ROW_KERNELS_OF(name##_f32, function, float, job_type, threads)    \
    GPU_ROW_KERNELS_OF(name##_f64, function, double, job_type, threads)

#define GPU_ROW_KERNELS_OF(name, function, T, job_type, threads)                        \
    extern "C" __global__ void __launch_bounds__(threads) name(job_type job) {          \
        function<T, 1>(job);                                                            \
    }                                                                                   \
    extern "C" __global__ void __launch_bounds__(threads) name##_packed(job_type job) { \
        function<T, gpu::packet<T>::size>(job);                                         \
    }

#endif
