/* A thread's values, in registers and in shared memory. W is the word that holds one value. The
 * upper half of a 64-bit word is meaningless when it holds a 32-bit type. */
#ifndef GPUD_FUSED_SLOTS_CUH
#define GPUD_FUSED_SLOTS_CUH

#include <type_traits>

#include "kernels/common/gpu/common.cuh"
#include "kernels/ops/fused/gpu.h"
#include "kernels/ops/fused/scalar.h"

/* Unrolls a loop over a thread's elements, so that they stay in registers. */
#define EACH(i, count) _Pragma("unroll") for (int i = 0; i < (count); i++)

namespace fused {

template <typename W> constexpr bool is_wide = sizeof(W) == 8;
template <typename W> constexpr int packet_size = 16 / sizeof(W);
template <typename W>
constexpr int packets = is_wide<W> ? FUSED_GPU_PACKETS_64 : FUSED_GPU_PACKETS_32;
template <typename W> constexpr int pass_size = packets<W> *packet_size<W>;

template <typename W> struct values { W at[pass_size<W>]; };

template <typename T, typename W> GPU_INLINE T from_word(W word) {
    if constexpr (std::is_same_v<T, float>)
        return __uint_as_float((uint32_t)word);
    else if constexpr (std::is_same_v<T, double>)
        return __longlong_as_double(word);
    else
        return (T)word;
}

template <typename W, typename T> GPU_INLINE W to_word(T value) {
    if constexpr (std::is_same_v<T, float>)
        return __float_as_uint(value);
    else if constexpr (std::is_same_v<T, double>)
        return __double_as_longlong(value);
    else
        return (W)value;
}

GPU_INLINE bool is_signed(int type) {
    return type == FUSED_I32 || type == FUSED_I64;
}

/* An integer of a register type, in 64 bits. */
template <typename W> GPU_INLINE uint64_t extend(W word, int type) {
    if (is_wide<W> && type >= FUSED_I64)
        return word;
    return type == FUSED_I32 ? (uint64_t)(int32_t)word : (uint32_t)word;
}

/* A float of a register type, in the widest type that the kernel has. */
template <typename W> GPU_INLINE auto real_of(W word, int type) {
    if constexpr (is_wide<W>)
        return type == FUSED_F32 ? from_word<float>(word) : from_word<double>(word);
    else
        return from_word<float>(word);
}

extern __shared__ uint4 shared_packets[];

/* Functions take a second operand as its slot, and read it only where they use it. That keeps it
 * out of the registers everywhere else. */
struct slot {
    uint4 *first;

    template <typename T> GPU_INLINE T read() const {
        uint4 bits[sizeof(T) / 16];
        EACH(i, sizeof(T) / 16) bits[i] = first[i * FUSED_GPU_INTERLEAVE];
        T value;
        memcpy(&value, bits, sizeof value);
        return value;
    }

    template <typename T> GPU_INLINE void write(const T &value) const {
        uint4 bits[sizeof(T) / 16];
        memcpy(bits, &value, sizeof bits);
        EACH(i, sizeof(T) / 16) first[i * FUSED_GPU_INTERLEAVE] = bits[i];
    }
};

/* One thread's view of the slots. */
struct slots {
    uint32_t uniform_end, own;

    GPU_INLINE slots(const fused_gpu_job &job, uint32_t thread)
        : uniform_end(job.uniform_end),
          own(thread / FUSED_GPU_INTERLEAVE * FUSED_GPU_INTERLEAVE * job.thread_packets +
              thread % FUSED_GPU_INTERLEAVE) {
    }

    GPU_INLINE slot of_reduction(uint32_t index) const {
        return {shared_packets + uniform_end + own +
                FUSED_GPU_STATE_PACKETS * FUSED_GPU_INTERLEAVE * index};
    }

    GPU_INLINE slot operator[](uint32_t location) const {
        return {shared_packets + location + (location < uniform_end ? 0 : own)};
    }
};

/* Where a thread's elements lie in one pass. */
template <typename W> struct place {
    W column, position; /* Of the first. */
    uint32_t gap;       /* From one packet to the next. */
    int count;          /* The elements after these lie beyond the row. */

    GPU_INLINE uint32_t offset(int element) const {
        return element / packet_size<W> * gap + element % packet_size<W>;
    }
};

} // namespace fused

#endif
