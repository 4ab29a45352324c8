/* A thread makes one column of ZOOM_ROWS neighbouring rows, straight from the input. Neighbouring
 * threads take neighbouring columns, so stores are coalesced, and the loads of a warp fall in a few
 * lines that L1 holds. Nothing is kept between the axes, so an argmax needs no memory either. */
#include "kernels/common/gpu/common.cuh"
#include "kernels/ops/zoom/zoom.h"

using namespace gpu;

namespace {

struct column {
    int64_t item, z, first_y, x, channel;
    int64_t output, row_length; /* Where its first output is, and the step to the next. */
    int rows;
};

template <typename Make> GPU_INLINE void for_each_column(const zoom_job &job, Make make) {
    int64_t depth = job.axes[0].to, height = job.axes[1].to;
    int64_t length = job.axes[2].to * job.channels, groups = (height + ZOOM_ROWS - 1) / ZOOM_ROWS;
    for (int64_t i = thread_index(); i < job.batch * depth * groups * length; i += thread_count()) {
        int64_t group = i / length, at = i - group * length, plane = group / groups;
        column c;
        c.x = at / job.channels, c.channel = at - c.x * job.channels;
        c.item = plane / depth, c.z = plane - c.item * depth;
        c.first_y = (group - plane * groups) * ZOOM_ROWS;
        c.rows = (int)min((int64_t)ZOOM_ROWS, height - c.first_y);
        c.output = (plane * height + c.first_y) * length + at, c.row_length = length;
        make(c);
    }
}

template <typename Real> struct tap {
    int64_t index;
    Real weight;
};

template <typename Real> GPU_INLINE tap<Real> tap_at(const zoom_axis &axis, int64_t i, int k) {
    if (!axis.taps)
        return {axis.skipped + i, 1};
    const zoom_tap *at = axis.taps + i * axis.width + k;
    if constexpr (sizeof(Real) == 4) {
        int2 bits = __ldg((const int2 *)at);
        return {bits.x, __int_as_float(bits.y)};
    } else {
        int4 bits = __ldg((const int4 *)at);
        return {bits.x, __hiloint2double(bits.w, bits.z)};
    }
}

template <typename Real> GPU_INLINE Real element_at(const zoom_job &job, int64_t at) {
    if constexpr (sizeof(Real) == 4) {
        return __ldg((const float *)job.x + at);
    } else {
        return real_element_get(job.x, at, job.x_dtype);
    }
}

/* An output's WIDTH taps along one axis, in registers, with offsets within a plane. An offset of
 * the constant is so negative that it stays so when the other axis's is added. */
template <int WIDTH> struct axis_taps {
    int offsets[WIDTH ? WIDTH : 1];
    float weights[WIDTH ? WIDTH : 1];

    GPU_INLINE axis_taps(const zoom_axis &axis, int64_t i, int64_t stride) {
#pragma unroll
        for (int k = 0; k < WIDTH; k++) {
            int2 bits = __ldg((const int2 *)(axis.taps + i * WIDTH + k));
            offsets[k] = bits.x < 0 ? -ZOOM_SMALL_PLANE : bits.x * (int)stride;
            weights[k] = __int_as_float(bits.y);
        }
    }
};

template <int WIDTH>
GPU_INLINE float blend_small_plane(const float *plane, const axis_taps<WIDTH> &down,
                                   const axis_taps<WIDTH> &along, float constant) {
    float sum = 0;
#pragma unroll
    for (int j = 0; j < WIDTH; j++) {
        float row = 0;
#pragma unroll
        for (int k = 0; k < WIDTH; k++) {
            int offset = down.offsets[j] + along.offsets[k];
            row = fmaf(along.weights[k], offset < 0 ? constant : __ldg(plane + offset), row);
        }
        sum = fmaf(down.weights[j], row, sum);
    }
    return sum;
}

template <typename Real>
GPU_INLINE Real blend_plane(const zoom_job &job, int64_t plane, int64_t y, int64_t x) {
    int64_t channels = zoom_input_channels(&job);
    Real sum = 0, constant = (Real)job.constant;
#pragma unroll 1
    for (int j = 0; j < (int)job.axes[1].width; j++) {
        tap<Real> a = tap_at<Real>(job.axes[1], y, j);
        int64_t first = plane + a.index * job.axes[2].from * channels;
        Real row = 0;
#pragma unroll 1
        for (int k = 0; k < (int)job.axes[2].width; k++) {
            tap<Real> b = tap_at<Real>(job.axes[2], x, k);
            bool is_constant = (a.index | b.index) < 0;
            row = fma(b.weight,
                      is_constant ? constant : element_at<Real>(job, first + b.index * channels),
                      row);
        }
        sum = fma(a.weight, row, sum);
    }
    return sum;
}

/* WIDTH is 0, or else the width of both H and W, whose planes are then small. */
template <typename Real, int WIDTH> GPU_INLINE void resample(const zoom_job &job) {
    for_each_column(job, [&](const column &c) {
        int64_t channels = zoom_input_channels(&job), row_length = job.axes[2].from * channels;
        int64_t plane_length = job.axes[1].from * row_length;
        axis_taps<WIDTH> along(job.axes[2], c.x, channels);
        int64_t origin = zoom_first_class(&job, c.item, true) * job.axes[0].from * plane_length +
                         zoom_first_class(&job, c.channel, false);
        bool is_outside = zoom_index(&job.axes[0], c.z, 0) == TAP_OUTSIDE ||
                          zoom_index(&job.axes[2], c.x, 0) == TAP_OUTSIDE;
#pragma unroll 1
        for (int r = 0; r < c.rows; r++) {
            int64_t y = c.first_y + r, to = c.output + r * c.row_length;
            int classes = is_outside || zoom_index(&job.axes[1], y, 0) == TAP_OUTSIDE
                              ? 0
                              : max((int)job.classes, 1);
            Real best = (Real)job.constant;
            int winner = 0;
            axis_taps<WIDTH> down(job.axes[1], y, row_length);
#pragma unroll 1
            for (int k = 0; k < classes; k++) {
                Real value = 0, constant = (Real)job.constant;
#pragma unroll 1
                for (int i = 0; i < (int)job.axes[0].width; i++) {
                    tap<Real> t = tap_at<Real>(job.axes[0], c.z, i);
                    int64_t plane = origin + k * zoom_class_stride(&job) + t.index * plane_length;
                    Real part = t.index < 0 ? constant
                                : WIDTH     ? blend_small_plane((const float *)job.x + plane, down,
                                                                along, (float)constant)
                                            : blend_plane<Real>(job, plane, y, c.x);
                    value = fma(t.weight, part, value);
                }
                if (sizeof(Real) == 8 && job.classes)
                    value = (Real)zoom_as_stored(value, job.dtype);
                if (k == 0 || ZOOM_BEATS(value, best))
                    best = value, winner = k;
            }
            if (job.classes)
                ((int64_t *)job.output)[to] = winner;
            else if constexpr (sizeof(Real) == 4)
                ((float *)job.output)[to] = best;
            else
                zoom_store(&job, to, best);
        }
    });
}

template <typename T> GPU_INLINE void copy_element(const zoom_job &job, int64_t to, int64_t from) {
    ((T *)job.output)[to] = __ldg((const T *)job.x + from);
}

} // namespace

extern "C" __global__ void __launch_bounds__(ZOOM_THREADS, 4) zoom_f32_2(zoom_job job) {
    resample<float, 2>(job);
}

extern "C" __global__ void __launch_bounds__(ZOOM_THREADS, 4) zoom_f32_4(zoom_job job) {
    resample<float, 4>(job);
}

extern "C" __global__ void __launch_bounds__(ZOOM_THREADS, 4) zoom_f32(zoom_job job) {
    resample<float, 0>(job);
}

extern "C" __global__ void __launch_bounds__(ZOOM_THREADS, 4) zoom_any(zoom_job job) {
    resample<double, 0>(job);
}

extern "C" __global__ void __launch_bounds__(ZOOM_THREADS) zoom_copy(zoom_job job) {
    for_each_column(job, [&](const column &c) {
        int64_t z = zoom_index(&job.axes[0], c.z, 0), x = zoom_index(&job.axes[2], c.x, 0);
        uint32_t bits = job.dtype >> 8 & 0xff;
#pragma unroll 1
        for (int r = 0; r < c.rows; r++) {
            int64_t y = zoom_index(&job.axes[1], c.first_y + r, 0);
            int64_t row = (c.item * job.axes[0].from + z) * job.axes[1].from + y;
            int64_t from = (row * job.axes[2].from + x) * job.channels + c.channel;
            int64_t to = c.output + r * c.row_length;
            if ((x | y | z) < 0)
                real_element_round(job.output, to, job.dtype, job.constant);
            else if (bits == 8)
                copy_element<uint8_t>(job, to, from);
            else if (bits == 16)
                copy_element<uint16_t>(job, to, from);
            else if (bits == 32)
                copy_element<uint32_t>(job, to, from);
            else
                copy_element<unsigned long long>(job, to, from);
        }
    });
}

/* One pass of `resize`. A column's rows share their taps, so it blends them together. */
extern "C" __global__ void __launch_bounds__(ZOOM_THREADS) zoom_bytes(zoom_job job) {
    for_each_column(job, [&](const column &c) {
        const zoom_axis &x = job.axes[2], &y = job.axes[1];
        int64_t length = x.from * job.channels;
        const uint8_t *rows =
            (const uint8_t *)job.x + (c.item * y.from + y.skipped + c.first_y) * length + c.channel;
        uint32_t sums[ZOOM_ROWS] = {};
#pragma unroll 1
        for (int k = 0; k < (int)x.width; k++) {
            int2 t = __ldg((const int2 *)(x.taps + c.x * x.width + k));
            const uint8_t *from = rows + max(t.x, 0) * job.channels;
#pragma unroll
            for (int r = 0; r < ZOOM_ROWS; r++)
                sums[r] += r < c.rows ? __ldg(from + r * length) * (uint32_t)t.y : 0;
        }
#pragma unroll
        for (int r = 0; r < ZOOM_ROWS; r++) {
            int value = (int)(sums[r] + (1 << (TAP_FIXED_BITS - 1))) >> TAP_FIXED_BITS;
            if (r < c.rows)
                ((uint8_t *)job.output)[c.output + r * c.row_length] = min(max(value, 0), 255);
        }
    });
}
