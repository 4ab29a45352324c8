/* Elements of the dtypes that scipy.ndimage interpolates, as doubles, on the CPU and the GPU. */
#ifndef GPUD_COMMON_REAL_ELEMENT_H
#define GPUD_COMMON_REAL_ELEMENT_H

#include <gpud/types.h>

#include "kernels/common/host_device.h"

/* X(dtype, its C type, its least value, the greatest double that it can hold). */
#define FOR_INTEGER_DTYPES(X)                      \
    X(GPUD_I8, int8_t, -128.0, 127.0)              \
    X(GPUD_U8, uint8_t, 0.0, 255.0)                \
    X(GPUD_I16, int16_t, -32768.0, 32767.0)        \
    X(GPUD_U16, uint16_t, 0.0, 65535.0)            \
    X(GPUD_I32, int32_t, -0x1p31, 0x1p31 - 1)      \
    X(GPUD_U32, uint32_t, 0.0, 0x1p32 - 1)         \
    X(GPUD_I64, int64_t, -0x1p63, 0x1p63 - 0x1p10) \
    X(GPUD_U64, uint64_t, 0.0, 0x1p64 - 0x1p11)

/* The same with bool, which is read as a byte, and floats. Their limits mean nothing. */
#define FOR_REAL_DTYPES(X)      \
    X(GPUD_F32, float, 0, 0)    \
    X(GPUD_F64, double, 0, 0)   \
    X(GPUD_BOOL, uint8_t, 0, 0) \
    FOR_INTEGER_DTYPES(X)

/* NOLINTBEGIN(bugprone-macro-parentheses,bugprone-branch-clone): the arguments are types. */
HOST_DEVICE double real_element_get(const void *data, int64_t index, gpud_dtype dtype) {
    switch (dtype) {
#define GET(name, type, least, most) \
    case name:                       \
        return (double)((const type *)data)[index];
        FOR_REAL_DTYPES(GET)
#undef GET
    default:
        return 0;
    }
}

/* Integers take the nearest value, with halves away from zero; they saturate, and NaN gives 0. A
 * bool is true from a magnitude of 1, since SciPy truncates it. */
HOST_DEVICE void real_element_round(void *data, int64_t index, gpud_dtype dtype, double value) {
    double rounded = value > 0 ? value + 0.5 : value < 0 ? value - 0.5 : 0;
    switch (dtype) {
#define SET(name, type, least, most)                                  \
    case name:                                                        \
        ((type *)data)[index] = (type)(rounded < (least)  ? (least)   \
                                       : rounded > (most) ? (most)    \
                                                          : rounded); \
        break;
        FOR_INTEGER_DTYPES(SET)
#undef SET
    case GPUD_F32:
        ((float *)data)[index] = (float)value;
        break;
    case GPUD_F64:
        ((double *)data)[index] = value;
        break;
    default:
        ((uint8_t *)data)[index] = value >= 1 || value <= -1;
    }
}
/* NOLINTEND(bugprone-macro-parentheses,bugprone-branch-clone) */

#endif
