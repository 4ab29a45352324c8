/* A block gathers a tile of one gradient. For each term it stages the other input and the weights,
 * for a few shifts along y at a time. A thread sums a quad of four pixels. */
#ifndef GPUD_CORRELATION_GRADIENTS_CUH
#define GPUD_CORRELATION_GRADIENTS_CUH

#include "kernels/ops/correlation/patch.cuh"

namespace correlation::gradients {

constexpr int columns = CORRELATION_GRAD_COLUMNS, depth = CORRELATION_GRAD_CHANNELS;
constexpr int threads = CORRELATION_GRAD_THREADS, staged_shifts = 3;

/* The staged shifts need two bands of the other input's rows, and the next ones need the next band
 * in place of the earlier. So two blocks fit the 64 KiB of a T4. */
constexpr int band_rows = staged_shifts, staged_rows = 2 * band_rows;
static_assert(tile_rows + staged_shifts - 1 <= staged_rows, "the staged shifts must fit two bands");

/* Four spare floats put the rows of both arrays in different banks. */
struct alignas(16) shared {
    float features[staged_rows * (columns + halo)][depth + 4];
    float weights[staged_shifts * tile_shifts][tile_rows * columns + 4];
    gradient_tile tile;
    gradient_term terms[2];
    bool has_tile, has_term;
};

struct thread_sums {
    int channel = threadIdx.x % 8 * 4, x = threadIdx.x / 8 % 4 * 4, y = threadIdx.x / 32;
    quad values[4] = {};
};

/* The weights of column `x` of the tile for the shifts `j` and `i` of the terms. */
GPU_INLINE void sum_windows(const correlation_job &job, const shared &block, int x, int j, int i,
                            float (&weights)[tile_rows]) {
    const gradient_term &along_y = block.terms[ALONG_Y], &along_x = block.terms[ALONG_X];
    const correlation_layout &layout = job.shape.costs;
    bool is_for_b = block.tile.input;
    bool exists = (j < along_y.shifts.count) & (i < along_x.shifts.count);
    int64_t shift_y = along_y.shifts.first +
                      (is_for_b ? along_y.shifts.count - 1 - j : j) * job.shifts[ALONG_Y].step;
    int64_t shift_x = along_x.shifts.first +
                      (is_for_b ? along_x.shifts.count - 1 - i : i) * job.shifts[ALONG_X].step;
    const float *plane = job.incoming + block.tile.image * layout.image +
                         (shift_y * job.shape.shifts + shift_x) * layout.channel;
    int64_t top = line_at(&along_y.weights, is_for_b ? j : 0);
    int64_t left = line_at(&along_x.weights, is_for_b ? x + i : x);
#pragma unroll 1
    for (int64_t up = 0; up < along_y.windows; up++) {
#pragma unroll 1
        for (int64_t back = 0; back < along_x.windows; back++) {
            int64_t column = left - back;
            bool has_column = exists & ((uint64_t)column < (uint64_t)job.shape.outputs[ALONG_X]);
#pragma unroll
            for (int y = 0; y < tile_rows; y++) {
                int64_t row = top - up + y * job.output_step[ALONG_Y];
                bool is_inside =
                    has_column & ((uint64_t)row < (uint64_t)job.shape.outputs[ALONG_Y]);
                weights[y] +=
                    is_inside
                        ? __ldg(plane + row * layout.axis[ALONG_Y] + column * layout.axis[ALONG_X])
                        : 0;
            }
        }
    }
}

GPU_INLINE void stage_weights(const correlation_job &job, shared &block, int first_shift) {
    constexpr int row_items = columns * tile_shifts;
#pragma unroll 1
    for (int index = threadIdx.x; index < staged_shifts * row_items; index += threads) {
        bool is_interleaved = job.shape.costs.channel == 1;
        int j = index / row_items, item = index % row_items;
        int i = is_interleaved ? item % tile_shifts : item / columns;
        int source = is_interleaved ? item / tile_shifts : item % columns;
        /* grad_b reads pixel x + i, so neighbouring threads keep that sum equal where they can. */
        int x = (block.tile.input ? source + columns - i : source) % columns;
        float weights[tile_rows] = {};
        sum_windows(job, block, x, first_shift + j, i, weights);
#pragma unroll
        for (int y = 0; y < tile_rows; y++)
            block.weights[j * tile_shifts + i][y * columns + x] = weights[y];
    }
}

GPU_INLINE void gather(const shared &block, int shift_y, int shifts_x, thread_sums &sums) {
    quad features[4 + halo];
#pragma unroll
    for (int i = 0; i < 4 + halo; i++)
        features[i] =
            read_quad(&block.features[(sums.y + shift_y) % staged_rows * (columns + halo) + sums.x +
                                      i][sums.channel]);
#pragma unroll
    for (int shift = 0; shift < tile_shifts; shift++) {
        if (shift >= shifts_x)
            break;
        quad weights = read_quad(&block.weights[shift_y % staged_shifts * tile_shifts + shift]
                                               [sums.y * columns + sums.x]);
#pragma unroll
        for (int i = 0; i < 4; i++) {
#pragma unroll
            for (int c = 0; c < 4; c++)
                sums.values[i].elements[c] =
                    fmaf(weights.elements[i], features[shift + i].elements[c],
                         sums.values[i].elements[c]);
        }
    }
}

GPU_INLINE void stage_band(const correlation_job &job, shared &block, int top) {
    patch band =
        patch_of(job, block.tile.image, block.terms[ALONG_Y].other, block.terms[ALONG_X].other);
    band.origin += top * band.strides[ALONG_Y];
    band.begin[ALONG_Y] -= top;
    band.end[ALONG_Y] -= top;
    auto *features = block.features + top % staged_rows * (columns + halo);
    mover<band_rows, columns + halo, depth / 4, threads>{job, band, block.tile.channels}.load(
        block.tile.input ? job.features[0] : job.features[1],
        [features](int pixel, int channel, const quad &four) {
            write_quad(&features[pixel][channel], four);
        });
}

GPU_INLINE void add_term(const correlation_job &job, shared &block, thread_sums &sums) {
    const gradient_term &along_y = block.terms[ALONG_Y], &along_x = block.terms[ALONG_X];
#pragma unroll 1
    for (int first = -staged_shifts; first < along_y.shifts.count; first += staged_shifts) {
        stage_band(job, block, first + band_rows);
        if (first < 0)
            continue;
        stage_weights(job, block, first);
        __syncthreads();
        int end = min(first + staged_shifts, (int)along_y.shifts.count);
#pragma unroll 1
        for (int shift_y = first; shift_y < end; shift_y++)
            gather(block, shift_y, along_x.shifts.count, sums);
        __syncthreads();
    }
    /* Pixels of input_a that are in no window stay 0, even if input_b is infinite near them. */
#pragma unroll
    for (int i = 0; i < 4; i++) {
        if (!block.tile.input &
            !(line_has(&along_y.weights, sums.y) & line_has(&along_x.weights, sums.x + i)))
            sums.values[i] = {};
    }
}

/* The sums pass through shared memory, to be written in the order of the output's layout. */
GPU_INLINE void store(const correlation_job &job, shared &block, thread_sums &sums) {
    __syncthreads();
#pragma unroll
    for (int i = 0; i < 4; i++) {
#pragma unroll
        for (int c = 0; c < 4; c++)
            sums.values[i].elements[c] *= job.scale;
        write_quad(&block.features[sums.y * columns + sums.x + i][sums.channel], sums.values[i]);
    }
    __syncthreads();
    const run rows = block.tile.pixels[ALONG_Y], places = block.tile.pixels[ALONG_X];
    patch where = patch_of(job, block.tile.image,
                           {rows.first, job.pixel_step[ALONG_Y], rows.count, 0, rows.count},
                           {places.first, job.pixel_step[ALONG_X], places.count, 0, places.count});
    mover<tile_rows, columns, depth / 4, threads>{job, where, block.tile.channels}.store(
        block.tile.input ? job.results[1] : job.results[0],
        [&block](int pixel, int channel) { return read_quad(&block.features[pixel][channel]); });
}

/* Whether the term adds anything. It is worked out once for the whole block. */
template <int axis>
GPU_INLINE bool find_term(const correlation_job &job, shared &block, int64_t index) {
    __syncthreads();
    if (threadIdx.x == 0)
        block.has_term = gradient_term_find(&job, &block.tile, axis, index, &block.terms[axis]);
    __syncthreads();
    return block.has_term;
}

GPU_INLINE void run_tile(const correlation_job &job, shared &block) {
    thread_sums sums;
#pragma unroll 1
    for (int64_t y = 0; y < job.shifts[ALONG_Y].runs; y++) {
        int64_t runs_x = find_term<ALONG_Y>(job, block, y) ? job.shifts[ALONG_X].runs : 0;
#pragma unroll 1
        for (int64_t x = 0; x < runs_x; x++) {
            if (find_term<ALONG_X>(job, block, x))
                add_term(job, block, sums);
        }
    }
    store(job, block, sums);
}

} // namespace correlation::gradients

#endif
