/* Chooses and starts the kernels of separable_filter and footprint_filter. */
#include "kernels/common/launch.h"

#include "kernels/ops/filter/footprint.h"
#include "kernels/ops/filter/gpu.h"

enum {
    TILE_ELEMENTS = 9 * FILTER_THREADS,
    /* A longer mean, minimum or maximum goes by blocks, whose time does not grow with it. */
    MAX_DIRECT_SIZE = 32
};

static gpud_status launch_pass(gpud_call *call, const struct filter_pass *pass, void *context) {
    struct filter_launch *job = context;
    job->pass = *pass;
    bool is_extreme = filter_is_extreme(pass->kind), correlates = pass->kind == FILTER_CORRELATE;
    if (pass->size <= (correlates ? FILTER_TILE_MAX_SIZE : MAX_DIRECT_SIZE)) {
        job->tiling = filter_tiling_of(pass, FILTER_TILE_WIDTH, TILE_ELEMENTS, pass->size - 1);
        const char *kernel = is_extreme                    ? "filter_tiles_extreme"
                             : filter_allows_float32(call) ? "filter_tiles_f32"
                                                           : "filter_tiles_f64";
        return LAUNCH(call, kernel, blocks_for(job->tiling.count, 1), FILTER_THREADS, *job);
    }
    int64_t lines = pass->outer * pass->inner, count = lines * pass->length;
    if (correlates)
        return LAUNCH(call, "filter_long_correlation", blocks_for(count, FILTER_THREADS),
                      FILTER_THREADS, *job);
    if (!job->partials)
        job->partials = call->host->scratch(call, (size_t)count * 8);
    if (!job->partials)
        return GPUD_NO_MEMORY;
    int64_t threads = lines * filter_divide(pass->length, pass->size);
    return LAUNCH(call, is_extreme ? "filter_blocks_extreme" : "filter_blocks_mean",
                  blocks_for(threads, FILTER_THREADS), FILTER_THREADS, *job);
}

gpud_status separable_filter_gpu(gpud_call *call) {
    return filter_run_passes(call, launch_pass, &(struct filter_launch){0}, false);
}

gpud_status footprint_filter_gpu(gpud_call *call) {
    struct footprint_job job = footprint_job_of(call);
    if (job.count == 0)
        return GPUD_OK;
    if (footprint_allocate(call, &job))
        return GPUD_NO_MEMORY;
    LAUNCH(call, "footprint_prepare", blocks_for(job.padded_count, FILTER_THREADS), FILTER_THREADS,
           job);
    return LAUNCH(call, "footprint_combine", blocks_for(job.count, FILTER_THREADS), FILTER_THREADS,
                  job);
}
