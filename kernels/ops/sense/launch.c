/* The GPU's steps. Its convolution is two pruned FFTs of padded grids, for a group of coils. */
#include "kernels/common/launch.h"

#include <string.h>

#include "kernels/ops/sense/sense.h"

enum { GROUP_BYTES = 256 << 20 };

#define KERNEL(name, dtype) ((dtype) == GPUD_C64 ? "sense_" #name "_c64" : "sense_" #name "_c128")
#define LAUNCH_THREADS(call, kernel, threads, job) \
    LAUNCH(call, kernel, blocks_for(threads, SENSE_THREADS), SENSE_THREADS, job)

static gpud_status expand(gpud_call *call, const struct sense_coil_job *job) {
    struct sense_padded_job dense = {.coils = *job, .cells = job->pixels};
    return LAUNCH_THREADS(call, KERNEL(expand, job->dtype), job->pixels, dense);
}

static gpud_status combine(gpud_call *call, const struct sense_coil_job *job) {
    struct sense_padded_job dense = {.coils = *job, .cells = job->pixels};
    return LAUNCH_THREADS(call, KERNEL(combine, job->dtype), job->pixels, dense);
}

static gpud_status weigh(gpud_call *call, const struct sense_weigh_job *job) {
    return LAUNCH_THREADS(call, KERNEL(weigh, job->dtype), job->points, *job);
}

static gpud_status modulate(gpud_call *call, const struct sense_modulate_job *job) {
    return LAUNCH_THREADS(call, KERNEL(modulate, job->dtype), job->point_count, *job);
}

static int64_t cell_count(const int32_t *padded) {
    return (int64_t)padded[0] * padded[1] * padded[2];
}

static gpud_status fold(gpud_call *call, const struct sense_fold_job *job) {
    return LAUNCH_THREADS(call, KERNEL(fold, job->dtype), cell_count(job->padded) / 2, *job);
}

static gpud_status iterate(gpud_call *call, const struct sense_solver_job *job) {
    gpud_status status =
        LAUNCH(call, KERNEL(iterate, job->dtype), (uint32_t)job->parts, SENSE_THREADS, *job);
    return job->phase == SENSE_TURN ? status : LAUNCH(call, "sense_sum", 1, SENSE_THREADS, *job);
}

static int64_t pad(int64_t length) {
    return fft_fast_length(2 * length - 1);
}

static gpud_status prepare(struct sense_run *run) {
    const struct sense_problem *problem = &run->problem;
    const int32_t *padded = run->embedding->padded;
    struct fft_grid grid = {.dtype = problem->dtype, .sign = -1, .pruning = FFT_BAND_INPUT};
    int64_t stride = cell_count(padded), bytes = stride * (int64_t)gpud_dtype_bytes(grid.dtype);
    for (int axis = 0; axis < SENSE_AXES; axis++) {
        grid.length[grid.rank] = padded[axis];
        grid.band[grid.rank] = problem->shape[axis];
        grid.stride[grid.rank] = stride /= padded[axis];
        grid.rank += padded[axis] > 1;
    }
    int64_t group = bytes < GROUP_BYTES ? sense_least(GROUP_BYTES / bytes, problem->coils) : 1;
    run->convolution.group = group;
    if (!(run->convolution.grids = run->call->host->scratch(run->call, (size_t)(group * bytes))))
        return GPUD_NO_MEMORY;
    gpud_status status =
        fft_prepare(run->call, &grid, group, FFT_ON_GPU, &run->convolution.forward);
    grid.sign = 1;
    grid.pruning = FFT_BAND_OUTPUT;
    return status ? status
                  : fft_prepare(run->call, &grid, group, FFT_ON_GPU, &run->convolution.backward);
}

static gpud_status convolve(struct sense_run *run, const void *image, void *target) {
    gpud_call *call = run->call;
    const struct sense_problem *problem = &run->problem;
    const int32_t *padded = run->embedding->padded;
    void *grids = run->convolution.grids;
    struct sense_padded_job job = {
        .coils = {.views = grids, .dtype = problem->dtype, .pixels = problem->pixels},
        .cells = cell_count(padded)};
    memcpy(job.shape, problem->shape, sizeof job.shape);
    memcpy(job.padded, padded, sizeof job.padded);
    gpud_status status = GPUD_OK;
    for (int64_t coil = 0; !status && coil < problem->coils; coil += job.coils.count) {
        int64_t count = job.coils.count =
            sense_least(run->convolution.group, problem->coils - coil);
        struct sense_filter_job filter = {grids, run->embedding->spectrum, count, job.cells / 2,
                                          job.cells / padded[0]};
        job.coils.maps = sense_at(problem, call->inputs[SENSE_MAPS].data, coil * problem->pixels);
        job.coils.image = (void *)image;
        LAUNCH_THREADS(call, KERNEL(expand, problem->dtype), problem->pixels, job);
        fft_run_gpu(call, &run->convolution.forward, grids, count, job.cells);
        LAUNCH_THREADS(call, KERNEL(filter, problem->dtype), filter.pairs, filter);
        fft_run_gpu(call, &run->convolution.backward, grids, count, job.cells);
        job.coils.image = target;
        job.coils.adds = coil > 0;
        status = LAUNCH_THREADS(call, KERNEL(combine, problem->dtype), problem->pixels, job);
    }
    return status;
}

const struct sense_device sense_gpu = {.nufft = &nufft_gpu,
                                       .is_gpu = true,
                                       .group_bytes = GROUP_BYTES,
                                       .convolution = 1,
                                       .expand = expand,
                                       .combine = combine,
                                       .weigh = weigh,
                                       .modulate = modulate,
                                       .fold = fold,
                                       .iterate = iterate,
                                       .part_reals = 2 * SENSE_THREADS,
                                       .pad = pad,
                                       .prepare = prepare,
                                       .convolve = convolve};
