/* Conversions of bfloat16, which is the upper half of a float32, for C code and CUDA kernels. */
#ifndef GPUD_COMMON_BFLOAT16_H
#define GPUD_COMMON_BFLOAT16_H

#include <stdint.h>
#include <string.h>

#include "kernels/common/host_device.h"

HOST_DEVICE float bfloat16_to_float(uint16_t element) {
    uint32_t bits = (uint32_t)element << 16;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* Rounds to nearest even. A NaN stays one, with its sign. */
HOST_DEVICE uint16_t bfloat16_from_float(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return (uint16_t)((value != value ? bits | 0x400000 : bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

/* Gives what a single rounding would. On the way, an inexact value becomes the float beside it
 * whose last bit is 1, which is never a tie between two bfloat16s. */
HOST_DEVICE uint16_t bfloat16_from_double(double value) {
    float near = (float)value;
    uint32_t bits;
    memcpy(&bits, &near, sizeof bits);
    if (near < value || near > value)
        bits = (bits - ((near > value) == (value > 0))) | 1;
    memcpy(&near, &bits, sizeof near);
    return bfloat16_from_float(near);
}

#endif
