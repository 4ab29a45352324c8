/* Moving rows between the tensors and the packed forms that the inner loops read. */
#include "kernels/common/simd/transpose.h"
#include "kernels/ops/correlation/cpu.h"

/* The start of the vector that covers `at`. The last one moves back so as to end with the row. */
static inline int whole_vector_at(int at, int count) {
    return at + LANES <= count || count < LANES ? at : count - LANES;
}

/* LANES floats that lie `step` apart, 1 or 2. It reads nothing past the last. */
SIMD_INLINE vf32 load_spaced(const float *from, int step) {
    vf32 first = vf32_load(from);
    if (step == 1)
        return first;
    vf32 second = vf32_load(from + LANES - 1);
#if SIMD_BYTES == 64
    vi32 picks = {0, 2, 4, 6, 8, 10, 12, 14, 17, 19, 21, 23, 25, 27, 29, 31};
    return _mm512_permutex2var_ps(first, (vbits)picks, second);
#elif SIMD_BYTES == 32
    return (vf32)_mm256_permute4x64_pd((vf64)_mm256_shuffle_ps(first, second, 0xd8), 0xd8);
#else
    return (vf32){first[0], first[2], second[1], second[3]};
#endif
}

/* A copy as its source lies in memory: rows of elements that are `step` apart. Rows of fewer than
 * LANES have a step of 1. */
struct copy {
    float *to;
    const float *from;
    int64_t to_stride, from_stride;
    int rows, columns, step;
    float scale;
};

static void copy_rows(struct copy copy) {
    int last = copy.columns - LANES;
    for (int row = 0; row < copy.rows; row++) {
        const float *from = copy.from + row * copy.from_stride;
        float *to = copy.to + row * copy.to_stride;
        if (last < 0) {
            vf32_store_part(to, vf32_load_part(from, copy.columns) * copy.scale, copy.columns);
            continue;
        }
        for (int at = 0; at < last; at += LANES)
            vf32_store(to + at, load_spaced(from + at * copy.step, copy.step) * copy.scale);
        vf32_store(to + last, load_spaced(from + last * copy.step, copy.step) * copy.scale);
    }
}

/* The square at `row` and `column` of the source. `rows` and `columns` are at most LANES. */
SIMD_INLINE void transpose_square(struct copy copy, int row, int column, int rows, int columns,
                                  int step) {
    const float *from = copy.from + row * copy.from_stride + column * step;
    float *to = copy.to + column * copy.to_stride + row;
    vf32 square[LANES];
    UNROLLED(i, LANES) {
        square[i] = i >= rows          ? (vf32){0}
                    : columns == LANES ? load_spaced(from + i * copy.from_stride, step)
                                       : vf32_load_part(from + i * copy.from_stride, columns);
    }
    vf32_transpose(square);
    UNROLLED(i, LANES) {
        if (i < columns && rows == LANES)
            vf32_store(to + i * copy.to_stride, square[i] * copy.scale);
        else if (i < columns)
            vf32_store_part(to + i * copy.to_stride, square[i] * copy.scale, rows);
    }
}

/* Only AVX-512 gets here with less than a square. */
static void transpose_rows(struct copy copy) {
    bool is_plain = copy.rows >= LANES && copy.columns >= LANES && copy.step == 1;
    for (int i = 0; i < copy.rows; i += LANES) {
        for (int j = 0; j < copy.columns; j += LANES) {
            int row = whole_vector_at(i, copy.rows), column = whole_vector_at(j, copy.columns);
            if (is_plain)
                transpose_square(copy, row, column, LANES, LANES, 1);
            else if (SIMD_BYTES < 64)
                transpose_square(copy, row, column, LANES, LANES, 2);
            else
                transpose_square(copy, row, column, (int)tile_min(copy.rows, LANES),
                                 (int)tile_min(copy.columns, LANES), copy.step);
        }
    }
}

/* The inner loop follows the shorter strides. */
static void copy_elements(struct view to, struct view from, int pixels, int channels, float scale) {
    bool by_pixel = to.pixel + from.pixel > to.channel + from.channel;
    int outer = by_pixel ? pixels : channels, inner = by_pixel ? channels : pixels;
    int64_t to_step = by_pixel ? to.channel : to.pixel,
            from_step = by_pixel ? from.channel : from.pixel;
    for (int i = 0; i < outer; i++) {
        float *target = to.data + i * (by_pixel ? to.pixel : to.channel);
        const float *source = from.data + i * (by_pixel ? from.pixel : from.channel);
#pragma GCC unroll 4
        for (int j = 0; j < inner; j++)
            target[j * to_step] = source[j * from_step] * scale;
    }
}

static struct view swapped(struct view view) {
    return (struct view){view.data, view.channel, view.pixel};
}

/* Copies by vectors along the source's channels, or returns false. A step of 2 is FlowNetC's. */
static bool copy_vectors(struct view to, struct view from, int pixels, int channels, float scale) {
    /* Only AVX-512 moves part of a vector faster than its elements one by one. */
    int least = SIMD_BYTES == 64 ? 2 : LANES;
    if (from.channel > 2 || channels < (from.channel == 1 ? least : LANES))
        return false;
    struct copy copy = {to.data,           from.data, to.channel == 1 ? to.pixel : to.channel,
                        from.pixel,        pixels,    channels,
                        (int)from.channel, scale};
    if (to.channel == 1)
        copy_rows(copy);
    else if (to.pixel == 1 && pixels >= least)
        transpose_rows(copy);
    else
        return false;
    return true;
}

void copy_view(struct view to, struct view from, int pixels, int channels, float scale) {
    if (!copy_vectors(to, from, pixels, channels, scale) &&
        !copy_vectors(swapped(to), swapped(from), channels, pixels, scale))
        copy_elements(to, from, pixels, channels, scale);
}

void copy_costs(const struct correlation_job *job, struct run shifts_y, struct run shifts_x,
                struct view costs, struct view packed, int pixels, bool is_store) {
    /* Whole rows of displacements follow each other, and so move as one. */
    bool is_whole = shifts_x.count == job->shape.shifts && job->shifts[ALONG_Y].step == 1;
    int rows = is_whole ? 1 : shifts_y.count,
        count = shifts_x.count * (is_whole ? shifts_y.count : 1);
    for (int row = 0; row < rows; row++) {
        int64_t shift_y = shifts_y.first + row * job->shifts[ALONG_Y].step;
        struct view outer = {
            costs.data + (shift_y * job->shape.shifts + shifts_x.first) * costs.channel,
            costs.pixel, costs.channel * (is_whole ? 1 : job->shifts[ALONG_X].step)};
        struct view inner = {packed.data + row * count * packed.channel, packed.pixel,
                             packed.channel};
        if (is_store)
            copy_view(outer, inner, pixels, count, job->scale);
        else
            copy_view(inner, outer, pixels, count, 1);
    }
}
