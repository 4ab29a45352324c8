/* IEEE half precision in plain C, for references and for CPUs without conversions. */
#ifndef GPUD_SIMD_HALF_H
#define GPUD_SIMD_HALF_H

#include <math.h>
#include <stdint.h>
#include <string.h>

static inline float half_to_float(uint16_t half) {
    uint32_t magnitude = half & 0x7fffu, bits = magnitude << 13;
    float value;
    if (magnitude < 0x0400) {
        value = (float)magnitude * 0x1p-24f;
    } else {
        bits += magnitude < 0x7c00 ? 112u << 23 : 224u << 23; /* Rebiases the exponent. */
        memcpy(&value, &bits, sizeof value);
    }
    return half & 0x8000 ? -value : value;
}

/* Rounds once, to nearest even. A float widens exactly, so this serves floats too. */
static inline uint16_t half_from_double(double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    uint16_t sign = (uint16_t)(bits >> 48 & 0x8000);
    double magnitude = fabs(value);
    if (!(magnitude < 65520))
        return sign | (isnan(value) ? 0x7e00 : 0x7c00);
    if (magnitude < 0x1p-14) /* Adding 2^52 rounds to an integer. */
        return sign | (uint16_t)(magnitude * 0x1p24 + 0x1p52 - 0x1p52);
    bits &= INT64_MAX;
    bits += (UINT64_C(1) << 41) - 1 + (bits >> 42 & 1);
    return sign | (uint16_t)((bits >> 42) - (1008u << 10));
}

#endif
