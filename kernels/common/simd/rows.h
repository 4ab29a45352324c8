/* Arithmetic on rows of f16, bf16, f32 or f64 elements of any width, written once for all.
 *
 * Every `dtype` argument must be a constant. A vreal holds doubles for f64, and floats for the
 * others. `count` is the number of lanes in use, from 1 to vreal_lanes(); the others load as 0.
 */
#ifndef GPUD_SIMD_ROWS_H
#define GPUD_SIMD_ROWS_H

#include "kernels/common/simd/narrow.h"

typedef vf32 vreal;

/* The first 16 bytes of a vector. */
typedef float block_f32 __attribute__((vector_size(16)));
typedef double block_f64 __attribute__((vector_size(16)));
typedef uint64_t block_u64 __attribute__((vector_size(16)));

enum { ROW_LINE_BYTES = 64 };

/* For a function that many specialised loops call, and that is not worth a copy in each. */
#define ROW_SHARED static __attribute__((noinline, unused))

/* The dtype that elements are computed and summed in. */
SIMD_INLINE gpud_dtype real_dtype(gpud_dtype dtype) {
    return dtype == GPUD_F64 ? GPUD_F64 : GPUD_F32;
}

SIMD_INLINE int64_t real_bytes(gpud_dtype dtype) {
    return dtype == GPUD_F64 ? 8 : dtype == GPUD_F32 ? 4 : 2;
}

SIMD_INLINE int64_t vreal_lanes(gpud_dtype dtype) {
    return dtype == GPUD_F64 ? DOUBLE_LANES : LANES;
}

SIMD_INLINE block_f32 vreal_first_block(vreal v) {
    return __builtin_shufflevector(v, v, 0, 1, 2, 3);
}

SIMD_INLINE vreal vreal_from_block(block_f32 block) {
#if SIMD_BYTES == 64
    return _mm512_zextps128_ps512(block);
#elif SIMD_BYTES == 32
    return _mm256_zextps128_ps256(block);
#else
    return block;
#endif
}

/* These move an even number of bytes, up to a word's, a block's or a vector's, and touch no others.
 * A few bytes go as plain pieces: unlike masked vectors, those seldom straddle cache lines, and
 * pass straight from a store to the next load. */
SIMD_INLINE uint64_t word_load(const char *from, int64_t bytes) {
    uint64_t word;
    uint32_t four = 0;
    uint16_t two = 0;
    if (bytes == 8) {
        memcpy(&word, from, 8);
        return word;
    }
    if (bytes & 4)
        memcpy(&four, from, 4);
    if (bytes & 2)
        memcpy(&two, from + (bytes & 4), 2);
    return four | (uint64_t)two << 8 * (bytes & 4);
}

SIMD_INLINE void word_store(char *to, uint64_t word, int64_t bytes) {
    if (bytes == 8)
        memcpy(to, &word, 8);
    if (bytes & 4)
        memcpy(to, &(uint32_t){word}, 4);
    if (bytes & 2)
        memcpy(to + (bytes & 4), &(uint16_t){word >> 8 * (bytes & 4)}, 2);
}

SIMD_INLINE block_f32 block_load(const char *from, int64_t bytes) {
    block_f32 block = {0};
    if (__builtin_constant_p(bytes) && bytes == 4) {
        float first;
        memcpy(&first, from, 4);
        return (block_f32){first};
    }
    if (bytes == 16)
        memcpy(&block, from, 16);
    else if (bytes > 8)
        block = (block_f32)(block_u64){word_load(from, 8), word_load(from + 8, bytes - 8)};
    else
        block = (block_f32)(block_u64){word_load(from, bytes), 0};
    return block;
}

SIMD_INLINE void block_store(char *to, block_f32 block, int64_t bytes) {
    if (bytes == 16) {
        memcpy(to, &block, 16);
    } else if (bytes > 8) {
        word_store(to, ((block_u64)block)[0], 8);
        word_store(to + 8, ((block_u64)block)[1], bytes - 8);
    } else {
        word_store(to, ((block_u64)block)[0], bytes);
    }
}

SIMD_INLINE vreal bytes_load(const char *from, int64_t bytes, gpud_dtype dtype) {
#if SIMD_BYTES == 16
    (void)dtype;
#else
    bool is_few = __builtin_constant_p(bytes) && bytes <= 16;
#endif
#if SIMD_BYTES == 64
    if (__builtin_constant_p(bytes) && bytes == 32)
        return _mm512_zextps256_ps512(_mm256_loadu_ps((const float *)from));
    if (real_bytes(dtype) > 2 && __builtin_constant_p(bytes) && bytes > 16 && bytes <= 32)
        return _mm512_zextps256_ps512(
            _mm256_set_m128(block_load(from + 16, bytes - 16), block_load(from, 16)));
    if (!is_few && real_bytes(dtype) > 2)
        return _mm512_maskz_loadu_ps(_bzhi_u32(UINT32_MAX, bytes >> 2), from);
    if (!is_few)
        return _mm512_castps256_ps512(
            (__m256)_mm256_maskz_loadu_epi16(_bzhi_u32(UINT32_MAX, bytes >> 1), from));
#elif SIMD_BYTES == 32
    if (!is_few && real_bytes(dtype) > 2)
        return _mm256_maskload_ps((const float *)from,
                                  (vbits)(vi32_lane_numbers() < (int32_t)(bytes >> 2)));
#endif
    return vreal_from_block(block_load(from, bytes));
}

SIMD_INLINE void bytes_store(char *to, vreal v, int64_t bytes) {
#if SIMD_BYTES == 64
    if (!(__builtin_constant_p(bytes) && bytes <= 32)) {
        vbits_store_part(to, (vbits)v, bytes);
        return;
    }
    if (bytes == 32) {
        _mm256_storeu_ps((float *)to, _mm512_castps512_ps256(v));
        return;
    }
#endif
#if SIMD_BYTES > 16
    if (bytes > 16) {
        block_store(to, vreal_first_block(v), 16);
        block_store(to + 16, __builtin_shufflevector(v, v, 4, 5, 6, 7), bytes - 16);
        return;
    }
#endif
    block_store(to, vreal_first_block(v), bytes);
}

/* Elements `at` to `at` + `count` - 1 of a row. */
SIMD_INLINE vreal vreal_load(const void *row, int64_t at, int64_t count, gpud_dtype dtype) {
    const char *from = (const char *)row + at * real_bytes(dtype);
    if (__builtin_constant_p(count) && count == vreal_lanes(dtype))
        return real_bytes(dtype) == 2 ? vf32_load_16(from, dtype) : vf32_load((const float *)from);
    union {
        vreal v;
        uint16_t halves[2 * LANES];
    } part = {bytes_load(from, count * real_bytes(dtype), dtype)};
    return real_bytes(dtype) == 2 ? vf32_load_16(part.halves, dtype) : part.v;
}

SIMD_INLINE void vreal_store(void *row, int64_t at, int64_t count, vreal v, gpud_dtype dtype) {
    char *to = (char *)row + at * real_bytes(dtype);
    union {
        vreal v;
        uint16_t halves[2 * LANES];
    } part = {v};
    if (real_bytes(dtype) == 2)
        vf32_store_16(part.halves, v, dtype);
    if (__builtin_constant_p(count) && count == vreal_lanes(dtype))
        memcpy(to, &part, count * real_bytes(dtype));
    else
        bytes_store(to, part.v, count * real_bytes(dtype));
}

SIMD_INLINE vreal vreal_splat(double value, gpud_dtype dtype) {
    return dtype == GPUD_F64 ? (vreal)vf64_splat(value) : vf32_splat((float)value);
}

/* Element `at` of a row, in every lane. */
SIMD_INLINE vreal vreal_load_splat(const void *row, int64_t at, gpud_dtype dtype) {
    if (real_bytes(dtype) == 2)
        return vf32_splat(vreal_load(row, at, 1, dtype)[0]);
    return dtype == GPUD_F64 ? (vreal)vf64_splat(((const double *)row)[at])
                             : vf32_splat(((const float *)row)[at]);
}

/* NOLINTBEGIN(bugprone-macro-parentheses): the argument is an operator. */
#define VREAL_DEFINE(name, sign)                                             \
    SIMD_INLINE vreal vreal_##name(vreal a, vreal b, gpud_dtype dtype) {     \
        return dtype == GPUD_F64 ? (vreal)((vf64)a sign(vf64) b) : a sign b; \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

VREAL_DEFINE(add, +)
VREAL_DEFINE(subtract, -)
VREAL_DEFINE(multiply, *)
VREAL_DEFINE(divide, /)

SIMD_INLINE vreal vreal_fma(vreal a, vreal b, vreal c, gpud_dtype dtype) {
    return dtype == GPUD_F64 ? (vreal)vf64_fma((vf64)a, (vf64)b, (vf64)c) : vf32_fma(a, b, c);
}

SIMD_INLINE block_f32 block_add(block_f32 a, block_f32 b, gpud_dtype dtype) {
    return dtype == GPUD_F64 ? (block_f32)((block_f64)a + (block_f64)b) : a + b;
}

/* The sum of the blocks of a vector that was computed from rows of `width` elements. */
SIMD_INLINE block_f32 vreal_add_blocks(vreal v, int64_t width, gpud_dtype dtype) {
    if (SIMD_BYTES == 16 || width * real_bytes(real_dtype(dtype)) <= 16)
        return vreal_first_block(v);
#if SIMD_BYTES == 64
    v = vreal_add(v, _mm512_shuffle_f32x4(v, v, 0xee), dtype);
#endif
#if SIMD_BYTES > 16
    return block_add(vreal_first_block(v), __builtin_shufflevector(v, v, 4, 5, 6, 7), dtype);
#else
    return v;
#endif
}

/* The sums of the lanes of two such vectors, in lanes 0 and 1. */
SIMD_INLINE vreal vreal_sum_pair(vreal first, vreal second, int64_t width, gpud_dtype dtype) {
    block_f32 a = vreal_add_blocks(first, width, dtype), b = vreal_add_blocks(second, width, dtype);
    if (dtype == GPUD_F64)
        return vreal_from_block(block_add(__builtin_shufflevector(a, b, 0, 1, 4, 5),
                                          __builtin_shufflevector(a, b, 2, 3, 6, 7), dtype));
    block_f32 sums = __builtin_shufflevector(a, b, 0, 4, 1, 5);
    if (width > 2)
        sums += __builtin_shufflevector(a, b, 2, 6, 3, 7);
    if (width > 1)
        sums += __builtin_shufflevector(sums, sums, 2, 3, 2, 3);
    return vreal_from_block(sums);
}

/* The sum of `terms` rows, each times its weight. */
SIMD_INLINE vreal vreal_blend(const char *const *rows, const vreal *weights, int terms, int64_t at,
                              int64_t count, gpud_dtype dtype) {
    vreal sum = vreal_multiply(weights[0], vreal_load(rows[0], at, count, dtype), dtype);
#pragma GCC unroll 4
    for (int i = 1; i < terms; i++)
        sum = vreal_fma(weights[i], vreal_load(rows[i], at, count, dtype), sum, dtype);
    return sum;
}

/* Asks for the cache lines of a row, or the first few of a long one. Any address will do. */
SIMD_INLINE void row_prefetch(uintptr_t row, int64_t bytes) {
    int64_t last = (bytes < 8 * ROW_LINE_BYTES ? bytes : 8 * ROW_LINE_BYTES) - 1;
    for (int64_t at = 0; at < last; at += ROW_LINE_BYTES)
        __builtin_prefetch((const void *)(row + at));
    if (bytes > 16)
        __builtin_prefetch((const void *)(row + last));
}

/* Calls step(..., at, count, dtype) for each vector of a row. */
#define ROW_STEPS(step, width, dtype, ...)                                        \
    do {                                                                          \
        int64_t whole_ = (width) & -vreal_lanes(dtype);                           \
        for (int64_t at_ = 0; at_ < whole_; at_ += vreal_lanes(dtype))            \
            step(__VA_ARGS__, at_, vreal_lanes(dtype), dtype);                    \
        if ((width) > whole_)                                                     \
            step(__VA_ARGS__, whole_, (width) & (vreal_lanes(dtype) - 1), dtype); \
    } while (0)

/* The same, but what is left after the whole vectors goes as 8, 4, 2 and 1 elements. It is for rows
 * that are updated in place: a load cannot take its value straight from a masked store. */
#define ROW_STEPS_UNMASKED(step, width, dtype, ...)                                           \
    do {                                                                                      \
        for (int64_t at_ = 0; at_ + vreal_lanes(dtype) <= (width); at_ += vreal_lanes(dtype)) \
            step(__VA_ARGS__, at_, vreal_lanes(dtype), dtype);                                \
        ROW_STEP_OF(8, step, width, dtype, __VA_ARGS__);                                      \
        ROW_STEP_OF(4, step, width, dtype, __VA_ARGS__);                                      \
        ROW_STEP_OF(2, step, width, dtype, __VA_ARGS__);                                      \
        ROW_STEP_OF(1, step, width, dtype, __VA_ARGS__);                                      \
    } while (0)
#define ROW_STEP_OF(count, step, width, dtype, ...)        \
    if ((count) < vreal_lanes(dtype) && (width) & (count)) \
    step(__VA_ARGS__, (width) & -2 * (count), count, dtype)

/* Defines `name`, a table of tasks that call function(context, begin, end, thread, few, dtype).
 * There `dtype` is a constant, and so is `few`: the width for 1 to 4 floats, and otherwise 0.
 * An operator with code for bf16 adds that task with ROW_TASK. */
#define ROW_TASKS(name, function)                                                           \
    ROW_TASK(function##_f32, function, 0, GPUD_F32)                                         \
    ROW_TASK(function##_1_f32, function, 1, GPUD_F32)                                       \
    ROW_TASK(function##_2_f32, function, 2, GPUD_F32)                                       \
    ROW_TASK(function##_3_f32, function, 3, GPUD_F32)                                       \
    ROW_TASK(function##_4_f32, function, 4, GPUD_F32)                                       \
    ROW_TASK(function##_f16, function, 0, GPUD_F16)                                         \
    ROW_TASK(function##_f64, function, 0, GPUD_F64)                                         \
    static gpud_task *const name[] = {function##_f32,   function##_1_f32, function##_2_f32, \
                                      function##_3_f32, function##_4_f32, function##_f16,   \
                                      function##_f64};
#define ROW_TASK(name, function, few, dtype)                                       \
    static void name(void *context, int64_t begin, int64_t end, uint32_t thread) { \
        function(context, begin, end, thread, few, dtype);                         \
    }

static inline gpud_task *row_task(gpud_task *const *tasks, int64_t width, gpud_dtype dtype) {
    if (dtype == GPUD_F32)
        return tasks[width <= 4 ? width : 0];
    return tasks[dtype == GPUD_F16 ? 5 : 6];
}

#endif
