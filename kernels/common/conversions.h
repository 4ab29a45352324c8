/* The conversions of elements that convert.h offers, for its CPU code and for its GPU kernel. */
#ifndef GPUD_COMMON_CONVERSIONS_H
#define GPUD_COMMON_CONVERSIONS_H

#include <gpud/types.h>

/* X(from, its C type, to, its C type, the result for an element `x`). */
#define CONVERSIONS(X)                                            \
    X(GPUD_I8, int8_t, GPUD_I16, int16_t, x)                      \
    X(GPUD_I16, int16_t, GPUD_I8, int8_t, x)                      \
    X(GPUD_U8, uint8_t, GPUD_I16, int16_t, x)                     \
    X(GPUD_I16, int16_t, GPUD_U8, uint8_t, x)                     \
    X(GPUD_U32, uint32_t, GPUD_I64, int64_t, x)                   \
    X(GPUD_I64, int64_t, GPUD_U32, uint32_t, x)                   \
    X(GPUD_I8, int8_t, GPUD_I32, int32_t, x)                      \
    X(GPUD_U8, uint8_t, GPUD_I32, int32_t, x)                     \
    X(GPUD_I16, int16_t, GPUD_I32, int32_t, x)                    \
    X(GPUD_U16, uint16_t, GPUD_I32, int32_t, x)                   \
    X(GPUD_I16, int16_t, GPUD_BOOL, uint8_t, x != 0)              \
    X(GPUD_U16, uint16_t, GPUD_BOOL, uint8_t, x != 0)             \
    X(GPUD_I32, int32_t, GPUD_BOOL, uint8_t, x != 0)              \
    X(GPUD_U32, uint32_t, GPUD_BOOL, uint8_t, x != 0)             \
    X(GPUD_I64, int64_t, GPUD_BOOL, uint8_t, x != 0)              \
    X(GPUD_U64, uint64_t, GPUD_BOOL, uint8_t, x != 0)             \
    X(GPUD_BOOL, uint8_t, GPUD_F32, float, x != 0)                \
    X(GPUD_F32, float, GPUD_BOOL, uint8_t, x >= 0.5f)             \
    X(GPUD_F16, uint16_t, GPUD_F32, float, half_to_float(x))      \
    X(GPUD_F32, float, GPUD_F16, uint16_t, half_from_float(x))    \
    X(GPUD_BF16, uint16_t, GPUD_F32, float, bfloat16_to_float(x)) \
    X(GPUD_F32, float, GPUD_BF16, uint16_t, bfloat16_from_float(x))

enum { CONVERSION_THREADS = 256 };

/* The kernel's one parameter. */
struct conversion {
    const void *from;
    void *to;
    int64_t count;
    gpud_dtype from_dtype, to_dtype;
};

#endif
