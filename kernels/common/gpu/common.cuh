/* What the kernels of every family need: indices, float elements and 16-byte accesses. */
#ifndef GPUD_GPU_COMMON_CUH
#define GPUD_GPU_COMMON_CUH

#include <stdint.h>

#include "kernels/common/bfloat16.h"

#define GPU_INLINE __device__ __forceinline__

namespace gpu {

/* In a one-dimensional launch, the thread's number and how many there are. A loop over items is
 * `for (int64_t i = thread_index(); i < count; i += thread_count())`. */
GPU_INLINE int64_t thread_index() {
    return (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
}

GPU_INLINE int64_t thread_count() {
    return (int64_t)gridDim.x * blockDim.x;
}

/* A half, as stored. Nothing is computed in it, so cuda_fp16.h and its compile time are spared. */
struct f16 {
    uint16_t bits;
};

/* Likewise a bfloat16. GPUs before Ampere have no instruction that converts it. */
struct bf16 {
    uint16_t bits;
};

/* An element in the type that it is computed in. */
GPU_INLINE float widen(bf16 element) {
    return bfloat16_to_float(element.bits);
}

GPU_INLINE float widen(f16 element) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(element.bits));
    return value;
}

GPU_INLINE float widen(float element) {
    return element;
}

GPU_INLINE double widen(double element) {
    return element;
}

/* float for f16, bf16 and float; double for double. */
template <typename T> using compute_t = decltype(widen(T{}));

/* A computed value as an element, rounded to nearest even. */
template <typename T> GPU_INLINE T narrow(compute_t<T> value) {
    return value;
}

template <> GPU_INLINE f16 narrow<f16>(float value) {
    f16 element;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(element.bits) : "f"(value));
    return element;
}

template <> GPU_INLINE bf16 narrow<bf16>(float value) {
    return {bfloat16_from_float(value)};
}

/* As many elements as one access can move. Tensors start at a multiple of its size. */
template <typename T> struct alignas(16) packet {
    static constexpr int size = 16 / sizeof(T);
    T elements[size];
};

/* `from` is aligned to 16 bytes, in global memory that the kernel does not write. Going through
 * uint4 keeps the compiler from splitting the access into narrower ones. */
template <typename T> GPU_INLINE packet<T> load_packet(const T *from) {
    uint4 bits = __ldg((const uint4 *)from);
    packet<T> loaded;
    memcpy(&loaded, &bits, sizeof loaded);
    return loaded;
}

/* `to` is aligned to 16 bytes, in global memory. A plain store can get split, as loads can. */
template <typename T> GPU_INLINE void store_packet(T *to, const packet<T> &stored) {
    uint4 bits;
    memcpy(&bits, &stored, sizeof bits);
    __stwb((uint4 *)to, bits);
}

} // namespace gpu

#endif
