/* The loops that resample rows of numbers with REAL_BYTES bytes: across rows, and along them. */
#ifndef GPUD_ZOOM_CPU_ROWS_H
#define GPUD_ZOOM_CPU_ROWS_H

#include "kernels/common/simd/real.h"
#include "kernels/common/stop.h"
#include "kernels/ops/zoom/cpu.h"

#if REAL_BYTES == 4
typedef int32_t real_bits;
#define TAP_WEIGHT(tap) ((tap).single)
#else
typedef int64_t real_bits;
#define TAP_WEIGHT(tap) ((tap).weight)
#endif

enum { ROWS_AT_ONCE = 4 };

/* ---- Other dtypes, which are computed in float64 ---- */

#if REAL_BYTES == 8
/* Each case is a loop with a constant dtype, which the compiler vectorises. */
static __attribute__((flatten)) void convert_from(real *restrict values, const struct zoom_job *job,
                                                  int64_t first, int64_t count) {
    const void *x = job->x;
    switch (job->x_dtype) {
#define CONVERT(dtype, type, least, most)                      \
    case dtype:                                                \
        for (int64_t i = 0; i < count; i++)                    \
            values[i] = real_element_get(x, first + i, dtype); \
        break;
    default:
        FOR_REAL_DTYPES(CONVERT)
#undef CONVERT
    }
}

/* Gives what zoom_store() would truncate. The array is padded to whole vectors. */
static void round_within(real *values, int64_t count, double least, double most) {
    for (int64_t at = 0; at < count; at += REAL_LANES) {
        reals x = vf64_load(values + at);
        reals half = (reals)(((vi64)x & INT64_MIN) | (vi64)vf64_splat(0.5 + ZOOM_NUDGE));
        x = (reals)((vi64)(x + half) & (vi64)(x == x)); /* NOLINT(misc-redundant-expression) */
        vf64_store(values + at, vf64_min(vf64_max(x, vf64_splat(least)), vf64_splat(most)));
    }
}

/* Stores `rows` rows, `stride` apart from element `first` on, and spoils `values`. */
static void convert_to(real *restrict values, const struct zoom_job *job, int64_t first,
                       int64_t rows, int64_t length, int64_t stride) {
    if (length == stride)
        length *= rows, rows = 1;
    void *output = job->output;
/* NOLINTBEGIN(bugprone-macro-parentheses): `type` is a type. */
#define STORE(type, value)                                                  \
    for (int64_t r = 0; r < rows; r++, values += length, first += stride) { \
        for (int64_t i = 0; i < length; i++)                                \
            ((type *)output)[first + i] = (type)(value);                    \
    }                                                                       \
    break;
/* NOLINTEND(bugprone-macro-parentheses) */
#define CONVERT(dtype, type, least, most)                \
    case dtype:                                          \
        round_within(values, rows *length, least, most); \
        STORE(type, values[i])
    switch (job->dtype) {
        FOR_INTEGER_DTYPES(CONVERT)
    case GPUD_F32:
        STORE(float, values[i])
    default:
        STORE(uint8_t, fabs(values[i]) + ZOOM_NUDGE >= 1)
    }
#undef CONVERT
#undef STORE
}
#endif

/* Outputs are written in order, but in pieces too short for the CPU to foresee the next. */
SIMD_INLINE void prefetch_output(const void *written) {
    __builtin_prefetch((const void *)((uintptr_t)written + 4096), 1);
}

/* ---- Across rows ---- */

struct term {
    const real *row;
    real weight;
};

SIMD_INLINE void blend_vectors(real *to, const struct term *terms, int64_t count, real bias,
                               int64_t at, int vectors) {
    reals sums[4];
    for (int v = 0; v < vectors; v++)
        sums[v] = VREAL(splat)(bias);
    for (int64_t k = 0; k < count; k++) {
        reals weight = VREAL(splat)(terms[k].weight);
        for (int v = 0; v < vectors; v++)
            sums[v] = VREAL(fma)(weight, VREAL(load)(terms[k].row + at + v * REAL_LANES), sums[v]);
    }
    for (int v = 0; v < vectors; v++)
        VREAL(store)(to + at + v * REAL_LANES, sums[v]);
}

/* `length` is at least a vector's. The last vector overlaps the one before it. */
SIMD_INLINE void blend_few(real *to, const struct term *given, int count, real bias,
                           int64_t length) {
    struct term terms[4]; /* A copy stays in registers, since no store can change it. */
    for (int k = 0; k < count; k++)
        terms[k] = given[k];
    int64_t at = 0;
    for (; at + 2 * REAL_LANES <= length; at += 2 * REAL_LANES) {
        for (int line = 0; line < 2 * SIMD_BYTES; line += 64)
            prefetch_output((char *)(to + at) + line);
        blend_vectors(to, terms, count, bias, at, 2);
    }
    if (at + REAL_LANES < length)
        blend_vectors(to, terms, count, bias, at, 1);
    if (at < length)
        blend_vectors(to, terms, count, bias, length - REAL_LANES, 1);
}

static void blend_any(real *to, const struct term *terms, int64_t count, real bias,
                      int64_t length) {
    int64_t at = 0;
    for (; at + 4 * REAL_LANES <= length; at += 4 * REAL_LANES)
        blend_vectors(to, terms, count, bias, at, 4);
    for (; at < length && length >= REAL_LANES; at += REAL_LANES)
        blend_vectors(to, terms, count, bias, zoom_min(at, length - REAL_LANES), 1);
    for (; at < length; at++) {
        real sum = bias;
        for (int64_t k = 0; k < count; k++)
            sum += terms[k].weight * terms[k].row[at];
        to[at] = sum;
    }
}

/* to = bias + the weighted sum of `count` rows. */
SIMD_INLINE void blend(real *to, const struct term *terms, int64_t count, real bias,
                       int64_t length) {
    if (length >= REAL_LANES && count == 2)
        blend_few(to, terms, 2, bias, length);
    else if (length >= REAL_LANES && count == 4)
        blend_few(to, terms, 4, bias, length);
    else
        blend_any(to, terms, count, bias, length);
}

/* ---- Along rows ----
 *
 * A row that is read here has the constant just before and just after it, and may be read for two
 * vectors past that. */

/* One tap of a vector of outputs. It permutes the one or two vectors that begin at `start`. */
struct vector_tap {
    vi32 lanes; /* These count 32 bits, so that one instruction serves doubles too. */
    reals weights;
};

struct row_plan {
    const struct zoom_axis *axis;
    int64_t channels, from, to; /* The last two count elements. */
    struct vector_tap *taps;    /* [vectors, width], or NULL if outputs are made one by one. */
    int64_t *starts;
    bool is_wide; /* Whether some tap needs two vectors. */
};

/* Returns how far apart the elements are that it reads. */
static int64_t plan_vector_tap(const struct row_plan *plan, int64_t first, int64_t k,
                               struct vector_tap *planned, int64_t *start) {
    int64_t offsets[REAL_LANES], least = INT64_MAX, most = -1;
    int64_t pixel = first / plan->channels, channel = first % plan->channels;
    for (int lane = 0; lane < REAL_LANES; lane++) {
        struct zoom_tap tap = zoom_tap_at(plan->axis, pixel, k);
        offsets[lane] = zoom_index(plan->axis, pixel, k) * plan->channels + channel;
        planned->weights[lane] = TAP_WEIGHT(tap);
        if (offsets[lane] >= 0)
            least = zoom_min(least, offsets[lane]), most = zoom_max(most, offsets[lane]);
        if (++channel == plan->channels)
            channel = 0, pixel++;
    }
    int64_t constant = most < plan->from - least ? -1 : plan->from;
    for (int lane = 0; lane < REAL_LANES; lane++) {
        offsets[lane] = offsets[lane] < 0 ? constant : offsets[lane];
        least = zoom_min(least, offsets[lane]), most = zoom_max(most, offsets[lane]);
    }
    for (int i = 0, parts = REAL_BYTES / 4; i < LANES; i++)
        planned->lanes[i] = (int32_t)((offsets[i / parts] - least) * parts + i % parts);
    *start = least;
    return most - least + 1;
}

/* Plans permutations if the CPU has them and every vector's inputs lie close together, as they do
 * when the axis is enlarged or at most halved. */
static gpud_status plan_rows(gpud_call *call, struct row_plan *plan) {
    int64_t vectors = zoom_pieces(plan->to, REAL_LANES), width = plan->axis->width;
    if (SIMD_BYTES < 32 || plan->to < REAL_LANES || width > 6)
        return GPUD_OK;
    size_t count = (size_t)(vectors * width);
    struct vector_tap *taps = call->host->scratch(call, count * (sizeof *taps + sizeof(int64_t)));
    if (!taps)
        return GPUD_NO_MEMORY;
    plan->starts = (int64_t *)(taps + count);
    struct stop_poll poll = {call, 0};
    for (int64_t v = 0, i = 0; v < vectors; v++) {
        int64_t first = zoom_min(v * REAL_LANES, plan->to - REAL_LANES);
        for (int64_t k = 0; k < width; k++, i++) {
            int64_t span = plan_vector_tap(plan, first, k, &taps[i], &plan->starts[i]);
            if (span > 2 * REAL_LANES)
                return GPUD_OK;
            plan->is_wide |= span > REAL_LANES;
        }
        if (should_stop_after(&poll, REAL_LANES * width))
            return GPUD_CANCELLED;
    }
    plan->taps = taps;
    return GPUD_OK;
}

#if SIMD_BYTES >= 32
SIMD_INLINE reals permuted(const real *from, vi32 lanes, bool is_wide) {
    vf32 low = (vf32)VREAL(load)(from);
    vf32 high = is_wide ? (vf32)VREAL(load)(from + REAL_LANES) : low;
#if SIMD_BYTES == 64
    return (reals)(is_wide ? _mm512_permutex2var_ps(low, (vbits)lanes, high)
                           : _mm512_permutexvar_ps((vbits)lanes, low));
#else
    low = _mm256_permutevar8x32_ps(low, (vbits)lanes);
    high = _mm256_permutevar8x32_ps(high, (vbits)lanes);
    return (reals)(is_wide ? (vf32)_mm256_blendv_ps(low, high, (vf32)(lanes << 28)) : low);
#endif
}

SIMD_INLINE void permute_rows(const struct row_plan *plan, real *const *given_to,
                              const real *const *given_from, int64_t begin, int64_t end,
                              int64_t width, bool is_wide) {
    real *to[ROWS_AT_ONCE];
    const real *from[ROWS_AT_ONCE];
    for (int r = 0; r < ROWS_AT_ONCE; r++)
        to[r] = given_to[r], from[r] = given_from[r];
    const struct vector_tap *tap = plan->taps + begin / REAL_LANES * width;
    const int64_t *start = plan->starts + begin / REAL_LANES * width;
    for (int64_t at = begin, last = plan->to - REAL_LANES; at < end; at += REAL_LANES) {
        reals sums[ROWS_AT_ONCE];
        for (int r = 0; r < ROWS_AT_ONCE; r++)
            sums[r] = tap->weights * permuted(from[r] + *start, tap->lanes, is_wide);
        tap++, start++;
        for (int64_t k = 1; k < width; k++, tap++, start++) {
            for (int r = 0; r < ROWS_AT_ONCE; r++) {
                reals values = permuted(from[r] + *start, tap->lanes, is_wide);
                sums[r] = VREAL(fma)(tap->weights, values, sums[r]);
            }
        }
        for (int r = 0; r < ROWS_AT_ONCE; r++) {
            prefetch_output(to[r] + at);
            VREAL(store)(to[r] + zoom_min(at, last), sums[r]);
        }
    }
}
#endif

static void gather_rows(const struct row_plan *plan, real *const *to, const real *const *from,
                        int64_t begin, int64_t end) {
    const struct zoom_axis axis = *plan->axis;
    int64_t channels = plan->channels, pixel = begin / channels, channel = begin % channels;
    for (int64_t at = begin; at < end; at++) {
        real sums[ROWS_AT_ONCE] = {0};
        for (int64_t k = 0; k < axis.width; k++) {
            real weight = TAP_WEIGHT(zoom_tap_at(&axis, pixel, k));
            int64_t offset = zoom_max(zoom_index(&axis, pixel, k) * channels + channel, -1);
            for (int r = 0; r < ROWS_AT_ONCE; r++)
                sums[r] += weight * from[r][offset];
        }
        for (int r = 0; r < ROWS_AT_ONCE; r++)
            to[r][at] = sums[r];
        if (++channel == channels)
            channel = 0, pixel++;
    }
}

/* Makes elements `begin`, a multiple of a vector, to `end` - 1 of ROWS_AT_ONCE rows. They may be
 * the same row more than once. */
static void resample_rows(const struct row_plan *plan, real *const *to, const real *const *from,
                          int64_t begin, int64_t end) {
#if SIMD_BYTES >= 32
    if (plan->taps) {
        int64_t width = plan->axis->width;
        if (plan->is_wide)
            permute_rows(plan, to, from, begin, end, width, true);
        else if (width == 2)
            permute_rows(plan, to, from, begin, end, 2, false);
        else if (width == 4)
            permute_rows(plan, to, from, begin, end, 4, false);
        else
            permute_rows(plan, to, from, begin, end, width, false);
        return;
    }
#endif
    gather_rows(plan, to, from, begin, end);
}

/* ---- Argmax ---- */

/* Notes where `values` beat the best so far. All three arrays are padded to whole vectors. */
static void keep_best(real *best, real_bits *winners, const real *values, int64_t class,
                      int64_t count) {
    for (int64_t at = 0; at < count; at += REAL_LANES) {
        reals value = VREAL(load)(values + at), old = VREAL(load)(best + at);
        real_mask is_number = (real_mask)(old == old); /* NOLINT(misc-redundant-expression) */
        real_mask wins = is_number & ~(real_mask)(value <= old), winner;
        memcpy(&winner, winners + at, sizeof winner);
        winner = (wins & (real_bits) class) | (~wins & winner);
        memcpy(winners + at, &winner, sizeof winner);
        VREAL(store)(best + at, VREAL(select)(wins, value, old));
    }
}

#endif
