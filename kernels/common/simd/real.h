/* Vectors of one precision, for a header that is compiled once for float and once for double.
 * Define REAL_BYTES as 4 or 8 first. VREAL(load) is then vf32_load or vf64_load, and so on. */
#ifndef GPUD_SIMD_REAL_H
#define GPUD_SIMD_REAL_H

#include "kernels/common/simd/simd.h"

#if REAL_BYTES == 4
typedef float real;
typedef vf32 reals;
typedef vi32 real_mask;
#define REAL_DTYPE GPUD_F32
#define VREAL(name) vf32_##name
#else
typedef double real;
typedef vf64 reals;
typedef vi64 real_mask;
#define REAL_DTYPE GPUD_F64
#define VREAL(name) vf64_##name
#endif

enum { REAL_LANES = SIMD_BYTES / REAL_BYTES };

#define UNROLLED _Pragma("GCC unroll 8")

#endif
