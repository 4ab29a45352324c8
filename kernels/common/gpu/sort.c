#include "kernels/common/gpu/sort.h"

#include "kernels/common/launch.h"

uint64_t *gpu_sort(gpud_call *call, uint64_t *records, int64_t count, int first_bit, int end_bit) {
    struct sort_job job = {.count = count, .tiles = blocks_for(count, SORT_TILE_RECORDS)};
    job.to = call->host->scratch(call, count * sizeof *job.to);
    job.totals = call->host->scratch(call, SORT_DIGITS * (job.tiles + 1) * sizeof *job.totals);
    if (!job.to || !job.totals)
        return NULL;
    job.counts = job.totals + SORT_DIGITS;
    uint32_t scan_threads =
        job.tiles < SORT_THREADS ? 32 * blocks_for(job.tiles, 32) : SORT_THREADS;
    for (job.shift = first_bit; job.shift < end_bit; job.shift += SORT_DIGIT_BITS) {
        job.from = records;
        LAUNCH(call, "sort_count", job.tiles, SORT_THREADS, job);
        if (job.tiles > SORT_FEW_TILES)
            LAUNCH(call, "sort_scan", SORT_DIGITS, scan_threads, job);
        LAUNCH(call, "sort_move", job.tiles, SORT_THREADS, job);
        uint64_t *spare = records;
        records = job.to;
        job.to = spare;
    }
    return records;
}
