/* embedding_bag and embedding_bag_grad. An "entry" is one index with its weight, and its position
 * counts through all bags. A bad index is raised as its position. */
#ifndef GPUD_EMBEDDING_H
#define GPUD_EMBEDDING_H

#include <stdbool.h>

#include "kernels/common/simd/isa.h"

enum { EMBEDDING_INDICES, EMBEDDING_PARAMS, EMBEDDING_WEIGHTS, EMBEDDING_GRADS };
enum { EMBEDDING_COMBINER };
enum { EMBEDDING_SUM, EMBEDDING_MEAN };

struct embedding {
    const void *indices, *params;
    const void *weights; /* NULL if all are 1. */
    const void *grads;   /* For the gradient only, as is weights_grads. */
    void *output;        /* For the gradient, params_grads. */
    void *weights_grads;
    int64_t bags, length, rows, width;
    int64_t divisor; /* Of every result. */
    gpud_dtype dtype;
    bool has_wide_indices;
};

#ifndef __CUDACC__
struct embedding embedding_of(const gpud_call *call);

/* Loads an index once. It is valid if it is below `rows`; a negative one comes out huge. */
static inline uint64_t embedding_index(const struct embedding *embedding, int64_t position) {
    if (embedding->has_wide_indices)
        return ((const volatile int64_t *)embedding->indices)[position];
    return (int64_t)((const volatile int32_t *)embedding->indices)[position];
}

gpud_callback embedding_reference, embedding_grad_reference, embedding_gpu, embedding_grad_gpu;
ISA_DECLARE(embedding_cpu);
ISA_DECLARE(embedding_grad_cpu);
#endif

#endif
