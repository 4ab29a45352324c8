/* The CPU code is written once for both precisions. cpu_f32.c and cpu_f64.c set REAL_BITS and
 * include it; here are the types that follow from that. */
#ifndef GPUD_NUFFT_CPU_REAL_H
#define GPUD_NUFFT_CPU_REAL_H

#include <float.h>

#include "kernels/common/simd/simd.h"
#include "kernels/ops/nufft/nufft.h"

#if REAL_BITS == 32
typedef float real;
typedef uint32_t word;
typedef vf32 vreal;
typedef vu32 vword;
#define REAL_EPSILON FLT_EPSILON
#define REAL_ABS __builtin_fabsf
#define VREAL(name) vf32_##name
#define DEVICE_NAME ISA_NAME(nufft_cpu_f32)
#else
typedef double real;
typedef uint64_t word;
typedef vf64 vreal;
typedef vu64 vword;
#define REAL_EPSILON DBL_EPSILON
#define REAL_ABS __builtin_fabs
#define VREAL(name) vf64_##name
#define DEVICE_NAME ISA_NAME(nufft_cpu_f64)
#endif

typedef struct {
    real re, im;
} cell;

#define REAL_LANES (SIMD_BYTES * 8 / REAL_BITS)
enum { CELL_LANES = REAL_LANES / 2, LINE_CELLS = 64 / sizeof(cell) };

#if REAL_LANES == 16
#define LOW_HALVES 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23
#define HIGH_HALVES 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31
#elif REAL_LANES == 8
#define LOW_HALVES 0, 8, 1, 9, 2, 10, 3, 11
#define HIGH_HALVES 4, 12, 5, 13, 6, 14, 7, 15
#elif REAL_LANES == 4
#define LOW_HALVES 0, 4, 1, 5
#define HIGH_HALVES 2, 6, 3, 7
#else
#define LOW_HALVES 0, 2
#define HIGH_HALVES 1, 3
#endif

/* The lanes of a and b in turn. */
SIMD_INLINE void zip(vreal a, vreal b, vreal *low, vreal *high) {
    *low = __builtin_shufflevector(a, b, LOW_HALVES);
    *high = __builtin_shufflevector(a, b, HIGH_HALVES);
}

SIMD_INLINE vreal load_cells(const cell *from) {
    return VREAL(load)((const real *)from);
}

SIMD_INLINE void store_cells(cell *to, vreal v) {
    VREAL(store)((real *)to, v);
}

SIMD_INLINE vreal splat_cell(const cell *from) {
#if REAL_BITS == 32
    int64_t bits;
    memcpy(&bits, from, sizeof bits);
    return (vreal)vi64_splat(bits);
#elif SIMD_BYTES == 64
    return _mm512_broadcast_f64x2(_mm_loadu_pd(&from->re));
#elif SIMD_BYTES == 32
    return _mm256_broadcast_pd((const void *)from);
#else
    return load_cells(from);
#endif
}

/* A product that is zero where the weight is, even for an infinity or an uninitialised cell. */
SIMD_INLINE vreal weighted(vreal v, vreal weights) {
#if SIMD_BYTES == 64 && REAL_BITS == 32
    return _mm512_maskz_mul_ps(_mm512_test_epi32_mask((vbits)weights, (vbits)weights), v, weights);
#elif SIMD_BYTES == 64
    return _mm512_maskz_mul_pd(_mm512_test_epi64_mask((vbits)weights, (vbits)weights), v, weights);
#else
    return (vreal)((vword)(v * weights) & (vword)(weights != 0));
#endif
}

SIMD_INLINE void store_sum_of_cells(cell *to, vreal v) {
    typedef real narrow __attribute__((vector_size(16)));
    union {
        vreal whole;
        narrow parts[SIMD_BYTES / 16];
    } split = {v};
    narrow sum = split.parts[0];
#if SIMD_BYTES == 64
    sum = (sum + split.parts[2]) + (split.parts[1] + split.parts[3]);
#elif SIMD_BYTES == 32
    sum += split.parts[1];
#endif
#if REAL_BITS == 32
    sum += __builtin_shufflevector(sum, sum, 2, 3, 2, 3);
#endif
    memcpy(to, &sum, sizeof *to);
}

/* To the nearest integer, for sizes below 2^51. The sum's low bits are that integer. */
#define ROUNDER 0x1.8p52

/* What is left of a number of turns after the nearest whole one. It is from -0.5 to 0.5 for any
 * input, even one too large to have a fraction. */
SIMD_INLINE vf64 part_turn(vf64 turns) {
    vf64 part = turns - ((turns + ROUNDER) - ROUNDER);
    return vf64_min(vf64_max(part, vf64_splat(-0.5)), vf64_splat(0.5));
}

static inline int64_t lesser(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static inline int64_t pieces(int64_t count, int64_t size) {
    return (count + size - 1) / size;
}

/* The grain for items that take about this many nanoseconds each. */
static inline int64_t grain_for(double nanoseconds) {
    return 1 + (int64_t)(50e3 / nanoseconds);
}

#endif
