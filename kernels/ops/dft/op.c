/* Describes dft: arguments, output shapes and cost. */
#include <inttypes.h>

#include "kernels/common/operator.h"
#include "kernels/ops/dft/dft.h"
#include "kernels/ops/fft/fft.h"

enum { NORM_BACKWARD, NORM_ORTHO, NORM_FORWARD };

static uint32_t axis_count(const gpud_call *call) {
    return call->args[DFT_AXES].count ? call->args[DFT_AXES].count : call->inputs[0].rank;
}

/* Entry `index` of the axes, counted from the first axis. */
static uint32_t listed_axis(const gpud_call *call, uint32_t index) {
    const gpud_arg *axes = &call->args[DFT_AXES];
    int64_t axis = axes->count ? axes->ints[index] : index;
    return (uint32_t)(axis < 0 ? axis + call->inputs[0].rank : axis);
}

struct dft_problem dft_problem_of(const gpud_call *call) {
    const gpud_tensor *x = &call->inputs[0];
    struct dft_problem problem = {.kind = (enum dft_kind)call->args[DFT_KIND].integer,
                                  .dtype = x->dtype == GPUD_F32 || x->dtype == GPUD_C64 ? GPUD_C64
                                                                                        : GPUD_C128,
                                  .sign = call->args[DFT_DIRECTION].integer ? 1 : -1,
                                  .real_axis = listed_axis(call, axis_count(call) - 1)};
    problem.length = x->shape[problem.real_axis];
    if (problem.kind == DFT_C2R) {
        int64_t given = call->args[DFT_LENGTH].integer;
        problem.length = given ? given : 2 * (problem.length - 1);
    }
    double cells = 1;
    for (uint32_t i = 0; i < axis_count(call); i++) {
        uint32_t axis = listed_axis(call, i);
        problem.axes |= 1U << axis;
        cells *= (double)(axis == problem.real_axis ? problem.length : x->shape[axis]);
    }
    int64_t norm = call->args[DFT_NORM].integer;
    bool is_divided = norm == (problem.sign < 0 ? NORM_FORWARD : NORM_BACKWARD);
    problem.scale = norm == NORM_ORTHO ? 1 / sqrt(cells) : is_divided ? 1 / cells : 1;
    return problem;
}

static gpud_status check_axes(gpud_call *call) {
    const gpud_tensor *x = &call->inputs[0];
    const gpud_arg *axes = &call->args[DFT_AXES];
    for (uint32_t i = 0; i < axes->count; i++)
        if (axes->ints[i] < -(int64_t)x->rank || axes->ints[i] >= x->rank)
            return call->host->refuse(call, "axes has %" PRId64 "; x of shape %s has no such axis",
                                      axes->ints[i], shape_text(x).text);
    for (uint32_t i = 0, seen = 0; i < axis_count(call); i++) {
        uint32_t axis = listed_axis(call, i);
        if (seen >> axis & 1)
            return call->host->refuse(call, "axes has axis %u twice; all must differ", axis);
        if (x->shape[axis] == 0)
            return call->host->refuse(call, "x has shape %s; axis %u must not be empty",
                                      shape_text(x).text, axis);
        seen |= 1U << axis;
    }
    return GPUD_OK;
}

static gpud_status infer(gpud_call *call) {
    if (check_axes(call) != GPUD_OK)
        return GPUD_INVALID;
    const gpud_tensor *x = &call->inputs[0];
    struct dft_problem problem = dft_problem_of(call);
    if (problem.kind != DFT_C2C && dft_is_real(x->dtype) != (problem.kind == DFT_R2C))
        return call->host->refuse(call, "x is %s; it must be real for r2c, and complex for c2r",
                                  dtype_name(x->dtype));
    if (problem.kind != DFT_C2R && call->args[DFT_LENGTH].integer)
        return call->host->refuse(call, "length is %" PRId64 "; only c2r takes one",
                                  call->args[DFT_LENGTH].integer);
    gpud_tensor *output = &call->outputs[0];
    tensor_copy_layout(output, x);
    output->dtype = problem.dtype;
    if (problem.kind == DFT_R2C)
        output->shape[problem.real_axis] = problem.length / 2 + 1;
    if (problem.kind != DFT_C2R)
        return GPUD_OK;
    if (problem.length < 1 || problem.length / 2 + 1 != x->shape[problem.real_axis])
        return call->host->refuse(call,
                                  "length is %" PRId64
                                  "; it must be at least 1, and length / 2 + 1 "
                                  "must be %" PRId64 ", which x has on axis %u",
                                  problem.length, x->shape[problem.real_axis], problem.real_axis);
    output->dtype = problem.dtype == GPUD_C64 ? GPUD_F32 : GPUD_F64;
    output->shape[problem.real_axis] = problem.length;
    return GPUD_OK;
}

static double cost(const gpud_call *call) {
    struct dft_problem problem = dft_problem_of(call);
    const gpud_tensor *spectrum = problem.kind == DFT_C2R ? call->inputs : call->outputs;
    double elements = (double)gpud_tensor_elements(spectrum), transforms = 0;
    for (uint32_t axis = 0; axis < spectrum->rank; axis++) {
        if (!(problem.axes >> axis & 1))
            continue;
        struct fft_grid line = {
            .dtype = problem.dtype, .rank = 1, .length = {spectrum->shape[axis]}};
        double lines = elements / (double)line.length[0];
        if (problem.kind != DFT_C2C && axis == problem.real_axis)
            line.length[0] = problem.length % 2 ? problem.length : problem.length / 2;
        transforms += lines * fft_cost(&line);
    }
    /* Large scratch is slow the first time that it is touched. */
    bool is_last_axis_alone = axis_count(call) == 1 && problem.real_axis + 1 == spectrum->rank;
    double per_uncached_byte = problem.kind == DFT_C2R && !is_last_axis_alone ? 0.13 : 0.05;
    return 2 * transforms + 0.06 * (double)gpud_tensor_bytes(spectrum) +
           per_uncached_byte * uncached_bytes(call, 1);
}

/* The first axis counts items unless it is transformed. */
static uint32_t batch(const gpud_call *call, gpud_tensor *inputs) {
    (void)inputs;
    return dft_problem_of(call).axes & 1;
}

static const gpud_attr_schema attrs[] = {
    [DFT_AXES] = {"axes",
                  "The axes to transform; all if there are none. r2c and c2r halve the last.",
                  GPUD_ATTR_INTS},
    [DFT_KIND] = {"kind", "To the whole spectrum, from real values to half of it, or back.",
                  GPUD_ATTR_CHOICE, CHOICES("c2c", "r2c", "c2r")},
    [DFT_DIRECTION] = {"fft_direction", "The exponent's sign: negative forward, positive backward.",
                       GPUD_ATTR_CHOICE, CHOICES("forward", "backward")},
    [DFT_NORM] = {"norm", "The direction that is divided by N; ortho divides both by its root.",
                  GPUD_ATTR_CHOICE, CHOICES("backward", "ortho", "forward")},
    [DFT_LENGTH] = {"length",
                    "For c2r, the output's length on the halved axis; 0 for the even one.",
                    GPUD_ATTR_INT}};

static const gpud_input_schema inputs[] = {
    {"x", DTYPES(GPUD_F32, GPUD_F64, GPUD_C64, GPUD_C128), 1, GPUD_MAX_RANK}};

static const char *const examples[] = {
    "x={float32|float64}[N,64,96] axes=1,2 kind=r2c ~l2={1.5e-6|2.8e-15}",
    "x={complex64|complex128}[N,48,33] axes=-2,-1 kind=c2r fft_direction=backward "
    "~l2={1.4e-6|2.6e-15}",
    "x={complex64|complex128|float32|float64}[N,18,4,35] axes=3,1 "
    "fft_direction={backward|forward} norm=ortho ~l2={1.2e-6|2.1e-15}",
    "x={float32|float64}[N,{40|40|45|45},24] axes=1 kind=r2c ~l2={9.6e-7|1.8e-15}",
    "x={complex64|complex128}[N,23,24] axes=1 kind=c2r length={44|44|45|45} ~l2={9.6e-7|1.8e-15}",
    NULL};

SCHEMA(dft, .version = 1, .summary = "The real or complex Fourier transform over any axes.",
       INPUTS(inputs), OUTPUTS("output"), ATTRS(attrs), .examples = examples);
OPERATOR(dft, .infer = infer, .cost = cost, .reference = dft_reference, .run_cpu = dft_cpu,
         .run_gpu = dft_gpu, .batch = batch);
