#include <float.h>
#include <stdbool.h>
#include <stdio.h>

#include "kernels/common/launch.h"
#include "kernels/common/tensor.h"
#include "kernels/ops/projective/projective.h"

enum {
    WARP = 32,
    MOST_BLOCKS_DOWN = 65535,
    MOST_PASSES = 4,      /* Of a block, down its tile. Later ones reuse taps from the L1 cache. */
    BLOCKS_TO_FILL = 1024 /* Enough for the largest GPUs. */
};

static int64_t clamp(int64_t value, int64_t least, int64_t most) {
    return value < least ? least : value > most ? most : value;
}

/* The exponent of the least power of two that is at least `count`. */
static uint32_t bits_for(int64_t count) {
    uint32_t bits = 0;
    while (INT64_C(1) << bits < count)
        bits++;
    return bits;
}

/* The widest access that divides a pixel, and for which there is a kernel. */
static int64_t unit_bytes_of(const struct projective_job *job, gpud_dtype dtype) {
    int64_t element = (int64_t)gpud_dtype_bytes(dtype), pixel = job->channels * element;
    if (!job->is_bilinear)
        return pixel % 16 == 0 ? 16 : pixel & -pixel;
    if (!dtype_is_float(dtype) && dtype != GPUD_U8)
        return element;
    if (pixel % 16 == 0 && dtype != GPUD_U8) /* Blending 16 bytes takes too many registers. */
        return 16;
    return job->channels % 4 == 0 ? 4 * element : element;
}

/* A block's row is a warp, or four pixels if that is more, and less for a narrow output. */
static void shape_grid(struct projective_grid *grid, gpud_launch *launch) {
    const struct projective_job *job = &grid->job;
    /* Up to a warp shares a pixel, with no thread idle, or a block shares a huge one. */
    int64_t most_lanes =
        grid->units >= 4 * PROJECTIVE_BLOCK_THREADS ? PROJECTIVE_BLOCK_THREADS : WARP;
    grid->lane_bits = bits_for(clamp(grid->units / 2 + 1, 1, most_lanes));
    int64_t lanes = 1 << grid->lane_bits;
    int64_t most_columns = clamp(4 * lanes, WARP, PROJECTIVE_BLOCK_THREADS) / lanes;
    int64_t columns = 1 << bits_for(clamp(job->output_width, 1, most_columns));
    int64_t rows = clamp(job->output_height, 1, PROJECTIVE_BLOCK_THREADS / (columns * lanes));
    launch->block[0] = (uint32_t)(columns * lanes);
    launch->block[1] = (uint32_t)rows;
    launch->grid[0] = blocks_for(job->output_width, columns);
    launch->grid[2] = (uint32_t)clamp(job->batch, 1, BLOCKS_TO_FILL);

    int64_t strips = (job->output_height - 1) / rows + 1;
    int64_t fills = strips * launch->grid[0] * launch->grid[2] / BLOCKS_TO_FILL;
    grid->rows_per_block = rows * (clamp(fills, 1, MOST_PASSES) + strips / MOST_BLOCKS_DOWN);
    launch->grid[1] = blocks_for(job->output_height, grid->rows_per_block);
}

/* The inner part of an image spares two more columns, for loads that reach past their taps. */
static int64_t inner_width(const struct projective_job *job) {
    return job->width - job->is_bilinear - 2;
}

static int64_t inner_height(const struct projective_job *job) {
    return job->height - job->is_bilinear;
}

/* Those kernels need an inner part, which they address with 32 bits and with floats below 2^23. */
static bool has_small_kernel(const struct projective_grid *grid, gpud_dtype dtype,
                             int64_t unit_bytes) {
    enum { FEWEST_ROWS = 4, LONGEST_SIDE = 1 << (FLT_MANT_DIG - 1) };
    const struct projective_job *job = &grid->job;
    bool has_kernel = grid->units == 1 || (grid->units == 3 && job->channels == 3);
    if (!has_kernel || unit_bytes > 4 || (job->is_bilinear && dtype == GPUD_I32))
        return false;
    return inner_width(job) > 0 && inner_height(job) > 0 && job->width <= LONGEST_SIDE &&
           job->height <= LONGEST_SIDE &&
           job->width * job->height * grid->units * unit_bytes <= UINT32_MAX - 4 &&
           job->output_width > WARP / 2 && job->output_height >= FEWEST_ROWS &&
           job->output_width <= INT32_MAX && job->output_height <= MOST_BLOCKS_DOWN &&
           job->batch <= MOST_BLOCKS_DOWN;
}

static void shape_small_grid(struct projective_grid *grid, int64_t pixel_bytes,
                             gpud_launch *launch) {
    const struct projective_job *job = &grid->job;
    grid->inner_width = (float)inner_width(job);
    grid->inner_height = (float)inner_height(job);
    grid->fills_outside = job->mode == FILL_CONSTANT && (!job->is_bilinear || job->ends_in_fill);
    launch->block[0] = PROJECTIVE_BLOCK_THREADS;
    launch->grid[0] = blocks_for(job->output_width, PROJECTIVE_TILE_COLUMNS);
    launch->grid[1] = blocks_for(job->output_height, PROJECTIVE_TILE_ROWS(pixel_bytes));
    launch->grid[2] = (uint32_t)job->batch;
}

gpud_status projective_gpu(gpud_call *call) {
    if (gpud_tensor_elements(&call->outputs[0]) == 0)
        return GPUD_OK;
    struct projective_grid grid = {projective_job_of(call)};
    const struct projective_job *job = &grid.job;
    gpud_dtype dtype = call->inputs[0].dtype;
    int64_t unit_bytes = unit_bytes_of(job, dtype);
    grid.units = job->channels * (int64_t)gpud_dtype_bytes(dtype) / unit_bytes;

    bool is_small = has_small_kernel(&grid, dtype, unit_bytes);
    const char *units = !is_small ? "" : grid.units == 1 ? "1x" : "3x";
    char kernel[64];
    snprintf(kernel, sizeof kernel, "projective_%s_%s%d",
             job->is_bilinear ? dtype_name(dtype) : "copy", units, (int)unit_bytes);
    gpud_launch launch = {kernel, .parameter_bytes = sizeof grid, .parameter = &grid};
    if (is_small)
        shape_small_grid(&grid, grid.units * unit_bytes, &launch);
    else
        shape_grid(&grid, &launch);
    return call->host->launch(call, &launch);
}
