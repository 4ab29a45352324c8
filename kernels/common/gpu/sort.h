/* A stable radix sort of 64-bit records on the GPU. Its kernels are in sort.cu. */
#ifndef GPUD_GPU_SORT_H
#define GPUD_GPU_SORT_H

#include <gpud/pack.h>

enum {
    SORT_DIGIT_BITS = 8,
    SORT_DIGITS = 1 << SORT_DIGIT_BITS,
    SORT_THREADS = SORT_DIGITS, /* In a block: a thread looks after one digit. */
    SORT_THREAD_RECORDS = 8,
    SORT_TILE_RECORDS = SORT_THREADS * SORT_THREAD_RECORDS,
    SORT_FEW_TILES = 4 /* So few counts are not worth a launch to add them up. */
};

/* One pass. */
struct sort_job {
    const uint64_t *from;
    uint64_t *to;
    int64_t count, tiles;
    int64_t *counts; /* By digit and tile: first its records, then those of earlier tiles. */
    int64_t *totals; /* By digit. */
    int32_t shift;
};

#ifndef __CUDACC__
/* Sorts by the bits from `first_bit` to `end_bit` - 1; those above are 0. Returns where the records
 * end up, or NULL for want of memory. */
uint64_t *gpu_sort(gpud_call *call, uint64_t *records, int64_t count, int first_bit, int end_bit);
#endif

#endif
