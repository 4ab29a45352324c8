/* What launch.c and kernels.cu share. */
#ifndef GPUD_DISTANCE_GPU_H
#define GPUD_DISTANCE_GPU_H

#include "kernels/ops/distance/distance.h"

enum {
    DISTANCE_THREADS = 256, /* At most, in a block. */
    DISTANCE_TILE = 32,     /* The pixels of a row that a warp does at once. */
    /* The squares of one channel of a tile, and padding that puts each channel in other banks. */
    DISTANCE_TILE_PITCH = DISTANCE_TILE + 4
};

/* Every line has a tree of 32-bit words. On level 0 a bit says that a pixel is zero, and on a
 * higher level, that a word of the level below is not. This is the number of words on a level. */
HOST_DEVICE int64_t distance_level_words(int64_t rows, int level) {
    return ((rows - 1) >> 5 * (level + 1)) + 1;
}

/* The one parameter of every kernel. */
struct distance_job {
    struct distance_view view;
    const uint8_t *images;
    void *output;
    uint32_t *trees; /* By image, word and line; the words of level 0 come first. */
    void *gaps;      /* By image, row and line. */
    int64_t tree_words;
    gpud_dtype dtype;
    int32_t level; /* The one being built. */

    /* For long rows, of which a block takes one, for a group of channels. */
    int32_t tiles;
    int32_t group_shift; /* A group has up to 2^group_shift channels. */
    /* Where things are in shared memory, in bytes, after the tiles' squares. */
    uint32_t staged_offset, bounds_offset;
};

#endif
