/* Adds weighted rows into rows of an output on the GPU, in a fixed order and without atomics. It
 * gives the gradient of a table: embedding_bag's params, or the image that resampler samples. */
#ifndef GPUD_EMBEDDING_SCATTER_H
#define GPUD_EMBEDDING_SCATTER_H

#include <gpud/pack.h>

/* Entry i adds row i / `length` of `sources`, times its weight, to some row of `output`. */
struct scatter {
    const void *sources;
    void *output;
    int64_t entries, length, rows, width;
    int64_t divisor; /* Of every sum. */
    gpud_dtype dtype;

    /* Set by scatter_begin(). The caller's kernel then calls scatter_set() for every entry. */
    int32_t entry_bits;
    uint64_t *records; /* Each is row << entry_bits | entry. */
    void *weights;     /* Doubles for f64, and floats otherwise. */
};

#ifdef __CUDACC__
/* An entry whose row is scatter.rows is left out. */
template <typename Real>
__device__ __forceinline__ void scatter_set(const scatter &scatter, int64_t entry, int64_t row,
                                            Real weight) {
    scatter.records[entry] = (uint64_t)row << scatter.entry_bits | entry;
    ((Real *)scatter.weights)[entry] = weight;
}
#else
/* `entries` and `width` are at least 1. */
gpud_status scatter_begin(gpud_call *call, struct scatter *scatter);

/* Writes every element of the output. */
gpud_status scatter_finish(gpud_call *call, const struct scatter *scatter);
#endif

#endif
