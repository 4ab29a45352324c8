/* From a call's shapes and attributes to a struct nufft_problem, with the refusals on the way. */
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "kernels/common/tensor.h"
#include "kernels/ops/nufft/nufft.h"

enum { TYPE_2, TYPE_1 };
enum { FORWARD, BACKWARD };
enum { EXTENDED, STRICT, INFINITE };

static const char *const input_names[] = {"source", "points", "frequencies"};

static bool has_nufft_attrs(enum nufft_operator op) {
    return op == NUFFT_NUFFT || op == NUFFT_GRAD;
}

static bool spreads(const gpud_call *call, enum nufft_operator op) {
    return op == NUFFT_SPREAD ||
           (has_nufft_attrs(op) && call->args[NUFFT_TRANSFORM_TYPE].integer == TYPE_1);
}

static int64_t from_end(const gpud_tensor *tensor, int position) {
    return tensor->shape[tensor->rank - position];
}

static int broadcast_inputs(enum nufft_operator op) {
    return op == NUFFT_TYPE3 ? 3 : 2;
}

static int leading_rank(const gpud_call *call, enum nufft_operator op, int input) {
    int own = 2;
    if (input == NUFFT_SOURCE)
        own = spreads(call, op) || op == NUFFT_TYPE3 ? 1 : (int)from_end(&call->inputs[1], 1);
    return (int)call->inputs[input].rank - own;
}

/* The length of an input's leading axis, counting from the last, and 1 past the first. */
static int64_t leading_length(const gpud_call *call, enum nufft_operator op, int input, int axis) {
    int rank = leading_rank(call, op, input);
    return axis < rank ? call->inputs[input].shape[rank - 1 - axis] : 1;
}

static int batch_rank(const gpud_call *call, enum nufft_operator op) {
    int rank = 0;
    for (int input = 0; input < broadcast_inputs(op); input++) {
        if (leading_rank(call, op, input) > rank)
            rank = leading_rank(call, op, input);
    }
    return rank;
}

/* Returns -1 if the inputs disagree. */
static int64_t batch_length(const gpud_call *call, enum nufft_operator op, int axis) {
    int64_t length = 1;
    for (int input = 0; input < broadcast_inputs(op); input++) {
        int64_t own = leading_length(call, op, input, axis);
        if (own != 1 && length != 1 && own != length)
            return -1;
        if (own != 1)
            length = own;
    }
    return length;
}

static const int64_t *grid_shape(const gpud_call *call, enum nufft_operator op) {
    if (spreads(call, op))
        return call->args[NUFFT_GRID_SHAPE].ints;
    return call->inputs[0].shape + leading_rank(call, op, NUFFT_SOURCE);
}

static gpud_status check_coordinates(gpud_call *call, int input) {
    const gpud_tensor *source = &call->inputs[0], *tensor = &call->inputs[input];
    gpud_dtype real = nufft_dtype(call) == GPUD_C64 ? GPUD_F32 : GPUD_F64;
    const char *name = input_names[input];
    if (tensor->dtype != real)
        return call->host->refuse(call, "%s is %s; with a %s source it must be %s", name,
                                  dtype_name(tensor->dtype), dtype_name(source->dtype),
                                  dtype_name(real));
    if (from_end(tensor, 1) < 1 || from_end(tensor, 1) > NUFFT_MAX_RANK)
        return call->host->refuse(call, "%s has shape %s; its last axis must be 1, 2 or 3 long",
                                  name, shape_text(tensor).text);
    if (from_end(tensor, 1) != from_end(&call->inputs[1], 1))
        return call->host->refuse(call, "%s has shape %s; its last axis must be that of points, %s",
                                  name, shape_text(tensor).text, shape_text(&call->inputs[1]).text);
    if (from_end(tensor, 2) > NUFFT_MAX_POINTS)
        return call->host->refuse(call, "%s has shape %s; one transform takes at most %d %s", name,
                                  shape_text(tensor).text, NUFFT_MAX_POINTS, name);
    return GPUD_OK;
}

static gpud_status check_source(gpud_call *call, enum nufft_operator op) {
    const gpud_tensor *source = &call->inputs[0], *points = &call->inputs[1];
    if (leading_rank(call, op, NUFFT_SOURCE) < 0)
        return call->host->refuse(call,
                                  "source has shape %s; it needs an axis for each of the %" PRId64
                                  " coordinates of a point",
                                  shape_text(source).text, from_end(points, 1));
    if ((spreads(call, op) || op == NUFFT_TYPE3) && from_end(source, 1) != from_end(points, 2))
        return call->host->refuse(
            call, "source has shape %s; its last axis must be the number of points, %" PRId64,
            shape_text(source).text, from_end(points, 2));
    return GPUD_OK;
}

static gpud_status check_grid(gpud_call *call, enum nufft_operator op) {
    int dimensions = (int)from_end(&call->inputs[1], 1);
    if (spreads(call, op) && (int)call->args[NUFFT_GRID_SHAPE].count != dimensions)
        return call->host->refuse(
            call, "grid_shape has %u entries; it needs one for each coordinate of a point, %d",
            call->args[NUFFT_GRID_SHAPE].count, dimensions);

    const char *name = spreads(call, op) ? "grid_shape" : "the grid of source";
    int width = nufft_gridding_width(nufft_dtype(call), call->args[NUFFT_TOL].real);
    for (int axis = 0; axis < dimensions; axis++) {
        int64_t length = grid_shape(call, op)[axis];
        if (!has_nufft_attrs(op) && length < 2 * width)
            return call->host->refuse(call,
                                      "%s has an axis of length %" PRId64
                                      "; each must be at least %d, twice the kernel's width",
                                      name, length, 2 * width);
        if (length < spreads(call, op) || length > NUFFT_MAX_LENGTH)
            return call->host->refuse(
                call, "%s has an axis of length %" PRId64 "; each must be from %d to %d", name,
                length, spreads(call, op), NUFFT_MAX_LENGTH);
    }
    return GPUD_OK;
}

static gpud_status refuse_batch(gpud_call *call, enum nufft_operator op) {
    const gpud_tensor *inputs = call->inputs;
    if (op == NUFFT_TYPE3)
        return call->host->refuse(
            call, "source is %s, points %s and frequencies %s; their leading axes must broadcast",
            shape_text(&inputs[0]).text, shape_text(&inputs[1]).text, shape_text(&inputs[2]).text);
    return call->host->refuse(call, "source is %s and points %s; their leading axes must broadcast",
                              shape_text(&inputs[0]).text, shape_text(&inputs[1]).text);
}

static gpud_status infer_target(gpud_call *call, enum nufft_operator op, gpud_tensor *target) {
    int leading = batch_rank(call, op);
    int own = spreads(call, op) ? (int)from_end(&call->inputs[1], 1) : 1;
    if (leading + own > GPUD_MAX_RANK)
        return call->host->refuse(call, "target would have rank %d; the most is %d", leading + own,
                                  GPUD_MAX_RANK);
    target->dtype = nufft_dtype(call);
    target->rank = leading + own;
    for (int axis = 0; axis < leading; axis++) {
        if ((target->shape[leading - 1 - axis] = batch_length(call, op, axis)) < 0)
            return refuse_batch(call, op);
    }
    if (spreads(call, op))
        memcpy(target->shape + leading, grid_shape(call, op), own * sizeof(int64_t));
    else
        target->shape[leading] = from_end(&call->inputs[broadcast_inputs(op) - 1], 2);
    return GPUD_OK;
}

static gpud_status infer_gradients(gpud_call *call) {
    const gpud_tensor *given = &call->inputs[2];
    gpud_tensor target = {0};
    if (infer_target(call, NUFFT_GRAD, &target))
        return GPUD_INVALID;
    if (given->dtype != target.dtype || !tensor_same_shape(given, &target))
        return call->host->refuse(call, "grad_target is %s %s; it must be like the target, %s %s",
                                  dtype_name(given->dtype), shape_text(given).text,
                                  dtype_name(target.dtype), shape_text(&target).text);
    tensor_copy_layout(&call->outputs[0], &call->inputs[0]);
    tensor_copy_layout(&call->outputs[1], &call->inputs[1]);
    return GPUD_OK;
}

gpud_status nufft_infer(gpud_call *call, enum nufft_operator op) {
    if (call->args[NUFFT_TOL].real <= 0)
        return call->host->refuse(call, "tol is %g; it must be above 0",
                                  call->args[NUFFT_TOL].real);
    if (check_coordinates(call, NUFFT_POINTS) || check_source(call, op) ||
        (op == NUFFT_TYPE3 ? check_coordinates(call, NUFFT_FREQUENCIES) : check_grid(call, op)))
        return GPUD_INVALID;
    return op == NUFFT_GRAD ? infer_gradients(call) : infer_target(call, op, &call->outputs[0]);
}

static bool varies(const struct nufft_batch_axis *axis, unsigned operands) {
    for (int operand = 0; operand < NUFFT_OPERANDS; operand++) {
        if (operands >> operand & 1 && axis->stride[operand])
            return true;
    }
    return false;
}

static void append_axis(struct nufft_batch *batch, const struct nufft_batch_axis *axis) {
    bool continues = batch->rank > 0;
    for (int operand = 0; continues && operand < NUFFT_OPERANDS; operand++) {
        const struct nufft_batch_axis *last = &batch->axes[batch->rank - 1];
        continues = axis->stride[operand] == last->stride[operand] * last->length;
    }
    if (continues)
        batch->axes[batch->rank - 1].length *= axis->length;
    else if (axis->length != 1)
        batch->axes[batch->rank++] = *axis;
}

void nufft_regroup(struct nufft_batch *batch, unsigned operands) {
    struct nufft_batch grouped = {.sets = 1, .members = 1};
    /* The target's strides give the axes' first order back. */
    struct nufft_batch_axis *axes = batch->axes;
    for (int i = 1; i < batch->rank; i++) {
        for (int j = i; j && axes[j].stride[NUFFT_TARGET] < axes[j - 1].stride[NUFFT_TARGET]; j--) {
            struct nufft_batch_axis moved = axes[j];
            axes[j] = axes[j - 1];
            axes[j - 1] = moved;
        }
    }
    for (int of_sets = 0; of_sets < 2; of_sets++) {
        for (int i = 0; i < batch->rank; i++) {
            if (varies(&axes[i], operands) != of_sets)
                continue;
            *(of_sets ? &grouped.sets : &grouped.members) *= axes[i].length;
            append_axis(&grouped, &axes[i]);
        }
    }
    *batch = grouped;
}

static void describe_batch(const gpud_call *call, enum nufft_operator op,
                           struct nufft_batch *batch) {
    int64_t arrays[NUFFT_OPERANDS] = {1, 1, 1, 1};
    *batch = (struct nufft_batch){.rank = batch_rank(call, op)};
    for (int i = 0; i < batch->rank; i++) {
        struct nufft_batch_axis *axis = &batch->axes[i];
        for (int input = 0; input < broadcast_inputs(op); input++) {
            int64_t length = leading_length(call, op, input, i);
            axis->stride[input] = length == 1 ? 0 : arrays[input];
            arrays[input] *= length;
        }
        axis->length = batch_length(call, op, i);
        axis->stride[NUFFT_TARGET] = arrays[NUFFT_TARGET];
        arrays[NUFFT_TARGET] *= axis->length;
    }
    nufft_regroup(batch, 1 << NUFFT_POINTS | 1 << NUFFT_FREQUENCIES);
}

/* In multiples of pi, or 0 if any finite point will do. */
static int checked_range(const gpud_call *call, enum nufft_operator op) {
    static const int ranges[] = {[EXTENDED] = 3, [STRICT] = 1, [INFINITE] = 0};
    bool checks = has_nufft_attrs(op) && call->args[NUFFT_CHECK_RANGE].integer;
    return checks ? ranges[call->args[NUFFT_POINTS_RANGE].integer] : 0;
}

static struct nufft_points describe_points(const gpud_call *call, int input, int range) {
    const gpud_tensor *tensor = &call->inputs[input];
    struct nufft_points points = {.data = tensor->data,
                                  .dtype = nufft_dtype(call),
                                  .dimensions = (int)from_end(tensor, 1),
                                  .sets = 1,
                                  .count = from_end(tensor, 2),
                                  .refusal = input == NUFFT_POINTS ? 0 : NUFFT_FREQUENCY_REFUSAL};
    for (uint32_t axis = 0; axis + 2 < tensor->rank; axis++)
        points.sets *= tensor->shape[axis];
    if (tensor->dtype == GPUD_F32)
        points.bound = range ? (float)(range * M_PI) : FLT_MAX;
    else
        points.bound = range ? range * M_PI : DBL_MAX;
    return points;
}

void nufft_describe(const gpud_call *call, enum nufft_operator op, struct nufft_problem *problem) {
    struct nufft_points points = describe_points(call, NUFFT_POINTS, checked_range(call, op));
    *problem = (struct nufft_problem){
        .demand = {points.dtype, points.dimensions, {0}, points.count, call->args[NUFFT_TOL].real},
        .mode_count = 1,
        .spreads = spreads(call, op),
        .source = call->inputs[0].data,
        .target = call->outputs[0].data,
        .points = points};
    describe_batch(call, op, &problem->batch);
    if (op == NUFFT_TYPE3) {
        problem->frequencies = describe_points(call, NUFFT_FREQUENCIES, 0);
        problem->sign = call->args[NUFFT_TYPE3_DIRECTION].integer == BACKWARD ? 1 : -1;
        return;
    }
    if (has_nufft_attrs(op))
        problem->sign = call->args[NUFFT_DIRECTION].integer == BACKWARD ? 1 : -1;
    for (int axis = 0; axis < points.dimensions; axis++) {
        problem->demand.modes[axis] = grid_shape(call, op)[axis];
        problem->mode_count *= problem->demand.modes[axis];
    }
}

gpud_status nufft_explain(gpud_call *call, enum nufft_operator op, uint64_t refusal) {
    int input = refusal < NUFFT_FREQUENCY_REFUSAL ? NUFFT_POINTS : NUFFT_FREQUENCIES;
    const gpud_tensor *tensor = &call->inputs[input];
    uint64_t position = refusal % NUFFT_FREQUENCY_REFUSAL;
    size_t bytes = gpud_dtype_bytes(tensor->dtype);
    union {
        float f32;
        double f64;
    } element;
    gpud_status status =
        call->host->read(call, &element, (const char *)tensor->data + position * bytes, bytes);
    if (status)
        return status;

    double value = tensor->dtype == GPUD_F32 ? element.f32 : element.f64;
    const char *rule = "finite";
    if (isfinite(value) && checked_range(call, op))
        rule = checked_range(call, op) == 1 ? "from -pi to pi when points_range is strict"
                                            : "from -3 pi to 3 pi when points_range is extended";
    return call->host->refuse(call, "element %" PRIu64 " of %s is %.*g; each must be %s", position,
                              input_names[input], tensor->dtype == GPUD_F32 ? 9 : 17,
                              isnan(value) ? NAN : value, rule);
}
