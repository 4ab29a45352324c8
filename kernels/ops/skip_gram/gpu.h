/* What launch.c and kernels.cu share. */
#ifndef GPUD_SKIP_GRAM_GPU_H
#define GPUD_SKIP_GRAM_GPU_H

#include "kernels/ops/skip_gram/skip_gram.h"

enum {
    SKIP_GRAM_TILE = 256, /* The tokens of a block, and its threads. */
    SKIP_GRAM_SUM_THREADS = 1024
};

/* The one parameter of every kernel. */
struct skip_gram_job {
    struct skip_gram gram;
    const void *input;
    void *tokens, *labels;
    int64_t tiles;
    int64_t shares; /* How many blocks write the pairs of one tile. */
    /* For random windows only: first each tile's pairs, then the pairs before it. */
    int64_t *offsets;
};

#endif
