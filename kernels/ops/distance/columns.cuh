/* The column pass: each pixel's gap, its distance to the nearest zero of its column. A thread takes
 * 32 rows of a line, and finds the zeros beyond them in the line's tree (see gpu.h). */
#ifndef GPUD_DISTANCE_COLUMNS_CUH
#define GPUD_DISTANCE_COLUMNS_CUH

#include "kernels/common/gpu/common.cuh"
#include "kernels/ops/distance/gpu.h"

namespace distance {

/* A column without a zero has the gap `no_zero`. That is above every true distance, and small
 * enough to be squared and added to, so later code needs no special case. */
struct near {
    using gap = uint16_t;
    using square = int32_t;
    static constexpr uint32_t no_zero = 1u << 15;
};

struct far {
    using gap = uint32_t;
    using square = uint64_t;
    static constexpr uint32_t no_zero = 3u << 30;
};

/* An entry of an array by image, row and line. In a tree, a row is one of words. */
struct place {
    int64_t image, row, line;
};

GPU_INLINE place place_of(int64_t item, int64_t rows, int64_t lines) {
    int64_t rest = item / lines, image = rest / rows;
    return {image, rest - image * rows, item - rest * lines};
}

GPU_INLINE uint32_t *tree_of(const distance_job &job, place at) {
    return job.trees + at.image * job.tree_words * job.view.lines + at.line;
}

/* How many of `total` things the word at `word` stands for. */
GPU_INLINE int bits_in_use(int64_t total, int64_t word) {
    return (int)min(total - word * 32, (int64_t)32);
}

/* Pixels has a byte for each line that a thread takes, and Words a word. */
template <typename Pixels, typename Words> GPU_INLINE void build_leaves(const distance_job &job) {
    constexpr int width = sizeof(Pixels);
    const distance_view &view = job.view;
    int64_t words = distance_level_words(view.rows, 0), count = view.images * words * view.lines;
    for (int64_t i = gpu::thread_index() * width; i < count; i += gpu::thread_count() * width) {
        place at = place_of(i, words, view.lines);
        int64_t column = at.line / view.channels;
        const uint8_t *pixels = job.images + at.image * view.image_stride +
                                at.row * 32 * view.row_stride + column * view.column_stride +
                                (at.line - column * view.channels);
        int rows = bits_in_use(view.rows, at.row);
        uint32_t zeros[width] = {};
#pragma unroll 16
        for (int row = 0; row < 32; row++, pixels += view.row_stride) {
            uint32_t bytes = row < rows ? __ldg((const Pixels *)pixels) : ~0u;
#pragma unroll
            for (int line = 0; line < width; line++)
                zeros[line] |= (bytes & 0xffu << 8 * line) == 0 ? 1u << row : 0;
        }
        Words packed;
        memcpy(&packed, zeros, sizeof packed);
        *(Words *)(tree_of(job, at) + at.row * view.lines) = packed;
    }
}

GPU_INLINE void build_branches(const distance_job &job) {
    const distance_view &view = job.view;
    int64_t words = distance_level_words(view.rows, job.level), first_child = 0;
    int64_t children = distance_level_words(view.rows, job.level - 1);
    for (int level = 0; level < job.level - 1; level++)
        first_child += distance_level_words(view.rows, level);
    int64_t count = view.images * words * view.lines;
    for (int64_t i = gpu::thread_index(); i < count; i += gpu::thread_count()) {
        place at = place_of(i, words, view.lines);
        uint32_t *lower = tree_of(job, at) + first_child * view.lines, bits = 0;
#pragma unroll 8
        for (int bit = 0; bit < bits_in_use(children, at.row); bit++)
            bits |= lower[(at.row * 32 + bit) * view.lines] ? 1u << bit : 0;
        lower[(children + at.row) * view.lines] = bits;
    }
}

/* The set bit that comes first on the way down a column, or up it. */
template <bool downward> GPU_INLINE int first_bit(uint32_t bits) {
    return downward ? __ffs(bits) - 1 : 31 - __clz(bits);
}

/* The row of the nearest zero past the leaf `word`, or -1. */
template <bool downward>
GPU_INLINE int32_t zero_beyond(const distance_view &view, const uint32_t *tree, int32_t word) {
    int level = 0;
    uint32_t bits = 0;
    while (bits == 0 && distance_level_words(view.rows, level) > 1) {
        tree += distance_level_words(view.rows, level++) * view.lines;
        uint32_t own = 1u << (word & 31);
        word >>= 5;
        bits = tree[word * view.lines] & (downward ? ~(own | (own - 1)) : own - 1);
    }
    while (bits != 0 && level > 0) {
        tree -= distance_level_words(view.rows, --level) * view.lines;
        word = word * 32 + first_bit<downward>(bits);
        bits = tree[word * view.lines];
    }
    return bits ? word * 32 + first_bit<downward>(bits) : -1;
}

template <typename Range> GPU_INLINE void find_gaps(const distance_job &job) {
    const distance_view &view = job.view;
    int64_t words = distance_level_words(view.rows, 0), count = view.images * words * view.lines;
    for (int64_t i = gpu::thread_index(); i < count; i += gpu::thread_count()) {
        place at = place_of(i, words, view.lines);
        const uint32_t *tree = tree_of(job, at);
        uint32_t zeros = tree[at.row * view.lines];
        int32_t above = zero_beyond<false>(view, tree, (int32_t)at.row);
        int32_t below = zero_beyond<true>(view, tree, (int32_t)at.row);
        int32_t top = (int32_t)at.row * 32;
        auto *gaps =
            (typename Range::gap *)job.gaps + (at.image * view.rows + top) * view.lines + at.line;
#pragma unroll 4
        for (int row = 0; row < bits_in_use(view.rows, at.row); row++) {
            int32_t y = top + row;
            uint32_t ahead = zeros >> row;
            above = ahead & 1 ? y : above;
            uint32_t up = above < 0 ? Range::no_zero : y - above;
            uint32_t down = ahead ? first_bit<true>(ahead) : below < 0 ? Range::no_zero : below - y;
            gaps[row * view.lines] = min(up, down);
        }
    }
}

} // namespace distance

#endif
