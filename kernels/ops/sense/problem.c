/* From a call's shapes and attributes to a struct sense_problem, with the refusals on the way. */
#include <float.h>
#include <inttypes.h>
#include <string.h>

#include "kernels/common/operator.h"
#include "kernels/ops/sense/sense.h"

enum { LONGEST_AXIS = 1 << 16, MOST_ITERATIONS = 1000000 };

static bool takes_samples(enum sense_task task) {
    return task == SENSE_ADJOINT || task == SENSE_SOLVE;
}

static const char *source_name(enum sense_task task) {
    return task == SENSE_SOLVE ? "samples" : "source";
}

static gpud_dtype real_dtype(gpud_dtype dtype) {
    return dtype == GPUD_C64 ? GPUD_F32 : GPUD_F64;
}

/* The axes of one image, or of one scan's samples. Only the shape is set. */
static gpud_tensor item_layout(const gpud_call *call, bool is_samples) {
    const gpud_tensor *maps = &call->inputs[SENSE_MAPS];
    gpud_tensor item = {.rank = 2, .shape = {maps->shape[0], call->inputs[SENSE_POINTS].shape[0]}};
    if (!is_samples) {
        item.rank = maps->rank - 1;
        memcpy(item.shape, maps->shape + 1, item.rank * sizeof *item.shape);
    }
    return item;
}

static int batch_rank(const gpud_call *call, enum sense_task task) {
    return (int)call->inputs[SENSE_SOURCE].rank - (int)item_layout(call, takes_samples(task)).rank;
}

static gpud_status require_real(gpud_call *call, const char *name, int input) {
    gpud_dtype maps = call->inputs[SENSE_MAPS].dtype, given = call->inputs[input].dtype;
    if (given == real_dtype(maps))
        return GPUD_OK;
    return call->host->refuse(call, "%s is %s; with %s maps it must be %s", name, dtype_name(given),
                              dtype_name(maps), dtype_name(real_dtype(maps)));
}

static gpud_status check_scanner(gpud_call *call) {
    const gpud_tensor *points = &call->inputs[SENSE_POINTS], *maps = &call->inputs[SENSE_MAPS];
    if (require_real(call, "points", SENSE_POINTS))
        return GPUD_INVALID;
    if (points->shape[1] != maps->rank - 1)
        return call->host->refuse(
            call, "points has shape %s; with maps of shape %s its last axis must be %u long",
            shape_text(points).text, shape_text(maps).text, maps->rank - 1);
    if (points->shape[0] > NUFFT_MAX_POINTS)
        return call->host->refuse(call, "points has shape %s; the most points is %d",
                                  shape_text(points).text, NUFFT_MAX_POINTS);
    for (uint32_t axis = 1; axis < maps->rank; axis++) {
        if (maps->shape[axis] > LONGEST_AXIS)
            return call->host->refuse(call, "maps has shape %s; an image's axes must be at most %d",
                                      shape_text(maps).text, LONGEST_AXIS);
    }
    if (call->input_count <= SENSE_WEIGHTS)
        return GPUD_OK;
    const gpud_tensor *weights = &call->inputs[SENSE_WEIGHTS];
    if (weights->shape[0] != points->shape[0])
        return call->host->refuse(
            call, "weights has shape %s; it needs one element for each of the %" PRId64 " points",
            shape_text(weights).text, points->shape[0]);
    return require_real(call, "weights", SENSE_WEIGHTS);
}

static gpud_status check_source(gpud_call *call, enum sense_task task) {
    const gpud_tensor *source = &call->inputs[SENSE_SOURCE];
    gpud_tensor item = item_layout(call, takes_samples(task));
    int leading = batch_rank(call, task);
    if (leading < 0 ||
        memcmp(source->shape + leading, item.shape, item.rank * sizeof(int64_t)) != 0)
        return call->host->refuse(call, "%s has shape %s; its last axes must be %s, %s",
                                  source_name(task), shape_text(source).text,
                                  takes_samples(task) ? "the coils and the points" : "an image's",
                                  shape_text(&item).text);
    return require_same_dtype(call, source_name(task), source, "maps", &call->inputs[SENSE_MAPS]);
}

static gpud_status check_attributes(gpud_call *call, enum sense_task task) {
    const gpud_arg *args = call->args;
    if (args[SENSE_TOL].real <= 0)
        return call->host->refuse(call, "tol is %g; it must be above 0", args[SENSE_TOL].real);
    if (task != SENSE_SOLVE)
        return GPUD_OK;
    if (args[SENSE_ITERATIONS].integer < 0 || args[SENSE_ITERATIONS].integer > MOST_ITERATIONS)
        return call->host->refuse(call, "iterations is %" PRId64 "; it must be from 0 to %d",
                                  args[SENSE_ITERATIONS].integer, MOST_ITERATIONS);
    if (args[SENSE_DAMPING].real < 0)
        return call->host->refuse(call, "damping is %g; it must be at least 0",
                                  args[SENSE_DAMPING].real);
    if (args[SENSE_RTOL].real < 0)
        return call->host->refuse(call, "rtol is %g; it must be at least 0", args[SENSE_RTOL].real);
    return GPUD_OK;
}

gpud_status sense_infer(gpud_call *call, enum sense_task task) {
    if (check_attributes(call, task) || check_scanner(call) || check_source(call, task))
        return GPUD_INVALID;
    gpud_tensor *target = &call->outputs[0], item = item_layout(call, task == SENSE_FORWARD);
    uint32_t leading = (uint32_t)batch_rank(call, task);
    if (leading + item.rank > GPUD_MAX_RANK)
        return call->host->refuse(call, "the result would have rank %u; the most is %d",
                                  leading + item.rank, GPUD_MAX_RANK);
    tensor_copy_layout(target, &call->inputs[SENSE_SOURCE]);
    target->rank = leading + item.rank;
    memcpy(target->shape + leading, item.shape, item.rank * sizeof(int64_t));
    if (task == SENSE_SOLVE) {
        gpud_tensor *residuals = &call->outputs[1];
        tensor_copy_layout(residuals, target);
        residuals->dtype = real_dtype(target->dtype);
        residuals->rank = leading + 1;
        residuals->shape[leading] = call->args[SENSE_ITERATIONS].integer;
    }
    return GPUD_OK;
}

struct sense_problem sense_describe(const gpud_call *call, enum sense_task task) {
    const gpud_tensor *maps = &call->inputs[SENSE_MAPS];
    struct sense_problem problem = {.task = task,
                                    .method = (enum sense_method)call->args[SENSE_METHOD].integer,
                                    .dtype = maps->dtype,
                                    .dimensions = (int)maps->rank - 1,
                                    .shape = {(int32_t)maps->shape[1],
                                              maps->rank == 4 ? (int32_t)maps->shape[2] : 1,
                                              (int32_t)maps->shape[maps->rank - 1]},
                                    .coils = maps->shape[0],
                                    .points = call->inputs[SENSE_POINTS].shape[0],
                                    .tol = call->args[SENSE_TOL].real};
    problem.pixels = (int64_t)problem.shape[0] * problem.shape[1] * problem.shape[2];
    gpud_tensor batch = call->inputs[SENSE_SOURCE];
    batch.rank = (uint32_t)batch_rank(call, task);
    problem.images = gpud_tensor_elements(&batch);
    if (task == SENSE_SOLVE) {
        problem.iterations = call->args[SENSE_ITERATIONS].integer;
        problem.damping = call->args[SENSE_DAMPING].real;
        problem.rtol = fmax(call->args[SENSE_RTOL].real, sense_rounding(maps->dtype));
    }
    return problem;
}

struct nufft_demand sense_demand(const struct sense_problem *problem) {
    const int32_t *shape = problem->shape;
    bool is_3d = problem->dimensions == 3;
    return (struct nufft_demand){.dtype = problem->dtype,
                                 .dimensions = problem->dimensions,
                                 .modes = {shape[0], shape[is_3d ? 1 : 2], is_3d ? shape[2] : 0},
                                 .points = problem->points,
                                 .tol = problem->tol};
}

struct nufft_points sense_points(const gpud_call *call, const struct sense_problem *problem) {
    return (struct nufft_points){.data = call->inputs[SENSE_POINTS].data,
                                 .dtype = problem->dtype,
                                 .dimensions = problem->dimensions,
                                 .sets = 1,
                                 .count = problem->points,
                                 .bound = problem->dtype == GPUD_C64 ? FLT_MAX : DBL_MAX};
}
