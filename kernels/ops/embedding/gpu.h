/* What the launch code and the kernels share. */
#ifndef GPUD_EMBEDDING_GPU_H
#define GPUD_EMBEDDING_GPU_H

#include "kernels/ops/embedding/embedding.h"
#include "kernels/ops/embedding/scatter.h"

enum {
    EMBEDDING_THREADS = 256, /* In a block. */
    /* A thread adds up at most 2^6 entries, or as many sums of the level below. */
    EMBEDDING_FAN_BITS = 6
};

/* For the kernels that take one entry at a time. */
struct embedding_entries_job {
    struct embedding embedding;
    struct scatter scatter;
    uint64_t *refusal;
    int32_t team_bits;
};

/* Each row of `output` is the sum of a segment of entries, each a row of `sources` times a weight.
 * The segments are the bags of `embedding`, or else the runs of the sorted records of `scatter`. */
struct embedding_sum_job {
    struct embedding embedding;
    struct scatter scatter;
    uint64_t *refusal; /* For bags. */
    int64_t *starts;   /* Of each run of records, and one more. NULL for bags. */
    const void *sources;
    void *output;
    int64_t entries, segments, width, divisor;
    void *piece_sums;  /* A row of computed values for every 2^EMBEDDING_FAN_BITS entries. */
    int32_t span_bits; /* This launch sums pieces of 2^span_bits entries; if 0, whole segments. */
};

#endif
