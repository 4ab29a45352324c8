/* A union-find that all threads use at once. Each tree's root is its least node. */
#ifndef GPUD_GPU_UNION_FIND_CUH
#define GPUD_GPU_UNION_FIND_CUH

#include "kernels/common/gpu/common.cuh"

namespace gpu {

/* Points each node on the way at its grandparent, so that long chains collapse for everyone. */
GPU_INLINE uint32_t find_root(uint32_t *parents, uint32_t node) {
    const volatile uint32_t *latest = parents;
    uint32_t parent = latest[node];
    while (parent != node) {
        uint32_t grandparent = latest[parent];
        if (grandparent != parent)
            atomicMin(parents + node, grandparent);
        node = parent;
        parent = grandparent;
    }
    return node;
}

GPU_INLINE void unite(uint32_t *parents, uint32_t a, uint32_t b) {
    do {
        uint32_t root_a = find_root(parents, a), root_b = find_root(parents, b);
        uint32_t later = max(root_a, root_b);
        a = b = min(root_a, root_b);
        if (later != b) {
            /* If another thread gave `later` a parent first, that is what remains to be joined. */
            uint32_t found = atomicCAS(parents + later, later, b);
            a = found == later ? b : found;
        }
    } while (a != b);
}

} // namespace gpu

#endif
