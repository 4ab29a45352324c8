/* The loops of the elementary functions. */
#include "kernels/common/simd/maths.h"
#include "kernels/ops/fused/cpu.h"

#if SIMD_BYTES > 16 || !defined(SIMD_X86)
#define HAS_FMA 1
#else
#define HAS_FMA 0
#endif

#define REAL float
#define BITS 32
#define MANTISSA_BITS 23
#define NAME(name) name##_f32
#define BY_PRECISION(f32, f64) (f32)
#include "kernels/ops/fused/cpu_formulas.h"

#define REAL double
#define BITS 64
#define MANTISSA_BITS 52
#define NAME(name) name##_f64
#define BY_PRECISION(f32, f64) (f64)
#include "kernels/ops/fused/cpu_formulas.h" /* NOLINT(readability-duplicate-include) */

#define BOTH(name) \
    { name##_loop_f32, name##_loop_f64 }

static fused_loop *const loops[FUSED_OPCODES][2] = {[FUSED_EXP] = BOTH(exp),
                                                    [FUSED_EXP2] = BOTH(exp2),
                                                    [FUSED_EXPM1] = BOTH(expm1),
                                                    [FUSED_LOG] = BOTH(log),
                                                    [FUSED_LOG2] = BOTH(log2),
                                                    [FUSED_LOG10] = BOTH(log10),
                                                    [FUSED_LOG1P] = BOTH(log1p),
                                                    [FUSED_SIN] = BOTH(sin),
                                                    [FUSED_COS] = BOTH(cos),
                                                    [FUSED_TANH] = BOTH(tanh),
                                                    [FUSED_FLOOR] = BOTH(floor),
                                                    [FUSED_CEIL] = BOTH(ceil),
                                                    [FUSED_TRUNC] = BOTH(trunc),
                                                    [FUSED_RINT] = BOTH(rint),
                                                    [FUSED_POWER] = BOTH(pow),
                                                    [FUSED_HYPOT] = BOTH(hypot),
                                                    [FUSED_SINH] = BOTH(sinh),
                                                    [FUSED_COSH] = BOTH(cosh),
                                                    [FUSED_TAN] = BOTH(tan),
                                                    [FUSED_ARCTAN2] = BOTH(arctan2),
                                                    [FUSED_ARCTAN] = BOTH(arctan),
                                                    [FUSED_ARCSIN] = BOTH(arcsin),
                                                    [FUSED_ARCCOS] = BOTH(arccos),
                                                    [FUSED_ARCSINH] = BOTH(arcsinh),
                                                    [FUSED_ARCCOSH] = BOTH(arccosh),
                                                    [FUSED_ARCTANH] = BOTH(arctanh),
                                                    [FUSED_CBRT] = BOTH(cbrt),
                                                    [FUSED_FMOD] = BOTH(fmod),
                                                    [FUSED_REMAINDER] = BOTH(remainder),
                                                    [FUSED_FLOOR_DIVIDE] = BOTH(floor_divide)};

fused_loop *fused_function_loop(int opcode, int type) {
    return fused_is_float(type) ? loops[opcode][type == FUSED_F64] : NULL;
}
