/* The only loops that depend on a dtype: converting a row, and combining two. */
#include "kernels/ops/filter/cpu.h"

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and operators. */
#define CONVERTER(name, to_type, from_type, expression)                             \
    static void name(void *restrict to, const void *restrict from, int64_t count) { \
        for (int64_t i = 0; i < count; i++) {                                       \
            from_type x = ((const from_type *)from)[i];                             \
            ((to_type *)to)[i] = (to_type)(expression);                             \
        }                                                                           \
    }

#define COPIER(bits)                                                                       \
    static void copy_##bits(void *restrict to, const void *restrict from, int64_t count) { \
        memcpy(to, from, (size_t)count *(bits) / 8);                                       \
    }

/* Converts doubles to a narrower type by way of int32. */
#define NARROWER(name, type, expression)                                            \
    CONVERTER(name##_from_i32, type, int32_t, expression)                           \
    static void name(void *restrict to, const void *restrict from, int64_t count) { \
        narrow(to, from, count, name##_from_i32, sizeof(type));                     \
    }

/* `expression` combines the vectors x and y. */
#define COMBINER(name, type, expression)                                      \
    typedef type name##_vector __attribute__((vector_size(SIMD_BYTES)));      \
    SIMD_INLINE vbits name##_vectors(vbits a, vbits b) {                      \
        name##_vector x = (name##_vector)a, y = (name##_vector)b;             \
        return (vbits)(expression);                                           \
    }                                                                         \
    static void name(void *to, const void *a, const void *b, int64_t count) { \
        combine(to, a, b, count *(int64_t)sizeof(type), name##_vectors);      \
    }

#define CHOOSE(takes_x) (((vbits)(takes_x) & (vbits)x) | (~(vbits)(takes_x) & (vbits)y))

#define EXTREMES(suffix, type)                      \
    COMBINER(minimum_##suffix, type, CHOOSE(x < y)) \
    COMBINER(maximum_##suffix, type, CHOOSE(x > y))
/* NOLINTEND(bugprone-macro-parentheses) */

CONVERTER(load_bool, double, uint8_t, x != 0)
CONVERTER(load_i8, double, int8_t, x)
CONVERTER(load_u8, double, uint8_t, x)
CONVERTER(load_i16, double, int16_t, x)
CONVERTER(load_u16, double, uint16_t, x)
CONVERTER(load_i32, double, int32_t, x)
CONVERTER(load_u32, double, uint32_t, x)
CONVERTER(load_i64, double, int64_t, x)
CONVERTER(load_u64, double, uint64_t, x)
CONVERTER(load_f32, double, float, x)
CONVERTER(store_u32, uint32_t, double, filter_to_i64(x))
CONVERTER(store_i64, int64_t, double, filter_to_i64(x))
CONVERTER(store_u64, uint64_t, double, filter_to_u64(x))
CONVERTER(store_f32, float, double, x)
COPIER(8)
COPIER(16)
COPIER(32)
COPIER(64)

/* filter_to_i32() of each. The compiler would not vectorise its test of the range. */
static void store_i32(void *restrict to, const void *restrict from, int64_t count) {
    typedef int32_t half_vector __attribute__((vector_size(SIMD_BYTES / 2)));
    const double *values = from;
    int64_t i = 0;
    for (; i + DOUBLE_LANES <= count; i += DOUBLE_LANES) {
        vf64 v = vf64_load(values + i);
        v = vf64_select((vi64)(vf64_abs(v) < 0x1p31), v, vf64_splat(-0x1p31));
        half_vector whole = __builtin_convertvector(v, half_vector);
        memcpy((int32_t *)to + i, &whole, sizeof whole);
    }
    for (; i < count; i++)
        ((int32_t *)to)[i] = filter_to_i32(values[i]);
}

SIMD_INLINE void narrow(char *to, const double *from, int64_t count, filter_converter *from_i32,
                        int64_t bytes) {
    enum { BLOCK = 256 };
    int32_t whole[BLOCK];
    for (int64_t done = 0; done < count; done += BLOCK) {
        store_i32(whole, from + done, filter_min(BLOCK, count - done));
        from_i32(to + done * bytes, whole, filter_min(BLOCK, count - done));
    }
}

NARROWER(store_bool, uint8_t, (uint8_t)x != 0)
NARROWER(store_8, uint8_t, x)
NARROWER(store_16, uint16_t, x)

SIMD_INLINE vbits load_bits(const char *from) {
    return (vbits)vu8_load((const uint8_t *)from);
}

SIMD_INLINE void combine(char *to, const char *a, const char *b, int64_t bytes,
                         vbits (*vectors)(vbits, vbits)) {
    if (bytes < SIMD_BYTES) {
        vbits v = vectors(vbits_load_part(a, (size_t)bytes), vbits_load_part(b, (size_t)bytes));
        vbits_store_part(to, v, (size_t)bytes);
        return;
    }
    /* The last vector overlaps the one before, so it is computed before `a` can change. */
    int64_t last = bytes - SIMD_BYTES;
    vbits end = vectors(load_bits(a + last), load_bits(b + last));
#pragma GCC unroll 2
    for (int64_t at = 0; at < last; at += SIMD_BYTES)
        vu8_store((uint8_t *)to + at, (vu8)vectors(load_bits(a + at), load_bits(b + at)));
    vu8_store((uint8_t *)to + last, (vu8)end);
}

EXTREMES(i8, int8_t)
EXTREMES(u8, uint8_t)
EXTREMES(i16, int16_t)
EXTREMES(u16, uint16_t)
EXTREMES(i32, int32_t)
EXTREMES(u32, uint32_t)
EXTREMES(i64, int64_t)
EXTREMES(u64, uint64_t)
/* The vector minimum gives its second argument if either is NaN. Taken both ways, the two results
 * differ only for NaN and for zeros of opposite signs, and their bitwise OR keeps a NaN. */
COMBINER(minimum_f32, float, (vbits)vf32_min(x, y) | (vbits)vf32_min(y, x))
COMBINER(maximum_f32, float, (vbits)vf32_max(x, y) | (vbits)vf32_max(y, x))
COMBINER(minimum_f64, double, (vbits)vf64_min(x, y) | (vbits)vf64_min(y, x))
COMBINER(maximum_f64, double, (vbits)vf64_max(x, y) | (vbits)vf64_max(y, x))
COMBINER(sum_f64, double, x + y)

static const struct loops {
    gpud_dtype dtype;
    filter_converter *copy, *load, *store;
    filter_combiner *minimum, *maximum;
} table[] = {{GPUD_F32, copy_32, load_f32, store_f32, minimum_f32, maximum_f32},
             {GPUD_F64, copy_64, copy_64, copy_64, minimum_f64, maximum_f64},
             {GPUD_BOOL, copy_8, load_bool, store_bool, minimum_u8, maximum_u8},
             {GPUD_I8, copy_8, load_i8, store_8, minimum_i8, maximum_i8},
             {GPUD_U8, copy_8, load_u8, store_8, minimum_u8, maximum_u8},
             {GPUD_I16, copy_16, load_i16, store_16, minimum_i16, maximum_i16},
             {GPUD_U16, copy_16, load_u16, store_16, minimum_u16, maximum_u16},
             {GPUD_I32, copy_32, load_i32, store_i32, minimum_i32, maximum_i32},
             {GPUD_U32, copy_32, load_u32, store_u32, minimum_u32, maximum_u32},
             {GPUD_I64, copy_64, load_i64, store_i64, minimum_i64, maximum_i64},
             {GPUD_U64, copy_64, load_u64, store_u64, minimum_u64, maximum_u64}};

static const struct loops *loops_for(gpud_dtype dtype) {
    const struct loops *loops = table;
    while (loops->dtype != dtype)
        loops++;
    return loops;
}

filter_converter *ISA_NAME(filter_copier)(gpud_dtype dtype) {
    return loops_for(dtype)->copy;
}

filter_converter *ISA_NAME(filter_to_doubles)(gpud_dtype dtype) {
    return loops_for(dtype)->load;
}

filter_converter *ISA_NAME(filter_from_doubles)(gpud_dtype dtype) {
    return loops_for(dtype)->store;
}

filter_combiner *ISA_NAME(filter_combiner_for)(enum filter_kind kind, gpud_dtype dtype) {
    if (kind == FILTER_MEAN)
        return sum_f64;
    return kind == FILTER_MINIMUM ? loops_for(dtype)->minimum : loops_for(dtype)->maximum;
}
