/* One pass of `resize` over bytes, in Pillow's integer arithmetic.
 *
 * A tap's weight is the same for all rows and channels. So vectors run along the channels if there
 * are many, as in the vertical pass, and otherwise across rows, which are transposed for that. */
#include "kernels/common/simd/transpose.h"
#include "kernels/common/stop.h"
#include "kernels/ops/zoom/cpu.h"

enum {

    POLLED_BYTES = 4096,
    HALF = 1 << (TAP_FIXED_BITS - 1)
};

struct pass {
    const gpud_call *call;
    const struct zoom_job *job;
    int64_t ring, thread_vectors; /* The vectors in a thread's ring, and in all its scratch. */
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

/* LANES rows, which are resampled together. */
struct rows {
    const uint8_t *from[LANES];
    uint8_t *to[LANES];
    int64_t from_length, to_length;
    int64_t readable; /* How far all of `from` may be read before the tensor ends. */
};

/* Makes a vector of each of SIMD_BYTES bytes from `at` on, with a lane for each row. */
static __attribute__((noinline)) void transpose_bytes(vu32 *to, const struct rows *rows,
                                                      int64_t at) {
    vf32 words[LANES];
    if (at + SIMD_BYTES <= rows->readable) {
        for (int r = 0; r < LANES; r++) {
            const uint8_t *from = rows->from[r] + at;
            words[r] = (vf32)vu8_load(from);
            /* The CPU follows fewer streams than there are rows. These are the next rows' bytes. */
            __builtin_prefetch((const void *)((uintptr_t)from + LANES * rows->from_length), 0, 2);
        }
    } else {
        vf32 parts[LANES]; /* Calls to memcpy would keep `words` out of registers. */
        for (int r = 0; r < LANES; r++)
            parts[r] = (vf32)vu8_load_part(rows->from[r] + at, rows->readable - at);
        for (int r = 0; r < LANES; r++)
            words[r] = parts[r];
    }
    vf32_transpose(words);
    for (int i = 0; i < LANES; i++) {
        for (int place = 0; place < 4; place++)
            to[4 * i + place] = byte_of((vu32)words[i], place);
    }
}

/* The reverse, for sums. */
static __attribute__((noinline)) void store_bytes(const struct rows *rows, const vu32 *sums,
                                                  int64_t at) {
    vf32 words[LANES];
    for (int i = 0; i < LANES; i++)
        words[i] = (vf32)words_of(sums + 4 * i);
    vf32_transpose(words);
    if (at + SIMD_BYTES <= rows->to_length) {
        for (int r = 0; r < LANES; r++)
            vu8_store(rows->to[r] + at, (vu8)words[r]);
    } else {
        for (int r = 0; r < LANES; r++)
            vu8_store_part(rows->to[r] + at, (vu8)words[r], rows->to_length - at);
    }
}

/* Makes `together` neighbouring channels of a pixel, whose first input is byte `at` of the rows. */
SIMD_INLINE void blend_columns(vu32 *to, const vu32 *ring, int64_t ring_length, int64_t at,
                               const struct zoom_tap *taps, int64_t width, int64_t channels,
                               int together) {
    vu32 sums[4] = {vu32_splat(HALF), vu32_splat(HALF), vu32_splat(HALF), vu32_splat(HALF)};
    size_t offset = (size_t)at * SIMD_BYTES, mask = (size_t)ring_length * SIMD_BYTES - 1;
    for (int64_t k = 0; k < width; k++, offset += (size_t)channels * SIMD_BYTES) {
        const vu32 *columns = (const vu32 *)((const char *)ring + (offset & mask));
        for (int c = 0; c < together; c++)
            sums[c] += columns[c] * (uint32_t)taps[k].fixed;
    }
    for (int c = 0; c < together; c++)
        to[c] = sums[c];
}

/* Each byte is transposed once, just before it is needed, into a ring that fits the L1 cache. Taps
 * that only pad the table read whatever is there, with a weight of 0. */
SIMD_INLINE void resample_rows(const struct pass *pass, const struct rows *rows, vu32 *ring,
                               struct stop_poll *poll, int64_t channels, int together) {
    const struct zoom_axis x = pass->job->axes[2];
    int64_t length = pass->ring, origin = x.taps->index * channels;
    int64_t transposed = 0, stored = 0, pending = 0;
    vu32 *sums = ring + length + 3;
    for (const struct zoom_tap *taps = x.taps; taps < x.taps + x.to * x.width; taps += x.width) {
        int64_t at = taps->index * channels - origin;
        int64_t needed = zoom_min(at + x.width * channels, rows->from_length - origin);
        for (transposed = zoom_max(transposed, at & -SIMD_BYTES); transposed < needed;
             transposed += SIMD_BYTES) {
            transpose_bytes(ring + (transposed & (length - 1)), rows, origin + transposed);
            /* A pixel that wraps around finds its last channels after the ring's end. */
            for (int c = 0; c < together - 1 && (transposed & (length - 1)) == 0; c++)
                ring[length + c] = ring[c];
            if (should_stop_after(poll, 4))
                return;
        }
        for (int64_t c = 0; c < channels; c += together)
            blend_columns(sums + pending + c, ring, length, at + c, taps, x.width, channels,
                          together);
        if ((pending += channels) >= SIMD_BYTES) {
            store_bytes(rows, sums, stored);
            stored += SIMD_BYTES, pending -= SIMD_BYTES;
            for (int64_t c = 0; c < channels - 1; c++)
                sums[c] = sums[SIMD_BYTES + c];
            if (should_stop_after(poll, 4))
                return;
        }
    }
    if (pending)
        store_bytes(rows, sums, stored);
}

/* Items are groups of LANES rows. The last group repeats the last row. */
static void blend_rows(void *context, int64_t begin, int64_t end, uint32_t thread) {
    const struct pass *pass = context;
    const struct zoom_job *job = pass->job;
    int64_t channels = job->channels, height = job->axes[1].to;
    vu32 *ring = pass->scratch + thread * pass->thread_vectors;
    struct rows rows = {.from_length = job->axes[2].from * channels,
                        .to_length = job->axes[2].to * channels};
    const uint8_t *input_end =
        (const uint8_t *)job->x + job->batch * job->axes[1].from * rows.from_length;
    struct stop_poll poll = {pass->call, 0};
    for (int64_t group = begin; group < end && !should_stop_after(&poll, 1); group++) {
        int64_t item = group * LANES / height, y = group * LANES % height;
        for (int r = 0; r < LANES; r++) {
            rows.from[r] = input_row(job, item, y);
            rows.to[r] = (uint8_t *)job->output + (item * height + y) * rows.to_length;
            if (y + 1 < height)
                y++;
            else if (item + 1 < job->batch)
                item++, y = 0;
        }
        rows.readable = input_end - rows.from[LANES - 1];
        if (channels == 3)
            resample_rows(pass, &rows, ring, &poll, 3, 3);
        else if (channels == 4)
            resample_rows(pass, &rows, ring, &poll, 4, 4);
        else
            resample_rows(pass, &rows, ring, &poll, channels, 1);
    }
}

gpud_status ISA_NAME(zoom_bytes)(gpud_call *call, const struct zoom_job *job) {
    const struct zoom_axis *x = &job->axes[2];
    int64_t channels = job->channels, rows = job->batch * job->axes[1].to;
    double products = 2 * (double)channels * (double)x->width;
    struct pass pass = {call, job, SIMD_BYTES};
    if (channels >= ZOOM_MANY_CHANNELS) {
        call->host->parallel(call, rows * x->to, zoom_grain(products), blend_pixels, &pass);
        return GPUD_OK;
    }
    while (pass.ring < x->width * channels + SIMD_BYTES)
        pass.ring *= 2;
    pass.thread_vectors = pass.ring + 3 + SIMD_BYTES + channels;
    size_t vectors = (size_t)pass.thread_vectors * call->threads;
    if (!(pass.scratch = call->host->scratch(call, vectors * SIMD_BYTES)))
        return GPUD_NO_MEMORY;
    call->host->parallel(call, zoom_pieces(rows, LANES),
                         zoom_grain(products * LANES * (double)x->to), blend_rows, &pass);
    return GPUD_OK;
}
