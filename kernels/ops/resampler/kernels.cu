/* Neighbouring threads take neighbouring chunks of a pixel's channels, and then the next point's.
 * A block samples a tile of the points, since those of a flow share pixels with their neighbours.
 */
#include "kernels/common/gpu/rows.cuh"
#include "kernels/ops/resampler/gpu.h"

namespace resampling {

using gpu::chunk;
using gpu::compute_t;

template <typename T> struct alignas(2 * sizeof(T)) pair { T x, y; };

template <typename R> struct cell {
    bool is_in_range;
    int64_t pixels[RESAMPLER_TAPS]; /* Counted through the batch; -1 if outside the image. */
    R right, down;                  /* The point's distances from the first tap. */

    GPU_INLINE R weight(int tap) const {
        return (tap % 2 ? right : 1 - right) * (tap / 2 ? down : 1 - down);
    }
};

template <typename T> GPU_INLINE cell<compute_t<T>> find_cell(const resampler &r, int64_t point) {
    using R = compute_t<T>;
    pair<T> position = ((const pair<T> *)r.warp)[point];
    R x = gpu::widen(position.x), y = gpu::widen(position.y);
    /* The conversions saturate. Integers are compared, as a float may not hold the image's size. */
    int64_t column = (int64_t)floor(x), row = (int64_t)floor(y);
    cell<R> found;
    found.is_in_range = x > -1 && y > -1 && column < r.width && row < r.height;
    found.right = found.is_in_range ? x - floor(x) : 0;
    found.down = found.is_in_range ? y - floor(y) : 0;
    uint64_t first_row = (uint64_t)point / r.points * r.height;
#pragma unroll
    for (int tap = 0; tap < RESAMPLER_TAPS; tap++) {
        uint64_t tap_column = (uint64_t)column + tap % 2, tap_row = (uint64_t)row + tap / 2;
        bool is_inside = found.is_in_range && tap_column < r.width && tap_row < r.height;
        found.pixels[tap] = is_inside ? int64_t((first_row + tap_row) * r.width + tap_column) : -1;
    }
    return found;
}

template <typename T, int N>
GPU_INLINE void load_taps(const resampler &r, const int64_t *pixels, int64_t at,
                          chunk<T, N> *taps) {
#pragma unroll
    for (int tap = 0; tap < RESAMPLER_TAPS; tap++) {
        taps[tap] = {};
        if (pixels[tap] >= 0)
            taps[tap] = gpu::load_chunk<T, N>(r.data, pixels[tap] * (r.channels / N) + at);
    }
}

/* Chunk number `i` of the output. */
template <typename T, int N> GPU_INLINE void sample_chunk(const resampler &r, int64_t i) {
    int64_t chunks = r.channels / N, point = i / chunks;
    auto cell = find_cell<T>(r, point);
    chunk<T, N> taps[RESAMPLER_TAPS], sum = {};
    load_taps(r, cell.pixels, i - point * chunks, taps);
#pragma unroll
    for (int tap = 0; tap < RESAMPLER_TAPS; tap++)
        gpu::add_weighted(sum, cell.weight(tap), taps[tap]);
    gpu::store_chunk(r.output, i, sum);
}

template <typename T, int N> GPU_INLINE void sample(const resampler_job &job) {
    int64_t column = (int64_t)blockIdx.y * RESAMPLER_TILE_CHUNKS + threadIdx.x;
    int64_t first = (int64_t)blockIdx.x * job.tile_lines * job.line_chunks;
    int64_t end = min(first + job.tile_lines * job.line_chunks, job.chunks);
#pragma unroll 1
    for (int64_t i = first + threadIdx.y * job.line_chunks + column;
         column < job.line_chunks && i < end; i += blockDim.y * job.line_chunks)
        sample_chunk<T, N>(job.resampler, i);
}

/* Gives a point's grad_warp, and hands its taps to the scatter. */
template <typename T, int N> GPU_INLINE void find_slopes(const resampler_job &job) {
    using R = compute_t<T>;
    const resampler &r = job.resampler;
    int64_t chunks = r.channels / N;
    for (gpu::team team(job.team_bits, r.images * r.points); team.warp_has_work(); team.advance()) {
        int64_t point = min(team.item, team.count - 1);
        cell<R> cell = find_cell<T>(r, point);
        R by_x = 0, by_y = 0;
#pragma unroll 1
        for (int64_t at = team.member; at < (cell.is_in_range ? chunks : 0); at += team.size) {
            chunk<T, N> grads = gpu::load_chunk<T, N>(r.grad_output, point * chunks + at);
            chunk<T, N> taps[RESAMPLER_TAPS];
            load_taps(r, cell.pixels, at, taps);
#pragma unroll
            for (int i = 0; i < N; i++) {
                R a = taps[0].values[i], b = taps[1].values[i];
                R c = taps[2].values[i], d = taps[3].values[i];
                by_x = fma(grads.values[i], fma(cell.down, d - c, (1 - cell.down) * (b - a)), by_x);
                by_y =
                    fma(grads.values[i], fma(cell.right, d - b, (1 - cell.right) * (c - a)), by_y);
            }
        }
        by_x = team.sum(by_x);
        by_y = team.sum(by_y);
        if (!team.has_work() || team.member != 0)
            continue;
        ((pair<T> *)r.grad_warp)[point] = {gpu::narrow<T>(by_x), gpu::narrow<T>(by_y)};
#pragma unroll
        for (int tap = 0; tap < RESAMPLER_TAPS; tap++)
            scatter_set(job.scatter, point * RESAMPLER_TAPS + tap,
                        cell.pixels[tap] < 0 ? job.scatter.rows : cell.pixels[tap],
                        cell.weight(tap));
    }
}

GPU_ROW_KERNELS(resampler_sample, sample, resampler_job, RESAMPLER_THREADS)
GPU_ROW_KERNELS(resampler_slopes, find_slopes, resampler_job, RESAMPLER_THREADS)

} // namespace resampling
