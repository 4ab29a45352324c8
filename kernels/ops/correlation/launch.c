#include "kernels/common/launch.h"
#include "kernels/ops/correlation/gpu.h"

/* Runs of columns and of channels are multiples of eight floats, which is a sector of memory. */
static gpud_status launch(gpud_call *call, const char *kernel, int columns, int channels,
                          uint32_t threads) {
    if (correlation_fill_if_empty(call))
        return GPUD_OK;
    struct tile_limits limits = {
        .places = {{CORRELATION_TILE_ROWS, 1}, {columns, 8}},
        .shifts = {{CORRELATION_TILE_SHIFTS, 1}, {CORRELATION_TILE_SHIFTS, 1}},
        .channels = {channels, 8}};
    struct correlation_job job = correlation_job_for(call, &limits);
    return LAUNCH(call, kernel, blocks_for(job.tiles, 1), threads, job);
}

gpud_status correlation_gpu(gpud_call *call) {
    return launch(call, "correlation_cost", CORRELATION_COST_COLUMNS, CORRELATION_COST_CHANNELS,
                  CORRELATION_COST_THREADS);
}

gpud_status correlation_grad_gpu(gpud_call *call) {
    return launch(call, "correlation_cost_grad", CORRELATION_GRAD_COLUMNS,
                  CORRELATION_GRAD_CHANNELS, CORRELATION_GRAD_THREADS);
}
