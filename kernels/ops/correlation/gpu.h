/* The sizes of the GPU's tiles. A thread takes four neighbouring pixels of a row. */
#ifndef GPUD_CORRELATION_GPU_H
#define GPUD_CORRELATION_GPU_H

#include "kernels/ops/correlation/tiles.h"

enum {
    CORRELATION_TILE_ROWS = 4,
    CORRELATION_TILE_SHIFTS = 9, /* Along each axis. */

    /* A warp for each shift along y. */
    CORRELATION_COST_COLUMNS = 32,
    CORRELATION_COST_CHANNELS = 16,
    CORRELATION_COST_THREADS = 32 * CORRELATION_TILE_SHIFTS,

    /* A warp for each row, and four channels for each thread. */
    CORRELATION_GRAD_COLUMNS = 16,
    CORRELATION_GRAD_CHANNELS = 32,
    CORRELATION_GRAD_THREADS = 32 * CORRELATION_TILE_ROWS
};

#endif
