/* What launch.c and kernels.cu share. */
#ifndef GPUD_COMPONENTS_GPU_H
#define GPUD_COMPONENTS_GPU_H

#include "kernels/ops/components/components.h"

enum {
    COMPONENTS_THREADS = 256,
    COMPONENTS_SUM_THREADS = 1024,
    COMPONENTS_GROUP = 8, /* The consecutive pixels whose runs one thread finds and joins. */
    COMPONENTS_TILE = COMPONENTS_THREADS * COMPONENTS_GROUP, /* A block's pixels. */
    COMPONENTS_WORD = 32
};

/* One bit for each of 32 consecutive pixels. */
struct __attribute__((aligned(16))) components_word {
    uint32_t foreground;
    uint32_t left, up; /* Foreground that joins that neighbour. */
    uint32_t starts;   /* Of runs, which here also end with the word. */
};

struct __attribute__((aligned(8))) components_roots {
    uint32_t runs;   /* A bit for each run of a word that is a root. */
    uint32_t before; /* How many roots precede the word in its tile. */
};

/* The one parameter of every kernel. Each array covers whole tiles. */
struct components_job {
    struct components_view view;
    const void *images;
    int32_t *output;
    uint64_t *refusal;
    struct components_word *words;
    uint32_t *parents;              /* By run: a forest whose roots are components' first runs. */
    struct components_roots *roots; /* By word. */
    uint32_t *tile_roots;           /* First how many each tile has, then how many precede it. */
    uint32_t tiles;
};

#endif
