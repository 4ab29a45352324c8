/* Describes zoom: SciPy's zoom and shift, on up to three neighbouring axes. */
#include <inttypes.h>

#include "kernels/common/operator.h"
#include "kernels/ops/zoom/taps.h"

enum { SHAPE, AXIS, ORDER, MODE, CVAL, GRID_MODE, PAD, DTYPE, ARGMAX };

/* In the order of the attribute's choices, after "same". */
static const gpud_dtype dtypes[] = {GPUD_F32, GPUD_F64, GPUD_BOOL, INTEGER_DTYPES, 0};

static int64_t counted_from_first(const gpud_call *call, int64_t axis) {
    return axis < 0 ? axis + call->inputs[0].rank : axis;
}

/* -1 if there is no argmax. */
static int64_t class_axis(const gpud_call *call) {
    const gpud_arg *argmax = &call->args[ARGMAX];
    return argmax->count ? counted_from_first(call, argmax->ints[0]) : -1;
}

static gpud_dtype value_dtype(const gpud_call *call) {
    int64_t choice = call->args[DTYPE].integer;
    return choice ? dtypes[choice - 1] : call->inputs[0].dtype;
}

static gpud_status check_axes(gpud_call *call) {
    const gpud_tensor *x = &call->inputs[0];
    const gpud_arg *shape = &call->args[SHAPE];
    int64_t first = counted_from_first(call, call->args[AXIS].integer);
    int64_t pad = call->args[PAD].integer;
    if (shape->count < 1 || shape->count > 3)
        return call->host->refuse(call, "shape has %u lengths; it must have 1 to 3", shape->count);
    if (first < 0 || first > (int64_t)x->rank - shape->count)
        return call->host->refuse(
            call, "axis is %" PRId64 "; x, of shape %s, must have %u axes from there",
            call->args[AXIS].integer, shape_text(x).text, shape->count);
    if (pad < 0 || pad > ZOOM_MAX_LENGTH)
        return call->host->refuse(call, "pad is %" PRId64 "; it must be from 0 to 2^31 - 1", pad);
    for (uint32_t i = 0; i < shape->count; i++) {
        int64_t from = x->shape[first + i], to = shape->ints[i];
        if (to < 0 || to > ZOOM_MAX_LENGTH)
            return call->host->refuse(call, "shape has %" PRId64 "; it must be from 0 to 2^31 - 1",
                                      to);
        if (from > ZOOM_MAX_LENGTH || (to && from <= 2 * pad))
            return call->host->refuse(call,
                                      "x has shape %s; a resampled axis must be longer than twice "
                                      "pad, which is %" PRId64 ", and shorter than 2^31",
                                      shape_text(x).text, pad);
    }
    if (!call->args[ARGMAX].count)
        return GPUD_OK;
    int64_t classes = class_axis(call);
    if (call->args[ARGMAX].count > 1 || classes < 0 || classes >= x->rank ||
        (classes >= first && classes < first + shape->count) || x->shape[classes] < 1 ||
        x->shape[classes] > ZOOM_MAX_LENGTH)
        return call->host->refuse(call,
                                  "argmax has %" PRId64 "; it must be one axis of x, of shape %s, "
                                  "that is not resampled, not empty and shorter than 2^31",
                                  call->args[ARGMAX].ints[0], shape_text(x).text);
    return GPUD_OK;
}

static gpud_status infer(gpud_call *call) {
    const gpud_arg *shape = &call->args[SHAPE];
    int64_t order = call->args[ORDER].integer;
    if (order < 0 || order > SPLINE_MAX_ORDER)
        return call->host->refuse(call, "order is %" PRId64 "; it must be from 0 to 5", order);
    if (check_axes(call))
        return GPUD_INVALID;
    if (call->input_count > 1 && call->inputs[1].shape[0] != shape->count)
        return call->host->refuse(call, "shift has shape %s; it must be [%u], like shape",
                                  shape_text(&call->inputs[1]).text, shape->count);
    gpud_tensor *output = &call->outputs[0];
    tensor_copy_layout(output, &call->inputs[0]);
    for (uint32_t i = 0; i < shape->count; i++)
        output->shape[counted_from_first(call, call->args[AXIS].integer) + i] = shape->ints[i];
    int64_t classes = class_axis(call);
    output->dtype = classes < 0 ? value_dtype(call) : GPUD_I64;
    output->rank -= classes >= 0;
    for (int64_t axis = classes; classes >= 0 && axis < output->rank; axis++)
        output->shape[axis] = output->shape[axis + 1];
    return GPUD_OK;
}

/* The resampled axes are the last of the job's three. They have no tables yet. */
static struct zoom_job job_of(const gpud_call *call) {
    const gpud_tensor *x = &call->inputs[0];
    const gpud_arg *shape = &call->args[SHAPE];
    int64_t first = counted_from_first(call, call->args[AXIS].integer), classes = class_axis(call);
    struct zoom_job job = {x->data,
                           call->outputs[0].data,
                           x->dtype,
                           value_dtype(call),
                           1,
                           1,
                           {zoom_unchanged(1), zoom_unchanged(1), zoom_unchanged(1)},
                           call->args[CVAL].real,
                           .after_classes = 1};
    job.are_classes_in_batch = classes >= 0 && classes < first;
    for (int64_t axis = 0; axis < x->rank; axis++) {
        int64_t length = x->shape[axis], place = axis - first;
        if (axis == classes) {
            job.classes = length;
        } else if (place >= 0 && place < shape->count) {
            job.axes[3 - shape->count + place] = (struct zoom_axis){length, shape->ints[place], 1};
        } else {
            *(place < 0 ? &job.batch : &job.channels) *= length;
            if (job.classes && (place < 0) == job.are_classes_in_batch)
                job.after_classes *= length;
        }
    }
    if (shape->count == 1 && !job.are_classes_in_batch) { /* Rows are made several at a time. */
        job.axes[1] = zoom_unchanged(job.batch);
        job.batch = 1;
    }
    return job;
}

static gpud_status run(gpud_call *call, zoom_runner *runner) {
    if (gpud_tensor_elements(&call->outputs[0]) == 0)
        return GPUD_OK;
    const gpud_arg *args = call->args;
    struct zoom_job job = job_of(call);
    uint32_t count = args[SHAPE].count;
    double shifts[3] = {0};
    gpud_status status = GPUD_OK;
    if (call->input_count > 1)
        status = call->host->read(call, shifts, call->inputs[1].data, count * sizeof(double));
    for (uint32_t i = 0; i < count && !status; i++) {
        struct spline_rule rule = {(int)args[ORDER].integer, (enum spline_mode)args[MODE].integer,
                                   args[GRID_MODE].integer, args[PAD].integer, shifts[i]};
        status = spline_table(call, &rule, &job.axes[3 - count + i]);
    }
    return status ? status : runner(call, &job);
}

static gpud_status reference(gpud_call *call) {
    return run(call, zoom_job_reference);
}

static gpud_status run_cpu(gpud_call *call) {
    return run(call, zoom_job_cpu);
}

static gpud_status run_gpu(gpud_call *call) {
    return run(call, zoom_job_gpu);
}

static double cost(const gpud_call *call) {
    if (gpud_tensor_elements(&call->outputs[0]) == 0)
        return 0;
    struct zoom_job job = job_of(call);
    for (uint32_t a = 0; a < 3; a++)
        job.axes[a].width = a + call->args[SHAPE].count < 3 ? 0 : call->args[ORDER].integer + 1;
    return zoom_job_cost(&job) + 0.05 * uncached_bytes(call, 1);
}

static const gpud_input_schema inputs[] = {{"x", dtypes, 1, GPUD_MAX_RANK},
                                           {"shift", DTYPES(GPUD_F64), 1, 1}};

static const gpud_attr_schema attrs[] = {
    [SHAPE] = {"shape", "The new lengths of 1 to 3 neighbouring axes.", GPUD_ATTR_INTS,
               GPUD_ATTR_REQUIRED},
    [AXIS] = {"axis", "The first of those axes.", GPUD_ATTR_INT},
    [ORDER] = {"order", "The spline's degree, from 0 to 5. Above 1, x holds its coefficients.",
               GPUD_ATTR_INT, .default_int = 1},
    [MODE] = {"mode", "What lies beyond the ends of an axis.", GPUD_ATTR_CHOICE,
              CHOICES(SPLINE_MODE_NAMES)},
    [CVAL] = {"cval", "The value there for constant and grid-constant.", GPUD_ATTR_FLOAT,
              GPUD_ATTR_NONFINITE},
    [GRID_MODE] = {"grid_mode",
                   "Whether the end samples' outer edges align, or else their centres.",
                   GPUD_ATTR_BOOL},
    [PAD] = {"pad", "The samples that spline_filter added at both ends of those axes.",
             GPUD_ATTR_INT},
    [DTYPE] = {"dtype", "The dtype of the resampled values.", GPUD_ATTR_CHOICE,
               CHOICES("same", "float32", "float64", "bool", "int8", "uint8", "int16", "uint16",
                       "int32", "uint32", "int64", "uint64")},
    [ARGMAX] = {"argmax", "Another axis. If given, the output is the values' argmax along it.",
                GPUD_ATTR_INTS}};

/* Where the outputs are integers, the weights are exact, so that all devices round alike. */
static const char *const examples[] = {
    ("x={float32|float32|float64}[N+1,N+2,40] shape=2N+1,N+9,64 order={1|3|5} grid_mode=true "
     "mode={nearest|mirror|grid-constant} cval=2"),
    "x={uint8|int16}[2N,2N,3] shape=4N,4N order={0|1} grid_mode=true mode=reflect",
    "x=float32[N+4,N+30] shift=float64[2]:-3..3 shape=N+4,N+30 cval=-1",
    "x=uint8[5,N,16] shape=2N,32 axis=1 grid_mode=true mode=nearest dtype=float32 argmax=0", NULL};

SCHEMA(zoom, .version = 1, .summary = "Zooms or shifts 1 to 3 axes, by B-spline interpolation.",
       INPUTS(inputs), .optional_inputs = 1, OUTPUTS("output"), ATTRS(attrs), .examples = examples);
OPERATOR(zoom, .infer = infer, .cost = cost, .reference = reference, .run_cpu = run_cpu,
         .run_gpu = run_gpu);
