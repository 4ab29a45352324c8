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

enum { WAYS = SIMD_BYTES == 64 ? 4 : 2 }; /* As many as the CPU's registers hold. */
/* NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a name. */
#define FOR_EACH_WAY(k) _Pragma("GCC unroll 4") for (int k = 0; k < WAYS; k++)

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

/* These two take WAYS vectors of each part, so that one branch serves them all. */
SIMD_INLINE void load_parts(struct complex_vector *z, const struct slot parts[2], int64_t bundle,
                            int64_t offset, bool is_double) {
    if (parts[0].mask == INTERLEAVED) {
        FOR_EACH_WAY(k)
        z[k] = load_interleaved(parts[0].data, bundle + offset + k * SIMD_BYTES, is_double);
        return;
    }
    FOR_EACH_WAY(k) {
        z[k].real = load_at(parts[0].data, (bundle & parts[0].mask) + offset + k * SIMD_BYTES);
        z[k].imaginary = load_at(parts[1].data, (bundle & parts[1].mask) + offset + k * SIMD_BYTES);
    }
}

SIMD_INLINE void store_parts(const struct slot parts[2], int64_t offset,
                             const struct complex_vector *z, bool is_double) {
    if (parts[0].mask == INTERLEAVED) {
        FOR_EACH_WAY(k) store_interleaved(parts[0].data, offset + k * SIMD_BYTES, z[k], is_double);
        return;
    }
    FOR_EACH_WAY(k) {
        store_at(parts[0].data, offset + k * SIMD_BYTES, z[k].real);
        store_at(parts[1].data, offset + k * SIMD_BYTES, z[k].imaginary);
    }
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

SIMD_INLINE void conjugate(struct complex_vector *z, bool is_double) {
    FOR_EACH_WAY(k) z[k].imaginary = is_double ? (vf32)(-(vf64)z[k].imaginary) : -z[k].imaginary;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): the argument is an operator. */
#define COMBINE(to, a, operator, b)                                                            \
    FOR_EACH_WAY(k)                                                                            \
    to[k] = (struct complex_vector) {                                                          \
        APPLY(a[k].real, operator, b[k].real), APPLY(a[k].imaginary, operator, b[k].imaginary) \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

SIMD_INLINE void multiply(const struct complex_product *given, const struct slot *slots,
                          int64_t count, const uintptr_t *upcoming, int upcoming_count,
                          bool is_double) {
    const struct complex_product product = *given;
    struct slot parts[PRODUCT_SLOTS];
    for (int k = 0; k < PRODUCT_SLOTS; k++)
        parts[k] = slots[given->slots[k]];
    const int bytes = is_double ? 8 : 4;
    for (int64_t i = 0; i < count; i += BUNDLE) {
        for (int piece = 0; piece < upcoming_count; piece++)
            prefetch_piece(upcoming[piece], i);
        for (int offset = 0; offset < BUNDLE * bytes; offset += WAYS * SIMD_BYTES) {
            struct complex_vector a[WAYS], b[WAYS], c[WAYS], z[WAYS];
            load_parts(a, parts, i * bytes, offset, is_double);
            load_parts(b, parts + 2, i * bytes, offset, is_double);
            if (product.conjugates[0])
                conjugate(a, is_double);
            if (product.conjugates[1])
                conjugate(b, is_double);
            FOR_EACH_WAY(k) {
                vf32 x = a[k].real, y = a[k].imaginary, u = b[k].real, v = b[k].imaginary;
                z[k].real = APPLY(APPLY(x, *, u), -, APPLY(y, *, v));
                z[k].imaginary = APPLY(APPLY(x, *, v), +, APPLY(y, *, u));
            }
            if (product.term != NO_TERM) {
                load_parts(c, parts + 4, i * bytes, offset, is_double);
                if (product.term == PLUS_TERM)
                    COMBINE(z, z, +, c);
                else if (product.term == MINUS_TERM)
                    COMBINE(z, z, -, c);
                else
                    COMBINE(z, c, -, z);
            }
            store_parts(parts + 6, i * bytes + offset, z, is_double);
        }
    }
}

void fused_multiply_complex(const struct complex_product *product, int type,
                            const struct slot *slots, int64_t count, const uintptr_t *upcoming,
                            int upcoming_count) {
    if (type == FUSED_F64)
        multiply(product, slots, count, upcoming, upcoming_count, true);
    else
        multiply(product, slots, count, upcoming, upcoming_count, false);
}
