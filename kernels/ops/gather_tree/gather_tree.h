/* gather_tree. */
#ifndef GPUD_GATHER_TREE_H
#define GPUD_GATHER_TREE_H

#include "kernels/common/host_device.h"
#include "kernels/common/simd/isa.h"

enum { GATHER_TREE_END_TOKEN };

struct gather_tree {
    const int32_t *ids, *parents, *lengths;
    int32_t *beams;
    int64_t steps;
    int64_t row; /* The elements of one step: the beams of every batch. */
    uint32_t width;
    int32_t end_token;
};

HOST_DEVICE int32_t gather_tree_length(const struct gather_tree *tree, int64_t batch) {
    int32_t length = ((const volatile int32_t *)tree->lengths)[batch];
    return length < 0 ? 0 : length < tree->steps ? length : (int32_t)tree->steps;
}

/* The refusal for a bad parent at element `at` of a step. Later steps come first, as they do in
 * a walk, so it does not matter where a walk goes once it has met one. */
HOST_DEVICE uint64_t gather_tree_refusal(const struct gather_tree *tree, int64_t step, int64_t at) {
    return (tree->steps - 1 - step) * tree->row + at;
}

#ifndef __CUDACC__
struct gather_tree gather_tree_of(const gpud_call *call);

gpud_callback gather_tree_reference, gather_tree_gpu;
ISA_DECLARE(gather_tree_cpu);
#endif

#endif
