/* What the filters' launch code and kernels share. */
#ifndef GPUD_FILTER_GPU_H
#define GPUD_FILTER_GPU_H

#include "kernels/ops/filter/filter.h"

enum {
    FILTER_THREADS = 256,
    FILTER_TILE_WIDTH = 32,
    /* The longest window for which a tile's input fits shared memory. */
    FILTER_TILE_MAX_SIZE = 65,
    FILTER_TILE_CAPACITY = 2 * (FILTER_TILE_MAX_SIZE - 1) * FILTER_TILE_WIDTH
};

struct filter_launch {
    struct filter_pass pass;
    struct filter_tiling tiling;
    void *partials; /* For the kernels that work by blocks: 8 bytes for each result. */
};

#endif
