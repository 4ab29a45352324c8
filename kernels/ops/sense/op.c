/* Describes sense and sense_solve: arguments, output shapes and cost. */
#include "kernels/common/operator.h"
#include "kernels/common/simd/isa.h"
#include "kernels/ops/sense/sense.h"

static const gpud_dtype complexes[] = {GPUD_C64, GPUD_C128, 0}, reals[] = {GPUD_F32, GPUD_F64, 0};

#define SCANNER_INPUTS                                                                  \
    [SENSE_POINTS] = {"points", reals, 2, 2}, [SENSE_MAPS] = {"maps", complexes, 3, 4}, \
    [SENSE_WEIGHTS] = {"weights", reals, 1, 1}

static const gpud_input_schema inputs[] = {{"source", complexes, 2, GPUD_MAX_RANK}, SCANNER_INPUTS};
static const gpud_input_schema solve_inputs[] = {{"samples", complexes, 2, GPUD_MAX_RANK},
                                                 SCANNER_INPUTS};

static const char *const methods[] = {"auto", "toeplitz", "transforms", NULL};

#define SHARED_ATTRS                                                                            \
    [SENSE_TOL] = {"tol", "The relative error for each transform to aim for.", GPUD_ATTR_FLOAT, \
                   .default_float = 1e-6},                                                      \
    [SENSE_METHOD] = {"method", "How to apply A^H W A: as a convolution, or by two NUFFTs.",    \
                      GPUD_ATTR_CHOICE, .choices = methods}

static const gpud_attr_schema attrs[] = {
    SHARED_ATTRS, [SENSE_MODE] = {"mode", "Whether to apply W A, A^H W or A^H W A.",
                                  GPUD_ATTR_CHOICE, CHOICES("forward", "adjoint", "normal")}};

static const gpud_attr_schema solve_attrs[] = {
    SHARED_ATTRS,
    [SENSE_ITERATIONS] = {"iterations", "The most steps of conjugate gradients.", GPUD_ATTR_INT,
                          .default_int = 10},
    [SENSE_DAMPING] = {"damping", "What to add to the diagonal of A^H W A.", GPUD_ATTR_FLOAT},
    [SENSE_RTOL] = {"rtol", "The relative residual at which to stop.", GPUD_ATTR_FLOAT}};

static const char *const examples[] = {
    "source={complex64|complex128}[N+8,N+8] points={float32|float64}[2NN+32,2]:-3.14..3.14 "
    "maps={complex64|complex128}[3,N+8,N+8] weights={float32|float64}[2NN+32]:0..1 "
    "mode={normal|normal|normal|forward} method={toeplitz|toeplitz|transforms} tol={1e-4|1e-9} "
    "~l2={5e-4|5e-9}",
    "source={complex64|complex128}[2,{6,5,7|6,5,7|2,N+32}] "
    "points={float32|float64}[N+32,3]:-3.14..3.14 maps={complex64|complex128}[2,6,5,7] "
    "mode={normal|normal|adjoint} method=toeplitz tol={1e-4|1e-9} ~l2={5e-4|5e-9}",
    NULL};

static const char *const solve_examples[] = {
    "samples={complex64|complex128}[3,2NN+32] points={float32|float64}[2NN+32,2]:-3.14..3.14 "
    "maps={complex64|complex128}[3,N+8,N+8] weights={float32|float64}[2NN+32]:0..1 iterations=3 "
    "damping=100 method={toeplitz|toeplitz|transforms} tol={1e-4|1e-9} ~l2={2e-3|2e-8}",
    "samples={complex64|complex128}[2,2,N+32] points={float32|float64}[N+32,3]:-3.14..3.14 "
    "maps={complex64|complex128}[2,6,5,7] iterations=2 damping=100 tol={1e-4|1e-9} "
    "~l2={2e-3|2e-8}",
    NULL};

static const struct sense_device *cpu_device(const gpud_call *call, gpud_isa isa) {
    return call->inputs[SENSE_MAPS].dtype == GPUD_C64 ? ISA_CHOOSE(isa, sense_c64)
                                                      : ISA_CHOOSE(isa, sense_c128);
}

/* `cost` is not told the instruction set, and takes the one that most machines have. */
static double cost(const gpud_call *call, enum sense_task task) {
    struct sense_problem problem = sense_describe(call, task);
    return 1.13 * sense_cost(&problem, cpu_device(call, GPUD_ISA_AVX2));
}

/* The points are refused as those of interp are, which has no attribute for their range. */
static gpud_status explain(gpud_call *call, uint64_t refusal) {
    return nufft_explain(call, NUFFT_INTERP, refusal);
}

#define SENSE_OPERATOR(id, task)                                                               \
    static gpud_status id##_op_infer(gpud_call *call) {                                        \
        return sense_infer(call, task);                                                        \
    }                                                                                          \
    static double id##_op_cost(const gpud_call *call) {                                        \
        return cost(call, task);                                                               \
    }                                                                                          \
    static gpud_status id##_op_reference(gpud_call *call) {                                    \
        return sense_reference(call, task);                                                    \
    }                                                                                          \
    static gpud_status id##_op_cpu(gpud_call *call) {                                          \
        return sense_run(call, task, cpu_device(call, call->isa));                             \
    }                                                                                          \
    static gpud_status id##_op_gpu(gpud_call *call) {                                          \
        return sense_run(call, task, &sense_gpu);                                              \
    }                                                                                          \
    OPERATOR(id, .infer = id##_op_infer, .cost = id##_op_cost, .reference = id##_op_reference, \
             .run_cpu = id##_op_cpu, .run_gpu = id##_op_gpu, .explain = explain,               \
             .plan_inputs = 1 << SENSE_POINTS)

SCHEMA(sense, .version = 1,
       .summary = "The multi-coil MRI encoding operator, its adjoint or its normal operator.",
       INPUTS(inputs), .optional_inputs = 1, OUTPUTS("target"), ATTRS(attrs), .examples = examples);
SENSE_OPERATOR(sense, (enum sense_task)call->args[SENSE_MODE].integer);

SCHEMA(sense_solve, .version = 1,
       .summary = "Reconstructs a multi-coil MRI scan by conjugate gradients.",
       INPUTS(solve_inputs), .optional_inputs = 1, OUTPUTS("image", "residuals"),
       ATTRS(solve_attrs), .examples = solve_examples);
SENSE_OPERATOR(sense_solve, SENSE_SOLVE);
