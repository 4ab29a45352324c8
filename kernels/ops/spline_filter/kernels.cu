/* The prefilter's kernels. A volume has too few lines to fill a GPU, so long lines are cut into
 * segments. The recursions forget their past, so a segment needs only the samples within the pole's
 * horizon of it. */
#include "kernels/common/gpu/common.cuh"
#include "kernels/ops/spline_filter/gpu.h"

using namespace gpu;

extern "C" __global__ void prefilter_pad(const __grid_constant__ prefilter_copy copy) {
#pragma unroll 1
    for (int64_t i = thread_index(); i < copy.count; i += thread_count()) {
        int64_t source = prefilter_source(&copy, copy.rank, i);
        double value = source < 0 ? copy.cval : real_element_get(copy.x, source, copy.x_dtype);
        if (copy.dtype == GPUD_F32)
            ((float *)copy.to)[i] = (float)value;
        else
            ((double *)copy.to)[i] = value;
    }
}

GPU_INLINE int64_t line_start(const prefilter_step &step, int64_t line) {
    return line / step.inner * step.length * step.inner + line % step.inner;
}

template <typename T> GPU_INLINE void filter_lines(const prefilter_step &step) {
    int length = (int)step.length;
    int64_t stride = step.inner;
    T z = (T)step.pole.z, gain = (T)pole_gain(step.pole.z), value;
    for (int64_t line = thread_index(); line < step.outer * stride; line += thread_count()) {
        const T *x = (const T *)step.from + line_start(step, line);
        T *c = (T *)step.to + line_start(step, line);
        if constexpr (sizeof(T) == 4)
            value = forward_start_f32(x, length, stride, step.mode, step.pole);
        else
            value = forward_start_f64(x, length, stride, step.mode, step.pole);
        c[0] = value;
        for (int i = 1; i < length; i++)
            c[i * stride] = value = fma(z, value, __ldg(x + i * stride));
        if constexpr (sizeof(T) == 4)
            value = backward_start_f32(c, length, stride, step.mode, step.pole);
        else
            value = backward_start_f64(c, length, stride, step.mode, step.pole);
        c[(length - 1) * stride] = value;
        for (int i = length - 2; i >= 0; i--)
            c[i * stride] = value = fma(z, value, gain * c[i * stride]);
    }
}

/* The recursion's value just before it reaches `index`, coming in `direction`, which is 1 or -1. */
template <typename T>
GPU_INLINE T run_up(const prefilter_step &step, const T *x, int64_t index, int direction) {
    T z = (T)step.pole.z, value = 0;
    int64_t at = index - direction * step.pole.horizon;
    int left = step.pole.horizon;
#pragma unroll 1
    for (; left > 0 && (at < 0 || at >= step.length); left--, at += direction)
        value = fma(z, value, __ldg(x + spline_sample_at(at, step.length, step.mode) * step.inner));
#pragma unroll 4
    for (x += at * step.inner; left > 0; left--, x += direction * step.inner)
        value = fma(z, value, __ldg(x));
    return value;
}

/* The filter is (1 - z) / (1 + z) times the sum of the forward and the backward recursion over the
 * samples, with the middle sample counted once. A line's last segment overlaps the one before. */
template <typename T> GPU_INLINE void filter_segments(const prefilter_step &step) {
    int64_t inner = step.inner, per_line = (step.length - 1) / PREFILTER_SEGMENT + 1;
    T z = (T)step.pole.z, scale = (1 - z) / (1 + z);
    for (int64_t i = thread_index(); i < step.outer * per_line * inner; i += thread_count()) {
        int64_t column = i % inner, outer = i / inner / per_line;
        int64_t own = (i / inner - outer * per_line) * PREFILTER_SEGMENT;
        int64_t first = min(own, step.length - PREFILTER_SEGMENT);
        const T *x = (const T *)step.from + outer * step.length * inner + column;
        T *c = (T *)step.to + outer * step.length * inner + column;
        T samples[PREFILTER_SEGMENT], forward[PREFILTER_SEGMENT], value = run_up(step, x, first, 1);
#pragma unroll
        for (int k = 0; k < PREFILTER_SEGMENT; k++) {
            samples[k] = __ldg(x + (first + k) * inner);
            forward[k] = value = fma(z, value, samples[k]);
        }
        if (!isfinite(value))
            step.is_spoilt[outer * inner + column] = 1;
        value = run_up(step, x, first + PREFILTER_SEGMENT - 1, -1);
#pragma unroll
        for (int k = PREFILTER_SEGMENT - 1; k >= 0; k--) {
            if (k >= (int)(own - first))
                c[(first + k) * inner] = scale * fma(z, value, forward[k]);
            value = fma(z, value, samples[k]);
        }
    }
}

/* A recursion over a whole line never forgets a NaN, so the CPU's result is NaN all along it. */
template <typename T> GPU_INLINE void spoil_lines(const prefilter_step &step) {
    for (int64_t line = thread_index(); line < step.outer * step.inner; line += thread_count()) {
        if (!step.is_spoilt[line])
            continue;
        T *c = (T *)step.to + line_start(step, line);
#pragma unroll 1
        for (int64_t i = 0; i < step.length; i++)
            c[i * step.inner] = (T)NAN;
    }
}

#define KERNELS(suffix, T)                                                        \
    extern "C" __global__ void prefilter_lines_##suffix(prefilter_step step) {    \
        filter_lines<T>(step);                                                    \
    }                                                                             \
    extern "C" __global__ void prefilter_segments_##suffix(prefilter_step step) { \
        filter_segments<T>(step);                                                 \
    }                                                                             \
    extern "C" __global__ void prefilter_spoil_##suffix(prefilter_step step) {    \
        spoil_lines<T>(step);                                                     \
    }

KERNELS(f32, float)
KERNELS(f64, double)
