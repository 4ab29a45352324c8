#include "kernels/common/launch.h"
#include "kernels/common/gpu/rows.h"
#include "kernels/ops/resampler/gpu.h"

enum { PASS_LINES = RESAMPLER_THREADS / RESAMPLER_TILE_CHUNKS, MOST_TILES_ACROSS = 65535 };

/* Where the points form a picture that suits the tiles, its rows are the lines. Otherwise the lines
 * are a tile wide, which leaves the points in order. */
static int64_t line_chunks(const gpud_tensor *warp, int64_t point_chunks, int64_t all_chunks) {
    int64_t chunks = warp->rank > 3 ? warp->shape[warp->rank - 2] * point_chunks : 0;
    bool suits = chunks >= 4 * RESAMPLER_TILE_CHUNKS && chunks * 8 * PASS_LINES <= all_chunks &&
                 chunks <= MOST_TILES_ACROSS * RESAMPLER_TILE_CHUNKS;
    return suits ? chunks : RESAMPLER_TILE_CHUNKS;
}

gpud_status resampler_gpu(gpud_call *call) {
    if (resampler_clear_if_empty(call))
        return GPUD_OK;
    struct resampler r = resampler_of(call);
    int64_t point_chunks = row_chunks(r.channels, r.dtype);
    struct resampler_job job = {r, .chunks = r.images * r.points * point_chunks};
    job.line_chunks = line_chunks(&call->inputs[RESAMPLER_WARP], point_chunks, job.chunks);
    job.tile_lines = PASS_LINES * (2 + job.chunks / RESAMPLER_THREADS / INT32_MAX);
    gpud_launch launch = {row_kernel(ROW_KERNELS("resampler_sample"), r.channels, r.dtype),
                          {blocks_for(job.chunks, job.tile_lines * job.line_chunks),
                           blocks_for(job.line_chunks, RESAMPLER_TILE_CHUNKS)},
                          {RESAMPLER_TILE_CHUNKS, PASS_LINES},
                          .parameter_bytes = sizeof job,
                          .parameter = &job};
    return call->host->launch(call, &launch);
}

gpud_status resampler_grad_gpu(gpud_call *call) {
    if (resampler_clear_if_empty(call))
        return GPUD_OK;
    struct resampler r = resampler_of(call);
    int64_t points = r.images * r.points;
    struct resampler_job job = {r,
                                {.sources = r.grad_output,
                                 .output = r.output,
                                 .entries = points * RESAMPLER_TAPS,
                                 .length = RESAMPLER_TAPS,
                                 .rows = r.images * r.height * r.width,
                                 .width = r.channels,
                                 .divisor = 1,
                                 .dtype = r.dtype},
                                row_team_bits(r.channels, r.dtype, 2)};
    gpud_status status = scatter_begin(call, &job.scatter);
    if (status)
        return status;
    LAUNCH(call, row_kernel(ROW_KERNELS("resampler_slopes"), r.channels, r.dtype),
           blocks_for(points << job.team_bits, RESAMPLER_THREADS), RESAMPLER_THREADS, job);
    return scatter_finish(call, &job.scatter);
}
