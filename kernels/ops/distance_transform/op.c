/* Describes distance_transform: arguments, output shapes and cost. */
#include <inttypes.h>

#include "kernels/common/operator.h"
#include "kernels/ops/distance_transform/transform.h"

/* Between these, no square or product of the search overflows or underflows. */
#define LEAST_SPACING 1e-100
#define MOST_SPACING 1e100

static uint32_t axis_count(const gpud_call *call) {
    uint32_t count = call->args[TRANSFORM_AXES].count;
    return count ? count : call->inputs[TRANSFORM_INPUT].rank;
}

static int64_t axis_at(const gpud_call *call, uint32_t i) {
    const gpud_arg *axes = &call->args[TRANSFORM_AXES];
    int64_t axis = axes->count ? axes->ints[i] : i;
    return axis < 0 ? axis + call->inputs[TRANSFORM_INPUT].rank : axis;
}

gpud_status transform_of(gpud_call *call, struct transform *job) {
    const gpud_tensor *input = &call->inputs[TRANSFORM_INPUT];
    *job =
        (struct transform){mask_source_of(input), call->outputs[0].data,
                           .size = gpud_tensor_elements(input), .count = (int32_t)axis_count(call)};
    double sampling[TRANSFORM_MAX_AXES] = {0};
    bool has_sampling = call->input_count > TRANSFORM_SAMPLING;
    gpud_status status =
        has_sampling ? call->host->read(call, sampling, call->inputs[TRANSFORM_SAMPLING].data,
                                        job->count * sizeof *sampling)
                     : GPUD_OK;
    if (status)
        return status;
    for (int32_t i = 0; i < job->count; i++) {
        struct transform_axis *axis = &job->axes[i];
        *axis = (struct transform_axis){input->shape[axis_at(call, i)], 1,
                                        has_sampling ? fabs(sampling[i]) : 1};
        for (int64_t later = axis_at(call, i) + 1; later < input->rank; later++)
            axis->stride *= input->shape[later];
        if (!(axis->spacing >= LEAST_SPACING && axis->spacing <= MOST_SPACING))
            return call->host->refuse(call, "sampling[%d] is %g; its size must be from %g to %g", i,
                                      sampling[i], LEAST_SPACING, MOST_SPACING);
    }
    if (!call->args[TRANSFORM_INDICES].integer || job->size == 0)
        return GPUD_OK;
    job->indices = call->outputs[1].data;
    job->winners = call->host->scratch(call, job->count * job->size * sizeof *job->winners);
    return job->winners ? GPUD_OK : GPUD_NO_MEMORY;
}

static gpud_status infer(gpud_call *call) {
    const gpud_tensor *input = &call->inputs[TRANSFORM_INPUT];
    uint32_t count = axis_count(call);
    if (count > TRANSFORM_MAX_AXES)
        return call->host->refuse(
            call, "distances are to be measured along %u axes; there may be at most %d", count,
            TRANSFORM_MAX_AXES);
    for (uint32_t i = 0; i < count; i++) {
        int64_t axis = axis_at(call, i);
        if (axis < 0 || axis >= input->rank || (i > 0 && axis <= axis_at(call, i - 1)))
            return call->host->refuse(
                call,
                "axes[%u] is %" PRId64 "; they must be axes of input, of shape %s, in its order", i,
                call->args[TRANSFORM_AXES].ints[i], shape_text(input).text);
        if (input->shape[axis] > INT32_MAX)
            return call->host->refuse(
                call, "input has shape %s; axis %" PRId64 " may have at most %d elements",
                shape_text(input).text, axis, INT32_MAX);
    }
    if (call->input_count > TRANSFORM_SAMPLING &&
        require_last_axis(call, "sampling", &call->inputs[TRANSFORM_SAMPLING], count, "the axes"))
        return GPUD_INVALID;
    tensor_copy_layout(&call->outputs[0], input);
    call->outputs[0].dtype = GPUD_F64;
    if (call->args[TRANSFORM_INDICES].integer) {
        gpud_tensor *indices = &call->outputs[1];
        indices->dtype = GPUD_I32;
        indices->rank = input->rank + 1;
        indices->shape[0] = count;
        for (uint32_t axis = 0; axis < input->rank; axis++)
            indices->shape[axis + 1] = input->shape[axis];
    }
    return GPUD_OK;
}

/* Long distances take several times as long as short ones, and this lies between. */
static double cost(const gpud_call *call) {
    double per_axis = call->args[TRANSFORM_INDICES].integer ? 15 : 0.85;
    return per_axis * axis_count(call) *
               (double)gpud_tensor_elements(&call->inputs[TRANSFORM_INPUT]) +
           0.05 * (double)gpud_tensor_bytes(&call->inputs[TRANSFORM_INPUT]) +
           0.02 * uncached_bytes(call, 1);
}

ISA_DISPATCHER(transform_cpu)

static const gpud_input_schema inputs[] = {
    [TRANSFORM_INPUT] = {"input", DTYPES(MASK_DTYPES), 1, GPUD_MAX_RANK - 1},
    [TRANSFORM_SAMPLING] = {"sampling", DTYPES(GPUD_F64), 1, 1}};

static const gpud_attr_schema attrs[] = {
    [TRANSFORM_AXES] = {"axes", "The axes to measure along, in rising order; all if empty.",
                        GPUD_ATTR_INTS},
    [TRANSFORM_INDICES] = {"return_indices", "Whether to give the nearest zeros' indices too.",
                           GPUD_ATTR_BOOL}};

static const char *const examples[] = {
    "input={uint8|bool|int16|float32|int64}[N+2,N,N+3]:{0..3|0..2|0..3|0,1,1,0,1,1,1|0..3} "
    "sampling=float64[3]:0.5..3 ~abs=0 ~rel=1e-14",
    "input=uint8[2,N+1,N,3]:0..{40|250} axes=1,2 return_indices={true|false} ~abs=0", NULL};

SCHEMA(distance_transform, .version = 1,
       .summary = "The exact distance from each element to the nearest zero, on any axes and grid.",
       INPUTS(inputs), .optional_inputs = 1, OUTPUTS("distances", "indices"), .optional_outputs = 1,
       ATTRS(attrs), .examples = examples);
OPERATOR(distance_transform, .infer = infer, .cost = cost, .reference = transform_reference,
         .run_cpu = transform_cpu, .run_gpu = transform_gpu);
