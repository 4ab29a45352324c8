/* One pass of `resize` over bytes, in Pillow's integer arithmetic.
 *
 * A tap's weight is the same for all rows and channels. So vectors run along the channels if there
 * are many, as in the vertical pass, and otherwise across rows, which are transposed for that. A
 * lane holds two neighbouring pixels in 16 bits each, which one instruction weighs and adds. A
 * weight has more bits than that, so its high and low parts are summed apart. */
#include "kernels/common/simd/transpose.h"
#include "kernels/common/stop.h"
#include "kernels/ops/zoom/byte_vectors.h"
#include "kernels/ops/zoom/cpu.h"

enum {
    LOW_BITS = 8,
    HALF = 1 << (TAP_FIXED_BITS - 1),
    POLLED_BYTES = 4096,
    BUFFER_VECTORS = (12 << 10) / SIMD_BYTES
};

/* The weights of two neighbouring pixels, in 16 bits each. */
struct pair_weights {
    uint32_t high, low;
};

/* The pairs that an output pixel reads. `first` counts pairs from the row's start. */
struct pair_range {
    uint32_t first, count;
};

struct pass {
    const gpud_call *call;
    const struct zoom_job *job;
    int64_t pairs;                /* The most that an output pixel reads. */
    struct pair_range *ranges;    /* For each output pixel. */
    struct pair_weights *weights; /* [outputs, pairs]. */
    int64_t capacity;             /* The vectors in a thread's buffer. */
    vu32 *scratch;
};

SIMD_INLINE vu32 joined(vu32 high, vu32 low) {
    return (vu32)((vi32)((high << LOW_BITS) + low) >> TAP_FIXED_BITS);
}

static const uint8_t *input_row(const struct zoom_job *job, int64_t item, int64_t y) {
    const struct zoom_axis *rows = &job->axes[1];
    return (const uint8_t *)job->x +
           (item * rows->from + rows->skipped + y) * job->axes[2].from * job->channels;
}

/* Taps read neighbouring pixels. Those that only pad the table come last. */
static int64_t tap_count(const struct zoom_axis *axis, int64_t pixel) {
    int64_t count = axis->width;
    while (zoom_index(axis, pixel, count - 1) < 0)
        count--;
    return count;
}

/* ---- Along the channels ---- */

/* `last` is the offset of the last pixel that has a weight, which is in the last of the `pairs`. */
SIMD_INLINE void blend_channels(uint8_t *to, const uint8_t *from, int64_t stride, int64_t last,
                                const struct pair_weights *weights, int64_t pairs, int64_t bytes) {
    vu32 high[4] = {0}, half = vu32_splat(HALF), low[4] = {half, half, half, half};
    for (int64_t k = 0; k < pairs; k++, weights++) {
        const uint8_t *first = from + 2 * k * stride;
        const uint8_t *second = k + 1 < pairs ? first + stride : from + last;
        vu8 a = bytes == SIMD_BYTES ? vu8_load(first) : vu8_load_part(first, bytes);
        vu8 b = bytes == SIMD_BYTES ? vu8_load(second) : vu8_load_part(second, bytes);
        for (int i = 0; i < 4; i++) {
            vu32 pixels = (vu32)interleaved(interleaved(a, b, i / 2), (vu8){0}, i % 2);
            high[i] += weigh_pairs(pixels, weights->high);
            low[i] += weigh_pairs(pixels, weights->low);
        }
    }
    for (int i = 0; i < 4; i++)
        high[i] = joined(high[i], low[i]);
    if (bytes == SIMD_BYTES)
        vu8_store(to, packed(high));
    else
        vu8_store_part(to, packed(high), bytes);
}

/* Makes the channels from `at` to `stop` - 1 of one pixel. The last vector may overlap others. */
SIMD_INLINE void blend_run(uint8_t *restrict to, const uint8_t *from, int64_t channels,
                           int64_t last, const struct pair_weights *weights, int64_t pairs,
                           int64_t at, int64_t stop) {
    for (; at < stop; at += SIMD_BYTES) {
        int64_t first = zoom_min(at, channels - SIMD_BYTES);
        blend_channels(to + first, from + first, channels, last, weights, pairs, SIMD_BYTES);
    }
}

/* Items are pixels of the output. */
static void blend_pixels(void *context, int64_t begin, int64_t end, uint32_t thread) {
    (void)thread;
    const struct pass *pass = context;
    const struct zoom_job *job = pass->job;
    const struct zoom_axis *x = &job->axes[2];
    int64_t channels = job->channels;
    struct stop_poll poll = {pass->call, 0};
    for (int64_t i = begin; i < end; i++) {
        int64_t row = i / x->to, pixel = i % x->to, count = tap_count(x, pixel);
        const struct pair_weights *weights = pass->weights + pixel * pass->pairs;
        const uint8_t *from = input_row(job, row / job->axes[1].to, row % job->axes[1].to) +
                              zoom_index(x, pixel, 0) * channels;
        uint8_t *to = (uint8_t *)job->output + i * channels;
        int64_t last = (count - 1) * channels, pairs = (count + 1) / 2;
        for (int64_t at = 0; at < channels; at += POLLED_BYTES) {
            int64_t stop = zoom_min(at + POLLED_BYTES, channels);
            if (should_stop_after(&poll, count * (1 + (stop - at) / SIMD_BYTES)))
                return;
            if (channels < SIMD_BYTES)
                blend_channels(to, from, channels, last, weights, pairs, channels);
            else if (pairs == 1)
                blend_run(to, from, channels, last, weights, 1, at, stop);
            else if (pairs == 2)
                blend_run(to, from, channels, last, weights, 2, at, stop);
            else
                blend_run(to, from, channels, last, weights, pairs, at, stop);
        }
    }
}

/* ---- Across rows ---- */

/* Runs `statement` with CHANNELS as a constant from 1 to 4. */
#define WITH_CHANNELS(channels, statement) \
    do {                                   \
        if ((channels) == 1) {             \
            enum { CHANNELS = 1 };         \
            statement;                     \
        } else if ((channels) == 2) {      \
            enum { CHANNELS = 2 };         \
            statement;                     \
        } else if ((channels) == 3) {      \
            enum { CHANNELS = 3 };         \
            statement;                     \
        } else {                           \
            enum { CHANNELS = 4 };         \
            statement;                     \
        }                                  \
    } while (0)

/* LANES neighbouring rows, which are resampled together. */
struct rows {
    const uint8_t *from;
    uint8_t *to;
    int64_t from_length, to_length;
    int64_t readable; /* How far the last may be read before the tensor ends. */
};

/* The bytes of a row that one step of transposing takes: whole quads of pixels, within 16 bytes. */
SIMD_INLINE int step_bytes(int channels) {
    return channels == 3 ? 12 : 16;
}

/* Makes a vector for each channel of each pair of pixels, with a lane for each row. */
SIMD_INLINE void transpose_step(vu32 *to, const uint8_t *from, int64_t stride, int channels) {
    /* A word takes one channel of a quad, in the order 0, 2, 1, 3. */
    vi32 word = vi32_lane_numbers() & 3;
    vi32 order = (word / channels * 4 * channels + word % channels) * 0x01010101;
    order = (order + channels * 0x03010200) & 0x0f0f0f0f;
    vf32 words[4];
    for (int r = 0; r < 4; r++)
        words[r] = (vf32)shuffled(load_blocks(from + r * stride, stride), (vu8)order);
    vf32_transpose_blocks(words);
    for (int i = 0; i < step_bytes(channels) / 4; i++) {
        vu32 *quad = to + i / channels * 2 * channels + i % channels;
        quad[0] = (vu32)words[i] & 0x00ff00ff;
        quad[channels] = (vu32)((vu16)words[i] >> 8);
    }
}

/* Transposes the rows from byte `at` to `end`, in whole steps. Returns where it stopped. */
SIMD_INLINE int64_t transpose_pairs(vu32 *to, const struct rows *rows, int64_t at, int64_t end,
                                    int channels) {
    int64_t stride = rows->from_length, step = step_bytes(channels);
    const uint8_t *from = rows->from;
    for (int64_t stop = zoom_min(end, rows->readable - 15); at < stop; at += step, to += step / 2)
        transpose_step(to, from + at, stride, channels);
    for (; at < end; at += step, to += step / 2) {
        uint8_t copies[LANES][16] = {0};
        for (int r = 0; r < LANES; r++)
            memcpy(copies[r], from + r * stride + at, (size_t)zoom_min(16, stride - at));
        transpose_step(to, (const uint8_t *)copies, 16, channels);
    }
    return at;
}

/* Stores SIMD_BYTES bytes of each row, or those that are left, given a vector for each. */
static NOINLINE void store_bytes(const struct rows *rows, const vu32 *values, int64_t at) {
    vi32 order = (vi32_lane_numbers() & 3) * 0x01010101 + 0x0c080400;
    vf32 words[LANES];
    for (int i = 0; i < LANES; i++)
        words[i] = (vf32)shuffled(packed(values + 4 * i), (vu8)order);
    vf32_transpose(words);
    uint8_t *to = rows->to + at;
    int64_t stride = rows->to_length;
    if (at + SIMD_BYTES <= stride) {
        for (int r = 0; r < LANES; r++)
            vu8_store(to + r * stride, (vu8)words[r]);
    } else {
        for (int r = 0; r < LANES; r++)
            vu8_store_part(to + r * stride, (vu8)words[r], stride - at);
    }
}

/* Makes `count` pixels. `columns` starts at pair `origin`.
 *
 * The CPU follows fewer streams than there are rows. These sums wait for no memory, so meanwhile
 * they fetch the next LANES rows, from the address `next` on, at the pace that they use these. */
SIMD_INLINE void blend_columns(vu32 *to, const vu32 *columns, int64_t origin,
                               const struct pass *pass, int64_t pixel, int64_t count,
                               uintptr_t next, int channels) {
    const struct pair_range *range = pass->ranges + pixel, *end = range + count;
    int64_t stride = pass->pairs;
    const struct pair_weights *weights = pass->weights + pixel * stride;
    uintptr_t pair_bytes = (uintptr_t)channels * 2 * LANES,
              fetched = next + range->first * pair_bytes;
    for (; range < end; range++, weights += stride, to += channels) {
        const vu32 *pair = columns + (range->first - origin) * channels;
        for (; fetched < next + (range->first + range->count) * pair_bytes; fetched += 64)
            __builtin_prefetch((const void *)fetched, 0, 2);
        vu32 high[4], low[4];
        for (int c = 0; c < channels; c++) {
            high[c] = weigh_pairs(pair[c], weights->high);
            low[c] = weigh_pairs(pair[c], weights->low) + HALF;
        }
        for (const struct pair_weights *each = weights + 1; each < weights + range->count; each++) {
            pair += channels;
            for (int c = 0; c < channels; c++) {
                vu32 pixels = pair[c];
                high[c] += weigh_pairs(pixels, each->high);
                low[c] += weigh_pairs(pixels, each->low);
            }
        }
        for (int c = 0; c < channels; c++)
            to[c] = joined(high[c], low[c]);
    }
}

static NOINLINE void blend_piece(vu32 *to, const vu32 *columns, int64_t origin,
                                 const struct pass *pass, int64_t pixel, int64_t count,
                                 uintptr_t next) {
    WITH_CHANNELS(pass->job->channels,
                  blend_columns(to, columns, origin, pass, pixel, count, next, CHANNELS));
}

static NOINLINE int64_t transpose_piece(vu32 *to, const struct rows *rows, int64_t at, int64_t end,
                                        int64_t channels) {
    WITH_CHANNELS(channels, at = transpose_pairs(to, rows, at, end, CHANNELS));
    return at;
}

/* The rows are transposed a piece at a time, into a buffer that fits the L1 cache. It holds the
 * pairs from `origin` to `filled` - 1. */
static void resample_rows(const struct pass *pass, const struct rows *rows, vu32 *buffer,
                          struct stop_poll *poll) {
    const struct pair_range *ranges = pass->ranges;
    int64_t channels = pass->job->channels, pixels = pass->job->axes[2].to;
    int64_t buffer_pairs = pass->capacity / channels, last = ranges[pixels - 1].first + pass->pairs;
    int64_t origin = 0, filled = 0, stored = 0, pending = 0, batch = SIMD_BYTES / channels + 1;
    vu32 *values = buffer + pass->capacity + 16;
    uintptr_t next = (uintptr_t)rows->from + LANES * rows->from_length;
    for (int64_t pixel = 0, count; pixel < pixels; pixel += count) {
        int64_t first = ranges[pixel].first;
        if (first + ranges[pixel].count > filled) {
            for (int64_t i = 0; i < (filled - first) * channels; i++)
                buffer[i] = buffer[i + (first - origin) * channels];
            origin = first, filled = zoom_max(filled, first);
            int64_t end =
                zoom_min(2 * channels * zoom_min(origin + buffer_pairs, last), rows->from_length);
            filled = transpose_piece(buffer + (filled - origin) * channels, rows,
                                     2 * channels * filled, end, channels) /
                     (2 * channels);
        }
        count = zoom_min(batch, pixels - pixel);
        while (count > 1 &&
               ranges[pixel + count - 1].first + ranges[pixel + count - 1].count > filled)
            count--;
        blend_piece(values + pending, buffer, origin, pass, pixel, count, next);
        for (pending += count * channels; pending >= SIMD_BYTES; stored += SIMD_BYTES) {
            store_bytes(rows, values, stored);
            pending -= SIMD_BYTES;
            for (int64_t i = 0; i < pending; i++)
                values[i] = values[SIMD_BYTES + i];
        }
        batch = (uint32_t)(SIMD_BYTES - pending + channels - 1) / (uint32_t)channels;
        if (should_stop_after(poll, count * pass->pairs))
            return;
    }
    if (pending)
        store_bytes(rows, values, stored);
}

/* Items are groups of LANES rows. The rows that an image has left over go with its last group, in
 * one more that overlaps it. */
static void blend_rows(void *context, int64_t begin, int64_t end, uint32_t thread) {
    const struct pass *pass = context;
    const struct zoom_job *job = pass->job;
    int64_t channels = job->channels, height = job->axes[1].to, groups = height / LANES;
    vu32 *buffer = pass->scratch + thread * (pass->capacity + 32 + SIMD_BYTES);
    struct rows rows = {.from_length = job->axes[2].from * channels,
                        .to_length = job->axes[2].to * channels};
    const uint8_t *input_end =
        (const uint8_t *)job->x + job->batch * job->axes[1].from * rows.from_length;
    struct stop_poll poll = {pass->call, 0};
    for (int64_t i = begin; i < end && !should_stop_after(&poll, 1); i++) {
        int64_t item = i / groups, first = i % groups * LANES;
        int64_t stop = first + 2 * LANES > height ? height : first + LANES;
        for (; first < stop; first += LANES) {
            int64_t y = zoom_min(first, height - LANES);
            rows.from = input_row(job, item, y);
            rows.to = (uint8_t *)job->output + (item * height + y) * rows.to_length;
            rows.readable = input_end - (rows.from + (LANES - 1) * rows.from_length);
            resample_rows(pass, &rows, buffer, &poll);
        }
    }
}

/* Across rows, pairs start at even pixels. Along the channels, they start at the first tap. */
static gpud_status pair_up(gpud_call *call, struct pass *pass, bool is_across_rows) {
    const struct zoom_axis *x = &pass->job->axes[2];
    pass->pairs = (x->width + 1 + is_across_rows) / 2;
    size_t bytes = (size_t)(x->to * pass->pairs) * sizeof(struct pair_weights);
    pass->weights = call->host->scratch(call, bytes);
    pass->ranges = call->host->scratch(call, (size_t)x->to * sizeof(struct pair_range));
    if (!pass->weights || !pass->ranges)
        return GPUD_NO_MEMORY;
    struct stop_poll poll = {call, 0};
    for (int64_t i = 0; i < x->to && !should_stop_after(&poll, x->width); i++) {
        const struct zoom_tap *taps = x->taps + i * x->width;
        uint32_t first = (uint32_t)taps->index, count = (uint32_t)tap_count(x, i);
        pass->ranges[i] = (struct pair_range){first / 2, (first % 2 + count + 1) / 2};
        for (int64_t pair = 0, k = -(is_across_rows & taps->index); pair < pass->pairs;
             pair++, k += 2) {
            uint32_t a = k >= 0 && k < x->width ? (uint32_t)taps[k].fixed : 0;
            uint32_t b = k + 1 < x->width ? (uint32_t)taps[k + 1].fixed : 0,
                     mask = (1 << LOW_BITS) - 1;
            pass->weights[i * pass->pairs + pair] =
                (struct pair_weights){(a >> LOW_BITS & 0xffff) | (b >> LOW_BITS & 0xffff) << 16,
                                      (a & mask) | (b & mask) << 16};
        }
    }
    return should_stop(call) ? GPUD_CANCELLED : GPUD_OK;
}

gpud_status ISA_NAME(zoom_bytes)(gpud_call *call, const struct zoom_job *job) {
    const struct zoom_axis *x = &job->axes[2];
    int64_t channels = job->channels, height = job->axes[1].to;
    double products = 2 * (double)channels * (double)x->width;
    struct pass pass = {call, job};
    gpud_status status = pair_up(call, &pass, channels <= 4);
    if (status)
        return status;
    if (channels > 4) {
        call->host->parallel(call, job->batch * height * x->to, zoom_grain(products), blend_pixels,
                             &pass);
        return GPUD_OK;
    }
    pass.capacity = zoom_max(BUFFER_VECTORS, 2 * pass.pairs * channels);
    size_t vectors = (size_t)(pass.capacity + 32 + SIMD_BYTES) * call->threads;
    if (!(pass.scratch = call->host->scratch(call, vectors * SIMD_BYTES)))
        return GPUD_NO_MEMORY;
    call->host->parallel(call, job->batch * (height / LANES),
                         zoom_grain(products * LANES * (double)x->to), blend_rows, &pass);
    return GPUD_OK;
}
