/* nufft_grad in terms of a device's steps.
 *
 * The gradient for the source is the adjoint transform of grad_target. Of source and grad_target,
 * one is a grid and the other has values at the points; the gradient for the points is those values
 * times the slope of the grid's type 2 transform, which is the transform of the grid times i k. */
#include <string.h>

#include "kernels/ops/nufft/nufft.h"

/* The same transforms, reading the arrays of the operand `from`. */
static void read_from(struct nufft_batch *batch, enum nufft_operand from) {
    for (int axis = 0; axis < batch->rank; axis++)
        batch->axes[axis].stride[NUFFT_SOURCE] = batch->axes[axis].stride[from];
}

/* Sizes here are products of two tensors' axes, so they can overflow. */
static void *take_arrays(gpud_call *call, int64_t arrays, int64_t count) {
    size_t bytes;
    if (__builtin_mul_overflow(arrays, count * gpud_dtype_bytes(call->inputs[0].dtype), &bytes))
        bytes = SIZE_MAX;
    return call->host->scratch(call, bytes);
}

static gpud_status source_gradient(struct nufft_run *run, const struct nufft_problem *problem) {
    gpud_call *call = run->call;
    struct nufft_sum_job sum = {.sums = call->outputs[0].data,
                                .dtype = problem->demand.dtype,
                                .count =
                                    problem->spreads ? problem->points.count : problem->mode_count,
                                .batch = problem->batch};
    nufft_regroup(&sum.batch, 1 << NUFFT_SOURCE);

    struct nufft_problem adjoint = *problem;
    adjoint.spreads = !problem->spreads;
    adjoint.sign = -problem->sign;
    adjoint.source = call->inputs[2].data;
    read_from(&adjoint.batch, NUFFT_TARGET);
    if (sum.batch.members == 1)
        return nufft_run_transform(run, &adjoint);

    sum.terms = adjoint.target = take_arrays(call, sum.batch.sets * sum.batch.members, sum.count);
    gpud_status status = sum.terms ? nufft_run_transform(run, &adjoint) : GPUD_NO_MEMORY;
    return status ? status : run->device->sum(call, &sum);
}

/* Adds an axis of members in front of the source and the target. */
static void stack(struct nufft_batch *batch, int length, int64_t sources) {
    int64_t targets = batch->sets * batch->members;
    batch->axes[batch->rank++] =
        (struct nufft_batch_axis){length, {[NUFFT_SOURCE] = sources, [NUFFT_TARGET] = targets}};
    nufft_regroup(batch, 1 << NUFFT_POINTS);
}

static gpud_status points_gradient(struct nufft_run *run, const struct nufft_problem *problem) {
    gpud_call *call = run->call;
    const gpud_tensor *grids = &call->inputs[problem->spreads ? 2 : 0];
    int dimensions = problem->demand.dimensions;
    struct nufft_weigh_job weigh = {.source = grids->data,
                                    .dtype = grids->dtype,
                                    .dimensions = dimensions,
                                    .grids = gpud_tensor_elements(grids) / problem->mode_count,
                                    .count = problem->mode_count};
    memcpy(weigh.shape, problem->demand.modes, sizeof weigh.shape);
    struct nufft_slope_job slope = {.values = call->inputs[problem->spreads ? 0 : 2].data,
                                    .gradient = call->outputs[1].data,
                                    .dtype = grids->dtype,
                                    .dimensions = dimensions,
                                    .sign = problem->spreads ? -problem->sign : problem->sign,
                                    .operand = problem->spreads ? NUFFT_SOURCE : NUFFT_TARGET,
                                    .count = problem->points.count,
                                    .batch = problem->batch};

    struct nufft_problem type2 = *problem;
    type2.spreads = false;
    type2.sign = slope.sign;
    read_from(&type2.batch, problem->spreads ? NUFFT_TARGET : NUFFT_SOURCE);
    stack(&type2.batch, dimensions, weigh.grids);
    type2.source = weigh.target = take_arrays(call, dimensions * weigh.grids, weigh.count);
    slope.slopes = type2.target =
        take_arrays(call, type2.batch.sets * type2.batch.members, slope.count);
    if (!weigh.target || !slope.slopes)
        return GPUD_NO_MEMORY;
    gpud_status status = run->device->weigh(call, &weigh);
    if (!status)
        status = nufft_run_transform(run, &type2);
    return status ? status : run->device->slope(call, &slope);
}

gpud_status nufft_run_grad(struct nufft_run *run, const struct nufft_problem *problem) {
    gpud_status status = source_gradient(run, problem);
    return status ? status : points_gradient(run, problem);
}
