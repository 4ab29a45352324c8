/* Both operators in terms of a device's steps. The images of a batch take turns in one scratch. */
#include "kernels/common/stop.h"
#include "kernels/ops/sense/sense.h"

/* Without a tolerance a solver seldom stops early, and asking makes a GPU wait. */
enum { ITERATIONS_PER_POLL = 16 };

/* A GPU shares the work on a point among several coils. A CPU gains only from a coil for each
 * thread, or from fewer calls if coils are tiny. The group's size changes no result. */
static int64_t group_size(const struct sense_run *run) {
    enum { SEVERAL_COILS = 8, TINY_BYTES = 128 << 10 };
    const struct sense_problem *problem = &run->problem;
    int64_t bytes = (problem->pixels + problem->points) * (int64_t)gpud_dtype_bytes(problem->dtype);
    int64_t group = run->device->is_gpu || bytes < TINY_BYTES ? SEVERAL_COILS : run->call->threads;
    while (group > 1 && group * bytes > run->device->group_bytes)
        group /= 2;
    return sense_least(group, problem->coils);
}

static gpud_status prepare_solver(const struct sense_run *run, struct sense_solver_job *job) {
    const struct sense_problem *problem = &run->problem;
    gpud_call *call = run->call;
    *job = (struct sense_solver_job){.dtype = problem->dtype,
                                     .reals = 2 * problem->pixels,
                                     .iterations = problem->iterations,
                                     .damping = problem->damping,
                                     .rtol = problem->rtol};
    job->parts = sense_least((job->reals - 1) / run->device->part_reals + 1, SENSE_MOST_PARTS);
    size_t bytes = (size_t)problem->pixels * gpud_dtype_bytes(problem->dtype);
    job->residual = call->host->scratch(call, bytes);
    job->direction = call->host->scratch(call, bytes);
    job->change = call->host->scratch(call, bytes);
    job->sums = call->host->scratch(call, (size_t)job->parts * sizeof *job->sums);
    job->scalars = call->host->scratch(call, sizeof *job->scalars);
    return job->residual && job->direction && job->change && job->sums && job->scalars
               ? GPUD_OK
               : GPUD_NO_MEMORY;
}

static gpud_status run_phase(const struct sense_run *run, struct sense_solver_job *job,
                             enum sense_phase phase) {
    job->phase = phase;
    return run->device->iterate(run->call, job);
}

static gpud_status iterate(struct sense_run *run, struct sense_solver_job *job,
                           const void *samples) {
    gpud_call *call = run->call;
    bool polls_always = !run->device->is_gpu || call->args[SENSE_RTOL].real > 0;
    bool is_coarse = run->embedding && run->problem.tol > 4 * sense_rounding(job->dtype);
    job->tol = is_coarse ? run->problem.tol : 0;
    gpud_status status = sense_adjoint(run, samples, job->residual);
    if (!status)
        status = run_phase(run, job, SENSE_START);
    for (int64_t iteration = 0; !status && iteration < job->iterations; iteration++) {
        int64_t has_stopped = 0;
        if (polls_always || iteration % ITERATIONS_PER_POLL == ITERATIONS_PER_POLL - 1)
            status = call->host->read(call, &has_stopped, &job->scalars->has_stopped,
                                      sizeof has_stopped);
        if (status || has_stopped)
            break;
        if (should_stop(call))
            return GPUD_CANCELLED;
        status = run_phase(run, job, SENSE_TURN);
        if (!status)
            status = sense_normal(run, job->direction, job->change);
        if (!status)
            status = run_phase(run, job, SENSE_MEASURE);
        if (!status)
            status = run_phase(run, job, SENSE_ADVANCE);
    }
    return status;
}

static gpud_status solve(struct sense_run *run, struct sense_solver_job *job, const void *samples) {
    gpud_call *call = run->call;
    int64_t stop = 0;
    gpud_status status = iterate(run, job, samples);
    if (!status && job->tol > 0)
        status = call->host->read(call, &stop, &job->scalars->has_stopped, sizeof stop);
    if (status || stop != SENSE_NEEDS_TRANSFORMS)
        return status;
    const struct sense_embedding *embedding = run->embedding;
    run->embedding = NULL;
    status = iterate(run, job, samples);
    run->embedding = embedding; /* The next image's result must not depend on this one. */
    return status;
}

static gpud_status run_image(struct sense_run *run, struct sense_solver_job *job, int64_t index) {
    const struct sense_problem *problem = &run->problem;
    const gpud_tensor *outputs = run->call->outputs;
    const void *source = run->call->inputs[SENSE_SOURCE].data;
    int64_t image = index * problem->pixels, scan = index * problem->coils * problem->points;
    switch (problem->task) {
    case SENSE_FORWARD:
        return sense_forward(run, sense_at(problem, source, image),
                             sense_at(problem, outputs->data, scan));
    case SENSE_ADJOINT:
        return sense_adjoint(run, sense_at(problem, source, scan),
                             sense_at(problem, outputs->data, image));
    case SENSE_NORMAL:
        return sense_normal(run, sense_at(problem, source, image),
                            sense_at(problem, outputs->data, image));
    default:
        job->solution = sense_at(problem, outputs->data, image);
        if (problem->iterations)
            job->history = (char *)outputs[1].data + (size_t)(index * problem->iterations) *
                                                         gpud_dtype_bytes(outputs[1].dtype);
        return solve(run, job, sense_at(problem, source, scan));
    }
}

/* Empty sums are zero, and bad coordinates are refused even if nothing uses them. */
static gpud_status run_empty(const struct sense_run *run) {
    gpud_call *call = run->call;
    struct nufft_points points = sense_points(call, &run->problem);
    gpud_status status = GPUD_OK;
    if (points.count) {
        points.data = call->host->fetch_input(call, SENSE_POINTS);
        status = points.data ? run->device->nufft->survey(call, &points, NULL) : GPUD_NO_MEMORY;
    }
    for (int i = 0; !status && i <= (run->problem.task == SENSE_SOLVE); i++)
        status =
            call->host->fill(call, call->outputs[i].data, 0, gpud_tensor_bytes(&call->outputs[i]));
    return status;
}

gpud_status sense_run(gpud_call *call, enum sense_task task, const struct sense_device *device) {
    struct sense_run run = {call, device, sense_describe(call, task),
                            .nufft = {.call = call, .device = device->nufft}};
    if (sense_is_empty(&run.problem))
        return run_empty(&run);
    run.weights = call->input_count > SENSE_WEIGHTS ? call->inputs[SENSE_WEIGHTS].data : NULL;
    run.group = group_size(&run);

    gpud_status status = GPUD_OK;
    if (task >= SENSE_NORMAL && sense_should_embed(&run.problem, device)) {
        status = sense_find_embedding(&run);
        if (!status)
            status = device->prepare(&run);
    }
    struct sense_solver_job job = {0};
    if (!status && task == SENSE_SOLVE)
        status = prepare_solver(&run, &job);
    for (int64_t index = 0; !status && index < run.problem.images; index++)
        status = run_image(&run, &job, index);
    return status;
}
