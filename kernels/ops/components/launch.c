#include "kernels/common/launch.h"

#include "kernels/ops/components/gpu.h"

gpud_status components_gpu(gpud_call *call) {
    struct components_job job = {components_view_of(&call->inputs[0]), call->inputs[0].data,
                                 call->outputs[0].data, call->refusal};
    if (job.view.pixels == 0)
        return GPUD_OK;
    job.tiles = blocks_for(job.view.pixels, COMPONENTS_TILE);
    size_t padded = (size_t)job.tiles * COMPONENTS_TILE;
    job.words = call->host->scratch(call, padded / COMPONENTS_WORD * sizeof *job.words);
    job.parents = call->host->scratch(call, padded * sizeof *job.parents);
    job.roots = call->host->scratch(call, padded / COMPONENTS_WORD * sizeof *job.roots);
    job.tile_roots = call->host->scratch(call, job.tiles * sizeof *job.tile_roots);
    if (!job.words || !job.parents || !job.roots || !job.tile_roots)
        return GPUD_NO_MEMORY;

    static const char *const find_runs[] = {[1] = "components_find_runs_8",
                                            [2] = "components_find_runs_16",
                                            [4] = "components_find_runs_32",
                                            [8] = "components_find_runs_64"};
    bool by_groups = job.view.bytes == 1 && job.view.width >= COMPONENTS_GROUP;
    LAUNCH(call, by_groups ? "components_find_runs_by_groups" : find_runs[job.view.bytes],
           job.tiles, COMPONENTS_THREADS, job);
    LAUNCH(call, "components_join", job.tiles, COMPONENTS_THREADS, job);
    LAUNCH(call, "components_count_roots", job.tiles, COMPONENTS_THREADS, job);
    LAUNCH(call, "components_sum_tiles", 1, COMPONENTS_SUM_THREADS, job);
    return LAUNCH(call, "components_paint", blocks_for(job.view.pixels, 4 * COMPONENTS_THREADS),
                  COMPONENTS_THREADS, job);
}
