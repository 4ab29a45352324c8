/* Complex numbers, whose parts take turns in memory and are separate values in a program. Here a
 * vector of either precision is carried as a vf32, and `is_double` is always a constant. */
#include "kernels/ops/fused/cpu.h"

#if SIMD_BYTES == 64
#define EVEN_FLOATS 0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30
#define ODD_FLOATS 1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25, 27, 29, 31
#define LOW_FLOATS 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23
#define HIGH_FLOATS 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31
#define EVEN_DOUBLES 0, 2, 4, 6, 8, 10, 12, 14
#define ODD_DOUBLES 1, 3, 5, 7, 9, 11, 13, 15
#define LOW_DOUBLES 0, 8, 1, 9, 2, 10, 3, 11
#define HIGH_DOUBLES 4, 12, 5, 13, 6, 14, 7, 15
#elif SIMD_BYTES == 32
#define EVEN_FLOATS 0, 2, 4, 6, 8, 10, 12, 14
#define ODD_FLOATS 1, 3, 5, 7, 9, 11, 13, 15
#define LOW_FLOATS 0, 8, 1, 9, 2, 10, 3, 11
#define HIGH_FLOATS 4, 12, 5, 13, 6, 14, 7, 15
#define EVEN_DOUBLES 0, 2, 4, 6
#define ODD_DOUBLES 1, 3, 5, 7
#define LOW_DOUBLES 0, 4, 1, 5
#define HIGH_DOUBLES 2, 6, 3, 7
#else
#define EVEN_FLOATS 0, 2, 4, 6
#define ODD_FLOATS 1, 3, 5, 7
#define LOW_FLOATS 0, 4, 1, 5
#define HIGH_FLOATS 2, 6, 3, 7
#define EVEN_DOUBLES 0, 2
#define ODD_DOUBLES 1, 3
#define LOW_DOUBLES 0, 2
#define HIGH_DOUBLES 1, 3
#endif

#define SHUFFLE(a, b, lanes)                                                          \
    (is_double ? (vf32)__builtin_shufflevector((vf64)(a), (vf64)(b), lanes##_DOUBLES) \
               : __builtin_shufflevector(a, b, lanes##_FLOATS))
/* NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is an operator. */
#define APPLY(a, operator, b) (is_double ? (vf32)((vf64)(a) operator(vf64)(b)) : (a) operator(b))

struct complex_vector {
    vf32 real, imaginary;
};

SIMD_INLINE vf32 load_at(const void *data, int64_t offset) {
    vf32 v;
    memcpy(&v, (const char *)data + offset, sizeof v);
    return v;
}

SIMD_INLINE void store_at(const void *data, int64_t offset, vf32 v) {
    memcpy((char *)data + offset, &v, sizeof v);
}

/* In these two, `offset` counts the bytes of one part. */
SIMD_INLINE struct complex_vector load_interleaved(const void *from, int64_t offset,
                                                   bool is_double) {
    const char *place = (const char *)from + 2 * offset;
    vf32 low = load_once(place), high = load_once(place + SIMD_BYTES);
    return (struct complex_vector){SHUFFLE(low, high, EVEN), SHUFFLE(low, high, ODD)};
}

SIMD_INLINE void store_interleaved(const void *to, int64_t offset, struct complex_vector z,
                                   bool is_double) {
    store_at(to, 2 * offset, SHUFFLE(z.real, z.imaginary, LOW));
    store_at(to, 2 * offset + SIMD_BYTES, SHUFFLE(z.real, z.imaginary, HIGH));
}

SIMD_INLINE void deinterleave(void *real, void *imaginary, const void *from, int64_t count,
                              struct upcoming upcoming, bool is_double) {
    int bytes = is_double ? 8 : 4;
    for (int64_t i = 0; i < count; i += BUNDLE) {
        prefetch_share(upcoming, i);
        for (int k = 0; k < BUNDLE * bytes; k += SIMD_BYTES) {
            struct complex_vector z = load_interleaved(from, i * bytes + k, is_double);
            store_at(real, i * bytes + k, z.real);
            store_at(imaginary, i * bytes + k, z.imaginary);
        }
    }
}

void fused_deinterleave(void *real, void *imaginary, const void *from, int type, int64_t count,
                        struct upcoming upcoming) {
    if (type == FUSED_F64)
        deinterleave(real, imaginary, from, count, upcoming, true);
    else
        deinterleave(real, imaginary, from, count, upcoming, false);
}

SIMD_INLINE void interleave(char *to, const char *real, const char *imaginary, int64_t count,
                            bool is_double) {
    int64_t bytes = is_double ? 8 : 4, last = count * bytes - SIMD_BYTES;
    for (int64_t i = 0; last < 0 && i < count; i++) {
        memcpy(to + 2 * i * bytes, real + i * bytes, (size_t)bytes);
        memcpy(to + (2 * i + 1) * bytes, imaginary + i * bytes, (size_t)bytes);
    }
    for (int64_t i = 0; last >= 0 && i < count * bytes; i += SIMD_BYTES) {
        int64_t at = lesser(i, last);
        store_interleaved(
            to, at, (struct complex_vector){load_at(real, at), load_at(imaginary, at)}, is_double);
    }
}

void fused_interleave(void *to, const void *real, const void *imaginary, int64_t count, int bytes) {
    if (bytes == 8)
        interleave(to, real, imaginary, count, true);
    else
        interleave(to, real, imaginary, count, false);
}

enum layout { ABSENT, APART, TOGETHER }; /* Of an operand's parts. */

/* An operand of a product, as it moves from bundle to bundle. */
struct cursor {
    const char *real, *imaginary;
    int64_t real_step, imaginary_step;
};

SIMD_INLINE struct cursor cursor_of(const struct slot parts[2], int layout, bool is_double) {
    int64_t bytes = BUNDLE * (is_double ? 8 : 4);
    if (layout == TOGETHER)
        return (struct cursor){parts[0].data, NULL, 2 * bytes};
    return (struct cursor){parts[0].data, parts[1].data, bytes & parts[0].mask,
                           bytes & parts[1].mask};
}

SIMD_INLINE void advance(struct cursor *at, int layout) {
    if (layout != ABSENT)
        at->real += at->real_step;
    if (layout == APART)
        at->imaginary += at->imaginary_step;
}

SIMD_INLINE struct complex_vector load_parts(struct cursor at, int layout, int offset,
                                             bool is_double) {
    if (layout == TOGETHER)
        return load_interleaved(at.real, offset, is_double);
    return (struct complex_vector){load_at(at.real, offset), load_at(at.imaginary, offset)};
}

/* A change of sign is exact, so these masks let one loop serve every conjugate and term. */
SIMD_INLINE vi32 sign_mask(bool negates, bool is_double) {
    return is_double ? (vi32)vi64_splat(negates ? INT64_MIN : 0)
                     : vi32_splat(negates ? INT32_MIN : 0);
}

#define FLIP(v, mask) ((vf32)((vi32)(v) ^ (mask)))

struct product_job {
    struct slot parts[PRODUCT_SLOTS];
    bool conjugates[2];
    uint8_t term;
    int64_t count;
    const uintptr_t *upcoming;
    int upcoming_count;
};

/* The layouts of a, b, c and the result are constants, since branches would cost as much as the
 * arithmetic. */
SIMD_INLINE void multiply(const struct product_job *job, int a_layout, int b_layout, int c_layout,
                          int z_layout, bool is_double) {
    struct cursor a = cursor_of(job->parts, a_layout, is_double);
    struct cursor b = cursor_of(job->parts + 2, b_layout, is_double);
    struct cursor c = cursor_of(job->parts + 4, c_layout, is_double);
    struct cursor z = cursor_of(job->parts + 6, z_layout, is_double);
    const int bytes = BUNDLE * (is_double ? 8 : 4);
    vi32 a_sign = sign_mask(job->conjugates[0], is_double);
    vi32 b_sign = sign_mask(job->conjugates[1], is_double);
    vi32 c_sign = sign_mask(job->term == MINUS_TERM, is_double);
    vi32 product_sign = sign_mask(job->term == TERM_MINUS, is_double);
    for (int64_t i = 0, count = job->count; i < count; i += BUNDLE) {
        for (int piece = 0; piece < job->upcoming_count; piece++)
            prefetch_piece(job->upcoming[piece], i);
#pragma GCC unroll 2
        for (int offset = 0; offset < bytes; offset += SIMD_BYTES) {
            struct complex_vector first = load_parts(a, a_layout, offset, is_double);
            struct complex_vector second = load_parts(b, b_layout, offset, is_double);
            vf32 x = first.real, y = FLIP(first.imaginary, a_sign);
            vf32 u = second.real, v = FLIP(second.imaginary, b_sign);
            struct complex_vector result = {APPLY(APPLY(x, *, u), -, APPLY(y, *, v)),
                                            APPLY(APPLY(x, *, v), +, APPLY(y, *, u))};
            if (c_layout != ABSENT) {
                struct complex_vector term = load_parts(c, c_layout, offset, is_double);
                result.real = APPLY(FLIP(result.real, product_sign), +, FLIP(term.real, c_sign));
                result.imaginary =
                    APPLY(FLIP(result.imaginary, product_sign), +, FLIP(term.imaginary, c_sign));
            }
            if (z_layout == TOGETHER) {
                store_interleaved(z.real, offset, result, is_double);
            } else {
                store_at(z.real, offset, result.real);
                store_at(z.imaginary, offset, result.imaginary);
            }
        }
        advance(&a, a_layout);
        advance(&b, b_layout);
        advance(&c, c_layout);
        advance(&z, z_layout);
    }
}

static int layout_of(const struct slot *parts) {
    return parts->mask == INTERLEAVED ? TOGETHER : APART;
}

/* Each of these three makes some of multiply()'s layouts constant. */
SIMD_INLINE void choose_result(const struct product_job *job, int a, int b, int c, bool is_double) {
    if (layout_of(job->parts + 6) == TOGETHER)
        multiply(job, a, b, c, TOGETHER, is_double);
    else
        multiply(job, a, b, c, APART, is_double);
}

SIMD_INLINE void choose_term(const struct product_job *job, int a, int b, bool is_double) {
    if (job->term == NO_TERM)
        choose_result(job, a, b, ABSENT, is_double);
    else if (layout_of(job->parts + 4) == TOGETHER)
        choose_result(job, a, b, TOGETHER, is_double);
    else
        choose_result(job, a, b, APART, is_double);
}

SIMD_INLINE void choose_factors(const struct product_job *job, bool is_double) {
    if (layout_of(job->parts) == APART)
        choose_term(job, APART, APART, is_double);
    else if (layout_of(job->parts + 2) == APART)
        choose_term(job, TOGETHER, APART, is_double);
    else
        choose_term(job, TOGETHER, TOGETHER, is_double);
}

void fused_multiply_complex(const struct complex_product *product, int type,
                            const struct slot *slots, int64_t count, const uintptr_t *upcoming,
                            int upcoming_count) {
    /* The factors commute, so if only one is interleaved, it is made the first. */
    int first = layout_of(&slots[product->slots[0]]) == APART;
    struct product_job job;
    for (int k = 0; k < PRODUCT_SLOTS; k++)
        job.parts[k] = slots[product->slots[k < 4 ? k ^ 2 * first : k]];
    job.conjugates[0] = product->conjugates[first];
    job.conjugates[1] = product->conjugates[!first];
    job.term = product->term;
    job.count = count;
    job.upcoming = upcoming;
    job.upcoming_count = upcoming_count;
    if (type == FUSED_F64)
        choose_factors(&job, true);
    else
        choose_factors(&job, false);
}
