/* What each instruction of the fused operator computes, for the host and for GPU kernels. With a
 * constant opcode and type, a call compiles to that one operation. */
#ifndef GPUD_FUSED_SCALAR_H
#define GPUD_FUSED_SCALAR_H

#include <math.h>
#include <string.h>

#include "kernels/common/bfloat16.h"
#include "kernels/ops/fused/fused.h"

#ifndef __CUDACC__
#include "kernels/common/simd/half.h"
#endif

HOST_DEVICE uint16_t fused_to_f16(double x) {
#ifdef __CUDACC__
    uint16_t bits;
    asm("cvt.rn.f16.f64 %0, %1;" : "=h"(bits) : "d"(x));
    return bits;
#else
    return half_from_double(x);
#endif
}

HOST_DEVICE float fused_from_f16(uint16_t bits) {
#ifdef __CUDACC__
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
#else
    return half_to_float(bits);
#endif
}

/* An integer of a register type, extended to 64 bits. */
HOST_DEVICE uint64_t fused_integer(fused_value x, int type) {
    return type == FUSED_I32 ? (uint64_t)x.i32 : type == FUSED_U32 ? x.u32 : x.u64;
}

/* The value of any integer type that has these low bits. */
HOST_DEVICE fused_value fused_wrap(uint64_t bits, int type) {
    fused_value r = {0};
    if (type == FUSED_I64 || type == FUSED_U64)
        r.u64 = bits;
    else if (type == FUSED_I8 || type == FUSED_I16)
        r.i32 = type == FUSED_I8 ? (int8_t)bits : (int16_t)bits;
    else if (type == FUSED_U8 || type == FUSED_U16)
        r.i32 = type == FUSED_U8 ? (uint8_t)bits : (uint16_t)bits;
    else
        r.u32 = type == FUSED_BOOL ? bits != 0 : (uint32_t)bits;
    return r;
}

/* Out of range, this gives what x86's conversions do, as NumPy does there. */
HOST_DEVICE uint64_t fused_truncate(double x, int to) {
    if (to == FUSED_BOOL)
        return x != 0;
    if (fused_register_type(to) == FUSED_I32)
        return (uint64_t)(fabs(x) < 0x1p31 ? (int32_t)x : INT32_MIN);
    if (to == FUSED_U64 && x >= 0x1p63)
        return x < 0x1p64 ? (uint64_t)x : 0;
    return (uint64_t)(fabs(x) < 0x1p63 ? (int64_t)x : INT64_MIN);
}

HOST_DEVICE fused_value fused_cast(fused_value x, int from, int to) {
    double real = from == FUSED_F32 ? x.f32 : x.f64;
    float single = from == FUSED_F32 ? x.f32 : (float)real;
    if (!fused_is_float(from)) {
        uint64_t bits = fused_integer(x, from);
        if (!fused_is_float(to))
            return fused_wrap(bits, to);
        real = from == FUSED_U64 ? (double)bits : (double)(int64_t)bits;
        single = from == FUSED_U64 ? (float)bits : (float)(int64_t)bits;
    }
    if (!fused_is_float(to))
        return fused_wrap(fused_truncate(real, to), to);
    fused_value r = {0};
    if (to == FUSED_F64)
        r.f64 = real;
    else if (to == FUSED_F16)
        r.f32 = fused_from_f16(fused_to_f16(real));
    else
        r.f32 = to == FUSED_F32 ? single : bfloat16_to_float(bfloat16_from_float(single));
    return r;
}

HOST_DEVICE fused_value fused_load(const void *data, int64_t at, int type) {
    fused_value r = {0};
    if (type == FUSED_F32)
        r.f32 = ((const float *)data)[at];
    else if (type == FUSED_F64)
        r.f64 = ((const double *)data)[at];
    else if (type == FUSED_F16)
        r.f32 = fused_from_f16(((const uint16_t *)data)[at]);
    else if (type == FUSED_BF16)
        r.f32 = bfloat16_to_float(((const uint16_t *)data)[at]);
    else if (type == FUSED_I32 || type == FUSED_U32)
        r.u32 = ((const uint32_t *)data)[at];
    else if (type == FUSED_I64 || type == FUSED_U64)
        r.u64 = ((const uint64_t *)data)[at];
    else if (type == FUSED_I16 || type == FUSED_U16)
        r = fused_wrap(((const uint16_t *)data)[at], type);
    else
        r = fused_wrap(((const uint8_t *)data)[at], type);
    return r;
}

HOST_DEVICE void fused_store(void *data, int64_t at, int type, fused_value x) {
    if (type == FUSED_F32)
        ((float *)data)[at] = x.f32;
    else if (type == FUSED_F64)
        ((double *)data)[at] = x.f64;
    else if (type == FUSED_F16 || type == FUSED_BF16)
        ((uint16_t *)data)[at] =
            type == FUSED_F16 ? fused_to_f16(x.f32) : bfloat16_from_float(x.f32);
    else if (type == FUSED_I32 || type == FUSED_U32)
        ((uint32_t *)data)[at] = x.u32;
    else if (type == FUSED_I64 || type == FUSED_U64)
        ((uint64_t *)data)[at] = x.u64;
    else if (type == FUSED_I16 || type == FUSED_U16)
        ((uint16_t *)data)[at] = (uint16_t)x.u32;
    else
        ((uint8_t *)data)[at] = (uint8_t)x.u32;
}

/* Philox4x32-10 (Salmon et al., 2011), with the upper half of its counter 0. */
HOST_DEVICE void fused_philox(uint64_t seed, uint64_t counter, uint64_t bits[2]) {
    uint32_t a = (uint32_t)counter, b = (uint32_t)(counter >> 32), c = 0, d = 0;
    uint32_t low_key = (uint32_t)seed, high_key = (uint32_t)(seed >> 32);
    for (int i = 0; i < 10; i++, low_key += 0x9e3779b9u, high_key += 0xbb67ae85u) {
        uint64_t first = (uint64_t)a * 0xd2511f53u, second = (uint64_t)c * 0xcd9e8d57u;
        a = (uint32_t)(second >> 32) ^ b ^ low_key;
        c = (uint32_t)(first >> 32) ^ d ^ high_key;
        b = (uint32_t)second;
        d = (uint32_t)first;
    }
    bits[0] = (uint64_t)a << 32 | b;
    bits[1] = (uint64_t)c << 32 | d;
}

#define REAL float
#define REAL_BITS uint32_t
#define REAL_DIGITS 24
#define REAL_NAME(name) name##_f32
#define REAL_LIBM(name) name##f
#include "kernels/ops/fused/scalar_real.h"

#define REAL double
#define REAL_BITS uint64_t
#define REAL_DIGITS 53
#define REAL_NAME(name) name##_f64
#define REAL_LIBM(name) name
#include "kernels/ops/fused/scalar_real.h"

/* Division by 0 gives 0, and the least integer over -1 wraps. */
HOST_DEVICE uint64_t fused_divide_integers(int opcode, bool is_signed, uint64_t a, uint64_t b) {
    bool is_quotient = opcode == FUSED_FLOOR_DIVIDE;
    if (b == 0)
        return 0;
    if (!is_signed)
        return is_quotient ? a / b : a % b;
    if ((int64_t)b == -1)
        return is_quotient ? 0 - a : 0;
    int64_t rest = (int64_t)a % (int64_t)b;
    bool is_above = opcode != FUSED_FMOD && rest != 0 && (rest < 0) != ((int64_t)b < 0);
    if (is_quotient)
        return (uint64_t)((int64_t)a / (int64_t)b - is_above);
    return (uint64_t)rest + (is_above ? b : 0);
}

HOST_DEVICE uint64_t fused_integer_power(bool is_signed, uint64_t base, uint64_t exponent) {
    if (is_signed && (int64_t)exponent < 0 && base != 1 && (int64_t)base != -1)
        return 0;
    uint64_t power = 1;
    for (; exponent; exponent >>= 1, base *= base)
        power *= exponent & 1 ? base : 1;
    return power;
}

/* The operands are extended to 64 bits, and the caller wraps the result. */
HOST_DEVICE uint64_t fused_apply_integer(int opcode, bool is_signed, uint64_t a, uint64_t b) {
    bool is_less = is_signed ? (int64_t)a < (int64_t)b : a < b;
    switch (opcode) {
    case FUSED_NEGATIVE:
        return 0 - a;
    case FUSED_ABS:
        return is_signed && (int64_t)a < 0 ? 0 - a : a;
    case FUSED_ADD:
        return a + b;
    case FUSED_SUBTRACT:
        return a - b;
    case FUSED_MULTIPLY:
        return a * b;
    case FUSED_POWER:
        return fused_integer_power(is_signed, a, b);
    case FUSED_MINIMUM:
        return is_less ? a : b;
    case FUSED_MAXIMUM:
        return is_less ? b : a;
    case FUSED_AND:
        return a & b;
    case FUSED_OR:
        return a | b;
    case FUSED_XOR:
        return a ^ b;
    case FUSED_LEFT_SHIFT:
        return b < 64 ? a << b : 0;
    case FUSED_RIGHT_SHIFT:
        return is_signed ? (uint64_t)((int64_t)a >> (b < 64 ? b : 63)) : b < 64 ? a >> b : 0;
    case FUSED_EQUAL:
        return a == b;
    case FUSED_NOT_EQUAL:
        return a != b;
    case FUSED_LESS:
        return is_less;
    case FUSED_LESS_EQUAL:
        return is_less || a == b;
    default:
        return fused_divide_integers(opcode, is_signed, a, b);
    }
}

/* Any instruction that has operands. */
HOST_DEVICE fused_value fused_apply(int opcode, int type, int result, fused_value a, fused_value b,
                                    fused_value c) {
    fused_value r = {0};
    if (opcode == FUSED_CAST)
        return fused_cast(a, type, result);
    if (opcode == FUSED_WHERE)
        return a.i32 ? b : c;
    if (opcode >= FUSED_UNIFORM && result == FUSED_F32)
        r.f32 = fused_noise_f32(opcode, a.u64, b.u64);
    else if (opcode >= FUSED_UNIFORM)
        r.f64 = fused_noise_f64(opcode, a.u64, b.u64);
    else if (!fused_is_float(type))
        r = fused_wrap(fused_apply_integer(opcode, type == FUSED_I32 || type == FUSED_I64,
                                           fused_integer(a, type), fused_integer(b, type)),
                       fused_register_type(result));
    else if (opcode >= FUSED_EQUAL)
        r.i32 = type == FUSED_F32 ? fused_compare_f32(opcode, a.f32, b.f32)
                                  : fused_compare_f64(opcode, a.f64, b.f64);
    else if (type == FUSED_F32)
        r.f32 = fused_apply_f32(opcode, a.f32, b.f32);
    else
        r.f64 = fused_apply_f64(opcode, a.f64, b.f64);
    return r;
}

#endif
