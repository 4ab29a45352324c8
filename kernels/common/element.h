/* Elements of any real dtype, one at a time: for references and tests, where plainness counts. */
#ifndef GPUD_COMMON_ELEMENT_H
#define GPUD_COMMON_ELEMENT_H

#include <gpud/types.h>

#include "kernels/common/bfloat16.h"
#include "kernels/common/simd/half.h"

static inline double element_get(const gpud_tensor *tensor, int64_t index) {
    switch (tensor->dtype) {
    case GPUD_F16:
        return half_to_float(((const uint16_t *)tensor->data)[index]);
    case GPUD_BF16:
        return bfloat16_to_float(((const uint16_t *)tensor->data)[index]);
    case GPUD_F32:
        return ((const float *)tensor->data)[index];
    case GPUD_F64:
        return ((const double *)tensor->data)[index];
    case GPUD_I8:
        return ((const int8_t *)tensor->data)[index];
    case GPUD_I16:
        return ((const int16_t *)tensor->data)[index];
    case GPUD_I32:
        return ((const int32_t *)tensor->data)[index];
    case GPUD_I64:
        return (double)((const int64_t *)tensor->data)[index];
    case GPUD_U16:
        return ((const uint16_t *)tensor->data)[index];
    case GPUD_U32:
        return ((const uint32_t *)tensor->data)[index];
    case GPUD_U64:
        return (double)((const uint64_t *)tensor->data)[index];
    default:
        return ((const uint8_t *)tensor->data)[index];
    }
}

/* Truncates toward zero and saturates; NaN gives 0. */
static inline int64_t saturate(double value, int64_t least, int64_t most) {
    if (isnan(value))
        return 0;
    return value <= (double)least ? least : value >= (double)most ? most : (int64_t)value;
}

/* Rounds once to a float dtype, and saturates to an integer one. */
static inline void element_set(const gpud_tensor *tensor, int64_t index, double value) {
    switch (tensor->dtype) {
    case GPUD_F16:
        ((uint16_t *)tensor->data)[index] = half_from_double(value);
        break;
    case GPUD_BF16:
        ((uint16_t *)tensor->data)[index] = bfloat16_from_double(value);
        break;
    case GPUD_F32:
        ((float *)tensor->data)[index] = (float)value;
        break;
    case GPUD_F64:
        ((double *)tensor->data)[index] = value;
        break;
    case GPUD_I8:
        ((int8_t *)tensor->data)[index] = (int8_t)saturate(value, INT8_MIN, INT8_MAX);
        break;
    case GPUD_I16:
        ((int16_t *)tensor->data)[index] = (int16_t)saturate(value, INT16_MIN, INT16_MAX);
        break;
    case GPUD_I32:
        ((int32_t *)tensor->data)[index] = (int32_t)saturate(value, INT32_MIN, INT32_MAX);
        break;
    case GPUD_I64:
        ((int64_t *)tensor->data)[index] = saturate(value, INT64_MIN, INT64_MAX);
        break;
    case GPUD_U16:
        ((uint16_t *)tensor->data)[index] = (uint16_t)saturate(value, 0, UINT16_MAX);
        break;
    case GPUD_U32:
        ((uint32_t *)tensor->data)[index] = (uint32_t)saturate(value, 0, UINT32_MAX);
        break;
    case GPUD_U64:
        ((uint64_t *)tensor->data)[index] = value >= 0x1p64 ? UINT64_MAX
                                            : value > 0     ? (uint64_t)value
                                                            : 0;
        break;
    case GPUD_BOOL:
        ((uint8_t *)tensor->data)[index] = value != 0;
        break;
    default:
        ((uint8_t *)tensor->data)[index] = (uint8_t)saturate(value, 0, UINT8_MAX);
    }
}

#endif
