/* Describes spline_filter: its arguments, its output's shape, its passes and its cost. */
#include <inttypes.h>

#include "kernels/common/operator.h"
#include "kernels/ops/spline_filter/spline_filter.h"

enum { MOST_PAD = 1 << 20 };

/* The roots inside the unit circle of the sampled B-splines' z-transforms. */
static const double poles[SPLINE_MAX_ORDER + 1][2] = {
    [2] = {-0.17157287525380990},
    [3] = {-0.26794919243112271},
    [4] = {-0.36134122590022018, -0.013725429297339121},
    [5] = {-0.43057534709997379, -0.043096288203264654}};

static bool is_filtered(const gpud_call *call, uint32_t axis) {
    const gpud_arg *axes = &call->args[PREFILTER_AXES];
    for (uint32_t i = 0; i < axes->count; i++) {
        if (axes->ints[i] == axis || axes->ints[i] + call->inputs[0].rank == axis)
            return true;
    }
    return axes->count == 0;
}

static int64_t pad_of(const gpud_call *call, uint32_t axis) {
    return is_filtered(call, axis) ? call->args[PREFILTER_PAD].integer : 0;
}

int prefilter_passes(const gpud_call *call, void *data, gpud_dtype dtype,
                     struct prefilter_pass *passes) {
    const gpud_tensor *output = &call->outputs[0];
    int64_t order = call->args[PREFILTER_ORDER].integer, mode = call->args[PREFILTER_MODE].integer;
    struct prefilter_pass pass = {.from = data,
                                  .to = data,
                                  .outer = gpud_tensor_elements(output),
                                  .inner = 1,
                                  .mode = mode == SPLINE_GRID_WRAP ? SPLINE_GRID_WRAP
                                          : mode == SPLINE_REFLECT || mode == SPLINE_NEAREST
                                              ? SPLINE_REFLECT
                                              : SPLINE_MIRROR,
                                  .pole_count = (int32_t)(order / 2)};
    for (int i = 0; i < pass.pole_count; i++) {
        double z = poles[order][i];
        pass.poles[i] = (struct pole){z, (int32_t)ceil((dtype == GPUD_F32 ? -26 : -55) / log2(-z))};
    }
    int count = 0;
    for (uint32_t axis = output->rank; axis-- > 0;) {
        pass.length = output->shape[axis];
        pass.outer /= pass.length;
        if (pass.length > 1 && is_filtered(call, axis))
            passes[count++] = pass;
        pass.inner *= pass.length;
    }
    return count;
}

struct prefilter_copy prefilter_copy_of(const gpud_call *call, void *to, gpud_dtype dtype) {
    const gpud_tensor *x = &call->inputs[0];
    struct prefilter_copy copy = {.x = x->data,
                                  .to = to,
                                  .count = gpud_tensor_elements(&call->outputs[0]),
                                  .x_dtype = x->dtype,
                                  .dtype = dtype,
                                  .pads_with_cval =
                                      call->args[PREFILTER_MODE].integer == SPLINE_GRID_CONSTANT,
                                  .cval = call->args[PREFILTER_CVAL].real};
    for (uint32_t axis = 0; axis <= x->rank; axis++) {
        int64_t length = axis < x->rank ? x->shape[axis] : 1;
        int64_t pad = axis < x->rank ? pad_of(call, axis) : 0;
        if (copy.rank > 0 && !pad && !copy.axes[copy.rank - 1].pad) {
            copy.axes[copy.rank - 1].length *= length;
        } else {
            copy.axes[copy.rank].length = length;
            copy.axes[copy.rank++].pad = pad;
        }
    }
    return copy;
}

bool prefilter_changes_layout(const gpud_call *call) {
    return call->args[PREFILTER_PAD].integer || call->inputs[0].dtype != call->outputs[0].dtype;
}

static gpud_status infer(gpud_call *call) {
    const gpud_tensor *x = &call->inputs[0];
    const gpud_arg *axes = &call->args[PREFILTER_AXES];
    int64_t order = call->args[PREFILTER_ORDER].integer, pad = call->args[PREFILTER_PAD].integer;
    int64_t rank = x->rank;
    if (order < 2 || order > SPLINE_MAX_ORDER)
        return call->host->refuse(call, "order is %" PRId64 "; it must be from 2 to 5", order);
    if (pad < 0 || pad > MOST_PAD)
        return call->host->refuse(call, "pad is %" PRId64 "; it must be from 0 to %d", pad,
                                  MOST_PAD);
    uint64_t seen = 0;
    for (uint32_t i = 0; i < axes->count; i++) {
        int64_t axis = axes->ints[i];
        if (axis < -rank || axis >= rank || seen >> (axis + rank) % rank & 1)
            return call->host->refuse(
                call, "axes has %" PRId64 "; each must be a different axis of x, of shape %s", axis,
                shape_text(x).text);
        seen |= (uint64_t)1 << (axis + rank) % rank;
    }
    gpud_tensor *output = &call->outputs[0];
    tensor_copy_layout(output, x);
    output->dtype = call->args[PREFILTER_DTYPE].integer ? GPUD_F32 : GPUD_F64;
    for (uint32_t axis = 0; axis < x->rank; axis++) {
        if (x->shape[axis] == 0 && pad_of(call, axis))
            return call->host->refuse(call, "x has shape %s; an empty axis cannot be padded",
                                      shape_text(x).text);
        output->shape[axis] += 2 * pad_of(call, axis);
    }
    return GPUD_OK;
}

static double cost(const gpud_call *call) {
    const gpud_tensor *output = &call->outputs[0];
    if (gpud_tensor_elements(output) == 0)
        return 0;
    struct prefilter_pass passes[GPUD_MAX_RANK];
    int count = prefilter_passes(call, NULL, output->dtype, passes);
    double each = prefilter_changes_layout(call) ? 0.5 : 0;
    for (int i = 0; i < count; i++) {
        bool has_few_lines = passes[i].outer * passes[i].inner < 8;
        each += has_few_lines               ? 3.0 * passes[i].pole_count
                : output->dtype == GPUD_F32 ? 0.2 + 0.1 * passes[i].pole_count
                                            : 0.47 + 0.2 * passes[i].pole_count;
    }
    return each * (double)gpud_tensor_elements(output) + 0.05 * count * uncached_bytes(call, 1);
}

static gpud_status run_cpu(gpud_call *call) {
    if (gpud_tensor_elements(&call->outputs[0]) == 0)
        return GPUD_OK;
    return call->outputs[0].dtype == GPUD_F32 ? ISA_CHOOSE(call->isa, spline_filter_f32)(call)
                                              : ISA_CHOOSE(call->isa, spline_filter_f64)(call);
}

static const gpud_input_schema inputs[] = {
    {"x", DTYPES(GPUD_F32, GPUD_F64, GPUD_BOOL, INTEGER_DTYPES), 0, GPUD_MAX_RANK}};

static const gpud_attr_schema attrs[] = {
    [PREFILTER_ORDER] = {"order", "The spline's degree, from 2 to 5.", GPUD_ATTR_INT,
                         .default_int = 3},
    [PREFILTER_AXES] = {"axes", "The axes to filter; all of them by default.", GPUD_ATTR_INTS},
    [PREFILTER_MODE] = {"mode", "The mode that the coefficients will be interpolated with.",
                        GPUD_ATTR_CHOICE, CHOICES(SPLINE_MODE_NAMES)},
    [PREFILTER_PAD] = {"pad", "How many samples to add first at both ends of those axes.",
                       GPUD_ATTR_INT},
    [PREFILTER_CVAL] = {"cval", "Their value for grid-constant. Other modes repeat the edge.",
                        GPUD_ATTR_FLOAT, GPUD_ATTR_NONFINITE},
    [PREFILTER_DTYPE] = {"dtype", "The dtype of the output and of the arithmetic.",
                         GPUD_ATTR_CHOICE, CHOICES("float64", "float32")}};

static const char *const examples[] = {
    "x={float32|float64}[N+1,N+2,64] dtype={float32|float64} order={3|3|5|4} "
    "mode={mirror|reflect|grid-wrap} ~abs={3e-5|1e-13|5e-4|1e-12}",
    "x={uint8|int16}[N,N+60,3] axes=0,1 pad=12 mode={nearest|grid-constant} cval=5 ~abs=1e-11",
    NULL};

SCHEMA(spline_filter, .version = 1,
       .summary = "The coefficients of the B-spline that passes through the samples.",
       INPUTS(inputs), OUTPUTS("coefficients"), ATTRS(attrs), .examples = examples);
OPERATOR(spline_filter, .infer = infer, .cost = cost, .reference = spline_filter_reference,
         .run_cpu = run_cpu, .run_gpu = spline_filter_gpu);
