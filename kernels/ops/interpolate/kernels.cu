/* interpolate's kernels. A thread makes one element of the output, so neighbouring lanes store side
 * by side, read their coordinates side by side, and share samples through the cache. Points are
 * located in double precision, to pick the same samples as the CPU. */
#include "kernels/common/gpu/common.cuh"
#include "kernels/ops/interpolate/interpolate.h"

using namespace gpu;

/* A point's taps on one axis. An offset counts elements of x, and is negative for the constant. An
 * axis that does not exist has one tap. */
template <int TAPS, typename T> struct axis_taps {
    int64_t offsets[TAPS];
    T weights[TAPS];
    int count;
};

/* A sum of three offsets is negative if any of them is this. */
constexpr int64_t CONSTANT_OFFSET = INT64_MIN / 4;

/* Each order is a constant of its own, which keeps the weights in registers. */
template <int TAPS> GPU_INLINE void weights_up_to(double t, int order, double *weights) {
    if (order == TAPS - 1)
        spline_weights(t, TAPS - 1, weights);
    else if constexpr (TAPS > 1)
        weights_up_to<TAPS - 1>(t, order, weights);
}

/* Returns false if the element takes cval. Otherwise *first is its channel's start in x. `order` is
 * below TAPS, and a constant where it can be. */
template <int TAPS, typename T>
GPU_INLINE bool locate(const interpolation &job, int64_t element, int order,
                       axis_taps<TAPS, T> (&axes)[3], int64_t *first) {
    int64_t point = element, position[3] = {};
    *first = 0;
    if (job.channels > 1 || job.images > 1) {
        int64_t all_points = element / job.channels, image = all_points / job.points;
        point = all_points - image * job.points;
        *first = image * job.image_elements + element - all_points * job.channels;
    }
    if (job.matrix_columns)
        interpolation_position(&job, point, position);
#pragma unroll
    for (int axis = 0; axis < 3; axis++) {
        axes[axis] = {{0}, {1}, 1};
        if (axis < 2 && axis < job.first_axis)
            continue;
        int64_t start, length = job.lengths[axis];
        double x = interpolation_coordinate(&job, axis, point, position) + job.pad;
        double t, weights[TAPS] = {};
        if (!spline_locate(x, length, order, job.mode, &start, &t))
            return false;
        weights_up_to<TAPS>(t, order, weights);
        axes[axis].count = order + 1;
#pragma unroll
        for (int k = 0; k < TAPS; k++) {
            axes[axis].weights[k] = (T)weights[k];
            axes[axis].offsets[k] = (start + k) * job.strides[axis];
        }
        if (start >= 0 && start + order < length)
            continue;
#pragma unroll
        for (int k = 0; k < TAPS; k++) {
            int64_t index = spline_sample_at(start + k, length, job.mode);
            axes[axis].offsets[k] = index < 0 ? CONSTANT_OFFSET : index * job.strides[axis];
        }
    }
    return true;
}

/* Calls sample(element, axes, first) for the thread's element, unless that takes cval. A loop over
 * several elements would keep the whole job in registers, and halve the occupancy. */
template <int TAPS, typename T, typename Sample>
GPU_INLINE void make_element(const interpolation &job, int order, Sample sample) {
    int64_t element = job.first_element + thread_index(), first;
    axis_taps<TAPS, T> axes[3];
    if (element >= job.images * job.points * job.channels)
        return;
    if (locate(job, element, order, axes, &first))
        sample(element, axes, first);
    else
        store_bits(job.output, element, job.element_bytes, job.cval_bits);
}

GPU_INLINE uint64_t bits_at(const interpolation &job, int64_t at) {
    return at < 0 ? job.cval_bits : load_bits(job.x, at, job.element_bytes);
}

extern "C" __global__ void interpolate_copy(const __grid_constant__ interpolation job) {
    make_element<1, float>(job, 0, [&](int64_t element, auto &axes, int64_t first) {
        int64_t at = first + axes[0].offsets[0] + axes[1].offsets[0] + axes[2].offsets[0];
        store_bits(job.output, element, job.element_bytes, bits_at(job, at));
    });
}

extern "C" __global__ void interpolate_vote(const __grid_constant__ interpolation job) {
    make_element<2, double>(job, 1, [&](int64_t element, auto &axes, int64_t first) {
        uint64_t labels[8], differences = 0;
        double weights[8];
#pragma unroll
        for (int corner = 0; corner < 8; corner++) {
            int i = corner >> 2, j = corner >> 1 & 1, k = corner & 1;
            labels[corner] =
                bits_at(job, first + axes[0].offsets[i] + axes[1].offsets[j] + axes[2].offsets[k]);
            weights[corner] = axes[0].weights[i] * axes[1].weights[j] * axes[2].weights[k];
            differences |= labels[corner] ^ labels[0];
        }
        store_bits(job.output, element, job.element_bytes,
                   differences ? winning_label(&job, labels, weights) : labels[0]);
    });
}

template <int TAPS> GPU_INLINE void blend_f32(const interpolation &job) {
    make_element<TAPS, float>(job, TAPS - 1, [&](int64_t element, auto &axes, int64_t first) {
        float sum = 0, cval = (float)job.cval;
#pragma unroll
        for (int i = 0; i < TAPS && i < axes[0].count; i++) {
            float plane = 0;
#pragma unroll
            for (int j = 0; j < TAPS && j < axes[1].count; j++) {
                float row = 0;
#pragma unroll
                for (int k = 0; k < TAPS; k++) {
                    int64_t at =
                        first + axes[0].offsets[i] + axes[1].offsets[j] + axes[2].offsets[k];
                    row = fmaf(at < 0 ? cval : __ldg((const float *)job.x + at), axes[2].weights[k],
                               row);
                }
                plane = fmaf(row, axes[1].weights[j], plane);
            }
            sum = fmaf(plane, axes[0].weights[i], sum);
        }
        ((float *)job.output)[element] = sum;
    });
}

extern "C" __global__ void interpolate_linear_f32(const __grid_constant__ interpolation job) {
    blend_f32<2>(job);
}

extern "C" __global__ void interpolate_cubic_f32(const __grid_constant__ interpolation job) {
    blend_f32<4>(job);
}

/* Registers cannot be indexed, so this selects. */
template <int TAPS, typename T> GPU_INLINE T entry(const T (&values)[TAPS], int index) {
    T value = values[0];
#pragma unroll
    for (int k = 1; k < TAPS; k++)
        value = index == k ? values[k] : value;
    return value;
}

/* Any dtype, with the reference's order of operations. */
template <int TAPS> GPU_INLINE void blend(const interpolation &job, int order) {
    make_element<TAPS, double>(job, order, [&](int64_t element, auto &axes, int64_t first) {
        double sum = 0;
#pragma unroll 1
        for (int i = 0; i < axes[0].count; i++) {
            double plane_weight = entry(axes[0].weights, i);
            int64_t plane = first + entry(axes[0].offsets, i);
#pragma unroll 1
            for (int j = 0; j < axes[1].count; j++) {
                double row_weight = entry(axes[1].weights, j);
                int64_t row = plane + entry(axes[1].offsets, j);
#pragma unroll
                for (int k = 0; k < TAPS && k <= order; k++) {
                    int64_t at = row + axes[2].offsets[k];
                    double value = at < 0 ? job.cval
                                   : job.x_dtype == GPUD_F64
                                       ? __ldg((const double *)job.x + at)
                                       : real_element_get(job.x, at, job.x_dtype);
                    sum += value * plane_weight * row_weight * axes[2].weights[k];
                }
            }
        }
        real_element_round(job.output, element, job.dtype, sum);
    });
}

extern "C" __global__ void interpolate_linear(const __grid_constant__ interpolation job) {
    blend<2>(job, 1);
}

extern "C" __global__ void interpolate_any(const __grid_constant__ interpolation job) {
    blend<SPLINE_MAX_TAPS>(job, job.order);
}
