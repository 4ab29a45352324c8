/* Transforms through a grid on the GPU. A large batch goes in rounds, to bound the scratch. */
#include <stdio.h>

#include "kernels/ops/nufft/launch.h"

enum { GRIDS_SLOT, PIECES_SLOT };

static int64_t least(int64_t a, int64_t b) {
    return a < b ? a : b;
}

union coefficients {
    double doubles[(NUFFT_MAX_DEGREE + 1) * NUFFT_MAX_WIDTH];
    float floats[(NUFFT_MAX_DEGREE + 1) * NUFFT_MAX_WIDTH];
};
_Static_assert((NUFFT_MAX_DEGREE + 1) % 4 == 0, "the longest polynomial fills its packets");

/* The key is the table. */
static gpud_status upload_coefficients(gpud_call *call, const void *key, void **plan) {
    *plan = call->host->plan_memory(call, sizeof(union coefficients), 1);
    return *plan ? call->host->write(call, *plan, key, sizeof(union coefficients)) : GPUD_NO_MEMORY;
}

static gpud_status find_polynomials(gpud_call *call, const struct nufft_transform *transform,
                                    struct nufft_polynomial_table *table) {
    const struct nufft_polynomials *polynomials = &transform->tables->polynomials;
    bool is_single = transform->layout->dtype == GPUD_C64;
    int packet = is_single ? 4 : 2;
    union coefficients key = {0};
    table->packets = polynomials->degree / packet + 1;
    for (int power = 0; power <= polynomials->degree; power++) {
        int term = table->packets * packet - 1 - power;
        for (int tap = 0; tap < transform->layout->kernel.width; tap++) {
            int index = (term / packet * NUFFT_MAX_WIDTH + tap) * packet + term % packet;
            if (is_single)
                key.floats[index] = (float)polynomials->coefficients[power][tap];
            else
                key.doubles[index] = polynomials->coefficients[power][tap];
        }
    }
    return call->host->plan(call, upload_coefficients, &key, sizeof key, 0, &table->coefficients);
}

static int64_t group_size(const struct nufft_tiling *tiling) {
    return NUFFT_GROUP_BYTES / (int64_t)gpud_dtype_bytes(tiling->dtype);
}

/* Launches `warps` warps for each group of the round's members. */
static gpud_status launch_groups(gpud_call *call, const char *step, int64_t warps, uint32_t threads,
                                 const struct nufft_gridding_job *job) {
    int64_t members = job->round.members, groups = (members - 1) / group_size(&job->tiling) + 1;
    char kernel[48];
    snprintf(kernel, sizeof kernel, "nufft_%s_%s_%dd_%s", step,
             job->tiling.dtype == GPUD_C64 ? "c64" : "c128", job->tiling.rank,
             members > 1 ? "grouped" : "alone");
    return LAUNCH(call, kernel, blocks_for(warps * groups, threads / 32), threads, *job);
}

static int64_t piece_cells(const struct nufft_tiling *tiling) {
    return tiling->piece_count * nufft_tile_cells(tiling->rank);
}

static gpud_status spread(gpud_call *call, const struct nufft_gridding_job *job) {
    const struct nufft_tiling *tiling = &job->tiling;
    launch_groups(call, "spread", tiling->piece_count + job->round.sets * tiling->tile_count,
                  NUFFT_SPREAD_THREADS, job);
    return LAUNCH_THREADS(call, KERNEL(add_pieces, tiling->dtype),
                          job->round.members * piece_cells(tiling), *job);
}

static gpud_status interpolate(gpud_call *call, const struct nufft_gridding_job *job) {
    return launch_groups(call, "interp", job->round.sets * blocks_for(job->tiling.count, 32),
                         NUFFT_THREADS, job);
}

/* Between the caller's modes and fine grids, in either direction. */
struct fourier_step {
    const struct fft *fft;
    struct nufft_correct_job job;
    int64_t cell_count;
};

static gpud_status prepare_fourier(struct nufft_run *run, const struct nufft_transform *transform,
                                   int64_t most_grids, struct fourier_step *step) {
    const struct nufft_layout *layout = transform->layout;
    struct fft_grid grid = {layout->dtype, layout->rank, transform->sign,
                            transform->spreads ? FFT_BAND_OUTPUT : FFT_BAND_INPUT};
    struct nufft_correct_job *job = &step->job;
    *job = (struct nufft_correct_job){.modes = transform->spreads ? transform->target
                                                                  : (void *)transform->source,
                                      .shape = {1, 1, 1},
                                      .fine = {1, 1, 1},
                                      .mode_count = 1,
                                      .to_modes = transform->spreads};
    step->cell_count = 1;
    for (int own = layout->rank - 1, axis = NUFFT_MAX_RANK - 1; own >= 0; own--, axis--) {
        grid.length[own] = job->fine[axis] = (int32_t)layout->fine[own];
        grid.band[own] = job->shape[axis] = (int32_t)layout->modes[own];
        grid.stride[own] = step->cell_count;
        job->corrections[axis] = transform->tables->corrections[own];
        job->mode_count *= layout->modes[own];
        step->cell_count *= layout->fine[own];
    }
    job->grids = nufft_scratch(run, GRIDS_SLOT,
                               most_grids * step->cell_count * gpud_dtype_bytes(layout->dtype));
    step->fft = job->grids ? nufft_prepare_fft(run, &grid, most_grids, FFT_ON_GPU) : NULL;
    return step->fft ? GPUD_OK : GPUD_NO_MEMORY;
}

static gpud_status run_fourier(gpud_call *call, struct fourier_step *step,
                               const struct nufft_round *round) {
    struct nufft_correct_job *job = &step->job;
    int64_t grids = round->sets * round->members;
    job->round = *round;
    if (job->to_modes)
        fft_run_gpu(call, step->fft, job->grids, grids, step->cell_count);
    gpud_status status =
        LAUNCH_THREADS(call, KERNEL(correct, step->fft->grid.dtype), grids * job->mode_count, *job);
    return job->to_modes ? status
                         : fft_run_gpu(call, step->fft, job->grids, grids, step->cell_count);
}

/* How many things of `cells` each fit in a round: from 1 to `count`. */
static int64_t fitting(const struct nufft_run *run, const struct nufft_tiling *tiling,
                       int64_t cells, int64_t count) {
    int64_t most_cells = run->device->round_bytes / (int64_t)gpud_dtype_bytes(tiling->dtype);
    return !cells ? count : cells > most_cells ? 1 : least(most_cells / cells, count);
}

/* Type 2 of sources that many sets share: each is transformed once, for the whole batch. */
static gpud_status run_shared_sources(struct nufft_run *run,
                                      const struct nufft_transform *transform,
                                      struct nufft_gridding_job *job, int64_t sources) {
    struct nufft_round in_order = {
        .sets = 1, .members = sources, .batch = {1, sources, 1, {{sources, {[NUFFT_SOURCE] = 1}}}}};
    struct fourier_step fourier;
    gpud_status status = prepare_fourier(run, transform, sources, &fourier);
    if (status)
        return status;
    job->grids = fourier.job.grids;
    job->grids_by_batch = true;
    run_fourier(run->call, &fourier, &in_order);
    return interpolate(run->call, job);
}

/* `fourier` is NULL if the grids are the caller's. */
static gpud_status run_round(gpud_call *call, bool spreads, const struct nufft_gridding_job *job,
                             struct fourier_step *fourier) {
    gpud_status status = spreads ? spread(call, job) : GPUD_OK;
    if (!status && fourier)
        status = run_fourier(call, fourier, &job->round);
    return status || spreads ? status : interpolate(call, job);
}

static gpud_status run_rounds(struct nufft_run *run, const struct nufft_transform *transform,
                              struct nufft_gridding_job *job) {
    const struct nufft_tiling *tiling = &job->tiling;
    const struct nufft_batch *batch = transform->batch;
    bool has_fft = transform->layout->has_fft;
    int64_t grid_cells = has_fft ? tiling->cell_count : 0;
    int64_t sum_cells = transform->spreads ? piece_cells(tiling) : 0;
    int64_t members = fitting(run, tiling, grid_cells + sum_cells, batch->members);
    if (members < batch->members && members > group_size(tiling))
        members -= members % group_size(tiling);
    int64_t sets = fitting(run, tiling, members * grid_cells, batch->sets);

    size_t sum_bytes = members * sum_cells * gpud_dtype_bytes(tiling->dtype);
    if (sum_bytes && !(job->piece_sums = nufft_scratch(run, PIECES_SLOT, sum_bytes)))
        return GPUD_NO_MEMORY;
    struct fourier_step fourier;
    gpud_status status = GPUD_OK;
    if (has_fft) {
        status = prepare_fourier(run, transform, sets * members, &fourier);
        job->grids = fourier.job.grids;
        job->grids_by_batch = false;
    }
    struct nufft_round *round = &job->round;
    for (round->first_set = 0; round->first_set < batch->sets; round->first_set += sets) {
        round->sets = least(sets, batch->sets - round->first_set);
        for (round->first_member = 0; !status && round->first_member < batch->members;
             round->first_member += members) {
            round->members = least(members, batch->members - round->first_member);
            status = run_round(run->call, transform->spreads, job, has_fft ? &fourier : NULL);
        }
    }
    return status;
}

gpud_status nufft_gpu_apply(struct nufft_run *run, const struct nufft_transform *transform) {
    const struct nufft_batch *batch = transform->batch;
    void *source = (void *)transform->source;
    struct nufft_gridding_job job = {.tiling = *(const struct nufft_tiling *)transform->sorted,
                                     .round = {0, batch->sets, 0, batch->members, *batch},
                                     .values = transform->spreads ? source : transform->target,
                                     .grids = transform->spreads ? transform->target : source,
                                     .grids_by_batch = true};
    gpud_status status = find_polynomials(run->call, transform, &job.polynomials);
    if (!status && transform->spreads)
        status = nufft_gpu_complete_tiling(run->call, &job.tiling);
    if (status)
        return status;
    int64_t transforms = batch->sets * batch->members;
    int64_t sources = nufft_batch_index(batch, transforms - 1, NUFFT_SOURCE) + 1;
    if (!transform->spreads && transform->layout->has_fft && sources < transforms &&
        fitting(run, &job.tiling, job.tiling.cell_count, sources) == sources)
        return run_shared_sources(run, transform, &job, sources);
    return run_rounds(run, transform, &job);
}
