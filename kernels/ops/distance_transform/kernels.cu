/* In a pass, a thread for each element first searches outwards from it, so neighbouring threads
 * read neighbouring elements on any axis. A line on which that is not enough gets a thread of its
 * own, which takes the envelope, so the work stays linear. */
#include "kernels/common/gpu/common.cuh"
#include "kernels/ops/distance_transform/transform.h"

enum { NEARBY_STEPS = 32 };

extern "C" __global__ void __launch_bounds__(TRANSFORM_THREADS) transform_start(transform job) {
#pragma unroll 1
    for (int64_t i = gpu::thread_index(); i < job.size; i += gpu::thread_count())
        job.distances[i] = is_nonzero(job.input, i) ? INFINITY : 0;
}

extern "C" __global__ void __launch_bounds__(TRANSFORM_THREADS)
    transform_nearby(transform_pass pass) {
    const transform_axis axis = pass.axis;
    for (int64_t i = gpu::thread_index(); i < pass.size; i += gpu::thread_count()) {
        int64_t row = i / axis.stride, block = row / axis.length;
        int32_t x = (int32_t)(row - block * axis.length), after = (int32_t)axis.length - 1 - x,
                winner = x;
        double least = __ldg(pass.from + i);
#pragma unroll 1
        for (int32_t k = 1; k <= max(x, after); k++) {
            double square = square_of(k, axis.spacing);
            if (square > least)
                break;
            if (k > NEARBY_STEPS) {
                pass.is_far[i - (row - block) * axis.stride] = 1;
                break;
            }
            double left = k <= x ? __ldg(pass.from + i - k * axis.stride) + square : INFINITY;
            double right = k <= after ? __ldg(pass.from + i + k * axis.stride) + square : INFINITY;
            winner = k <= x && left <= least ? x - k : winner;
            least = fmin(least, left);
            winner = right < least ? x + k : winner;
            least = fmin(least, right);
        }
        pass.to[i] = least;
        if (pass.winners)
            pass.winners[i] = winner;
    }
}

extern "C" __global__ void __launch_bounds__(TRANSFORM_LINE_THREADS)
    transform_far(transform_pass pass) {
    const transform_axis axis = pass.axis;
    int64_t lines = pass.size / axis.length;
    for (int64_t i = gpu::thread_index(); i < lines; i += gpu::thread_count()) {
        if (!pass.is_far[i])
            continue;
        int64_t first = i + i / axis.stride * axis.stride * (axis.length - 1);
        search_envelope({pass.from + first, pass.to + first,
                         pass.winners ? pass.winners + first : nullptr, pass.stacks + i,
                         axis.stride, axis.stride, lines, (int32_t)axis.length, axis.spacing});
    }
}

extern "C" __global__ void __launch_bounds__(TRANSFORM_THREADS)
    transform_finish(const __grid_constant__ transform job) {
    for (int64_t i = gpu::thread_index(); i < job.size; i += gpu::thread_count())
        finish_element(&job, i, job.distances[i]);
}
