/* Describes footprint_filter: arguments, output shape and cost. */
#include <inttypes.h>

#include "kernels/common/operator.h"
#include "kernels/ops/filter/footprint.h"

/* Fills in the job's axes from the last. Returns false if there are too many. */
static bool merge_axes(const gpud_call *call, struct footprint_job *job) {
    const gpud_tensor *x = &call->inputs[FOOTPRINT_X], *mask = &call->inputs[FOOTPRINT_MASK];
    const gpud_arg *origins = &call->args[FOOTPRINT_ORIGINS];
    for (int axis = 0; axis < FOOTPRINT_RANK; axis++)
        job->lengths[axis] = job->sizes[axis] = 1;
    int at = FOOTPRINT_RANK - 1;
    for (uint32_t axis = x->rank; axis-- > 0;) {
        bool is_unused = job->lengths[at] == 1 && job->sizes[at] == 1;
        bool merges = job->sizes[at] == 1 && mask->shape[axis] == 1;
        if (!is_unused && !merges && --at < 0)
            return false;
        job->lengths[at] *= x->shape[axis];
        job->sizes[at] = mask->shape[axis];
        job->before[at] = mask->shape[axis] / 2 + (origins->count ? origins->ints[axis] : 0);
    }
    return true;
}

struct footprint_job footprint_job_of(const gpud_call *call) {
    const gpud_tensor *x = &call->inputs[FOOTPRINT_X], *mask = &call->inputs[FOOTPRINT_MASK];
    bool is_maximum = call->args[FOOTPRINT_KIND].integer;
    struct footprint_job job = {
        .x = x->data,
        .mask = mask->data,
        .output = call->outputs[0].data,
        .count = gpud_tensor_elements(x),
        .mask_count = gpud_tensor_elements(mask),
        .padded_count = 1,
        .cval_bits = filter_element_bits(x->dtype, call->args[FOOTPRINT_CVAL].real),
        .neutral_bits = filter_element_bits(x->dtype, is_maximum ? -INFINITY : INFINITY),
        .dtype = x->dtype,
        .kind = is_maximum ? FILTER_MAXIMUM : FILTER_MINIMUM,
        .mode = (enum edge_mode)call->args[FOOTPRINT_MODE].integer};
    merge_axes(call, &job);
    for (int axis = 0; axis < FOOTPRINT_RANK; axis++)
        job.padded_count *= footprint_padded_length(&job, axis);
    return job;
}

gpud_status footprint_allocate(gpud_call *call, struct footprint_job *job) {
    job->padded =
        call->host->scratch(call, (size_t)job->padded_count * gpud_dtype_bytes(job->dtype));
    job->offsets = call->host->scratch(call, (size_t)job->mask_count * sizeof *job->offsets);
    return job->padded && job->offsets ? GPUD_OK : GPUD_NO_MEMORY;
}

static gpud_status infer(gpud_call *call) {
    const gpud_tensor *x = &call->inputs[FOOTPRINT_X], *mask = &call->inputs[FOOTPRINT_MASK];
    const gpud_arg *origins = &call->args[FOOTPRINT_ORIGINS];
    if (mask->rank != x->rank || gpud_tensor_elements(mask) == 0)
        return call->host->refuse(call,
                                  "footprint has shape %s; it must have x's rank, %u, and elements",
                                  shape_text(mask).text, x->rank);
    if (origins->count && origins->count != x->rank)
        return call->host->refuse(call,
                                  "origins has %u entries; it must have none, or x's rank, %u",
                                  origins->count, x->rank);
    double padded = 1;
    for (uint32_t axis = 0; axis < x->rank; axis++) {
        int64_t size = mask->shape[axis], origin = origins->count ? origins->ints[axis] : 0;
        if (origin < -(size / 2) || origin > (size - 1) / 2)
            return call->host->refuse(call,
                                      "origins has %" PRId64 "; for a length of %" PRId64
                                      " it must be from %" PRId64 " to %" PRId64,
                                      origin, size, -(size / 2), (size - 1) / 2);
        padded *= (double)filter_max(x->shape[axis] + size - 1, size);
    }
    if (padded > 0x1p56)
        return call->host->refuse(
            call, "x has shape %s; with the footprint's margins it must have at most 2^56 elements",
            shape_text(x).text);
    if (!merge_axes(call, &(struct footprint_job){0}))
        return call->host->refuse(
            call,
            "footprint has shape %s; it must have at most %d axes, counting a run of 1s as one",
            shape_text(mask).text, FOOTPRINT_RANK);
    tensor_copy_layout(&call->outputs[0], x);
    return GPUD_OK;
}

/* It takes half of the footprint's elements to be true, as they are in a ball. */
static double cost(const gpud_call *call) {
    struct footprint_job job = footprint_job_of(call);
    double bytes = (double)gpud_dtype_bytes(job.dtype);
    return (double)job.padded_count * (0.07 + 0.22 * bytes) +
           (double)job.count * (double)job.mask_count * 0.0045 * bytes;
}

ISA_DISPATCHER(footprint_filter_cpu)

static const gpud_input_schema inputs[] = {
    [FOOTPRINT_X] = {"x", filter_dtypes, 1, GPUD_MAX_RANK},
    [FOOTPRINT_MASK] = {"footprint", DTYPES(GPUD_BOOL), 1, GPUD_MAX_RANK}};

static const gpud_attr_schema attrs[] = {
    [FOOTPRINT_KIND] = {"kind", "What a window gives.", GPUD_ATTR_CHOICE,
                        CHOICES("minimum", "maximum")},
    [FOOTPRINT_ORIGINS] = {"origins", "How far the window is moved toward lower indices.",
                           GPUD_ATTR_INTS},
    [FOOTPRINT_MODE] = {"mode", "What lies beyond the ends of an axis.", GPUD_ATTR_CHOICE,
                        CHOICES(EDGE_MODE_NAMES)},
    [FOOTPRINT_CVAL] = {"cval", "The value there in the constant modes.", GPUD_ATTR_FLOAT,
                        GPUD_ATTR_NONFINITE}};

static const char *const examples[] = {
    "x={float32|uint8|int16|float64}[N,N+1,N+2] footprint=bool[3,3,3]:1,0 kind={minimum|maximum} "
    "mode={reflect|constant|wrap} ~abs=0",
    NULL};

SCHEMA(footprint_filter, .version = 1,
       .summary = "Takes the minimum or maximum over a window of any shape.", INPUTS(inputs),
       OUTPUTS("output"), ATTRS(attrs), .examples = examples);
OPERATOR(footprint_filter, .infer = infer, .cost = cost, .reference = footprint_filter_reference,
         .run_cpu = footprint_filter_cpu, .run_gpu = footprint_filter_gpu);
