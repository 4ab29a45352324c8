/* Describes interpolate: its arguments, its output's shape and its cost. */
#include <inttypes.h>

#include "kernels/common/operator.h"
#include "kernels/ops/interpolate/interpolate.h"

enum { X, COORDINATES, SHIFTS };

/* In the order of the attribute's choices, after "same". */
static const gpud_dtype dtypes[] = {GPUD_F32, GPUD_F64, GPUD_BOOL, INTEGER_DTYPES, 0};

static int64_t first_axis_of(const gpud_call *call) {
    int64_t axis = call->args[INTERPOLATE_AXIS].integer;
    return axis < 0 ? axis + call->inputs[X].rank : axis;
}

struct interpolation interpolation_of(const gpud_call *call) {
    const gpud_tensor *x = &call->inputs[X], *coordinates = &call->inputs[COORDINATES];
    const gpud_tensor *output = &call->outputs[0];
    const gpud_arg *args = call->args;
    int64_t first = first_axis_of(call), count = coordinates->shape[0];
    int64_t order = args[INTERPOLATE_ORDER].integer;
    struct interpolation job = {
        .x = x->data,
        .coordinates = coordinates->data,
        .shifts = call->input_count > SHIFTS ? call->inputs[SHIFTS].data : NULL,
        .output = output->data,
        .images = 1,
        .lengths = {1, 1, 1},
        .shape = {1, 1, 1},
        .channels = 1,
        .first_axis = (int32_t)(3 - count),
        .matrix_columns = args[INTERPOLATE_SHAPE].count ? (int32_t)coordinates->shape[1] : 0,
        .order = (int32_t)order,
        .element_bytes = (int32_t)gpud_dtype_bytes(output->dtype),
        .method = args[INTERPOLATE_LABEL].integer           ? METHOD_VOTE
                  : order == 0 && output->dtype == x->dtype ? METHOD_COPY
                                                            : METHOD_BLEND,
        .mode = (enum spline_mode)args[INTERPOLATE_MODE].integer,
        .x_dtype = x->dtype,
        .coordinate_dtype = coordinates->dtype,
        .dtype = output->dtype,
        .pad = (double)args[INTERPOLATE_PAD].integer,
        .cval = args[INTERPOLATE_CVAL].real};
    for (int64_t axis = 0; axis < x->rank; axis++) {
        if (axis < first)
            job.images *= x->shape[axis];
        else if (axis < first + count)
            job.lengths[job.first_axis + axis - first] = x->shape[axis];
        else
            job.channels *= x->shape[axis];
    }
    int64_t point_axes = count + output->rank - x->rank;
    for (int64_t i = 0; i < point_axes; i++)
        job.shape[point_axes - i < 3 ? 3 - point_axes + i : 0] *= output->shape[first + i];
    job.points = job.shape[0] * job.shape[1] * job.shape[2];
    job.image_elements = job.channels;
    for (int axis = 2; axis >= 0; axis--) {
        job.strides[axis] = job.image_elements;
        job.image_elements *= job.lengths[axis];
    }
    union {
        uint64_t bits;
        double real;
    } cval = {0};
    real_element_round(&cval, 0, job.dtype, job.cval);
    job.cval_bits = cval.bits;
    return job;
}

static gpud_status check_attributes(gpud_call *call) {
    const gpud_arg *args = call->args;
    int64_t order = args[INTERPOLATE_ORDER].integer, pad = args[INTERPOLATE_PAD].integer;
    int64_t dtype = args[INTERPOLATE_DTYPE].integer;
    if (order < 0 || order > SPLINE_MAX_ORDER)
        return call->host->refuse(call, "order is %" PRId64 "; it must be from 0 to 5", order);
    if (args[INTERPOLATE_LABEL].integer && order != 1)
        return call->host->refuse(call, "order is %" PRId64 "; with label it must be 1", order);
    if (args[INTERPOLATE_LABEL].integer && dtype && dtypes[dtype - 1] != call->inputs[X].dtype)
        return call->host->refuse(call, "dtype is %s; with label it must be that of x, %s",
                                  dtype_name(dtypes[dtype - 1]), dtype_name(call->inputs[X].dtype));
    if (pad < 0 || pad > 1 << 20)
        return call->host->refuse(call, "pad is %" PRId64 "; it must be from 0 to %d", pad,
                                  1 << 20);
    return GPUD_OK;
}

static gpud_status check_matrix(gpud_call *call) {
    const gpud_tensor *matrix = &call->inputs[COORDINATES];
    const gpud_arg *shape = &call->args[INTERPOLATE_SHAPE];
    if (shape->count > 3)
        return call->host->refuse(call, "shape has %u lengths; the most is 3", shape->count);
    for (uint32_t i = 0; i < shape->count; i++) {
        if (require_at_least(call, "a length in shape", shape->ints[i], 0))
            return GPUD_INVALID;
    }
    if (matrix->dtype != GPUD_F64 || matrix->rank != 2 || matrix->shape[1] != shape->count + 1)
        return call->host->refuse(call,
                                  "coordinates is %s %s; with shape it must be a float64 matrix "
                                  "with %u columns, the last for the offsets",
                                  dtype_name(matrix->dtype), shape_text(matrix).text,
                                  shape->count + 1);
    return GPUD_OK;
}

static gpud_status infer(gpud_call *call) {
    const gpud_tensor *x = &call->inputs[X], *coordinates = &call->inputs[COORDINATES];
    const gpud_arg *shape = &call->args[INTERPOLATE_SHAPE];
    int64_t first = first_axis_of(call), count = coordinates->shape[0];
    if (check_attributes(call) || (shape->count && check_matrix(call)))
        return GPUD_INVALID;
    if (call->input_count > SHIFTS &&
        (!shape->count || call->inputs[SHIFTS].shape[0] != shape->count))
        return call->host->refuse(
            call, "shifts has shape %s; it needs shape, and one entry for each of its lengths",
            shape_text(&call->inputs[SHIFTS]).text);
    if (count < 1 || count > 3)
        return call->host->refuse(call,
                                  "coordinates has shape %s; its first axis must be 1, 2 or 3, the "
                                  "number of axes to interpolate",
                                  shape_text(coordinates).text);
    if (first < 0 || first > x->rank - count)
        return call->host->refuse(
            call, "axis is %" PRId64 "; x, of shape %s, must have %" PRId64 " axes from there on",
            call->args[INTERPOLATE_AXIS].integer, shape_text(x).text, count);
    int64_t point_axes = shape->count ? shape->count : coordinates->rank - 1;
    const int64_t *point_shape = shape->count ? shape->ints : coordinates->shape + 1;
    int64_t rank = x->rank - count + point_axes, dtype = call->args[INTERPOLATE_DTYPE].integer;
    if (rank > GPUD_MAX_RANK)
        return call->host->refuse(call, "the output would have rank %" PRId64 "; the most is %d",
                                  rank, GPUD_MAX_RANK);
    gpud_tensor *output = &call->outputs[0];
    output->dtype = dtype ? dtypes[dtype - 1] : x->dtype;
    output->rank = (uint32_t)rank;
    for (int64_t axis = 0; axis < rank; axis++)
        output->shape[axis] = axis < first                ? x->shape[axis]
                              : axis < first + point_axes ? point_shape[axis - first]
                                                          : x->shape[axis - point_axes + count];
    return GPUD_OK;
}

static double cost(const gpud_call *call) {
    struct interpolation job = interpolation_of(call);
    double axes = 3 - job.first_axis, taps = 1;
    double points = (double)job.images * (double)job.points;
    bool is_single = job.x_dtype == GPUD_F32 && job.dtype == GPUD_F32;
    bool is_tuned = job.x_dtype == job.dtype && dtype_is_float(job.dtype) && job.channels == 1 &&
                    (job.order == 1 || job.order == 3) && has_whole_rows(&job);
    double per_tap = job.method == METHOD_VOTE ? 0.25
                     : job.channels >= 12      ? (is_single ? 0.08 : 0.2)
                     : is_tuned ? (job.order == 1 ? 0.16 : 0.085) * (is_single ? 1 : 1.6)
                     : job.method == METHOD_COPY ? 0.25
                                                 : 0.6;
    double locating = 0.45 * axes;
    for (int axis = job.first_axis; axis < 3; axis++) {
        taps *= is_tuned ? job.order + 1 : window_length(&job, axis);
        if (job.lengths[axis] <= job.order) /* Every point has weights to move. */
            locating += 0.5 * (job.order + 1);
    }
    return points * (locating + per_tap * taps * (double)job.channels);
}

ISA_DISPATCHER(interpolate_cpu)

static const gpud_input_schema inputs[] = {
    [X] = {"x", dtypes, 1, GPUD_MAX_RANK},
    [COORDINATES] = {"coordinates", DTYPES(GPUD_F32, GPUD_F64), 1, GPUD_MAX_RANK},
    [SHIFTS] = {"shifts", DTYPES(GPUD_F64), 1, 1}};

static const gpud_attr_schema attrs[] = {
    [INTERPOLATE_ORDER] = {"order", "The B-spline's degree, from 0 (nearest) to 5.", GPUD_ATTR_INT,
                           .default_int = 1},
    [INTERPOLATE_LABEL] = {"label", "Choose the value with the greatest linear weight.",
                           GPUD_ATTR_BOOL},
    [INTERPOLATE_MODE] = {"mode", "What lies beyond the edges, as in scipy.ndimage.",
                          GPUD_ATTR_CHOICE, CHOICES(SPLINE_MODE_NAMES)},
    [INTERPOLATE_CVAL] = {"cval", "The value there for constant and grid-constant.",
                          GPUD_ATTR_FLOAT, GPUD_ATTR_NONFINITE},
    [INTERPOLATE_AXIS] = {"axis", "The first axis of x to interpolate.", GPUD_ATTR_INT},
    [INTERPOLATE_SHAPE] = {"shape", "The grid of an affine map, whose matrix is coordinates.",
                           GPUD_ATTR_INTS},
    [INTERPOLATE_PAD] = {"pad", "Added to every coordinate: the pad given to spline_filter.",
                         GPUD_ATTR_INT},
    [INTERPOLATE_DTYPE] = {"dtype", "The output's dtype.", GPUD_ATTR_CHOICE,
                           CHOICES("same", "float32", "float64", "bool", "int8", "uint8", "int16",
                                   "uint16", "int32", "uint32", "int64", "uint64")}};

static const char *const examples[] = {
    "x={float32|float32|uint8|float64}[N+3,N+3,64] coordinates=float32[3,N,N,64]:0..3@1 "
    "order={1|3|0|1} ~abs={1e-6|1e-6|0|1e-14}",
    "x={uint8|int64}[2,N+1,N+2,5]:0..4 coordinates=float32[3,NN,7]:-2..N+2 axis=1 label=true "
    "mode={constant|nearest|mirror}",
    "x={float32|float64|int16}[N+5,N+6,{1|3|20}] coordinates=float64[2,3]:0.9,0.3,-2,-0.3,0.9,1 "
    "shape=N+3,N+9 order={3|5|1} mode={reflect|grid-wrap|grid-constant} cval=2 ~abs={2e-6|1e-14|0}",
    NULL};

SCHEMA(interpolate, .version = 1,
       .summary = "Samples 1 to 3 axes with B-splines, at given points or under an affine map.",
       INPUTS(inputs), .optional_inputs = 1, OUTPUTS("output"), ATTRS(attrs), .examples = examples);
OPERATOR(interpolate, .infer = infer, .cost = cost, .reference = interpolate_reference,
         .run_cpu = interpolate_cpu, .run_gpu = interpolate_gpu);
