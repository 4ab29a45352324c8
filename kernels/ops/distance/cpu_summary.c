/* The pass over the input, which sums up each column of each band. */
#include "kernels/common/simd/simd.h"
#include "kernels/ops/distance/bands.h"

enum { PIXELS_PER_TASK = 1 << 19, LINES_PER_CARRY = 64 };

struct job {
    const struct distance_view *view;
    const uint8_t *images, *end;
    int64_t bands, carries; /* For each image. */
    struct summaries summaries;
};

SIMD_INLINE void mark_vector(const uint8_t *pixels, int64_t row_stride, int64_t rows,
                             int64_t readable, uint16_t *restrict zeros) {
    vu8 halves[2] = {{0}, {0}};
#pragma GCC unroll 16
    for (int row = 0; row < BAND_ROWS; row++) {
        if (row < rows) {
            const uint8_t *from = pixels + row * row_stride;
            vu8 some = readable == SIMD_BYTES ? vu8_load(from) : vu8_load_part(from, readable);
            halves[row / 8] |= (vu8)(some == 0) & (uint8_t)(1 << row % 8);
        }
    }
    uint8_t bytes[2][SIMD_BYTES];
    memcpy(bytes, halves, sizeof bytes);
    for (int line = 0; line < SIMD_BYTES; line++)
        zeros[line] = (uint16_t)(bytes[0][line] | bytes[1][line] << 8);
}

/* For `count` lines that are neighbours in memory. It may read others, up to the tensor's end. */
SIMD_INLINE void mark_lines(const struct job *job, const uint8_t *pixels, int64_t rows,
                            int64_t count, uint16_t *zeros) {
    int64_t row_stride = job->view->row_stride, line = 0;
    for (; line + SIMD_BYTES <= count; line += SIMD_BYTES)
        mark_vector(pixels + line, row_stride, rows, SIMD_BYTES, zeros + line);
    if (line == count)
        return;
    uint16_t last[SIMD_BYTES];
    if (job->end - (pixels + line + (rows - 1) * row_stride) >= SIMD_BYTES)
        mark_vector(pixels + line, row_stride, rows, SIMD_BYTES, last);
    else
        mark_vector(pixels + line, row_stride, rows, count - line, last);
    memcpy(zeros + line, last, (count - line) * sizeof *last);
}

/* For a whole band of a line whose rows are neighbours in memory. */
SIMD_INLINE uint16_t mark_run(const uint8_t *pixels) {
    const uint64_t low_bits = 0x7f7f7f7f7f7f7f7f;
    uint64_t words[2];
    memcpy(words, pixels, sizeof words);
    for (int i = 0; i < 2; i++) {
        uint64_t is_zero = ~(((words[i] & low_bits) + low_bits) | words[i] | low_bits) >> 7;
        words[i] = is_zero * 0x0102040810204080 >> 56; /* Gathers a bit from each byte. */
    }
    return (uint16_t)(words[0] | words[1] << 8);
}

static void mark_bands(void *context, int64_t begin, int64_t end, uint32_t thread) {
    (void)thread;
    const struct job *job = context;
    const struct distance_view *view = job->view;
    int64_t run = view->column_stride == view->channels ? view->lines : view->channels;
    for (int64_t item = begin; item < end; item++) {
        int64_t top = item % job->bands * BAND_ROWS, rows = lesser(BAND_ROWS, view->rows - top);
        const uint8_t *pixels =
            job->images + item / job->bands * view->image_stride + top * view->row_stride;
        uint16_t *zeros = job->summaries.zeros + item * view->lines;
        for (int64_t line = 0, at = 0; line < view->lines; line += run, at += view->column_stride) {
            if (view->row_stride == 1 && rows == BAND_ROWS)
                zeros[line] = mark_run(pixels + at);
            else
                mark_lines(job, pixels + at, rows, run, zeros + line);
        }
    }
}

/* By way of a float's exponent, since few instruction sets count bits in vectors. */
SIMD_INLINE int32_t highest_bit(int32_t bits) {
    float value = (float)bits;
    memcpy(&bits, &value, sizeof bits);
    return (bits >> 23) - 127;
}

/* Takes the distances to a zero from one side of a band to its other side. */
SIMD_INLINE void cross_band(const uint16_t *restrict zeros, const int32_t *restrict from,
                            int32_t *restrict to, int64_t count, bool downward) {
    for (int64_t line = 0; line < count; line++) {
        int32_t bits = zeros[line], is_clear = -(bits == 0);
        int32_t inside = downward ? BAND_ROWS - highest_bit(bits) : highest_bit(bits & -bits) + 1;
        int32_t beyond = from[line] < NO_ZERO - BAND_ROWS ? from[line] + BAND_ROWS : NO_ZERO;
        to[line] = (beyond & is_clear) | (inside & ~is_clear);
    }
}

static void carry_lines(const struct job *job, int64_t first, int64_t count) {
    const uint16_t *zeros = job->summaries.zeros;
    int32_t *above = job->summaries.above, *below = job->summaries.below;
    int64_t lines = job->view->lines, last = first + (job->bands - 1) * lines;
    for (int64_t line = 0; line < count; line++)
        above[first + line] = below[last + line] = NO_ZERO;
    for (int64_t at = first; at < last; at += lines)
        cross_band(zeros + at, above + at, above + at + lines, count, true);
    for (int64_t at = last; at > first; at -= lines)
        cross_band(zeros + at, below + at, below + at - lines, count, false);
}

static void carry(void *context, int64_t begin, int64_t end, uint32_t thread) {
    (void)thread;
    const struct job *job = context;
    int64_t lines = job->view->lines;
    while (begin < end) {
        int64_t image = begin / job->carries, part = begin % job->carries;
        int64_t parts = lesser(end - begin, job->carries - part), line = part * LINES_PER_CARRY;
        carry_lines(job, image * job->bands * lines + line,
                    lesser(parts * LINES_PER_CARRY, lines - line));
        begin += parts;
    }
}

gpud_status distance_summarize(gpud_call *call, const struct distance_view *view,
                               struct summaries *summaries) {
    const uint8_t *images = call->inputs[0].data;
    struct job job = {view, images, images + view->images * view->image_stride,
                      divide_up(view->rows, BAND_ROWS), divide_up(view->lines, LINES_PER_CARRY)};
    int64_t count = view->images * job.bands * view->lines;
    int32_t *memory = call->host->scratch(call, count * (2 * sizeof(int32_t) + sizeof(uint16_t)));
    if (!memory)
        return GPUD_NO_MEMORY;
    *summaries = job.summaries =
        (struct summaries){(uint16_t *)(memory + 2 * count), memory, memory + count};

    /* A few lines take as long as a vector of them. */
    int64_t band_pixels = BAND_ROWS * (view->lines + SIMD_BYTES);
    call->host->parallel(call, view->images * job.bands, divide_up(PIXELS_PER_TASK, band_pixels),
                         mark_bands, &job);
    call->host->parallel(call, view->images * job.carries,
                         divide_up(2 * PIXELS_PER_TASK, job.bands * BAND_ROWS * LINES_PER_CARRY),
                         carry, &job);
    return GPUD_OK;
}
