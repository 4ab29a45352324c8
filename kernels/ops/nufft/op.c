/* Describes nufft and its relatives: arguments, output shapes and cost. */
#include "kernels/common/operator.h"
#include "kernels/common/simd/isa.h"
#include "kernels/ops/nufft/nufft.h"

static const gpud_dtype complexes[] = {GPUD_C64, GPUD_C128, 0}, reals[] = {GPUD_F32, GPUD_F64, 0};
static const gpud_dtype sources[] = {GPUD_C64, GPUD_C128, GPUD_F32, GPUD_F64, 0};

#define POINTS \
    { "points", reals, 2, GPUD_MAX_RANK }

static const gpud_input_schema grad_inputs[] = {
    {"source", complexes, 1, GPUD_MAX_RANK}, POINTS, {"grad_target", complexes, 1, GPUD_MAX_RANK}};
static const gpud_input_schema inputs[] = {
    {"source", sources, 1, GPUD_MAX_RANK}, POINTS, {"frequencies", reals, 2, GPUD_MAX_RANK}};

static const char *const types[] = {"type_2", "type_1", NULL};
static const char *const directions[] = {"forward", "backward", NULL};
static const char *const ranges[] = {"extended", "strict", "infinite", NULL};

#define TOL \
    { "tol", "The relative error to aim for.", GPUD_ATTR_FLOAT, .default_float = 1e-6 }
#define DIRECTION                                                                            \
    {                                                                                        \
        "fft_direction", "The sign of the exponent: forward is negative.", GPUD_ATTR_CHOICE, \
            .choices = directions                                                            \
    }

static const gpud_attr_schema attrs[] = {
    [NUFFT_TOL] = TOL,
    [NUFFT_GRID_SHAPE] = {"grid_shape", "The shape of the grid that type 1 gives.", GPUD_ATTR_INTS},
    [NUFFT_TRANSFORM_TYPE] = {"transform_type", "type_2 is from the grid to points; type_1 back.",
                              GPUD_ATTR_CHOICE, .choices = types},
    [NUFFT_DIRECTION] = DIRECTION,
    [NUFFT_POINTS_RANGE] = {"points_range", "Where points lie: within 3 pi, within pi or anywhere.",
                            GPUD_ATTR_CHOICE, .choices = ranges},
    [NUFFT_CHECK_RANGE] = {"check_points_range", "Refuse points outside points_range.",
                           GPUD_ATTR_BOOL}};

static const gpud_attr_schema spread_attrs[] = {
    [NUFFT_TOL] = {"tol", "Sets the width of the kernel.", GPUD_ATTR_FLOAT, .default_float = 1e-6},
    [NUFFT_GRID_SHAPE] = {"grid_shape", "The shape of the grid.", GPUD_ATTR_INTS,
                          GPUD_ATTR_REQUIRED}};

static const gpud_attr_schema type3_attrs[] = {
    [NUFFT_TOL] = TOL, [NUFFT_TYPE3_DIRECTION] = DIRECTION};

static const char *const nufft_examples[] = {
    "source={complex64|complex128}[N+8,N+8] points={float32|float64}[2NN+32,2]:-3.14..3.14 "
    "tol={1e-4|1e-9} ~l2={5e-4|5e-9}",
    "source={complex64|complex128}[2,N+32] points={float32|float64}[N+32,{2|2|1|3}]:-3.14..3.14 "
    "transform_type=type_1 grid_shape={24,17|24,17|300|9,12,10} "
    "fft_direction={forward|backward|backward} tol={1e-4|1e-9} ~l2={5e-4|5e-9}",
    "source={complex64|complex128}[2,{10,9,12|200}] "
    "points={float32|float64}[2,N+32,{3|1}]:-3.14..3.14 fft_direction=backward "
    "check_points_range=true tol={1e-4|1e-9} ~l2={5e-4|5e-9}",
    "source={float32|float64}[N+8,N+8] points={float32|float64}[2NN+32,2]:-3.14..3.14 "
    "tol={1e-4|1e-9} ~l2={5e-4|5e-9}",
    NULL};

static const char *const nufft_grad_examples[] = {
    "source={complex64|complex128}[N+8,N+8] points={float32|float64}[2NN+32,2]:-3.14..3.14 "
    "grad_target={complex64|complex128}[2NN+32] tol={1e-4|1e-9} ~l2={5e-4|5e-9}",
    "source={complex64|complex128}[2,N+32] points={float32|float64}[N+32,{2|2|1|3}]:-3.14..3.14 "
    "grad_target={complex64|complex128}[2,{24,17|24,17|300|9,12,10}] transform_type=type_1 "
    "grid_shape={24,17|24,17|300|9,12,10} fft_direction={forward|backward|backward} "
    "tol={1e-4|1e-9} ~l2={5e-4|5e-9}",
    "source={complex64|complex128}[2,{10,9,12|200}] "
    "points={float32|float64}[2,N+32,{3|1}]:-3.14..3.14 "
    "grad_target={complex64|complex128}[2,N+32] fft_direction=backward check_points_range=true "
    "tol={1e-4|1e-9} ~l2={5e-4|5e-9}",
    NULL};

static const char *const interp_examples[] = {
    "source={complex64|complex128}[N+24,N+21] points={float32|float64}[2NN+32,2]:-3.14..3.14 "
    "tol={1e-3|1e-9} ~l2={1e-3|1e-9}",
    "source={complex64|complex128}[2,{12,10,11|100}] "
    "points={float32|float64}[N+32,{3|1}]:-3.14..3.14 tol=1e-4 ~l2=1e-4",
    "source={float32|float64}[N+40] points={float32|float64}[N+32,1]:-3.14..3.14 tol=1e-4 ~l2=1e-4",
    NULL};

static const char *const spread_examples[] = {
    "source={complex64|complex128}[2NN+32] points={float32|float64}[2NN+32,2]:-3.14..3.14 "
    "grid_shape=N+24,N+21 tol={1e-3|1e-9} ~l2={1e-3|1e-9}",
    "source={complex64|complex128}[2,N+32] points={float32|float64}[N+32,{3|1}]:-3.14..3.14 "
    "grid_shape={12,10,11|100} tol=1e-4 ~l2=1e-4",
    "source={float32|float64}[N+32] points={float32|float64}[N+32,1]:-3.14..3.14 grid_shape=N+40 "
    "tol=1e-4 ~l2=1e-4",
    NULL};

static const char *const nufft_type3_examples[] = {
    "source={complex64|complex128}[N+32] points={float32|float64}[N+32,{2|2|1|3}]:-3..3 "
    "frequencies={float32|float64}[N+40,{2|2|1|3}]:{-20..20|-20..20|-50..50|-2..2} "
    "fft_direction={forward|backward|backward} tol={1e-4|1e-9} ~l2={5e-4|5e-9}",
    "source={float32|float64}[N+32] points={float32|float64}[N+32,1]:-3..3 "
    "frequencies={float32|float64}[N+40,1]:-50..50 tol=1e-4 ~l2=5e-4",
    NULL};

static const struct nufft_device *cpu_device(const gpud_call *call, gpud_isa isa) {
    return nufft_dtype(call) == GPUD_C64 ? ISA_CHOOSE(isa, nufft_cpu_f32)
                                         : ISA_CHOOSE(isa, nufft_cpu_f64);
}

/* `cost` is not told the instruction set. AVX2 is about this much faster than the baseline. */
enum { WIDE_SPEEDUP = 2 };

#define PLAN_INPUTS(op) (1 << NUFFT_POINTS | ((op) == NUFFT_TYPE3) << NUFFT_FREQUENCIES)

/* All five share their code, which is told the operator. */
#define NUFFT_OPERATOR(id, op)                                                                   \
    static gpud_status id##_op_infer(gpud_call *call) {                                          \
        return nufft_infer(call, op);                                                            \
    }                                                                                            \
    static gpud_status id##_op_reference(gpud_call *call) {                                      \
        return nufft_reference(call, op);                                                        \
    }                                                                                            \
    static double id##_op_cost(const gpud_call *call) {                                          \
        return nufft_cost(call, op, &cpu_device(call, GPUD_ISA_BASELINE)->costs) / WIDE_SPEEDUP; \
    }                                                                                            \
    static gpud_status id##_op_cpu(gpud_call *call) {                                            \
        return nufft_run(call, op, cpu_device(call, call->isa));                                 \
    }                                                                                            \
    static gpud_status id##_op_gpu(gpud_call *call) {                                            \
        return nufft_run(call, op, &nufft_gpu);                                                  \
    }                                                                                            \
    static gpud_status id##_op_explain(gpud_call *call, uint64_t refusal) {                      \
        return nufft_explain(call, op, refusal);                                                 \
    }                                                                                            \
    OPERATOR(id, .infer = id##_op_infer, .cost = id##_op_cost, .reference = id##_op_reference,   \
             .run_cpu = id##_op_cpu, .run_gpu = id##_op_gpu, .explain = id##_op_explain,         \
             .plan_inputs = PLAN_INPUTS(op))

SCHEMA(nufft, .version = 1, .summary = "The Fourier transform between a grid and scattered points.",
       INPUTS_BEFORE(inputs, NUFFT_FREQUENCIES), OUTPUTS("target"), ATTRS(attrs),
       .examples = nufft_examples);
NUFFT_OPERATOR(nufft, NUFFT_NUFFT);

SCHEMA(interp, .version = 1, .summary = "Interpolates a periodic grid at scattered points.",
       INPUTS_BEFORE(inputs, NUFFT_FREQUENCIES), OUTPUTS("target"),
       ATTRS_BEFORE(spread_attrs, NUFFT_GRID_SHAPE), .examples = interp_examples);
NUFFT_OPERATOR(interp, NUFFT_INTERP);

SCHEMA(spread, .version = 1, .summary = "Spreads values at scattered points on a periodic grid.",
       INPUTS_BEFORE(inputs, NUFFT_FREQUENCIES), OUTPUTS("target"), ATTRS(spread_attrs),
       .examples = spread_examples);
NUFFT_OPERATOR(spread, NUFFT_SPREAD);

SCHEMA(nufft_type3, .version = 1,
       .summary = "The Fourier transform from scattered points to scattered frequencies.",
       INPUTS(inputs), OUTPUTS("target"), ATTRS(type3_attrs), .examples = nufft_type3_examples);
NUFFT_OPERATOR(nufft_type3, NUFFT_TYPE3);

SCHEMA(nufft_grad, .version = 1,
       .summary = "The gradients of nufft with respect to source and points.", INPUTS(grad_inputs),
       OUTPUTS("grad_source", "grad_points"), ATTRS(attrs), .examples = nufft_grad_examples);
NUFFT_OPERATOR(nufft_grad, NUFFT_GRAD);
