/* The GPU as a device of the NUFFT, and those of its steps that are one launch each. */
#include "kernels/ops/nufft/launch.h"

#include <math.h>

#include "kernels/ops/nufft/nufft.h"

static gpud_status direct(gpud_call *call, const struct nufft_direct_job *job) {
    enum { FEWEST_TERMS = 8 }; /* For each thread of a team. */
    struct nufft_teams_job teams = {*job};
    while (2 << teams.team_bits <= NUFFT_THREADS &&
           (2 * FEWEST_TERMS) << teams.team_bits <= nufft_side_count(&job->from))
        teams.team_bits++;
    return LAUNCH(
        call, KERNEL(direct, job->dtype),
        blocks_for(job->count * nufft_side_count(&job->to), NUFFT_THREADS >> teams.team_bits),
        NUFFT_THREADS, teams);
}

static gpud_status rescale(gpud_call *call, const struct nufft_rescale_job *job) {
    return LAUNCH_THREADS(call, KERNEL(rescale, job->dtype), job->count, *job);
}

static gpud_status multiply(gpud_call *call, const struct nufft_multiply_job *job) {
    return LAUNCH_THREADS(call, KERNEL(multiply, job->dtype), job->count, *job);
}

static gpud_status weigh(gpud_call *call, const struct nufft_weigh_job *job) {
    return LAUNCH_THREADS(call, KERNEL(weigh, job->dtype), job->grids * job->count, *job);
}

static gpud_status sum(gpud_call *call, const struct nufft_sum_job *job) {
    return LAUNCH_THREADS(call, KERNEL(sum, job->dtype), job->batch.sets * job->count, *job);
}

static gpud_status slope(gpud_call *call, const struct nufft_slope_job *job) {
    return LAUNCH_THREADS(call, KERNEL(slope, job->dtype),
                          job->batch.sets * job->count * job->dimensions, *job);
}

static gpud_status widen(gpud_call *call, const struct nufft_widen_job *job) {
    return LAUNCH_THREADS(call, KERNEL(widen, job->dtype), job->count, *job);
}

/* Costs are estimates in warp instructions. A point is added to each tile that it touches. */
static double point_cost(gpud_dtype dtype, int rank, int width) {
    double tiles = 1;
    for (int axis = NUFFT_MAX_RANK - rank; axis < NUFFT_MAX_RANK; axis++)
        tiles *= 1 + ldexp(width - 1, -nufft_tile_bits(rank, axis));
    return tiles * (16 + nufft_tile_cells(rank) / 16.0 + width) * (dtype == GPUD_C64 ? 1 : 2);
}

const struct nufft_device nufft_gpu = {
    .costs = {.point = point_cost, .fft = 8, .cell = 8, .term = 8, .setup = 1e4, .least_widths = 1},
    .round_bytes = 128 << 20,
    .survey = nufft_gpu_survey,
    .sort = nufft_gpu_sort,
    .apply = nufft_gpu_apply,
    .direct = direct,
    .rescale = rescale,
    .multiply = multiply,
    .weigh = weigh,
    .sum = sum,
    .slope = slope,
    .widen = widen};
