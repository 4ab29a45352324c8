/* The kernels of the NUFFT. Those here take one element or one sum at a time; jobs.h and gpu.h say
 * what they compute. */
#include "kernels/ops/nufft/interp.cuh"
#include "kernels/ops/nufft/points.cuh"
#include "kernels/ops/nufft/spread.cuh"

namespace nonuniform {

GPU_INLINE complex<double> rotation(double turns) {
    complex<double> value;
    sincospi(2 * turns, &value.im, &value.re);
    return value;
}

template <typename T> GPU_INLINE complex<double> load_wide(const void *array, int64_t index) {
    return load<T>(array, index).template as<double>();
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

/* One side of a direct sum, for one transform. */
template <typename T> struct side {
    const nufft_direct_job &job;
    const nufft_side &of;
    int64_t start;

    GPU_INLINE side(const nufft_direct_job &job, const nufft_side &of, int64_t transform)
        : job(job), of(of), start(nufft_batch_index(&job.batch, transform, of.operand) * of.count) {
    }

    /* Beside a grid's whole frequencies, whole turns can go, so that any finite point works. */
    GPU_INLINE void read(int64_t index, double (&coordinates)[NUFFT_MAX_RANK]) const {
        int frequencies[NUFFT_MAX_RANK] = {};
        if (!of.data)
            frequencies_of(index, of.shape, job.dimensions, frequencies);
#pragma unroll
        for (int axis = 0; axis < NUFFT_MAX_RANK; axis++) {
            coordinates[axis] = frequencies[axis];
            if (of.data && axis < job.dimensions) {
                double x = __ldg((const T *)of.data + (start + index) * job.dimensions + axis);
                coordinates[axis] = job.from.data && job.to.data ? x : turns_of(x);
            }
        }
    }
};

/* Every `step`th term of one of a transform's sums. */
template <typename T>
GPU_INLINE complex<double> add_terms(const nufft_direct_job &job, int64_t transform, int64_t sum,
                                     int first, int step) {
    double to[NUFFT_MAX_RANK], from[NUFFT_MAX_RANK];
    double unit = job.sign * (job.from.data && job.to.data ? TURNS_PER_RADIAN : 1);
    side<T>(job, job.to, transform).read(sum, to);
    side<T> terms(job, job.from, transform);
    int64_t source = nufft_batch_index(&job.batch, transform, NUFFT_SOURCE) * job.from.count;
    complex<double> total = {};
#pragma unroll 1
    for (int64_t term = first; term < job.from.count; term += step) {
        terms.read(term, from);
        double phase = fma(to[0], from[0], fma(to[1], from[1], to[2] * from[2]));
        total = total + load_wide<T>(job.source, source + term) * rotation(phase * unit);
    }
    return total;
}

template <typename T> GPU_INLINE void direct(const nufft_teams_job &teams) {
    __shared__ complex<double> totals[NUFFT_THREADS];
    const nufft_direct_job &job = teams.direct;
    int size = 1 << teams.team_bits, member = threadIdx.x & (size - 1);
    int64_t count = job.count * job.to.count;
    for (int64_t i = thread_index(); (i - threadIdx.x) >> teams.team_bits < count;
         i += thread_count()) {
        int64_t transform = i >> teams.team_bits, sum = take_digit(transform, job.to.count);
        bool has_work = transform < job.count;
        transform += job.first;
        totals[threadIdx.x] =
            has_work ? add_terms<T>(job, transform, sum, member, size) : complex<double>{};
        for (int distance = size / 2; distance > 0; distance /= 2) {
            __syncthreads();
            if (member < distance)
                totals[threadIdx.x] = totals[threadIdx.x] + totals[threadIdx.x + distance];
        }
        if (has_work && member == 0) {
            sum += nufft_batch_index(&job.batch, transform, NUFFT_TARGET) * job.to.count;
            store(job.target, sum, totals[threadIdx.x].template as<T>());
        }
        __syncthreads();
    }
}

template <typename T> GPU_INLINE void rescale(const nufft_rescale_job &job) {
    for (int64_t i = thread_index(); i < job.count; i += thread_count()) {
        double phase = job.phase, spectrum = 1;
#pragma unroll 1
        for (int axis = 0; axis < job.dimensions; axis++) {
            int64_t position = i * job.dimensions + axis;
            double y = __ldg((const T *)job.coordinates + position) - job.centre[axis];
            ((T *)job.scaled)[position] = (T)(y * job.scale[axis]);
            phase = fma(y, job.slope[axis], phase);
            if (job.deconvolves)
                spectrum *= nufft_spectrum_at(&job.spectrum, y * job.scale[axis]);
        }
        store(job.factors, i, (rotation(phase * TURNS_PER_RADIAN) * (1 / spectrum)).as<T>());
    }
}

template <typename T> GPU_INLINE void multiply(const nufft_multiply_job &job) {
    for (int64_t i = thread_index(); i < job.count; i += thread_count())
        store(job.target, i, ((const complex<T> *)job.source)[i] * load<T>(job.factors, i));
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
NUFFT_KERNELS(direct, nufft_teams_job)
NUFFT_KERNELS(rescale, nufft_rescale_job)
NUFFT_KERNELS(multiply, nufft_multiply_job)
NUFFT_KERNELS(weigh, nufft_weigh_job)
NUFFT_KERNELS(sum, nufft_sum_job)
NUFFT_KERNELS(slope, nufft_slope_job)

} // namespace nonuniform
