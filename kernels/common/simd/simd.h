/* The vector layer: the widest vectors of the instruction set that this file is compiled for.
 *
 * The types are the compiler's own, so arithmetic, comparisons (giving -1 or 0 in each lane),
 * shifts and subscripts work on them, and a cast reinterprets the bits. Here is what those cannot
 * say. Loads and stores need no alignment, and a `_part` one touches only its first `count`
 * elements, 0 to a vector's worth, loading zeros for the rest. */
#ifndef GPUD_SIMD_SIMD_H
#define GPUD_SIMD_SIMD_H

#include <stdbool.h>

#include "kernels/common/simd/half.h"
#include "kernels/common/simd/isa.h"

#if defined(__AVX512F__)
#define SIMD_BYTES 64
#define SIMD_X86(name) _mm512_##name
#elif defined(__AVX2__)
#define SIMD_BYTES 32
#define SIMD_X86(name) _mm256_##name
#elif defined(__x86_64__)
#define SIMD_BYTES 16
#define SIMD_X86(name) _mm_##name
#else
#define SIMD_BYTES 16
#endif

#if SIMD_BYTES > 16
#include <immintrin.h>
#elif defined(SIMD_X86)
#include <emmintrin.h>
#else
#include <arm_neon.h>
#endif

#define SIMD_INLINE static inline __attribute__((always_inline))

enum { LANES = SIMD_BYTES / 4, DOUBLE_LANES = SIMD_BYTES / 8 };

typedef float vf32 __attribute__((vector_size(SIMD_BYTES)));
typedef double vf64 __attribute__((vector_size(SIMD_BYTES)));
typedef int32_t vi32 __attribute__((vector_size(SIMD_BYTES)));
typedef uint32_t vu32 __attribute__((vector_size(SIMD_BYTES)));
typedef int64_t vi64 __attribute__((vector_size(SIMD_BYTES)));
typedef uint64_t vu64 __attribute__((vector_size(SIMD_BYTES)));
typedef uint16_t vu16 __attribute__((vector_size(SIMD_BYTES)));
typedef uint8_t vu8 __attribute__((vector_size(SIMD_BYTES)));
typedef long long vbits __attribute__((vector_size(SIMD_BYTES))); /* As integer intrinsics take. */

SIMD_INLINE vbits vbits_load_part(const void *from, size_t bytes) {
#if SIMD_BYTES == 64
    return _mm512_maskz_loadu_epi8(_bzhi_u64(UINT64_MAX, (unsigned)bytes), from);
#else
    vbits v = {0};
    memcpy(&v, from, bytes);
    return v;
#endif
}

SIMD_INLINE void vbits_store_part(void *to, vbits v, size_t bytes) {
#if SIMD_BYTES == 64
    _mm512_mask_storeu_epi8(to, _bzhi_u64(UINT64_MAX, (unsigned)bytes), v);
#else
    memcpy(to, &v, bytes);
#endif
}

/* A store that goes round the caches, for outputs too large to stay in them. Unlike the others it
 * needs `to` aligned to SIMD_BYTES. A task that uses it ends with simd_stream_fence(). */
SIMD_INLINE void vbits_stream(void *to, vbits v) {
#ifdef SIMD_X86
    SIMD_X86(stream_ps)(to, (vf32)v);
#else
    memcpy(to, &v, sizeof v);
#endif
}

SIMD_INLINE void simd_stream_fence(void) {
#ifdef SIMD_X86
    _mm_sfence();
#endif
}

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types. */
#define SIMD_DEFINE_BASICS(vector, element)                                      \
    SIMD_INLINE vector vector##_splat(element value) {                           \
        return value - (vector){0};                                              \
    }                                                                            \
    SIMD_INLINE vector vector##_load(const element *from) {                      \
        vector v;                                                                \
        memcpy(&v, from, sizeof v);                                              \
        return v;                                                                \
    }                                                                            \
    SIMD_INLINE void vector##_store(element *to, vector v) {                     \
        memcpy(to, &v, sizeof v);                                                \
    }                                                                            \
    SIMD_INLINE vector vector##_load_part(const element *from, int64_t count) {  \
        return (vector)vbits_load_part(from, (size_t)count * sizeof(element));   \
    }                                                                            \
    SIMD_INLINE void vector##_store_part(element *to, vector v, int64_t count) { \
        vbits_store_part(to, (vbits)v, (size_t)count * sizeof(element));         \
    }

/* `mask` is the result of a comparison. */
#define SIMD_DEFINE_SELECT(vector, mask_vector)                                   \
    SIMD_INLINE vector vector##_select(mask_vector mask, vector yes, vector no) { \
        return (vector)((mask & (mask_vector)yes) | (~mask & (mask_vector)no));   \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

SIMD_DEFINE_BASICS(vf32, float)
SIMD_DEFINE_BASICS(vf64, double)
SIMD_DEFINE_BASICS(vi32, int32_t)
SIMD_DEFINE_BASICS(vu32, uint32_t)
SIMD_DEFINE_BASICS(vi64, int64_t)
SIMD_DEFINE_BASICS(vu16, uint16_t)
SIMD_DEFINE_BASICS(vu8, uint8_t)
SIMD_DEFINE_SELECT(vf32, vi32)
SIMD_DEFINE_SELECT(vi32, vi32)
SIMD_DEFINE_SELECT(vf64, vi64)

/* 0, 1, 2 and so on, as a literal: GCC folds arithmetic on that into constants. */
SIMD_INLINE vi32 vi32_lane_numbers(void) {
#if SIMD_BYTES == 64
    return (vi32){0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
#elif SIMD_BYTES == 32
    return (vi32){0, 1, 2, 3, 4, 5, 6, 7};
#else
    return (vi32){0, 1, 2, 3};
#endif
}

/* The sign bit of each lane, as of a comparison's result, lane 0 lowest. */
SIMD_INLINE uint32_t vi32_mask_bits(vi32 mask) {
#if SIMD_BYTES == 64
    return _mm512_movepi32_mask((vbits)mask);
#elif defined(SIMD_X86)
    return (uint32_t)SIMD_X86(movemask_ps)((vf32)mask);
#else
    return vaddvq_u32((vu32)(mask >> 31 & (vi32){1, 2, 4, 8}));
#endif
}

/* a b + c, rounded once where the CPU can, and twice on SSE2. */
SIMD_INLINE vf32 vf32_fma(vf32 a, vf32 b, vf32 c) {
#if SIMD_BYTES > 16
    return SIMD_X86(fmadd_ps)(a, b, c);
#elif defined(SIMD_X86)
    return a * b + c;
#else
    return vfmaq_f32(c, a, b);
#endif
}

SIMD_INLINE vf64 vf64_fma(vf64 a, vf64 b, vf64 c) {
#if SIMD_BYTES > 16
    return SIMD_X86(fmadd_pd)(a, b, c);
#elif defined(SIMD_X86)
    return a * b + c;
#else
    return vfmaq_f64(c, a, b);
#endif
}

/* Minimum and maximum give `b` if either is NaN. */
#ifdef SIMD_X86
#define vf32_min SIMD_X86(min_ps)
#define vf32_max SIMD_X86(max_ps)
#define vf32_sqrt SIMD_X86(sqrt_ps)
#define vf64_min SIMD_X86(min_pd)
#define vf64_max SIMD_X86(max_pd)
#define vf64_sqrt SIMD_X86(sqrt_pd)
#else
SIMD_INLINE vf32 vf32_min(vf32 a, vf32 b) {
    return vf32_select(a < b, a, b);
}
SIMD_INLINE vf32 vf32_max(vf32 a, vf32 b) {
    return vf32_select(a > b, a, b);
}
SIMD_INLINE vf64 vf64_min(vf64 a, vf64 b) {
    return vf64_select((vi64)(a < b), a, b);
}
SIMD_INLINE vf64 vf64_max(vf64 a, vf64 b) {
    return vf64_select((vi64)(a > b), a, b);
}
#define vf32_sqrt vsqrtq_f32
#define vf64_sqrt vsqrtq_f64
#endif

SIMD_INLINE vi32 vi32_min(vi32 a, vi32 b) {
#if SIMD_BYTES > 16
    return (vi32)SIMD_X86(min_epi32)((vbits)a, (vbits)b);
#else
    return vi32_select(a < b, a, b);
#endif
}

SIMD_INLINE vi32 vi32_max(vi32 a, vi32 b) {
#if SIMD_BYTES > 16
    return (vi32)SIMD_X86(max_epi32)((vbits)a, (vbits)b);
#else
    return vi32_select(a > b, a, b);
#endif
}

SIMD_INLINE vf32 vf32_abs(vf32 v) {
    return (vf32)((vi32)v & INT32_MAX);
}

SIMD_INLINE vf64 vf64_abs(vf64 v) {
    return (vf64)((vi64)v & INT64_MAX);
}

SIMD_INLINE vf32 vf32_from_i32(vi32 v) {
    return __builtin_convertvector(v, vf32);
}

/* Toward zero. NaN and values out of range give some integer that differs between CPUs. */
SIMD_INLINE vi32 vi32_truncate(vf32 v) {
#ifdef SIMD_X86
    return (vi32)SIMD_X86(cvttps_epi32)(v);
#else
    return (vi32)vcvtq_s32_f32(v);
#endif
}

SIMD_INLINE vf32 vf32_floor(vf32 v) {
#if SIMD_BYTES > 16
    return SIMD_X86(floor_ps)(v);
#elif defined(SIMD_X86)
    vf32 whole = vf32_from_i32(vi32_truncate(v));
    whole += vf32_from_i32(whole > v);
    return vf32_select(vf32_abs(v) < 0x1p23f, whole, v);
#else
    return vrndmq_f32(v);
#endif
}

/* LANES halves, widened. */
SIMD_INLINE vf32 vf32_load_half(const uint16_t *from) {
#if SIMD_BYTES == 64
    return _mm512_cvtph_ps(_mm256_loadu_si256((const void *)from));
#elif SIMD_BYTES == 32
    return _mm256_cvtph_ps(_mm_loadu_si128((const void *)from));
#elif defined(SIMD_X86)
    vi32 half = (vi32)_mm_unpacklo_epi16(_mm_loadl_epi64((const void *)from), (vbits){0});
    vi32 magnitude = half & 0x7fff;
    vi32 normal = (magnitude << 13) + (112 << 23) + ((magnitude >= 0x7c00) & 112 << 23);
    vi32 bits =
        vi32_select(magnitude < 0x0400, (vi32)(vf32_from_i32(magnitude) * 0x1p-24f), normal);
    return (vf32)((vu32)bits | (vu32)(half ^ magnitude) << 16);
#else
    return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(from)));
#endif
}

/* Rounds to nearest even. */
SIMD_INLINE void vf32_store_half(uint16_t *to, vf32 v) {
#if SIMD_BYTES == 64
    _mm256_storeu_si256((void *)to, _mm512_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT));
#elif SIMD_BYTES == 32
    _mm_storeu_si128((void *)to, _mm256_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT));
#elif defined(SIMD_X86)
    vf32 magnitude = vf32_min(vf32_abs(v), vf32_splat(65536));
    vi32 bits = (vi32)magnitude;
    vi32 normal = (bits - (112 << 23) + 0xfff + (bits >> 13 & 1)) >> 13;
    vi32 subnormal = (vi32)(magnitude + 0.5f) - (vi32)vf32_splat(0.5f); /* 0.5's ulp is 2^-24. */
    vi32 half = vi32_select(magnitude < 0x1p-14f, subnormal, normal);
    half |= ((vi32)_mm_cmpunord_ps(v, v) & 0x0200) | ((vi32)v >> 16 & ~0x7fff);
    _mm_storel_epi64((void *)to, _mm_packs_epi32((vbits)half, (vbits)half));
#else
    vst1_u16(to, vreinterpret_u16_f16(vcvt_f16_f32(v)));
#endif
}

#endif
