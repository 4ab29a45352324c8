/* Builds the Toeplitz embedding: the spectrum of the trajectory's point spread function.
 *
 * One adjoint NUFFT onto a grid of twice the image's shape would give that function. Here it comes
 * in blocks of the image's own shape instead. They share the sorted points and the scratch of the
 * other transforms, and need a quarter or an eighth of the memory. */
#include <string.h>

#include "kernels/ops/sense/sense.h"

/* It has no padding. The plan also depends on the points and the weights. */
struct key {
    const struct sense_device *device;
    double tol;
    int32_t shape[SENSE_AXES], dimensions;
};

/* The builder borrows the run's scratch. It is given only the key, which must not hold an address
 * that differs from call to call. */
static _Thread_local struct sense_run *building_run;

static gpud_status find_blocks(struct sense_run *run, void *blocks) {
    const struct sense_problem *problem = &run->problem;
    const gpud_tensor *inputs = run->call->inputs;
    struct sense_modulate_job job = {.points = inputs[SENSE_POINTS].data,
                                     .weights = run->weights ? inputs[SENSE_WEIGHTS].data : NULL,
                                     .target = sense_sample_scratch(run),
                                     .dtype = problem->dtype,
                                     .dimensions = problem->dimensions,
                                     .point_count = problem->points};
    memcpy(job.shape, problem->shape, sizeof job.shape);
    gpud_status status = job.target ? GPUD_OK : GPUD_NO_MEMORY;
    for (int count = 1 << (problem->dimensions - 1); !status && job.first_block < count;
         job.first_block += job.count) {
        job.count = (int32_t)sense_least(run->group, count - job.first_block);
        void *first = sense_at(problem, blocks, job.first_block * problem->pixels);
        status = run->device->modulate(run->call, &job);
        if (!status)
            status = sense_nufft(run, true, job.target, first, job.count);
    }
    return status;
}

static gpud_status transform_folded(struct sense_run *run, const int32_t *padded, void *folded) {
    bool on_gpu = run->device->is_gpu;
    struct fft_grid grid = {.dtype = run->problem.dtype,
                            .rank = SENSE_AXES,
                            .sign = -1,
                            .pruning = FFT_WHOLE,
                            .length = {padded[0] / 2, padded[1], padded[2]},
                            .stride = {(int64_t)padded[1] * padded[2], padded[2], 1}};
    if (run->problem.dimensions == 2) {
        grid.rank = 2;
        grid.length[1] = padded[2];
        grid.stride[1] = 1;
    }
    struct fft fft;
    gpud_status status = fft_prepare(run->call, &grid, 1, on_gpu ? FFT_ON_GPU : FFT_ON_CPU, &fft);
    if (!status && on_gpu)
        return fft_run_gpu(run->call, &fft, folded, 1, 0);
    if (!status)
        fft_run(run->call, &fft, folded, 1, 0);
    return status;
}

static gpud_status build(gpud_call *call, const void *key, void **plan) {
    (void)key;
    struct sense_run *run = building_run;
    const struct sense_problem *problem = &run->problem;
    const struct sense_device *device = run->device;
    struct sense_embedding *embedding = *plan = call->host->plan_memory(call, sizeof *embedding, 0);
    if (!embedding)
        return GPUD_NO_MEMORY;
    *embedding = (struct sense_embedding){0};
    sense_pad(problem, device, embedding->padded);
    int64_t cells = (int64_t)embedding->padded[0] * embedding->padded[1] * embedding->padded[2];
    size_t element = gpud_dtype_bytes(problem->dtype), bytes = (size_t)cells / 2 * element;
    size_t block_bytes = (size_t)problem->pixels * element << (problem->dimensions - 1);

    /* The CPU ends by rearranging the folded grid, so its spectrum can hold the blocks till then.
     */
    void *blocks, *folded;
    if (!device->is_gpu) {
        blocks = call->host->plan_memory(call, bytes > block_bytes ? bytes : block_bytes, 1);
        embedding->spectrum = blocks;
        folded = call->host->builder_scratch(call, bytes);
    } else {
        blocks = call->host->scratch(call, block_bytes);
        folded = embedding->spectrum = call->host->plan_memory(call, bytes, 1);
    }
    struct sense_fold_job fold = {blocks, folded, problem->dtype, .scale = 1 / (double)cells};
    memcpy(fold.shape, problem->shape, sizeof fold.shape);
    memcpy(fold.padded, embedding->padded, sizeof fold.padded);

    gpud_status status = blocks && folded ? find_blocks(run, blocks) : GPUD_NO_MEMORY;
    if (!status)
        status = device->fold(call, &fold);
    if (!status)
        status = transform_folded(run, embedding->padded, folded);
    return status || device->is_gpu ? status : device->arrange(call, problem, folded, embedding);
}

gpud_status sense_find_embedding(struct sense_run *run) {
    const struct sense_problem *problem = &run->problem;
    struct key key = {run->device, problem->tol, .dimensions = problem->dimensions};
    memcpy(key.shape, problem->shape, sizeof key.shape);
    uint32_t inputs = 1 << SENSE_POINTS | (run->weights ? 1 << SENSE_WEIGHTS : 0);
    const void *plan;
    struct sense_run *outer = building_run; /* A signal's handler may have made this call. */
    building_run = run;
    gpud_status status = run->call->host->plan(run->call, build, &key, sizeof key, inputs, &plan);
    building_run = outer;
    run->embedding = plan;
    return status;
}
