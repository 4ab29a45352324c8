#include "kernels/common/launch.h"

#include "kernels/ops/skip_gram/gpu.h"

enum { PAIRS_PER_BLOCK = 8192 };

gpud_status skip_gram_gpu(gpud_call *call) {
    int64_t pairs = call->outputs[0].shape[0];
    if (pairs == 0)
        return GPUD_OK;
    struct skip_gram_job job = {skip_gram_of(call), call->inputs[0].data, call->outputs[0].data,
                                call->outputs[1].data};
    job.tiles = (job.gram.count - 1) / SKIP_GRAM_TILE + 1;
    job.shares = pairs / job.tiles / PAIRS_PER_BLOCK + 1;
    if (job.gram.choices > 1) {
        job.offsets = call->host->scratch(call, job.tiles * sizeof *job.offsets);
        if (!job.offsets)
            return GPUD_NO_MEMORY;
        LAUNCH(call, "skip_gram_count_tiles", blocks_for(job.tiles, 1), SKIP_GRAM_TILE, job);
        LAUNCH(call, "skip_gram_sum_tiles", 1, SKIP_GRAM_SUM_THREADS, job);
    }
    static const char *const emit[] = {
        [2] = "skip_gram_emit_16", [4] = "skip_gram_emit_32", [8] = "skip_gram_emit_64"};
    return LAUNCH(call, emit[gpud_dtype_bytes(call->inputs[0].dtype)],
                  blocks_for(job.tiles * job.shares, 1), SKIP_GRAM_TILE, job);
}
