/* What launch.c and kernels.cu share. */
#ifndef GPUD_MASKS_GPU_H
#define GPUD_MASKS_GPU_H

#include "kernels/ops/masks/masks.h"

enum {
    MASKS_THREADS = 256,
    MASKS_SUM_THREADS = 1024,
    PIECE_BITS = 16, /* A thread packs or unpacks this much of a word. */
    WORD_PIECES = WORD_BITS / PIECE_BITS,
    PAINTED_BITS = 4 /* And it writes the labels of this much. */
};

/* For masks_pack, and for masks_unpack, which writes `output`. */
struct masks_transfer {
    struct mask_layout layout;
    struct packing packing;
    uint8_t *output;
};

struct masks_dilation {
    struct mask_layout layout;
    const struct span *spans;
    int32_t span_count;
    uint64_t border;
    const uint64_t *changeable; /* NULL if everything is. */
    uint64_t *from, *to;
    uint32_t *has_changed; /* NULL unless the host is going to read it. */
};

/* Run k of a word is node 1 + k + the index of the word's first element. Node 0 stands for all that
 * propagation reaches. */
struct masks_regions {
    struct mask_layout layout;
    const struct connectivity *connectivity;
    uint64_t joins;
    uint64_t *bits;
    uint32_t *parents;
    /* For labels only. */
    uint32_t *tile_roots; /* By block of words: how many it has, then how many precede it. */
    uint32_t tiles;
    int32_t *labels;
    int64_t *count;
    /* For propagation only. */
    uint64_t *state, border;
};

#endif
