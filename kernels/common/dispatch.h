/* Choosing code by a dtype, which is float16, float32 or float64. */
#ifndef GPUD_COMMON_DISPATCH_H
#define GPUD_COMMON_DISPATCH_H

#include <gpud/types.h>

/* One of three values: functions, kernels' names or numbers. */
#define BY_FLOAT_DTYPE(dtype, f16, f32, f64) \
    ((dtype) == GPUD_F32 ? (f32) : (dtype) == GPUD_F16 ? (f16) : (f64))

/* Compiles `statement` once for each dtype, with DTYPE as that constant, and runs the one for
 * `dtype`. An inline function that is passed DTYPE then has no branches on it. */
#define WITH_FLOAT_DTYPE(dtype, statement)     \
    do {                                       \
        if ((dtype) == GPUD_F32) {             \
            const gpud_dtype DTYPE = GPUD_F32; \
            statement;                         \
        } else if ((dtype) == GPUD_F16) {      \
            const gpud_dtype DTYPE = GPUD_F16; \
            statement;                         \
        } else {                               \
            const gpud_dtype DTYPE = GPUD_F64; \
            statement;                         \
        }                                      \
    } while (0)

#endif
