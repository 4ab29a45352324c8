/* The kernels of separable_filter, each of which is one pass. A short window is taken from a tile
 * in shared memory. */
#include "kernels/ops/filter/elements.cuh"
#include "kernels/ops/filter/gpu.h"

using namespace gpu;
using namespace filter;

namespace {

/* The three forms in which values are loaded, combined and stored. In `window`, at(k) gives
 * element k of a result's window. */
struct floats {
    using value = float;
    const filter_pass &pass;
    const float *weights;

    GPU_INLINE float outside() const {
        return (float)pass.cval;
    }
    GPU_INLINE float load(int64_t index) const {
        return __ldg((const float *)pass.from + index);
    }
    template <typename At> GPU_INLINE float window(At at) const {
        float sum = 0;
#pragma unroll 2
        for (int k = 0; k < (int)pass.size; k++)
            sum = fmaf(at(k), weights[k], sum);
        return sum;
    }
    GPU_INLINE void store(int64_t index, float sum) const {
        ((float *)pass.to)[index] = sum;
    }
};

struct doubles {
    using value = double;
    const filter_pass &pass;
    bool is_mean;
    int symmetry;

    GPU_INLINE double outside() const {
        return pass.cval;
    }
    GPU_INLINE double load(int64_t index) const {
        return load_double(pass.from, pass.from_dtype, index);
    }
    GPU_INLINE double combine(double a, double b) const {
        return a + b;
    }
    /* The reference's order and roundings, so that integer results are truncated alike. */
    template <typename At> GPU_INLINE double window(At at) const {
        int last = (int)pass.size - 1, first = symmetry ? last / 2 : last;
        double sum = is_mean ? at(first) : __dmul_rn(at(first), __ldg(pass.weights + first));
#pragma unroll 1
        for (int k = 0; k < first; k++) {
            double term = at(k);
            if (symmetry)
                term = fma((double)symmetry, at(last - k), term);
            sum = __dadd_rn(sum, is_mean ? term : __dmul_rn(term, __ldg(pass.weights + k)));
        }
        return sum;
    }
    GPU_INLINE void store(int64_t index, double sum) const {
        filter_store(pass.to, pass.to_dtype, index, is_mean ? sum / (double)pass.size : sum);
    }
};

struct keys {
    using value = uint64_t;
    const filter_pass &pass;
    ordering order;

    GPU_INLINE uint64_t outside() const {
        return order.key(pass.cval_bits);
    }
    GPU_INLINE uint64_t load(int64_t index) const {
        return order.key(load_bits(pass.from, pass.to_dtype, index));
    }
    GPU_INLINE uint64_t combine(uint64_t a, uint64_t b) const {
        return a < b ? a : b;
    }
    template <typename At> GPU_INLINE uint64_t window(At at) const {
        uint64_t least = at(0);
#pragma unroll 2
        for (int k = 1; k < (int)pass.size; k++)
            least = combine(least, at(k));
        return least;
    }
    GPU_INLINE void store(int64_t index, uint64_t key) const {
        store_bits(pass.to, pass.to_dtype, index, order.element(key));
    }
};

/* The value at `row`, which may lie beyond the ends of the line whose first element is `line`. */
template <typename Form>
GPU_INLINE typename Form::value load_row(const Form &form, int64_t line, int64_t row) {
    int64_t source = edge_index(form.pass.mode, row, form.pass.length);
    return source == EDGE_OUTSIDE ? form.outside() : form.load(line + source * form.pass.inner);
}

/* Divides numbers below FILTER_TILE_CAPACITY by one that is no greater, with a multiplication. */
struct divisor {
    uint32_t value, reciprocal;

    GPU_INLINE explicit divisor(int64_t by)
        : value((uint32_t)by), reciprocal(0x7fffffffu / value + 1) {
    }

    GPU_INLINE uint32_t quotient(uint32_t number) const {
        return __umulhi(2 * number, reciprocal);
    }
};

template <typename Form> GPU_INLINE void filter_tiles(const filter_launch &job, const Form &form) {
    __shared__ typename Form::value values[FILTER_TILE_CAPACITY];
    const filter_pass &pass = job.pass;
    int64_t line_stride = pass.length * pass.inner;
    for (int64_t number = blockIdx.x; number < job.tiling.count; number += gridDim.x) {
        filter_tile tile = filter_tile_at(&pass, &job.tiling, number);
        divisor width(tile.width), rows_in(tile.rows + pass.size - 1), rows_out(tile.rows);
        uint32_t lines = (uint32_t)tile.lines;
        int64_t corner = tile.line * line_stride + tile.column;
#pragma unroll 1
        for (uint32_t i = threadIdx.x; i < lines * rows_in.value * width.value;
             i += FILTER_THREADS) {
            uint32_t row = width.quotient(i), column = i - row * width.value;
            uint32_t line = rows_in.quotient(row);
            values[i] = load_row(form, corner + line * line_stride + column,
                                 tile.row - pass.before + (row - line * rows_in.value));
        }
        __syncthreads();
#pragma unroll 1
        for (uint32_t i = threadIdx.x; i < lines * rows_out.value * width.value;
             i += FILTER_THREADS) {
            uint32_t row = width.quotient(i), column = i - row * width.value;
            uint32_t line = rows_out.quotient(row);
            row -= line * rows_out.value;
            const auto *first = values + (line * rows_in.value + row) * width.value + column;
            form.store(corner + line * line_stride + (tile.row + row) * pass.inner + column,
                       form.window([&](int k) { return first[k * width.value]; }));
        }
        __syncthreads();
    }
}

/* A thread takes `size` results of a line. Their windows are an end of its own block of `size`
 * rows and a start of the next (van Herk's method), so it walks down the one and up the other. */
template <typename Form> GPU_INLINE void filter_blocks(const filter_launch &job, const Form &form) {
    const filter_pass &pass = job.pass;
    auto *ends = (typename Form::value *)job.partials;
    int64_t blocks = filter_divide(pass.length, pass.size);
    for (int64_t i = thread_index(); i < pass.outer * blocks * pass.inner; i += thread_count()) {
        int64_t block = i / pass.inner, first = block % blocks * pass.size;
        int64_t line = block / blocks * pass.length * pass.inner + i % pass.inner;
        int64_t rows = filter_min(pass.size, pass.length - first);
        typename Form::value part = 0;
#pragma unroll 1
        for (int64_t k = pass.size - 1; k >= 0; k--) {
            auto next = load_row(form, line, first - pass.before + k);
            part = k == pass.size - 1 ? next : form.combine(part, next);
            if (k < rows)
                ends[line + (first + k) * pass.inner] = part;
        }
#pragma unroll 1
        for (int64_t k = 0; k < rows; k++) {
            int64_t index = line + (first + k) * pass.inner;
            auto result = ends[index];
            if (k > 0) {
                auto next = load_row(form, line, first - pass.before + pass.size - 1 + k);
                part = k == 1 ? next : form.combine(part, next);
                result = form.combine(result, part);
            }
            form.store(index, result);
        }
    }
}

} // namespace

#define KERNEL extern "C" __global__ __launch_bounds__(FILTER_THREADS) void

KERNEL filter_tiles_f32(filter_launch job) {
    __shared__ float weights[FILTER_TILE_MAX_SIZE];
    if (threadIdx.x < job.pass.size) /* The first barrier comes before their use. */
        weights[threadIdx.x] = (float)job.pass.weights[threadIdx.x];
    filter_tiles(job, floats{job.pass, weights});
}

KERNEL filter_tiles_f64(filter_launch job) {
    const filter_pass &pass = job.pass;
    bool is_mean = pass.kind == FILTER_MEAN;
    filter_tiles(job,
                 doubles{pass, is_mean, is_mean ? 0 : filter_symmetry(pass.weights, pass.size)});
}

KERNEL filter_tiles_extreme(filter_launch job) {
    filter_tiles(job, keys{job.pass, ordering(job.pass.to_dtype, job.pass.kind)});
}

KERNEL filter_blocks_mean(filter_launch job) {
    filter_blocks(job, doubles{job.pass, true, 0});
}

/* Without a count of blocks, the assembler spills in order to use fewer registers. */
extern "C" __global__ __launch_bounds__(FILTER_THREADS,
                                        4) void filter_blocks_extreme(filter_launch job) {
    filter_blocks(job, keys{job.pass, ordering(job.pass.to_dtype, job.pass.kind)});
}

/* A thread takes one result, and neighbouring threads share their loads through the caches. */
KERNEL filter_long_correlation(filter_launch job) {
    const filter_pass &pass = job.pass;
    doubles form{pass, false, filter_symmetry(pass.weights, pass.size)};
    for (int64_t i = thread_index(); i < pass.outer * pass.length * pass.inner;
         i += thread_count()) {
        int64_t row = i / pass.inner % pass.length, line = i - row * pass.inner;
        form.store(i,
                   form.window([&](int k) { return load_row(form, line, row - pass.before + k); }));
    }
}
