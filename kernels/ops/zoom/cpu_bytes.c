/* One pass of `resize` over bytes, in Pillow's integer arithmetic.
 *
 * A tap's weight is the same for all rows and channels. So vectors run along the channels if there
 * are many, as in the vertical pass, and otherwise across rows, which are transposed for that. */
#include "kernels/common/simd/transpose.h"
#include "kernels/common/stop.h"
#include "kernels/ops/zoom/cpu.h"

enum {
    TILE_VECTORS = (24 << 10) / SIMD_BYTES,
    POLLED_BYTES = 4096,
    HALF = 1 << (TAP_FIXED_BITS - 1)
};

struct pass {
    const gpud_call *call;
    const struct zoom_job *job;
    int64_t tile;                     /* Output pixels that are made from one transposed piece. */
    int64_t from_vectors, to_vectors; /* What a thread needs for one tile. */
    vu32 *scratch;
};

/* Byte `place` of each lane. */
SIMD_INLINE vu32 byte_of(vu32 words, int place) {
#if SIMD_BYTES > 16
    if (place == 1 || place == 2) {
        vi32 order = ((vi32_lane_numbers() & 3) * 4 + place) | ~0xff;
        return (vu32)SIMD_X86(shuffle_epi8)((vbits)words, (vbits)order);
    }
#endif
    return words >> 8 * place & 0xff;
}

/* The reverse, for four sums that started at HALF. */
SIMD_INLINE vu32 words_of(const vu32 *sums) {
#if SIMD_BYTES > 16
    vbits values[4];
    for (int place = 0; place < 4; place++)
        values[place] = (vbits)((vi32)sums[place] >> TAP_FIXED_BITS);
    /* Packing saturates, and leaves each 16 bytes as a 4 x 4 square to be transposed. */
    vbits bytes = SIMD_X86(packus_epi16)(SIMD_X86(packs_epi32)(values[0], values[1]),
                                         SIMD_X86(packs_epi32)(values[2], values[3]));
    vi32 order = (vi32_lane_numbers() & 3) * 0x01010101 + 0x0c080400;
    return (vu32)SIMD_X86(shuffle_epi8)(bytes, (vbits)order);
#else
    vu32 words = {0};
    for (int place = 0; place < 4; place++) {
        vi32 value = vi32_max((vi32)sums[place] >> TAP_FIXED_BITS, vi32_splat(0));
        words |= (vu32)vi32_min(value, vi32_splat(255)) << 8 * place;
    }
    return words;
#endif
}

static const uint8_t *input_row(const struct zoom_job *job, int64_t item, int64_t y) {
    const struct zoom_axis *rows = &job->axes[1];
    return (const uint8_t *)job->x +
           (item * rows->from + rows->skipped + y) * job->axes[2].from * job->channels;
}

/* Taps read neighbouring pixels. Those that only pad the table come last. */
static int64_t tap_count(const struct zoom_axis *axis, int64_t pixel) {
    int64_t count = axis->width;
    while (axis->taps[pixel * axis->width + count - 1].index < 0)
        count--;
    return count;
}

/* ---- Along the channels ---- */

SIMD_INLINE void blend_channels(uint8_t *to, const uint8_t *from, int64_t stride,
                                const struct zoom_tap *taps, int64_t count, int64_t bytes) {
    vu32 sums[4] = {vu32_splat(HALF), vu32_splat(HALF), vu32_splat(HALF), vu32_splat(HALF)};
    for (int64_t k = 0; k < count; k++) {
        const uint8_t *row = from + k * stride;
        vu32 words = (vu32)(bytes == SIMD_BYTES ? vu8_load(row) : vu8_load_part(row, bytes));
        for (int place = 0; place < 4; place++)
            sums[place] += byte_of(words, place) * (uint32_t)taps[k].fixed;
    }
    if (bytes == SIMD_BYTES)
        vu8_store(to, (vu8)words_of(sums));
    else
        vu8_store_part(to, (vu8)words_of(sums), bytes);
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
        int64_t row = i / x->to, count = tap_count(x, i % x->to);
        const struct zoom_tap *taps = x->taps + i % x->to * x->width;
        const uint8_t *from =
            input_row(job, row / job->axes[1].to, row % job->axes[1].to) + taps->index * channels;
        uint8_t *to = (uint8_t *)job->output + i * channels;
        if (channels < SIMD_BYTES)
            blend_channels(to, from, channels, taps, count, channels);
        for (int64_t at = 0; at < channels && channels >= SIMD_BYTES; at += POLLED_BYTES) {
            for (int64_t next = at, stop = zoom_min(at + POLLED_BYTES, channels); next < stop;
                 next += SIMD_BYTES) {
                int64_t first = zoom_min(next, channels - SIMD_BYTES);
                blend_channels(to + first, from + first, channels, taps, count, SIMD_BYTES);
            }
            if (at && should_stop_after(&poll, count * POLLED_BYTES / SIMD_BYTES))
                return;
        }
        if (should_stop_after(&poll, count * (1 + zoom_min(channels, POLLED_BYTES) / SIMD_BYTES)))
            return;
    }
}

/* ---- Across rows ---- */

/* Makes a vector of each byte from `begin` to at least `end` - 1, with a lane for each row. Rows
 * are `length` apart, and all may be read for `readable` bytes. */
static void transpose_bytes(vu32 *to, const uint8_t *const *rows, int64_t begin, int64_t end,
                            int64_t length, int64_t readable) {
    for (int64_t at = begin; at < end; at += SIMD_BYTES, to += SIMD_BYTES) {
        vf32 words[LANES];
        if (at + SIMD_BYTES <= readable) {
            for (int r = 0; r < LANES; r++) {
                words[r] = (vf32)vu8_load(rows[r] + at);
                /* The CPU follows fewer streams than there are rows. This is the next group's. */
                __builtin_prefetch((const void *)((uintptr_t)(rows[r] + at) + LANES * length), 0,
                                   2);
            }
        } else {
            vf32 parts[LANES]; /* Calls to memcpy would keep `words` out of registers. */
            for (int r = 0; r < LANES; r++)
                parts[r] = (vf32)vu8_load_part(rows[r] + at, readable - at);
            for (int r = 0; r < LANES; r++)
                words[r] = parts[r];
        }
        vf32_transpose(words);
        for (int i = 0; i < LANES; i++) {
            for (int place = 0; place < 4; place++)
                to[4 * i + place] = byte_of((vu32)words[i], place);
        }
    }
}

/* The reverse, for sums. What it writes past `end` is the next tile's to overwrite. */
static void store_bytes(uint8_t *const *rows, const vu32 *sums, int64_t begin, int64_t end,
                        int64_t length) {
    for (int64_t at = begin; at < end; at += SIMD_BYTES, sums += SIMD_BYTES) {
        vf32 words[LANES];
        for (int i = 0; i < LANES; i++)
            words[i] = (vf32)words_of(sums + 4 * i);
        vf32_transpose(words);
        if (at + SIMD_BYTES <= length) {
            for (int r = 0; r < LANES; r++)
                vu8_store(rows[r] + at, (vu8)words[r]);
        } else {
            for (int r = 0; r < LANES; r++)
                vu8_store_part(rows[r] + at, (vu8)words[r], length - at);
        }
    }
}

/* Makes `together` neighbouring channels of the pixels from `begin` to `end` - 1. */
SIMD_INLINE void blend_columns(vu32 *to, const vu32 *from, const struct zoom_axis *x,
                               int64_t channels, int64_t begin, int64_t end, int together) {
    int64_t width = x->width, origin = x->taps[begin * width].index;
    const struct zoom_tap *taps = x->taps + begin * width;
    for (int64_t i = begin; i < end; i++, taps += width, to += channels) {
        const vu32 *column = from + (taps->index - origin) * channels;
        vu32 sums[4] = {vu32_splat(HALF), vu32_splat(HALF), vu32_splat(HALF), vu32_splat(HALF)};
        for (int64_t k = 0; k < width; k++, column += channels) {
            for (int c = 0; c < together; c++)
                sums[c] += column[c] * (uint32_t)taps[k].fixed;
        }
        for (int c = 0; c < together; c++)
            to[c] = sums[c];
    }
}

/* Items are groups of LANES rows. The last group repeats the last row. */
static void blend_rows(void *context, int64_t begin, int64_t end, uint32_t thread) {
    const struct pass *pass = context;
    const struct zoom_job *job = pass->job;
    const struct zoom_axis *x = &job->axes[2];
    int64_t channels = job->channels, height = job->axes[1].to;
    vu32 *columns = pass->scratch + thread * (pass->from_vectors + pass->to_vectors);
    vu32 *sums = columns + pass->from_vectors;
    int64_t length = x->from * channels;
    const uint8_t *input_end = (const uint8_t *)job->x + job->batch * job->axes[1].from * length;
    struct stop_poll poll = {pass->call, 0};
    for (int64_t group = begin; group < end; group++) {
        const uint8_t *from[LANES];
        uint8_t *to[LANES];
        int64_t item = group * LANES / height, y = group * LANES % height;
        for (int r = 0; r < LANES; r++) {
            from[r] = input_row(job, item, y);
            to[r] = (uint8_t *)job->output + (item * height + y) * x->to * channels;
            if (y + 1 < height)
                y++;
            else if (item + 1 < job->batch)
                item++, y = 0;
        }
        for (int64_t first = 0; first < x->to; first += pass->tile) {
            int64_t last = zoom_min(first + pass->tile, x->to);
            int64_t left = zoom_index(x, first, 0);
            int64_t right = zoom_min(zoom_index(x, last - 1, 0) + x->width, x->from);
            transpose_bytes(columns, from, left * channels, right * channels, length,
                            input_end - from[LANES - 1]);
            if (channels == 3)
                blend_columns(sums, columns, x, 3, first, last, 3);
            else if (channels == 4)
                blend_columns(sums, columns, x, 4, first, last, 4);
            for (int64_t c = 0; c < channels && channels != 3 && channels != 4; c++)
                blend_columns(sums + c, columns + c, x, channels, first, last, 1);
            store_bytes(to, sums, first * channels, last * channels, x->to * channels);
            if (should_stop_after(&poll, (right - left + last - first) * channels))
                return;
        }
    }
}

gpud_status ISA_NAME(zoom_bytes)(gpud_call *call, const struct zoom_job *job) {
    const struct zoom_axis *x = &job->axes[2];
    int64_t channels = job->channels, rows = job->batch * job->axes[1].to;
    double products = 2 * (double)channels * (double)x->width;
    struct pass pass = {call, job};
    if (channels >= ZOOM_MANY_CHANNELS) {
        call->host->parallel(call, rows * x->to, zoom_grain(products), blend_pixels, &pass);
        return GPUD_OK;
    }

    /* A tile should fit the L1 cache. But its last taps' inputs are transposed again for the next
     * tile, so it has at least 8 pixels. */
    int64_t span = zoom_index(x, x->to - 1, 0) - zoom_index(x, 0, 0) + 1;
    pass.tile = TILE_VECTORS / channels * x->to / (span + x->to);
    int64_t stored = zoom_max(pass.tile * channels + SIMD_BYTES / 2, SIMD_BYTES) / SIMD_BYTES;
    pass.tile = zoom_max(stored * SIMD_BYTES / channels, 8); /* Its stores are nearly full. */
    for (int64_t first = 0; first < x->to; first += pass.tile) {
        int64_t last = zoom_min(first + pass.tile, x->to);
        span = zoom_index(x, last - 1, 0) + x->width - zoom_index(x, first, 0);
        pass.from_vectors = zoom_max(pass.from_vectors, span * channels + SIMD_BYTES);
    }
    pass.to_vectors = pass.tile * channels + SIMD_BYTES;
    size_t vectors = (size_t)(pass.from_vectors + pass.to_vectors) * call->threads;
    if (!(pass.scratch = call->host->scratch(call, vectors * SIMD_BYTES)))
        return GPUD_NO_MEMORY;
    call->host->parallel(call, zoom_pieces(rows, LANES),
                         zoom_grain(products * LANES * (double)x->to), blend_rows, &pass);
    return GPUD_OK;
}
