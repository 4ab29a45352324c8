/* nufft, interp and spread in terms of a device's steps, and the way in for the other operators. */
#include <math.h>
#include <string.h>

#include "kernels/ops/nufft/nufft.h"

void *nufft_scratch(struct nufft_run *run, int slot, size_t bytes) {
    if (!run->slots[slot].memory || run->slots[slot].bytes < bytes) {
        /* The old memory stays until the call ends, so growing by half bounds the total. */
        size_t grown = run->slots[slot].bytes + run->slots[slot].bytes / 2;
        run->slots[slot].bytes = bytes > grown ? bytes : grown;
        run->slots[slot].memory = run->call->host->scratch(run->call, run->slots[slot].bytes);
    }
    return run->slots[slot].memory;
}

const struct fft *nufft_prepare_fft(struct nufft_run *run, const struct fft_grid *grid,
                                    int64_t count, enum fft_use use) {
    for (int64_t i = 0; i < run->fft_count && i < NUFFT_KEPT_FFTS; i++) {
        const struct nufft_kept_fft *kept = &run->ffts[i];
        if (kept->count >= count && kept->use == use && !memcmp(&kept->grid, grid, sizeof *grid))
            return &kept->fft;
    }
    struct nufft_kept_fft *kept = &run->ffts[run->fft_count++ % NUFFT_KEPT_FFTS];
    *kept = (struct nufft_kept_fft){*grid, count, use};
    return fft_prepare(run->call, grid, count, use, &kept->fft) ? NULL : &kept->fft;
}

struct sort_key {
    const struct nufft_device *device;
    struct nufft_layout layout;
    struct nufft_points points; /* Without their address. */
};

static gpud_status build_sorted(gpud_call *call, const void *key_bytes, void **plan) {
    const struct sort_key *key = key_bytes;
    struct nufft_points points = key->points;
    points.data = call->inputs[NUFFT_POINTS].data;
    const void *sorted = NULL;
    gpud_status status = key->device->sort(call, &points, &key->layout, &sorted);
    *plan = (void *)sorted;
    return status;
}

static gpud_status run_on_grid(struct nufft_run *run, const struct nufft_problem *problem,
                               const struct nufft_layout *layout) {
    gpud_call *call = run->call;
    struct nufft_transform transform = {.layout = layout,
                                        .batch = &problem->batch,
                                        .source = problem->source,
                                        .target = problem->target,
                                        .count = problem->points.count,
                                        .sign = problem->sign,
                                        .spreads = problem->spreads,
                                        .tol = problem->demand.tol};
    struct sort_key key = {run->device, *layout, problem->points};
    key.points.data = NULL;
    gpud_status status = call->host->plan(call, build_sorted, &key, sizeof key, 1 << NUFFT_POINTS,
                                          &transform.sorted);
    if (!status)
        status = nufft_find_tables(call, layout, &transform.tables);
    return status ? status : run->device->apply(run, &transform);
}

static gpud_status run_direct(struct nufft_run *run, const struct nufft_problem *problem) {
    struct nufft_points fetched = problem->points;
    if (!(fetched.data = run->call->host->fetch_input(run->call, NUFFT_POINTS)))
        return GPUD_NO_MEMORY;
    struct nufft_side points = {fetched.data, NUFFT_POINTS, fetched.count};
    struct nufft_side grid = {.count = problem->mode_count};
    memcpy(grid.shape, problem->demand.modes, sizeof grid.shape);
    struct nufft_direct_job job = {.source = problem->source,
                                   .target = problem->target,
                                   .dtype = problem->demand.dtype,
                                   .dimensions = problem->demand.dimensions,
                                   .sign = problem->sign,
                                   .from = problem->spreads ? points : grid,
                                   .to = problem->spreads ? grid : points,
                                   .count = problem->batch.sets * problem->batch.members,
                                   .batch = problem->batch};
    gpud_status status = run->device->survey(run->call, &fetched, NULL);
    return status ? status : run->device->direct(run->call, &job);
}

gpud_status nufft_run_transform(struct nufft_run *run, const struct nufft_problem *problem) {
    const struct nufft_costs *costs = &run->device->costs;
    struct nufft_layout layout;
    double terms = (double)problem->mode_count * (double)problem->points.count;
    if (terms * costs->term <= costs->setup ||
        terms * costs->term <= nufft_choose_layout(&problem->demand, costs, &layout))
        return run_direct(run, problem);
    return run_on_grid(run, problem, &layout);
}

static gpud_status run_gridding(struct nufft_run *run, const struct nufft_problem *problem) {
    const struct nufft_demand *demand = &problem->demand;
    struct nufft_kernel kernel = {NUFFT_SEMICIRCLE,
                                  nufft_gridding_width(demand->dtype, demand->tol)};
    struct nufft_layout layout;
    nufft_gridding_layout(demand, kernel, &layout);
    return run_on_grid(run, problem, &layout);
}

static gpud_status check_coordinates(const struct nufft_run *run, struct nufft_points points,
                                     enum nufft_operand input) {
    if (!points.sets || !points.count)
        return GPUD_OK;
    points.data = run->call->host->fetch_input(run->call, input);
    return points.data ? run->device->survey(run->call, &points, NULL) : GPUD_NO_MEMORY;
}

/* Empty sums are zero, and bad coordinates are refused even if nothing uses them. */
static gpud_status run_empty(const struct nufft_run *run, const struct nufft_problem *problem,
                             int outputs) {
    gpud_call *call = run->call;
    gpud_status status = check_coordinates(run, problem->points, NUFFT_POINTS);
    if (!status)
        status = check_coordinates(run, problem->frequencies, NUFFT_FREQUENCIES);
    for (const gpud_tensor *output = call->outputs; !status && outputs--; output++)
        status = call->host->fill(call, output->data, 0, gpud_tensor_bytes(output));
    return status;
}

static gpud_status make_source_complex(const struct nufft_run *run, struct nufft_problem *problem) {
    const gpud_tensor *source = &run->call->inputs[NUFFT_SOURCE];
    if (source->dtype == problem->demand.dtype)
        return GPUD_OK;
    void *copy = run->call->host->scratch(run->call, 2 * gpud_tensor_bytes(source));
    if (!(problem->source = copy))
        return GPUD_NO_MEMORY;
    return run->device->widen(run->call,
                              &(struct nufft_widen_job){source->data, copy, problem->demand.dtype,
                                                        gpud_tensor_elements(source)});
}

gpud_status nufft_run(gpud_call *call, enum nufft_operator op, const struct nufft_device *device) {
    struct nufft_run run = {call, device};
    struct nufft_problem problem;
    nufft_describe(call, op, &problem);
    if (!problem.batch.sets || !problem.batch.members || !problem.points.count ||
        !(op == NUFFT_TYPE3 ? problem.frequencies.count : problem.mode_count))
        return run_empty(&run, &problem, op == NUFFT_GRAD ? 2 : 1);
    gpud_status status = make_source_complex(&run, &problem);
    if (status)
        return status;
    switch (op) {
    case NUFFT_NUFFT:
        return nufft_run_transform(&run, &problem);
    case NUFFT_TYPE3:
        return nufft_run_type3(&run, &problem);
    case NUFFT_GRAD:
        return nufft_run_grad(&run, &problem);
    default:
        return run_gridding(&run, &problem);
    }
}

/* For each point: finding it in a cached plan or sorting it, and fetching its value. */
enum { SORT_NANOSECONDS = 10 };

/* How the measured times compare with the model below. The grid of type 3 depends on the data; the
 * model gives it a cell for each frequency, which is usually too many in one dimension. */
static double correction(enum nufft_operator op, const struct nufft_problem *problem) {
    if (op == NUFFT_TYPE3)
        return 0.33 * pow(1.6, problem->demand.dimensions - 1);
    if (op == NUFFT_INTERP || op == NUFFT_SPREAD)
        return op == NUFFT_INTERP && problem->demand.dtype == GPUD_C64 ? 0.89 : 1.04;
    return op == NUFFT_GRAD ? 0.76 : problem->spreads ? 0.72 : 0.54;
}

double nufft_cost(const gpud_call *call, enum nufft_operator op, const struct nufft_costs *costs) {
    struct nufft_problem problem;
    nufft_describe(call, op, &problem);
    const struct nufft_demand *demand = &problem.demand;
    double transforms = (double)problem.batch.sets * (double)problem.batch.members;
    double points = (double)demand->points, modes = (double)problem.mode_count;
    double point = costs->point(demand->dtype, demand->dimensions,
                                nufft_gridding_width(demand->dtype, demand->tol));
    double frequencies = (double)problem.frequencies.count;
    /* Whether the points have been sorted before is not known here. */
    double sorting = (double)problem.batch.sets * (points + frequencies) * SORT_NANOSECONDS;
    if (op == NUFFT_INTERP || op == NUFFT_SPREAD)
        return correction(op, &problem) *
               (transforms * (points * point + modes * costs->cell) + sorting);
    if (op == NUFFT_TYPE3)
        modes = frequencies;
    if (op == NUFFT_GRAD)
        transforms *= 1 + demand->dimensions;
    double cells = ldexp(modes, demand->dimensions);
    double gridded = (points + frequencies) * point + cells * log2(2 + cells) * costs->cell;
    return fmin(transforms * points * modes * costs->term,
                correction(op, &problem) * (transforms * gridded + sorting));
}
