/* Vectors of interleaved complex numbers. The including file defines REAL_BYTES as 4 or 8. */
#ifndef GPUD_FFT_VECTORS_H
#define GPUD_FFT_VECTORS_H

#include "kernels/common/simd/simd.h"

#if REAL_BYTES == 4
typedef float real;
typedef vf32 vec;
#define VEC(name) vf32_##name
#define VEC_X86(name) SIMD_X86(name##_ps)
#else
typedef double real;
typedef vf64 vec;
#define VEC(name) vf64_##name
#define VEC_X86(name) SIMD_X86(name##_pd)
#endif

typedef struct {
    real re, im;
} element;

#define VEC_ELEMENTS (SIMD_BYTES / REAL_BYTES / 2)

/* Lists `pair`(i) for each element i of a vector. */
#if VEC_ELEMENTS == 8
#define EACH_ELEMENT(pair) pair(0), pair(1), pair(2), pair(3), pair(4), pair(5), pair(6), pair(7)
#elif VEC_ELEMENTS == 4
#define EACH_ELEMENT(pair) pair(0), pair(1), pair(2), pair(3)
#elif VEC_ELEMENTS == 2
#define EACH_ELEMENT(pair) pair(0), pair(1)
#else
#define EACH_ELEMENT(pair) pair(0)
#endif

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define ACCESSES_ARE_CHECKED
#elif defined(__has_feature)
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define ACCESSES_ARE_CHECKED
#endif
#endif

/* A SPECIALISED function is copied for each radix, and its loops are UNROLLED. With a sanitizer's
 * checks on every access that would take minutes to compile, so there one copy serves all. */
#ifdef ACCESSES_ARE_CHECKED
#define SPECIALISED static __attribute__((noinline))
#define UNROLLED _Pragma("GCC unroll 1")
#elif defined(__clang__)
#define SPECIALISED SIMD_INLINE
#define UNROLLED _Pragma("clang loop unroll(full)")
#else
#define SPECIALISED SIMD_INLINE
#define UNROLLED _Pragma("GCC unroll 20")
#endif

#define SWAPPED(i) 2 * (i) + 1, 2 * (i)
#define REAL_TWICE(i) 2 * (i), 2 * (i)
#define IMAGINARY_TWICE(i) 2 * (i) + 1, 2 * (i) + 1
#define PLUS_MINUS(i) 1, -1

SIMD_INLINE vec vec_load(const element *from) {
    return VEC(load)(&from->re);
}

SIMD_INLINE void vec_store(element *to, vec v) {
    VEC(store)(&to->re, v);
}

/* `count` is from 1 to VEC_ELEMENTS - 1. */
SIMD_INLINE vec vec_load_part(const element *from, int64_t count) {
#if SIMD_BYTES == 32
    vi32 mask = vi32_lane_numbers() < (int32_t)(count * REAL_BYTES / 2);
    return VEC_X86(maskload)(&from->re, (vbits)mask);
#else
    return VEC(load_part)(&from->re, SIMD_BYTES == 16 ? 2 : 2 * count);
#endif
}

SIMD_INLINE void vec_store_part(element *to, vec v, int64_t count) {
#if SIMD_BYTES == 32
    vi32 mask = vi32_lane_numbers() < (int32_t)(count * REAL_BYTES / 2);
    VEC_X86(maskstore)(&to->re, (vbits)mask, v);
#else
    VEC(store_part)(&to->re, v, SIMD_BYTES == 16 ? 2 : 2 * count);
#endif
}

SIMD_INLINE vec vec_swap(vec v) {
    return __builtin_shufflevector(v, v, EACH_ELEMENT(SWAPPED));
}

/* a + scale b. */
SIMD_INLINE vec vec_add_scaled(vec a, real scale, vec b) {
    return VEC(fma)(b, VEC(splat)(scale), a);
}

/* a - i b and a + i b. */
SIMD_INLINE vec vec_minus_i(vec a, vec b) {
    return VEC(fma)(vec_swap(b), (vec){EACH_ELEMENT(PLUS_MINUS)}, a);
}

SIMD_INLINE vec vec_plus_i(vec a, vec b) {
#if SIMD_BYTES > 16
    return VEC_X86(fnmadd)(vec_swap(b), (vec){EACH_ELEMENT(PLUS_MINUS)}, a);
#else
    return a - vec_swap(b) * (vec){EACH_ELEMENT(PLUS_MINUS)};
#endif
}

/* v (re + i im), where `re` and `im` have each number twice. */
SIMD_INLINE vec vec_times_parts(vec v, vec re, vec im) {
#if SIMD_BYTES > 16
    return VEC_X86(fmaddsub)(v, re, vec_swap(v) * im);
#else
    return vec_plus_i(v * re, v * im);
#endif
}

SIMD_INLINE vec vec_times_element(vec v, const element *factor) {
    return vec_times_parts(v, VEC(splat)(factor->re), VEC(splat)(factor->im));
}

SIMD_INLINE vec vec_times(vec v, vec factors) {
    return vec_times_parts(
        v, __builtin_shufflevector(factors, factors, EACH_ELEMENT(REAL_TWICE)),
        __builtin_shufflevector(factors, factors, EACH_ELEMENT(IMAGINARY_TWICE)));
}

/* Exchanges the elements of `a` whose index has the bit with those of `b` whose index lacks it. */
#define ELEMENT(i) 2 * (i), 2 * (i) + 1
#define LOWER(i, bit) ELEMENT((i) & (bit) ? VEC_ELEMENTS + (i) - (bit) : (i))
#define UPPER(i, bit) ELEMENT((i) & (bit) ? VEC_ELEMENTS + (i) : (i) + (bit))
#define LOWER_1(i) LOWER(i, 1)
#define UPPER_1(i) UPPER(i, 1)
#define LOWER_2(i) LOWER(i, 2)
#define UPPER_2(i) UPPER(i, 2)
#define LOWER_4(i) LOWER(i, 4)
#define UPPER_4(i) UPPER(i, 4)
#define EXCHANGE(rows, bit)                                                           \
    UNROLLED for (int i = 0; i < VEC_ELEMENTS; i++) {                                 \
        if (i & (bit))                                                                \
            continue;                                                                 \
        vec a = (rows)[i], b = (rows)[i + (bit)];                                     \
        (rows)[i] = __builtin_shufflevector(a, b, EACH_ELEMENT(LOWER_##bit));         \
        (rows)[i + (bit)] = __builtin_shufflevector(a, b, EACH_ELEMENT(UPPER_##bit)); \
    }

SIMD_INLINE void vec_transpose(vec rows[VEC_ELEMENTS]) {
    (void)rows;
#if VEC_ELEMENTS > 1
    EXCHANGE(rows, 1)
#endif
#if VEC_ELEMENTS > 2
    EXCHANGE(rows, 2)
#endif
#if VEC_ELEMENTS > 4
    EXCHANGE(rows, 4)
#endif
}

#endif
