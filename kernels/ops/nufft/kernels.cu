/* The kernels of the NUFFT that take one element at a time; jobs.h and gpu.h say
 * what they compute. */
#include "kernels/ops/nufft/common.cuh"

namespace nonuniform {

template <typename T> GPU_INLINE complex<double> load_wide(const void *array, int64_t index) {
    return load<T>(array, index).template as<double>();
}

template <typename T> GPU_INLINE void correct(const nufft_correct_job &job) {
    const nufft_round &round = job.round;
    int64_t count = round.sets * round.members * job.mode_count;
    for (int64_t i = thread_index(); i < count; i += thread_count()) {
        int64_t grid = i, mode = take_digit(grid, job.mode_count);
        int64_t set = grid, member = take_digit(set, round.members), cell = grid;
        int frequencies[NUFFT_MAX_RANK];
        frequencies_of(mode, job.shape, NUFFT_MAX_RANK, frequencies);
        T factor = 1;
#pragma unroll
        for (int axis = 0; axis < NUFFT_MAX_RANK; axis++) {
            int k = frequencies[axis];
            cell = cell * job.fine[axis] + (k < 0 ? k + job.fine[axis] : k);
            if (job.corrections[axis])
                factor *= __ldg((const T *)job.corrections[axis] + abs(k));
        }
        mode += job.mode_count * nufft_batch_index(&round.batch, transform_of(round, set, member),
                                                   job.to_modes ? NUFFT_TARGET : NUFFT_SOURCE);
        if (job.to_modes)
            store(job.modes, mode, load<T>(job.grids, cell) * factor);
        else
            store(job.grids, cell, load<T>(job.modes, mode) * factor);
    }
}

template <typename T> GPU_INLINE void rescale(const nufft_rescale_job &job) {
    for (int64_t i = thread_index(); i < job.count; i += thread_count()) {
        double phase = job.phase, spectrum = 1, share = 1;
#pragma unroll 1
        for (int axis = 0; axis < job.dimensions; axis++) {
            int64_t position = i * job.dimensions + axis;
            double x = __ldg((const T *)job.coordinates + position);
            bool is_outside = x < job.extents[2 * axis] || x > job.extents[2 * axis + 1];
            double y = is_outside ? 0 : x - job.centre[axis];
            share = is_outside ? 0 : share;
            ((T *)job.scaled)[position] = (T)(y * job.scale[axis]);
            phase = fma(y, job.slope[axis], phase);
            if (job.deconvolves)
                spectrum *= nufft_spectrum_at(&job.spectrum, y * job.scale[axis]);
        }
        store(job.factors, i, (rotation(phase * TURNS_PER_RADIAN) * (share / spectrum)).as<T>());
    }
}

template <typename T> GPU_INLINE void multiply(const nufft_multiply_job &job) {
    for (int64_t i = thread_index(); i < job.count; i += thread_count())
        store(job.target, i, ((const complex<T> *)job.source)[i] * load<T>(job.factors, i));
}

template <typename T> GPU_INLINE void widen(const nufft_widen_job &job) {
    for (int64_t i = thread_index(); i < job.count; i += thread_count())
        store(job.target, i, complex<T>{__ldg((const T *)job.source + i), 0});
}

template <typename T> GPU_INLINE void weigh(const nufft_weigh_job &job) {
    int64_t count = job.grids * job.count;
    for (int64_t i = thread_index(); i < count; i += thread_count()) {
        int frequencies[NUFFT_MAX_RANK];
        frequencies_of(i % job.count, job.shape, job.dimensions, frequencies);
        complex<T> value = load<T>(job.source, i);
#pragma unroll
        for (int axis = 0; axis < NUFFT_MAX_RANK; axis++) {
            if (axis < job.dimensions)
                store(job.target, axis * count + i, value * (T)frequencies[axis]);
        }
    }
}

template <typename T> GPU_INLINE void sum(const nufft_sum_job &job) {
    const nufft_batch &batch = job.batch;
    for (int64_t i = thread_index(); i < batch.sets * job.count; i += thread_count()) {
        int64_t set = i, element = take_digit(set, job.count);
        complex<double> total = {};
#pragma unroll 1
        for (int64_t member = 0; member < batch.members; member++) {
            int64_t array = nufft_batch_index(&batch, set * batch.members + member, NUFFT_TARGET);
            total = total + load_wide<T>(job.terms, array * job.count + element);
        }
        store(job.sums, i, total.as<T>());
    }
}

template <typename T> GPU_INLINE void slope(const nufft_slope_job &job) {
    const nufft_batch &batch = job.batch;
    int64_t count = batch.sets * job.count * job.dimensions;
    for (int64_t i = thread_index(); i < count; i += thread_count()) {
        int64_t set = i, axis = take_digit(set, job.dimensions), point = take_digit(set, job.count);
        double total = 0;
#pragma unroll 1
        for (int64_t member = 0; member < batch.members; member++) {
            int64_t transform = set * batch.members + member;
            int64_t values = nufft_batch_index(&batch, transform, job.operand);
            int64_t slopes = axis * batch.sets * batch.members +
                             nufft_batch_index(&batch, transform, NUFFT_TARGET);
            complex<double> value = load_wide<T>(job.values, values * job.count + point);
            complex<double> slope = load_wide<T>(job.slopes, slopes * job.count + point);
            total += fma(value.im, slope.re, -(value.re * slope.im));
        }
        ((T *)job.gradient)[i] = (T)(job.sign * total);
    }
}

NUFFT_KERNELS(correct, nufft_correct_job)
NUFFT_KERNELS(rescale, nufft_rescale_job)
NUFFT_KERNELS(multiply, nufft_multiply_job)
NUFFT_KERNELS(widen, nufft_widen_job)
NUFFT_KERNELS(weigh, nufft_weigh_job)
NUFFT_KERNELS(sum, nufft_sum_job)
NUFFT_KERNELS(slope, nufft_slope_job)

} // namespace nonuniform
