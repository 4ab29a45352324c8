/* nufft_type3 in terms of a device's steps.
 *
 * With points C + x and frequencies D + f, the phase is D . x + f . x + (D + f) . C. The first and
 * last parts are factors on the source and the target. For f . x, the points are spread on a grid
 * that is fine enough for the largest f, a type 2 transform of that grid is taken at f, and the
 * kernel's spectrum is divided out. Each set has its own grid, so it does not depend on others. */
#include <math.h>

#include "kernels/common/stop.h"
#include "kernels/ops/nufft/nufft.h"

/* Above 2 is for the finest tolerances, where dividing by the spectrum magnifies rounding. */
static const double LEAST_OVERSAMPLING = 1.25, MOST_OVERSAMPLING = 2.5;
static const double MAX_CELLS = 0x1p30, MAX_DIRECT_TERMS = 0x1p24;

/* The points or the frequencies of one set. */
struct stage {
    struct nufft_layout layout;
    const void *sorted, *factors;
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

/* The size of the FFT if both stages oversample by 2 and use the widest kernel. */
static double implied_cells(int dimensions, const double *points, const double *frequencies) {
    double cells = 1;
    for (int axis = 0; axis < dimensions; axis++)
        cells *= half_width(points, axis) * half_width(frequencies, axis) * 8 / M_PI +
                 2 * NUFFT_MAX_WIDTH;
    return cells;
}

static double direct_terms(const struct nufft_problem *problem) {
    return (double)problem->points.count * (double)problem->frequencies.count;
}

gpud_status nufft_check_extents(gpud_call *call, const struct nufft_problem *problem,
                                const double *points, const double *frequencies) {
    double cells = implied_cells(problem->points.dimensions, points, frequencies);
    if (cells <= MAX_CELLS || direct_terms(problem) <= MAX_DIRECT_TERMS)
        return GPUD_OK;
    return call->host->refuse(call,
                              "the extents of points and frequencies imply a grid of %.4g cells; "
                              "the most is %.0f",
                              cells, MAX_CELLS);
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

static void choose_layouts(const struct nufft_problem *problem, const struct nufft_costs *costs,
                           const double *const extents[2], struct set_plan *plan) {
    *plan = (struct set_plan){.is_direct = true};
    if (!(implied_cells(problem->points.dimensions, extents[0], extents[1]) <= MAX_CELLS))
        return;
    double least_cost = direct_terms(problem) * costs->term;
    if (least_cost <= costs->setup)
        return;
    for (int step = 0; step <= 4 * (MOST_OVERSAMPLING - LEAST_OVERSAMPLING); step++) {
        struct set_plan candidate = {0};
        double cost =
            try_oversampling(problem, costs, extents, MOST_OVERSAMPLING - step / 4.0, &candidate);
        if (cost < least_cost) {
            least_cost = cost;
            *plan = candidate;
        }
    }
}

struct builder {
    gpud_call *call;
    const struct nufft_device *device;
    struct nufft_problem problem;
    double *extents[2]; /* Of all the points, and of all the frequencies. */
    void *scaled;
};

static gpud_status build_stage(const struct builder *builder, const struct nufft_points *all,
                               int64_t array, struct nufft_rescale_job *job, struct stage *stage) {
    gpud_call *call = builder->call;
    size_t bytes = all->count * gpud_dtype_bytes(all->dtype);
    job->coordinates = (const char *)all->data + array * all->dimensions * (bytes / 2);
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
    return status ? status : builder->device->sort(call, &scaled, &stage->layout, &stage->sorted);
}

static gpud_status build_set(const struct builder *builder, int64_t set, struct set_plan *plan) {
    const struct nufft_problem *problem = &builder->problem;
    int dimensions = problem->points.dimensions;
    int64_t first = set * problem->batch.members;
    int64_t arrays[] = {nufft_batch_index(&problem->batch, first, NUFFT_POINTS),
                        nufft_batch_index(&problem->batch, first, NUFFT_FREQUENCIES)};
    const double *extents[] = {builder->extents[0] + arrays[0] * 2 * dimensions,
                               builder->extents[1] + arrays[1] * 2 * dimensions};
    if (nufft_check_extents(builder->call, problem, extents[0], extents[1]))
        return GPUD_INVALID;
    choose_layouts(problem, &builder->device->costs, extents, plan);
    if (plan->is_direct)
        return GPUD_OK;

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
    gpud_status status = build_stage(builder, &problem->points, arrays[0], &before, &plan->points);
    if (status)
        return status;
    return build_stage(builder, &problem->frequencies, arrays[1], &after, &plan->frequencies);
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

static gpud_status run_direct(struct nufft_run *run, const struct nufft_problem *problem,
                              int64_t set, int64_t sets) {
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
    return run->device->direct(run->call, &job);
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
            status = run_direct(run, problem, set, end - set);
            continue;
        }
        for (int64_t member = 0; !status && member < members; member++)
            status = should_stop(run->call)
                         ? GPUD_CANCELLED
                         : run_through_grid(run, problem, &plans[set], set * members + member);
    }
    return status;
}
