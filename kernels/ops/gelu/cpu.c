/* One pass over the elements. Each goes through the same vector code wherever it lies. */
#include "kernels/common/dispatch.h"
#include "kernels/common/simd/narrow.h"
#include "kernels/ops/gelu/gelu.h"

/* A step takes several vectors through each stage together, since one alone is too long a chain
 * of dependent instructions to keep the CPU busy. */
enum { WAYS = 4 };

/* NOLINTNEXTLINE(bugprone-macro-parentheses): `i` is a name. */
#define FOR_EACH_WAY(i) _Pragma("GCC unroll 8") for (int i = 0; i < WAYS; i++)

#define REAL float
#define VECTOR vf32
#define MASK vi32
#define V(name) vf32_##name
#define OF_PRECISION(name) name##_F32
#include "kernels/ops/gelu/cpu_formulas.h"

#define REAL double
#define VECTOR vf64
#define MASK vi64
#define V(name) vf64_##name
#define OF_PRECISION(name) name##_F64
#include "kernels/ops/gelu/cpu_formulas.h" /* NOLINT(readability-duplicate-include) */

enum {
    LINE_BYTES = 64,
    PREFETCH_BYTES = 4096, /* The hardware's own prefetching stops at each page. */
    GRAIN_BYTES = 512 << 10,
    STREAM_BYTES = 8 << 20 /* An output of this size would leave the caches before it is used. */
};

/* Where some work starts. For gelu itself `gradients` is x again, and goes unused. */
struct span {
    const void *x, *gradients;
    void *output;
    bool streams;
};

static inline struct span span_after(struct span span, size_t bytes) {
    return (struct span){(const char *)span.x + bytes, (const char *)span.gradients + bytes,
                         (char *)span.output + bytes, span.streams};
}

/* A prefetch is only a hint, so it may point past the tensor. */
SIMD_INLINE void prefetch(const void *input, size_t bytes) {
    for (size_t at = 0; at < bytes; at += LINE_BYTES)
        __builtin_prefetch((const void *)((uintptr_t)input + PREFETCH_BYTES + at));
}

SIMD_INLINE void store(struct span span, int way, vbits v) {
    char *to = (char *)span.output + way * sizeof v;
    if (span.streams)
        vbits_stream(to, v);
    else
        memcpy(to, &v, sizeof v);
}

/* Halves are never streamed: the arithmetic takes longer than their traffic. */
SIMD_INLINE void step_f16(struct span span, bool approximate, bool is_gradient) {
    const uint16_t *x = span.x, *gradients = span.gradients;
    vf32 y[WAYS];
    FOR_EACH_WAY(i) {
        y[i] = vf32_load_half(x + i * LANES);
    }
    vf32_gelu(y, approximate, is_gradient);
    FOR_EACH_WAY(i) {
        vf32_store_half((uint16_t *)span.output + i * LANES,
                        is_gradient ? y[i] * vf32_load_half(gradients + i * LANES) : y[i]);
    }
}

/* Here a lane holds two elements, which spares the shuffles of widening and narrowing. */
SIMD_INLINE void step_bf16(struct span span, bool approximate, bool is_gradient) {
    const uint16_t *x = span.x, *gradients = span.gradients;
    vf32 y[WAYS];
    FOR_EACH_WAY(i) {
        y[i] = vf32_from_16((vi32)vu16_load(x + i / 2 * 2 * LANES), i % 2, GPUD_BF16);
    }
    vf32_gelu(y, approximate, is_gradient);
    FOR_EACH_WAY(i) {
        if (is_gradient)
            y[i] *= vf32_from_16((vi32)vu16_load(gradients + i / 2 * 2 * LANES), i % 2, GPUD_BF16);
        if (i % 2)
            vu16_store((uint16_t *)span.output + (i - 1) * LANES,
                       (vu16)vf32_interleave_16(y[i - 1], y[i], GPUD_BF16));
    }
}

SIMD_INLINE void step_f32(struct span span, bool approximate, bool is_gradient) {
    const float *x = span.x, *gradients = span.gradients;
    vf32 y[WAYS];
    FOR_EACH_WAY(i) {
        y[i] = vf32_load(x + i * LANES);
    }
    vf32_gelu(y, approximate, is_gradient);
    FOR_EACH_WAY(i) {
        store(span, i, (vbits)(is_gradient ? y[i] * vf32_load(gradients + i * LANES) : y[i]));
    }
}

SIMD_INLINE void step_f64(struct span span, bool approximate, bool is_gradient) {
    const double *x = span.x, *gradients = span.gradients;
    vf64 y[WAYS];
    FOR_EACH_WAY(i) {
        y[i] = vf64_load(x + i * DOUBLE_LANES);
    }
    vf64_gelu(y, approximate, is_gradient);
    FOR_EACH_WAY(i) {
        store(span, i,
              (vbits)(is_gradient ? y[i] * vf64_load(gradients + i * DOUBLE_LANES) : y[i]));
    }
}

/* `bytes` is a whole number of steps. */
typedef void loop(struct span span, size_t bytes);

struct loops {
    size_t step_bytes;
    loop *forms[2][2]; /* By `approximate`, then by whether it is the gradient. */
};

#define DEFINE_LOOP(name, step, step_bytes, approximate, is_gradient) \
    static void name(struct span span, size_t bytes) {                \
        for (size_t at = 0; at < bytes; at += (step_bytes)) {         \
            struct span here = span_after(span, at);                  \
            prefetch(here.x, step_bytes);                             \
            if (is_gradient)                                          \
                prefetch(here.gradients, step_bytes);                 \
            step(here, approximate, is_gradient);                     \
        }                                                             \
    }

#define DEFINE_LOOPS(type, step_bytes)                                   \
    DEFINE_LOOP(exact_##type, step_##type, step_bytes, false, false)     \
    DEFINE_LOOP(exact_grad_##type, step_##type, step_bytes, false, true) \
    DEFINE_LOOP(tanh_##type, step_##type, step_bytes, true, false)       \
    DEFINE_LOOP(tanh_grad_##type, step_##type, step_bytes, true, true)   \
    static const struct loops loops_##type = {                           \
        step_bytes, {{exact_##type, exact_grad_##type}, {tanh_##type, tanh_grad_##type}}}

DEFINE_LOOPS(f16, sizeof(vf32[WAYS]) / 2);
DEFINE_LOOPS(bf16, sizeof(vf32[WAYS]) / 2);
DEFINE_LOOPS(f32, sizeof(vf32[WAYS]));
DEFINE_LOOPS(f64, sizeof(vf64[WAYS]));

struct work {
    loop *run;
    size_t step_bytes;
    struct span whole;
};

/* Whole steps, and then the rest by way of padded copies. */
static void run_bytes(const struct work *work, struct span span, size_t bytes) {
    size_t rest = bytes % work->step_bytes;
    work->run(span, bytes - rest);
    if (rest == 0)
        return;
    span = span_after(span, bytes - rest);
    vbits x[WAYS] = {{0}}, gradients[WAYS] = {{0}}, output[WAYS];
    memcpy(x, span.x, rest);
    memcpy(gradients, span.gradients, rest);
    work->run((struct span){x, gradients, output, false}, work->step_bytes);
    memcpy(span.output, output, rest);
}

/* The items are bytes. A head brings the output to the start of a cache line. */
static void run_range(void *context, int64_t begin, int64_t end, uint32_t thread) {
    (void)thread;
    const struct work *work = context;
    struct span span = span_after(work->whole, (size_t)begin);
    size_t bytes = (size_t)(end - begin), head = -(uintptr_t)span.output % LINE_BYTES;
    if (head > bytes)
        head = bytes;
    run_bytes(work, (struct span){span.x, span.gradients, span.output, false}, head);
    run_bytes(work, span_after(span, head), bytes - head);
    if (span.streams)
        simd_stream_fence();
}

gpud_status ISA_NAME(gelu_cpu)(gpud_call *call) {
    bool is_gradient = call->input_count == 2, approximate = call->args[GELU_APPROXIMATE].integer;
    const gpud_tensor *x = &call->inputs[is_gradient];
    size_t bytes = gpud_tensor_bytes(x);
    const struct loops *loops = x->dtype == GPUD_BF16
                                    ? &loops_bf16
                                    : BY_FLOAT_DTYPE(x->dtype, &loops_f16, &loops_f32, &loops_f64);
    struct work work = {
        loops->forms[approximate][is_gradient],
        loops->step_bytes,
        {x->data, call->inputs[0].data, call->outputs[0].data, bytes >= STREAM_BYTES}};
    call->host->parallel(call, (int64_t)bytes, GRAIN_BYTES, run_range, &work);
    return GPUD_OK;
}
