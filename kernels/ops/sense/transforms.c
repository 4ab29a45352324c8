/* The encoding operator, its adjoint and the normal operator by NUFFTs, a group of coils at a time,
 * so that the scratch does not grow with the coils. */
#include "kernels/common/stop.h"
#include "kernels/ops/sense/sense.h"

static void *group_scratch(struct sense_run *run, void **kept, int64_t elements) {
    size_t bytes = (size_t)(run->group * elements) * gpud_dtype_bytes(run->problem.dtype);
    if (!*kept)
        *kept = run->call->host->scratch(run->call, bytes);
    return *kept;
}

void *sense_sample_scratch(struct sense_run *run) {
    return group_scratch(run, &run->samples, run->problem.points);
}

gpud_status sense_nufft(struct sense_run *run, bool is_adjoint, const void *source, void *target,
                        int64_t count) {
    if (should_stop(run->call))
        return GPUD_CANCELLED;
    struct nufft_problem transform = {
        .demand = sense_demand(&run->problem),
        .mode_count = run->problem.pixels,
        .spreads = is_adjoint,
        .sign = is_adjoint ? 1 : -1,
        .source = source,
        .target = target,
        .points = sense_points(run->call, &run->problem),
        .batch = {1, count, 1, {{count, {[NUFFT_SOURCE] = 1, [NUFFT_TARGET] = 1}}}}};
    return nufft_run_transform(&run->nufft, &transform);
}

/* The group that begins at coil `first`. Its views are NULL if memory has run out. */
static struct sense_coil_job group_at(struct sense_run *run, int64_t first, const void *image) {
    const struct sense_problem *problem = &run->problem;
    return (struct sense_coil_job){
        .image = (void *)image,
        .views = group_scratch(run, &run->views, problem->pixels),
        .maps = sense_at(problem, run->call->inputs[SENSE_MAPS].data, first * problem->pixels),
        .dtype = problem->dtype,
        .adds = first > 0,
        .count = sense_least(run->group, problem->coils - first),
        .pixels = problem->pixels};
}

static gpud_status weigh(struct sense_run *run, const void *source, void *target, int64_t count) {
    struct sense_weigh_job job = {source, run->weights,       target, run->problem.dtype,
                                  count,  run->problem.points};
    return run->device->weigh(run->call, &job);
}

/* samples = W A image, for one group. */
static gpud_status sample_group(struct sense_run *run, int64_t first, const void *image,
                                void *samples) {
    struct sense_coil_job group = group_at(run, first, image);
    gpud_status status = group.views ? run->device->expand(run->call, &group) : GPUD_NO_MEMORY;
    if (!status)
        status = sense_nufft(run, false, group.views, samples, group.count);
    return status || !run->weights ? status : weigh(run, samples, samples, group.count);
}

/* Adds one group's A^H samples to the image. The first group sets it. */
static gpud_status project_group(struct sense_run *run, int64_t first, const void *samples,
                                 void *image) {
    struct sense_coil_job group = group_at(run, first, image);
    gpud_status status =
        group.views ? sense_nufft(run, true, samples, group.views, group.count) : GPUD_NO_MEMORY;
    return status ? status : run->device->combine(run->call, &group);
}

gpud_status sense_forward(struct sense_run *run, const void *image, void *samples) {
    const struct sense_problem *problem = &run->problem;
    gpud_status status = GPUD_OK;
    for (int64_t coil = 0; !status && coil < problem->coils; coil += run->group)
        status = sample_group(run, coil, image, sense_at(problem, samples, coil * problem->points));
    return status;
}

gpud_status sense_adjoint(struct sense_run *run, const void *samples, void *image) {
    const struct sense_problem *problem = &run->problem;
    gpud_status status = run->weights && !sense_sample_scratch(run) ? GPUD_NO_MEMORY : GPUD_OK;
    for (int64_t coil = 0; !status && coil < problem->coils; coil += run->group) {
        const void *own = sense_at(problem, samples, coil * problem->points);
        if (run->weights)
            status = weigh(run, own, run->samples, sense_least(run->group, problem->coils - coil));
        if (!status)
            status = project_group(run, coil, run->weights ? run->samples : own, image);
    }
    return status;
}

gpud_status sense_normal(struct sense_run *run, const void *image, void *target) {
    if (run->embedding)
        return run->device->convolve(run, image, target);
    gpud_status status = sense_sample_scratch(run) ? GPUD_OK : GPUD_NO_MEMORY;
    for (int64_t coil = 0; !status && coil < run->problem.coils; coil += run->group) {
        status = sample_group(run, coil, image, run->samples);
        if (!status)
            status = project_group(run, coil, run->samples, target);
    }
    return status;
}
