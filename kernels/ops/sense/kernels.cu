/* The steps of jobs.h. A thread takes one pixel, point or cell through all the coils of a group. */
#include "kernels/ops/nufft/common.cuh"
#include "kernels/ops/sense/jobs.h"

using gpu::thread_count;
using gpu::thread_index;
using nonuniform::complex;
using nonuniform::load;
using nonuniform::rotation;
using nonuniform::store;
using nonuniform::take_digit;

namespace {

template <typename T> GPU_INLINE complex<T> conjugate(complex<T> value) {
    return {value.re, -value.im};
}

/* Where a pixel is in a view. In a padded grid, the image's centre is at cell 0. */
GPU_INLINE int64_t cell_of(const sense_padded_job &job, int64_t pixel) {
    if (!job.padded[0])
        return pixel;
    int64_t cell = 0, stride = 1;
#pragma unroll
    for (int axis = SENSE_AXES - 1; axis >= 0; axis--) {
        int index = (axis ? take_digit(pixel, job.shape[axis]) : pixel) - job.shape[axis] / 2;
        cell += (index < 0 ? index + job.padded[axis] : index) * stride;
        stride *= job.padded[axis];
    }
    return cell;
}

template <typename T> GPU_INLINE void expand(const sense_padded_job &job) {
    const sense_coil_job &coils = job.coils;
    for (int64_t pixel = thread_index(); pixel < coils.pixels; pixel += thread_count()) {
        int64_t cell = cell_of(job, pixel);
        complex<T> value = load<T>(coils.image, pixel);
#pragma unroll 2
        for (int64_t coil = 0; coil < coils.count; coil++)
            store(coils.views, coil * job.cells + cell,
                  value * load<T>(coils.maps, coil * coils.pixels + pixel));
    }
}

template <typename T> GPU_INLINE void combine(const sense_padded_job &job) {
    const sense_coil_job &coils = job.coils;
    for (int64_t pixel = thread_index(); pixel < coils.pixels; pixel += thread_count()) {
        int64_t cell = cell_of(job, pixel);
        complex<T> sum = coils.adds ? ((const complex<T> *)coils.image)[pixel] : complex<T>{};
#pragma unroll 2
        for (int64_t coil = 0; coil < coils.count; coil++)
            sum = sum + load<T>(coils.views, coil * job.cells + cell) *
                            conjugate(load<T>(coils.maps, coil * coils.pixels + pixel));
        store(coils.image, pixel, sum);
    }
}

template <typename T> GPU_INLINE void weigh(const sense_weigh_job &job) {
    for (int64_t point = thread_index(); point < job.points; point += thread_count()) {
        T weight = ((const T *)job.weights)[point];
#pragma unroll 1
        for (int64_t i = point; i < job.count * job.points; i += job.points)
            store(job.target, i, ((const complex<T> *)job.source)[i] * weight);
    }
}

template <typename T> GPU_INLINE void filter(const sense_filter_job &job) {
    for (int64_t pair = thread_index(); pair < job.pairs; pair += thread_count()) {
        complex<T> factors = load<T>(job.spectrum, pair);
        int64_t plane = pair, within = take_digit(plane, job.plane);
        complex<T> *even = (complex<T> *)job.grids + 2 * plane * job.plane + within;
#pragma unroll 1
        for (int64_t coil = 0; coil < job.count; coil++, even += 2 * job.pairs) {
            complex<T> first = even[0], second = even[job.plane];
            even[0] = first * factors.re;
            even[job.plane] = second * factors.im;
        }
    }
}

template <typename T> GPU_INLINE void modulate(const sense_modulate_job &job) {
    for (int64_t point = thread_index(); point < job.point_count; point += thread_count()) {
        const T *own = (const T *)job.points + point * job.dimensions;
        double z = own[0], y = own[1], x = own[job.dimensions - 1];
        double weight = job.weights ? ((const T *)job.weights)[point] : 1;
#pragma unroll 1
        for (int block = 0; block < job.count; block++) {
            double turns = sense_modulation_turns(&job, job.first_block + block, z, y, x);
            store(job.target, block * job.point_count + point, (rotation(turns) * weight).as<T>());
        }
    }
}

template <typename T>
GPU_INLINE complex<double> spread_function(const sense_fold_job &job, int z, int y, int x) {
    int64_t index = sense_block_index(job.shape, z, y, x);
    return index < 0 ? complex<double>{} : load<T>(job.blocks, index).template as<double>();
}

template <typename T> GPU_INLINE void fold(const sense_fold_job &job) {
    int half = job.padded[0] / 2;
    int64_t cells = (int64_t)half * job.padded[1] * job.padded[2];
    for (int64_t cell = thread_index(); cell < cells; cell += thread_count()) {
        int64_t z = cell;
        int x = sense_frequency(take_digit(z, job.padded[2]), job.padded[2]);
        int y = sense_frequency(take_digit(z, job.padded[1]), job.padded[1]);
        complex<double> a = spread_function<T>(job, z, y, x);
        complex<double> b = conjugate(spread_function<T>(job, half - z, -y, -x));
        complex<double> odd = (a + b * -1.0) * rotation(0.25 - (double)z / job.padded[0]);
        store(job.folded, cell, ((a + b + odd) * job.scale).as<T>());
    }
}

/* Thread 0 gets the block's sum, whose terms are added in a fixed order. */
GPU_INLINE double block_sum(double sum) {
    __shared__ double warps[SENSE_THREADS / 32];
    for (int distance = 16; distance > 0; distance /= 2)
        sum += __shfl_xor_sync(~0u, sum, distance);
    if (threadIdx.x % 32 == 0)
        warps[threadIdx.x / 32] = sum;
    __syncthreads();
    for (int warp = 1; threadIdx.x == 0 && warp < SENSE_THREADS / 32; warp++)
        sum += warps[warp];
    return sum;
}

template <typename T> GPU_INLINE double dot(complex<T> a, complex<T> b) {
    return (double)a.re * b.re + (double)a.im * b.im;
}

/* A block is a part. */
template <typename T> GPU_INLINE void iterate(const sense_solver_job &job) {
    sense_scalars scalars = job.phase == SENSE_START ? sense_scalars{} : *job.scalars;
    if (scalars.has_stopped)
        return;
    auto *solution = (complex<T> *)job.solution, *residual = (complex<T> *)job.residual;
    auto *direction = (complex<T> *)job.direction, *change = (complex<T> *)job.change;
    double sum = 0;
#pragma unroll 1
    for (int64_t i = thread_index(); i < job.reals / 2; i += thread_count()) {
        if (job.phase == SENSE_START) {
            complex<T> first = direction[i] = residual[i];
            solution[i] = {};
            sum += dot(first, first);
        } else if (job.phase == SENSE_MEASURE) {
            complex<T> along = direction[i], damped = change[i] + along * (T)job.damping;
            change[i] = damped;
            sum += dot(along, damped);
        } else if (job.phase == SENSE_ADVANCE) {
            complex<T> moved = solution[i] + direction[i] * (T)scalars.step;
            complex<T> left = residual[i] + change[i] * (T)-scalars.step;
            solution[i] = moved;
            residual[i] = left;
            sum += dot(left, left);
        } else {
            direction[i] = residual[i] * (T)scalars.scale + direction[i] * (T)scalars.ratio;
        }
    }
    if (job.phase == SENSE_TURN)
        return;
    sum = block_sum(sum);
    if (threadIdx.x == 0)
        job.sums[blockIdx.x] = sum;
}

} // namespace

/* One block adds up the parts of a phase. */
extern "C" __global__ void __launch_bounds__(SENSE_THREADS) sense_sum(sense_solver_job job) {
    double sum = 0;
#pragma unroll 1
    for (int64_t part = threadIdx.x; part < job.parts; part += SENSE_THREADS)
        sum += job.sums[part];
    sum = block_sum(sum);
    if (threadIdx.x == 0)
        sense_take_sum(&job, sum);
}

#define KERNELS(name, job_type)                                    \
    extern "C" __global__ void __launch_bounds__(SENSE_THREADS, 3) \
        sense_##name##_c64(job_type job) {                         \
        name<float>(job);                                          \
    }                                                              \
    extern "C" __global__ void __launch_bounds__(SENSE_THREADS, 3) \
        sense_##name##_c128(job_type job) {                        \
        name<double>(job);                                         \
    }

KERNELS(expand, sense_padded_job)
KERNELS(combine, sense_padded_job)
KERNELS(weigh, sense_weigh_job)
KERNELS(filter, sense_filter_job)
KERNELS(modulate, sense_modulate_job)
KERNELS(fold, sense_fold_job)
KERNELS(iterate, sense_solver_job)
