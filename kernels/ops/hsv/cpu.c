/* One pass, with the pixels left interleaved. A lane's output mixes its own channel with the next
 * and the previous one of its pixel, counted cyclically. Those lie one element away or else two the
 * other way, so each comes from a choice between two shifted vectors.
 *
 * A step is three vectors, after which the pattern of channels repeats. A vector's "phase" is the
 * channel of its first lane. */
#include "kernels/common/simd/narrow.h"
#include "kernels/ops/hsv/bytes.h"
#include "kernels/ops/hsv/hsv.h"

#if SIMD_BYTES > 16
#include "kernels/ops/hsv/planar.h"
#endif

enum {
    STEP_BYTES = 3 * SIMD_BYTES,
    MARGIN_BYTES = SIMD_BYTES, /* How far a step reads on either side of itself. */
    LINE_BYTES = 64,
    PREFETCH_BYTES = 4096, /* The hardware's own prefetching stops at each page. */
    GRAIN_BYTES = 512 << 10,
    STREAM_BYTES = 8 << 20 /* An output of this size would leave the caches before it is used. */
};

enum { OWN, NEXT, PREVIOUS };

/* By phase. */
struct pattern {
    vu8 is_red[3], is_blue[3]; /* Masks over the elements, as they are stored. */
    union {
        vf32 f32[3][3];
        vf64 f64[3][3];
    } weights; /* Then by OWN, NEXT and PREVIOUS. */
};

/* The three inputs of the window's middle vector, whose elements have `size` bytes. */
SIMD_INLINE void pick_channels(const struct pattern *pattern, int phase, struct window window,
                               int size, vu8 channels[3]) {
    channels[OWN] = window.middle;
    channels[NEXT] = select_bytes(pattern->is_blue[phase], window_shifted(window, -2 * size),
                                  window_shifted(window, size));
    channels[PREVIOUS] = select_bytes(pattern->is_red[phase], window_shifted(window, 2 * size),
                                      window_shifted(window, -size));
}

/* A prefetch is only a hint, so it may point past the tensor. */
SIMD_INLINE void prefetch(const uint8_t *at) {
    __builtin_prefetch((const void *)((uintptr_t)at + PREFETCH_BYTES));
}

SIMD_INLINE struct window advance(struct window window) {
    const uint8_t *at = window.at + SIMD_BYTES;
    prefetch(at);
    return (struct window){at, window.middle, window.after, vu8_load(at + SIMD_BYTES)};
}

SIMD_INLINE vf32 mix_floats(const vf32 weights[3], vf32 own, vf32 next, vf32 previous) {
    return vf32_fma(weights[PREVIOUS], previous, vf32_fma(weights[NEXT], next, weights[OWN] * own));
}

SIMD_INLINE vu8 mix_f16(const struct pattern *pattern, int phase, const vu8 channels[3]) {
    vf32 mixed[2];
    UNROLLED(i, 2) {
        mixed[i] = mix_floats(pattern->weights.f32[(phase + i * LANES) % 3],
                              widen_halves(channels[OWN], i), widen_halves(channels[NEXT], i),
                              widen_halves(channels[PREVIOUS], i));
    }
    return narrow_halves(mixed);
}

/* For u16 and bf16, the even elements are mixed as one vector and the odd ones as another. */
SIMD_INLINE vu8 mix_pairs(const struct pattern *pattern, int phase, const vu8 channels[3],
                          gpud_dtype dtype) {
    vf32 mixed[2];
    UNROLLED(i, 2) {
        mixed[i] = mix_floats(pattern->weights.f32[(phase + i) % 3],
                              vf32_from_16((vi32)channels[OWN], i, dtype),
                              vf32_from_16((vi32)channels[NEXT], i, dtype),
                              vf32_from_16((vi32)channels[PREVIOUS], i, dtype));
        if (dtype == GPUD_U16)
            mixed[i] = vf32_min(vf32_max(mixed[i], vf32_splat(0)), vf32_splat(UINT16_MAX));
    }
    return (vu8)vf32_interleave_16(mixed[0], mixed[1], dtype);
}

SIMD_INLINE vu8 mix_u16(const struct pattern *pattern, int phase, const vu8 channels[3]) {
    return mix_pairs(pattern, phase, channels, GPUD_U16);
}

SIMD_INLINE vu8 mix_bf16(const struct pattern *pattern, int phase, const vu8 channels[3]) {
    return mix_pairs(pattern, phase, channels, GPUD_BF16);
}

SIMD_INLINE vu8 mix_f32(const struct pattern *pattern, int phase, const vu8 channels[3]) {
    return (vu8)mix_floats(pattern->weights.f32[phase], (vf32)channels[OWN], (vf32)channels[NEXT],
                           (vf32)channels[PREVIOUS]);
}

SIMD_INLINE vu8 mix_f64(const struct pattern *pattern, int phase, const vu8 channels[3]) {
    const vf64 *weights = pattern->weights.f64[phase];
    vf64 sum = vf64_fma(weights[NEXT], (vf64)channels[NEXT], weights[OWN] * (vf64)channels[OWN]);
    return (vu8)vf64_fma(weights[PREVIOUS], (vf64)channels[PREVIOUS], sum);
}

SIMD_INLINE void store_step(uint8_t *to, const vi32 vectors[3], bool streams) {
    if (streams) {
        UNROLLED(i, 3) {
            vbits_stream(to + i * SIMD_BYTES, (vbits)vectors[i]);
        }
    } else {
        UNROLLED(i, 3) {
            vu8_store(to + i * SIMD_BYTES, (vu8)vectors[i]);
        }
    }
}

/* `bytes` is a whole number of steps, and at least one. */
typedef void loop(const struct pattern *pattern, const uint8_t *from, uint8_t *to, size_t bytes,
                  bool streams);

#define DEFINE_LOOP(type, size)                                                             \
    static void loop_##type(const struct pattern *shared, const uint8_t *from, uint8_t *to, \
                            size_t bytes, bool streams) {                                   \
        const struct pattern pattern = *shared; /* A copy can stay in registers. */         \
        struct window window = {                                                            \
            from - SIMD_BYTES, {0}, vu8_load(from - SIMD_BYTES), vu8_load(from)};           \
        for (size_t at = 0; at < bytes; at += STEP_BYTES) {                                 \
            vi32 vectors[3];                                                                \
            UNROLLED(i, 3) {                                                                \
                int phase = i * SIMD_BYTES / (size) % 3;                                    \
                vu8 channels[3];                                                            \
                window = advance(window);                                                   \
                pick_channels(&pattern, phase, window, size, channels);                     \
                vectors[i] = (vi32)mix_##type(&pattern, phase, channels);                   \
            }                                                                               \
            store_step(to + at, vectors, streams);                                          \
        }                                                                                   \
    }

DEFINE_LOOP(f16, 2)
DEFINE_LOOP(u16, 2)
DEFINE_LOOP(bf16, 2)
DEFINE_LOOP(f32, 4)
DEFINE_LOOP(f64, 8)

#if SIMD_BYTES > 16
static void loop_u8(const struct pattern *pattern, const uint8_t *from, uint8_t *to, size_t bytes,
                    bool streams) {
    vf32 matrix[3][3];
    UNROLLED(row, 3) {
        UNROLLED(turn, 3) {
            matrix[row][(row + turn) % 3] = vf32_splat(pattern->weights.f32[row][turn][0]);
        }
    }
    for (size_t at = 0; at < bytes; at += STEP_BYTES) {
        vi32 vectors[3];
        UNROLLED(i, 3) {
            prefetch(from + at + i * SIMD_BYTES);
        }
        mix_planar(matrix, from + at, vectors);
        store_step(to + at, vectors, streams);
    }
}
#else
SIMD_INLINE vu8 mix_u8(const struct pattern *pattern, int phase, const vu8 channels[3]) {
    vi32 quarters[4];
    UNROLLED(i, 4) {
        quarters[i] =
            vi32_truncate(mix_floats(pattern->weights.f32[(phase + 4 * i) % 3],
                                     vf32_from_i32(widen_quarter(channels[OWN], i)),
                                     vf32_from_i32(widen_quarter(channels[NEXT], i)),
                                     vf32_from_i32(widen_quarter(channels[PREVIOUS], i))));
    }
    return narrow_quarters(quarters);
}

DEFINE_LOOP(u8, 1)
#endif

static void fill_pattern(struct pattern *pattern, const struct hsv_matrix *matrix,
                         gpud_dtype dtype) {
    int size = (int)gpud_dtype_bytes(dtype);
    int lane_step = dtype == GPUD_U16 || dtype == GPUD_BF16 ? 2 : 1; /* In elements. */
    for (int phase = 0; phase < 3; phase++) {
        for (int byte = 0; byte < SIMD_BYTES; byte++) {
            int channel = (phase + (byte >> __builtin_ctz(size))) % 3;
            pattern->is_red[phase][byte] = channel == 0 ? 0xff : 0;
            pattern->is_blue[phase][byte] = channel == 2 ? 0xff : 0;
        }
        for (int lane = 0; lane < (size == 8 ? DOUBLE_LANES : LANES); lane++) {
            int channel = (phase + lane * lane_step) % 3;
            for (int turn = OWN; turn <= PREVIOUS; turn++) {
                double weight = matrix->weights[channel][(channel + turn) % 3];
                if (size == 8)
                    pattern->weights.f64[phase][turn][lane] = weight;
                else
                    pattern->weights.f32[phase][turn][lane] = (float)weight;
            }
        }
    }
}

struct work {
    struct pattern pattern;
    loop *run;
    const uint8_t *image;
    uint8_t *output;
    size_t pixel_bytes;
    bool streams;
};

/* Bytes `at` to `end` - 1, by way of copies that have margins. */
static void run_copies(const struct work *work, size_t at, size_t end) {
    for (; at < end; at += STEP_BYTES) {
        size_t bytes = end - at < STEP_BYTES ? end - at : STEP_BYTES;
        uint8_t from[MARGIN_BYTES + STEP_BYTES + MARGIN_BYTES] = {0}, to[STEP_BYTES];
        memcpy(from + MARGIN_BYTES, work->image + at, bytes);
        work->run(&work->pattern, from + MARGIN_BYTES, to, STEP_BYTES, false);
        memcpy(work->output + at, to, bytes);
    }
}

/* The items are pixels. The body starts at a pixel whose output starts a cache line. */
static void run_range(void *context, int64_t begin, int64_t end, uint32_t thread) {
    (void)thread;
    const struct work *work = context;
    size_t first = (size_t)begin * work->pixel_bytes, last = (size_t)end * work->pixel_bytes;
    size_t body = first;
    while (body < last &&
           (body - first < MARGIN_BYTES || (uintptr_t)(work->output + body) % LINE_BYTES))
        body += work->pixel_bytes;
    size_t steps = last - body < MARGIN_BYTES ? 0 : (last - body - MARGIN_BYTES) / STEP_BYTES;
    run_copies(work, first, body);
    if (steps > 0)
        work->run(&work->pattern, work->image + body, work->output + body, steps * STEP_BYTES,
                  work->streams);
    run_copies(work, body + steps * STEP_BYTES, last);
    if (work->streams)
        simd_stream_fence();
}

gpud_status ISA_NAME(hsv_cpu)(gpud_call *call) {
    static loop *const by_size[] = {[1] = loop_u8, [2] = loop_f16, [4] = loop_f32, [8] = loop_f64};
    const gpud_tensor *image = &call->inputs[0];
    int size = (int)gpud_dtype_bytes(image->dtype);
    struct work work = {.run = image->dtype == GPUD_U16    ? loop_u16
                               : image->dtype == GPUD_BF16 ? loop_bf16
                                                           : by_size[size],
                        .image = image->data,
                        .output = call->outputs[0].data,
                        .pixel_bytes = 3 * (size_t)size,
                        .streams = gpud_tensor_bytes(image) >= STREAM_BYTES};
    struct hsv_matrix matrix = hsv_matrix_for(call);
    fill_pattern(&work.pattern, &matrix, image->dtype);
    call->host->parallel(call, gpud_tensor_elements(image) / 3, GRAIN_BYTES / (3 * size), run_range,
                         &work);
    return GPUD_OK;
}
