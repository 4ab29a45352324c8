/* What launch.c and kernels.cu share. */
#ifndef GPUD_GATHER_TREE_GPU_H
#define GPUD_GATHER_TREE_GPU_H

#include "kernels/ops/gather_tree/gather_tree.h"

enum {
    GATHER_TREE_THREADS = 128,
    /* For trees that a block can trace alone. */
    GATHER_TREE_BLOCK_THREADS = 1024, /* At most. */
    GATHER_TREE_BLOCK_STEPS = 8       /* Of a segment. */
};

/* The one parameter of every kernel. A thread takes one beam through one segment of the steps. */
struct gather_tree_job {
    struct gather_tree tree;
    uint64_t *refusal;
    int64_t segments, segment_steps;
    /* By segment, from the second, and beam: the beam at which a walk that enters there leaves. */
    uint32_t *exits;
    uint32_t *first_ends; /* By beam: the first step with an end token, or all ones. */
    uint32_t block_beams; /* Of the whole batches that a block traces alone. */
};

#endif
