/* The formulas of tail.h, on 16-byte packets. */
#include "kernels/common/gpu/common.cuh"
#include "kernels/ops/gelu/gelu.h"
#include "kernels/ops/gelu/tail.h"

namespace gelu {

using gpu::packet;

/* Takes its terms lowest power first. */
template <typename R, typename... Terms> GPU_INLINE R polynomial(R x, double first, Terms... rest) {
    if constexpr (sizeof...(rest) == 0)
        return R(first);
    else
        return fma(polynomial(x, rest...), x, R(first));
}

/* In f32 these are the hardware's approximations, good to about 2^-22. No operand or result of
 * theirs is subnormal here. */
GPU_INLINE float power_of_two(float x) {
    float power;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(x));
    return power;
}

GPU_INLINE float reciprocal(float x) {
    float inverse;
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(inverse) : "f"(x));
    return inverse;
}

/* Every power is normal, which spares the branches of exp2(). */
GPU_INLINE double power_of_two(double x) {
    int whole = __double2int_rn(x);
    return polynomial((x - whole) * M_LN2, 1, 1, 1. / 2, 1. / 6, 1. / 24, 1. / 120, 1. / 720,
                      1. / 5040, 1. / 40320, 1. / 362880, 1. / 3628800, 1. / 39916800,
                      1. / 479001600) *
           __longlong_as_double((uint64_t)(whole + 1023u) << 52);
}

/* Every divisor is within the range of f32, so two Newton steps replace a division's branches. */
GPU_INLINE double reciprocal(double x) {
    double inverse = reciprocal((float)x);
    inverse = fma(fma(-x, inverse, 1.0), inverse, inverse);
    return fma(fma(-x, inverse, 1.0), inverse, inverse);
}

GPU_INLINE float scaled_erfc(float a) {
    return polynomial(a, GELU_ERFCX_NUMERATOR_F32) *
           reciprocal(polynomial(a, GELU_ERFCX_DENOMINATOR_F32));
}

GPU_INLINE double scaled_erfc(double a) {
    return polynomial(a, GELU_ERFCX_NUMERATOR_F64) *
           reciprocal(polynomial(a, GELU_ERFCX_DENOMINATOR_F64));
}

template <typename R> struct tail { R q, d; };

template <typename R> GPU_INLINE tail<R> tanh_tail(R a) {
    R e = power_of_two(a *
                       polynomial(a * a, -M_LOG2E * GELU_TANH_LINEAR, -M_LOG2E * GELU_TANH_CUBIC));
    R p = reciprocal(1 + e), q = e * p;
    R steepness = polynomial(a * a, GELU_TANH_LINEAR, 3 * GELU_TANH_CUBIC);
    return {q, q * fma(-p, a * steepness, R(1))};
}

template <typename R> GPU_INLINE tail<R> exact_tail(R a) {
    R e = power_of_two(polynomial(a * a, -1, -M_LOG2E / 2)), ratio = scaled_erfc(a);
    return {e * ratio, e * fma(a, R(-GELU_SQRT_2_OVER_PI), ratio)};
}

template <typename T, bool approximate, bool is_gradient>
GPU_INLINE T evaluate(T element, T gradient) {
    using R = gpu::compute_t<T>;
    constexpr R end = sizeof(R) == 4 ? (approximate ? GELU_TANH_END_F32 : GELU_EXACT_END_F32)
                                     : (approximate ? GELU_TANH_END_F64 : GELU_EXACT_END_F64);
    R x = gpu::widen(element);
    bool beyond = fabs(x) >= end; /* NaN counts as within, and so spreads. */
    R a = beyond ? 0 : fabs(x);
    tail<R> lower = approximate ? tanh_tail(a) : exact_tail(a);
    if (!is_gradient) /* With -0, a result of zero has the sign of x. */
        return gpu::narrow<T>(fma(-a, lower.q, x < 0 ? R(-0.0) : x));
    R d = beyond ? 0 : lower.d;
    return gpu::narrow<T>(gpu::widen(gradient) * (x < 0 ? d : 1 - d));
}

/* A thread's packets of one whole tile, from element `first` on. All loads come before any use. */
template <typename T, bool approximate, bool is_gradient>
GPU_INLINE void run_packets(const gelu_job &job, int64_t first) {
    constexpr int stride = GELU_BLOCK_THREADS * packet<T>::size;
    constexpr int packets = GELU_THREAD_PACKETS(sizeof(T));
    packet<T> x[packets], gradients[packets] = {};
#pragma unroll
    for (int p = 0; p < packets; p++) {
        x[p] = gpu::load_packet((const T *)job.x + first + p * stride);
        if (is_gradient)
            gradients[p] = gpu::load_packet((const T *)job.gradients + first + p * stride);
    }
#pragma unroll
    for (int p = 0; p < packets; p++) {
#pragma unroll
        for (int i = 0; i < packet<T>::size; i++)
            x[p].elements[i] =
                evaluate<T, approximate, is_gradient>(x[p].elements[i], gradients[p].elements[i]);
        gpu::store_packet((T *)job.output + first + p * stride, x[p]);
    }
}

/* Blocks take whole tiles. What is left is less than one, and all threads share it singly. */
template <typename T, bool approximate, bool is_gradient> GPU_INLINE void run(const gelu_job &job) {
    constexpr int64_t tile = GELU_BLOCK_ELEMENTS(sizeof(T));
    int64_t tiled = job.count & -tile;
#pragma unroll 1
    for (int64_t start = blockIdx.x * tile; start < tiled; start += gridDim.x * tile)
        run_packets<T, approximate, is_gradient>(job, start + threadIdx.x * packet<T>::size);
#pragma unroll 1
    for (int64_t i = tiled + gpu::thread_index(); i < job.count; i += gpu::thread_count()) {
        T gradient = is_gradient ? ((const T *)job.gradients)[i] : T{};
        ((T *)job.output)[i] =
            evaluate<T, approximate, is_gradient>(((const T *)job.x)[i], gradient);
    }
}

#define GELU_KERNEL(name, T, approximate, is_gradient)                                    \
    extern "C" __global__ void __launch_bounds__(GELU_BLOCK_THREADS) name(gelu_job job) { \
        run<T, approximate, is_gradient>(job);                                            \
    }

#define GELU_KERNELS(type, T)                           \
    GELU_KERNEL(gelu_exact_##type, T, false, false)     \
    GELU_KERNEL(gelu_grad_exact_##type, T, false, true) \
    GELU_KERNEL(gelu_tanh_##type, T, true, false)       \
    GELU_KERNEL(gelu_grad_tanh_##type, T, true, true)

GELU_KERNELS(f16, gpu::f16)
GELU_KERNELS(bf16, gpu::bf16)
GELU_KERNELS(f32, float)
GELU_KERNELS(f64, double)

} // namespace gelu
