/* How the SIMD code cuts a program's loop into blocks, and shares them among threads. The plan
 * depends on the program alone, so results do not depend on the number of threads. */
#ifndef GPUD_FUSED_BLOCKS_H
#define GPUD_FUSED_BLOCKS_H

#include "kernels/ops/fused/fused.h"

enum { NO_AXIS = FUSED_MAX_RANK, FUSED_SHORT_SUM = 16 };

/* A block is a rectangle of the loop, row after row. Its positions on the reduced axes follow each
 * other in C order. A tile is the kept positions of a block, with all the reduced ones. */
struct fused_blocks {
    uint32_t row_axis, column_axis; /* There may be no row axis. */
    uint32_t inner_axis; /* The one along which blocks follow each other, if there are several. */
    uint32_t outer_axis; /* The one that moves on when the inner one starts again, if any does. */
    bool reduces_rows, reduces_columns;
    bool streams;                        /* The stored outputs are written past the caches. */
    int64_t extents[FUSED_MAX_RANK + 1]; /* Of a whole block. */
    int64_t blocks[FUSED_MAX_RANK];      /* Along each axis. */
    int64_t block_elements, lanes;       /* A block's positions, and how many of them are kept. */
    int64_t tiles, tile_blocks;
    /* If there are few tiles, each is cut into chunks, whose results are merged in order. */
    int64_t chunks, chunk_blocks;
    double nanoseconds; /* For each position, on one thread. */
};

static inline int type_bytes(int type) {
    if (type < FUSED_BOOL)
        return type == FUSED_I64 || type == FUSED_U64 || type == FUSED_F64 ? 8 : 4;
    return type < FUSED_I16 ? 1 : 2;
}

/* The program's loop is not empty. */
void fused_plan_blocks(const struct fused_program *p, struct fused_blocks *plan);

#endif
