/* nufft_type3 in terms of a device's steps.
 *
 * With points C + x and frequencies D + f, the phase is D . x + f . x + (D + f) . C. The first and
 * last parts are factors on the source and the target. For f . x, the points are spread on a grid
 * that is fine enough for the largest f, a type 2 transform of that grid is taken at f, and the
 * kernel's spectrum is divided out. Each set has its own grid, so it does not depend on others.
 * Outliers get a factor of zero there, and are then summed directly. */
#include <math.h>
#include <string.h>

#include "kernels/common/stop.h"
#include "kernels/ops/nufft/outliers.h"

/* Above 2 is for the finest tolerances, where dividing by the spectrum magnifies rounding. */
static const double LEAST_OVERSAMPLING = 1.25, MOST_OVERSAMPLING = 2.5;

/* The points or the frequencies of one set. */
struct stage {
    struct nufft_layout layout;
    const void *sorted, *factors;
    const int32_t *outliers;
    int64_t outlier_count;
};

struct set_plan {
    bool is_direct;
    struct stage points, frequencies;
};

static double half_width(const double *extents, int axis) {
    return extents[2 * axis + 1] / 2 - extents[2 * axis] / 2;
}

static double centre(const double *extents, int axis) {
    return extents[2 * axis + 1] / 2 + extents[2 * axis] / 2;
}

/* The spacing of the grid on one axis. Frequencies that hardly vary need no finer one than this. */
static double spacing(double reach, double bandwidth, double oversampling) {
    return fmin(M_PI / oversampling / bandwidth, fmax(reach, 0x1p-1000));
}

/* Returns the cost of spreading with this oversampling, which is infinite if it cannot be done. */
static double try_oversampling(const struct nufft_problem *problem, const struct nufft_costs *costs,
                               const double *const extents[2], double oversampling,
                               struct set_plan *plan) {
    struct nufft_demand demand = problem->demand;
    struct nufft_kernel kernel;
    if (!nufft_choose_kernel(demand.dtype, demand.dimensions, demand.tol / 2, oversampling,
                             &kernel) &&
        oversampling < MOST_OVERSAMPLING)
        return INFINITY;
    double cells = 1;
    for (int axis = 0; axis < demand.dimensions; axis++) {
        double reach = half_width(extents[0], axis);
        double step = spacing(reach, half_width(extents[1], axis), oversampling);
        double length = 2 * ceil(reach / step + kernel.width / 2.0 + 0.5);
        demand.modes[axis] = (int64_t)fmax(length, costs->least_widths * kernel.width);
        cells *= (double)demand.modes[axis];
    }
    nufft_gridding_layout(&demand, kernel, &plan->points.layout);

    /* Dividing by the spectrum magnifies the second stage's error. */
    demand.tol /= 2 * pow(fmax(nufft_kernel_gain(&kernel) / 2, 1), demand.dimensions);
    demand.points = problem->frequencies.count;
    return nufft_choose_layout(&demand, costs, &plan->frequencies.layout) + costs->cell * cells +
           (double)problem->points.count *
               costs->point(demand.dtype, demand.dimensions, kernel.width);
}

/* Replaces the plan if a grid for these boxes costs less than `least_cost`. Returns the lesser. */
static double try_boxes(const struct nufft_problem *problem, const struct nufft_costs *costs,
                        const struct nufft_box boxes[2], double least_cost, struct set_plan *plan) {
    const double *const extents[] = {boxes[0].extents, boxes[1].extents};
    if (!nufft_boxes_fit(problem, boxes) || least_cost <= costs->setup)
        return least_cost;
    for (int step = 0; step <= 4 * (MOST_OVERSAMPLING - LEAST_OVERSAMPLING); step++) {
        struct set_plan candidate = {0};
        double cost =
            try_oversampling(problem, costs, extents, MOST_OVERSAMPLING - step / 4.0, &candidate) +
            nufft_outliers_cost(problem, costs, boxes);
        if (cost < least_cost) {
            least_cost = cost;
            *plan = candidate;
        }
    }
    return least_cost;
}

struct builder {
    gpud_call *call;
    const struct nufft_device *device;
    struct nufft_problem problem;
    double *extents[2]; /* Of all the points, and of all the frequencies. */
    void *scaled;
    void *copies[2]; /* Of one array of each, in host memory. */
};

static const struct nufft_points *list_of(const struct nufft_problem *problem, int side) {
    return side ? &problem->frequencies : &problem->points;
}

static size_t array_bytes(const struct nufft_points *all) {
    return all->count * all->dimensions * (gpud_dtype_bytes(all->dtype) / 2);
}

static gpud_status shrink_boxes(struct builder *builder, const int64_t arrays[2],
                                struct nufft_box boxes[2]) {
    gpud_call *call = builder->call;
    for (int side = 0; side < 2; side++) {
        const struct nufft_points *all = list_of(&builder->problem, side);
        size_t bytes = array_bytes(all);
        if (!builder->copies[side] &&
            !(builder->copies[side] = call->host->builder_scratch(call, bytes)))
            return GPUD_NO_MEMORY;
        gpud_status status = call->host->read(
            call, builder->copies[side], (const char *)all->data + arrays[side] * bytes, bytes);
        if (status)
            return status;
    }
    return nufft_shrink_boxes(call, &builder->problem, &builder->device->costs,
                              (const void *[]){builder->copies[0], builder->copies[1]}, boxes);
}

/* Chooses between the direct sum, a grid for everything, and one without the outliers. */
static gpud_status choose_method(struct builder *builder, const int64_t arrays[2],
                                 struct nufft_box boxes[2], struct set_plan *plan) {
    const struct nufft_problem *problem = &builder->problem;
    const struct nufft_costs *costs = &builder->device->costs;
    *plan = (struct set_plan){.is_direct = true};
    double direct =
        (double)problem->points.count * (double)problem->frequencies.count * costs->term;
    double cost = try_boxes(problem, costs, boxes, direct, plan);
    if (cost <= costs->setup || !nufft_may_have_outliers(problem, costs, boxes))
        return GPUD_OK;
    struct nufft_box shrunk[] = {boxes[0], boxes[1]};
    gpud_status status = shrink_boxes(builder, arrays, shrunk);
    if (!status && shrunk[0].outliers + shrunk[1].outliers &&
        try_boxes(problem, costs, shrunk, cost, plan) < cost)
        memcpy(boxes, shrunk, sizeof shrunk);
    return status;
}

static gpud_status keep_outliers(const struct builder *builder, int side,
                                 const struct nufft_box *box, struct stage *stage) {
    gpud_call *call = builder->call;
    size_t bytes = box->outliers * sizeof(int32_t);
    int32_t *listed = call->host->builder_scratch(call, bytes);
    int32_t *kept = call->host->plan_memory(call, bytes, 1);
    if (!listed || !kept)
        return GPUD_NO_MEMORY;
    stage->outliers = kept;
    stage->outlier_count =
        nufft_list_outliers(list_of(&builder->problem, side), builder->copies[side], box, listed);
    return call->host->write(call, kept, listed, stage->outlier_count * sizeof *listed);
}

static gpud_status build_stage(const struct builder *builder, int side, int64_t array,
                               const struct nufft_box *box, struct nufft_rescale_job *job,
                               struct stage *stage) {
    gpud_call *call = builder->call;
    const struct nufft_points *all = list_of(&builder->problem, side);
    size_t bytes = all->count * gpud_dtype_bytes(all->dtype);
    job->coordinates = (const char *)all->data + array * array_bytes(all);
    memcpy(job->extents, box->extents, sizeof job->extents);
    job->scaled = builder->scaled;
    job->dtype = all->dtype;
    job->dimensions = all->dimensions;
    job->count = all->count;
    if (!(stage->factors = job->factors = call->host->plan_memory(call, bytes, 1)))
        return GPUD_NO_MEMORY;
    struct nufft_points scaled = *all;
    scaled.data = job->scaled;
    scaled.sets = 1;
    gpud_status status = builder->device->rescale(call, job);
    if (!status && box->outliers)
        status = keep_outliers(builder, side, box, stage);
    return status ? status : builder->device->sort(call, &scaled, &stage->layout, &stage->sorted);
}

static gpud_status build_set(struct builder *builder, int64_t set, struct set_plan *plan) {
    const struct nufft_problem *problem = &builder->problem;
    int dimensions = problem->points.dimensions;
    int64_t first = set * problem->batch.members;
    int64_t arrays[] = {nufft_batch_index(&problem->batch, first, NUFFT_POINTS),
                        nufft_batch_index(&problem->batch, first, NUFFT_FREQUENCIES)};
    struct nufft_box boxes[2] = {0};
    for (int side = 0; side < 2; side++)
        memcpy(boxes[side].extents, builder->extents[side] + arrays[side] * 2 * dimensions,
               2 * sizeof(double) * dimensions);
    gpud_status status = choose_method(builder, arrays, boxes, plan);
    if (status || plan->is_direct)
        return status;

    const double *extents[] = {boxes[0].extents, boxes[1].extents};
    const struct nufft_layout *grid = &plan->points.layout;
    struct nufft_rescale_job before = {0}, after = {.deconvolves = true};
    nufft_fit_spectrum(&grid->kernel, &after.spectrum);
    for (int axis = 0; axis < dimensions; axis++) {
        before.centre[axis] = centre(extents[0], axis);
        after.centre[axis] = centre(extents[1], axis);
        after.scale[axis] = spacing(half_width(extents[0], axis), half_width(extents[1], axis),
                                    grid->kernel.oversampling);
        before.scale[axis] = 2 * M_PI / (double)grid->fine[axis] / after.scale[axis];
        before.slope[axis] = problem->sign * after.centre[axis];
        after.slope[axis] = problem->sign * before.centre[axis];
        after.phase += after.slope[axis] * after.centre[axis];
    }
    status = build_stage(builder, 0, arrays[0], &boxes[0], &before, &plan->points);
    if (status)
        return status;
    return build_stage(builder, 1, arrays[1], &boxes[1], &after, &plan->frequencies);
}

static gpud_status survey(struct builder *builder, int side, const struct nufft_points *points) {
    gpud_call *call = builder->call;
    size_t bytes = points->sets * points->dimensions * 2 * sizeof(double);
    if (!(builder->extents[side] = call->host->plan_memory(call, bytes, 0)))
        return GPUD_NO_MEMORY;
    return builder->device->survey(call, points, builder->extents[side]);
}

/* The sets depend on the shapes of points and frequencies alone, and not on that of the source. */
struct plan_key {
    const struct nufft_device *device;
    double tol;
    int64_t sign;
};

static gpud_status build_plan(gpud_call *call, const void *key, void **result) {
    struct builder builder = {call, ((const struct plan_key *)key)->device};
    const struct nufft_problem *problem = &builder.problem;
    nufft_describe(call, NUFFT_TYPE3, &builder.problem);
    uint64_t refusal = GPUD_NO_REFUSAL;
    gpud_status status = survey(&builder, 0, &problem->points);
    if (!status)
        status = survey(&builder, 1, &problem->frequencies);
    if (!status)
        status = call->host->read(call, &refusal, call->refusal, sizeof refusal);
    if (status || refusal != GPUD_NO_REFUSAL)
        return status;

    int64_t most = problem->points.count > problem->frequencies.count ? problem->points.count
                                                                      : problem->frequencies.count;
    builder.scaled = call->host->scratch(call, most * problem->points.dimensions *
                                                   gpud_dtype_bytes(call->inputs[1].dtype));
    struct set_plan *plans = *result =
        call->host->plan_memory(call, problem->batch.sets * sizeof *plans, 0);
    if (!builder.scaled || !plans)
        return GPUD_NO_MEMORY;
    for (int64_t set = 0; !status && set < problem->batch.sets; set++)
        status = set && should_stop(call) ? GPUD_CANCELLED : build_set(&builder, set, &plans[set]);
    return status;
}

/* Sums `sets` whole sets directly, or if `plan` is given, the outliers of one. */
static gpud_status run_direct(struct nufft_run *run, const struct nufft_problem *problem,
                              int64_t set, int64_t sets, const struct set_plan *plan) {
    const void *points = run->call->host->fetch_input(run->call, NUFFT_POINTS);
    const void *frequencies = run->call->host->fetch_input(run->call, NUFFT_FREQUENCIES);
    if (!points || !frequencies)
        return GPUD_NO_MEMORY;
    struct nufft_direct_job job = {
        .source = problem->source,
        .target = problem->target,
        .dtype = problem->demand.dtype,
        .dimensions = problem->demand.dimensions,
        .sign = problem->sign,
        .from = {points, NUFFT_POINTS, problem->points.count},
        .to = {frequencies, NUFFT_FREQUENCIES, problem->frequencies.count},
        .first = set * problem->batch.members,
        .count = sets * problem->batch.members,
        .batch = problem->batch};
    if (!plan)
        return run->device->direct(run->call, &job);
    struct nufft_direct_job from_outliers = job, to_outliers = job;
    from_outliers.adds = true;
    from_outliers.from.picks = plan->points.outliers;
    from_outliers.from.pick_count = plan->points.outlier_count;
    to_outliers.to.picks = plan->frequencies.outliers;
    to_outliers.to.pick_count = plan->frequencies.outlier_count;
    gpud_status status = GPUD_OK;
    if (plan->points.outlier_count)
        status = run->device->direct(run->call, &from_outliers);
    if (!status && plan->frequencies.outlier_count)
        status = run->device->direct(run->call, &to_outliers);
    return status;
}

static gpud_status apply_stage(struct nufft_run *run, const struct stage *stage,
                               struct nufft_transform *transform) {
    transform->layout = &stage->layout;
    transform->sorted = stage->sorted;
    gpud_status status = nufft_find_tables(run->call, transform->layout, &transform->tables);
    return status ? status : run->device->apply(run, transform);
}

/* One transform. The arrays between the steps are as large as one source and one grid. */
static gpud_status run_through_grid(struct nufft_run *run, const struct nufft_problem *problem,
                                    const struct set_plan *plan, int64_t transform) {
    static const struct nufft_batch single = {.sets = 1, .members = 1};
    gpud_dtype dtype = problem->demand.dtype;
    int64_t points = problem->points.count, frequencies = problem->frequencies.count;
    size_t bytes = gpud_dtype_bytes(dtype), grid_bytes = bytes;
    for (int axis = 0; axis < plan->points.layout.rank; axis++)
        grid_bytes *= plan->points.layout.fine[axis];
    void *values = nufft_scratch(run, NUFFT_VALUES_SLOT, points * bytes);
    void *grid = nufft_scratch(run, NUFFT_GRID_SLOT, grid_bytes);
    if (!values || !grid)
        return GPUD_NO_MEMORY;

    const char *source = problem->source;
    char *target = problem->target;
    source += nufft_batch_index(&problem->batch, transform, NUFFT_SOURCE) * points * bytes;
    target += nufft_batch_index(&problem->batch, transform, NUFFT_TARGET) * frequencies * bytes;
    struct nufft_multiply_job before = {source, plan->points.factors, values, dtype, points};
    struct nufft_multiply_job after = {target, plan->frequencies.factors, target, dtype,
                                       frequencies};
    struct nufft_transform spread = {.batch = &single,
                                     .source = values,
                                     .target = grid,
                                     .count = points,
                                     .spreads = true,
                                     .tol = problem->demand.tol};
    struct nufft_transform type2 = {.batch = &single,
                                    .source = grid,
                                    .target = target,
                                    .count = frequencies,
                                    .sign = problem->sign,
                                    .tol = problem->demand.tol};
    gpud_status status = run->device->multiply(run->call, &before);
    if (!status)
        status = apply_stage(run, &plan->points, &spread);
    if (!status)
        status = apply_stage(run, &plan->frequencies, &type2);
    return status ? status : run->device->multiply(run->call, &after);
}

gpud_status nufft_run_type3(struct nufft_run *run, const struct nufft_problem *problem) {
    struct plan_key key = {run->device, problem->demand.tol, problem->sign};
    const void *found;
    gpud_status status = run->call->host->plan(run->call, build_plan, &key, sizeof key,
                                               1 << NUFFT_POINTS | 1 << NUFFT_FREQUENCIES, &found);
    const struct set_plan *plans = found;
    int64_t sets = problem->batch.sets, members = problem->batch.members;
    for (int64_t set = 0, end; !status && set < sets; set = end) {
        end = set + 1;
        if (plans[set].is_direct) {
            while (end < sets && plans[end].is_direct)
                end++;
            status = run_direct(run, problem, set, end - set, NULL);
            continue;
        }
        for (int64_t member = 0; !status && member < members; member++)
            status = should_stop(run->call)
                         ? GPUD_CANCELLED
                         : run_through_grid(run, problem, &plans[set], set * members + member);
        if (!status && plans[set].points.outlier_count + plans[set].frequencies.outlier_count)
            status = run_direct(run, problem, set, 1, &plans[set]);
    }
    return status;
}
