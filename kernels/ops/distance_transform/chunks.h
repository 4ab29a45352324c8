/* A chunk is STRIP_LINES adjacent doubles, in as many vectors as that takes. */
#ifndef GPUD_DISTANCE_TRANSFORM_CHUNKS_H
#define GPUD_DISTANCE_TRANSFORM_CHUNKS_H

#include "kernels/ops/distance_transform/passes.h"

enum { VECTORS = STRIP_LINES / DOUBLE_LANES };

#define EACH_VECTOR _Pragma("GCC unroll 8") for (int v = 0; v < VECTORS; v++)

struct chunk {
    vf64 vectors[VECTORS];
};

SIMD_INLINE bool any_greater(vf64 a, vf64 b) {
#if SIMD_BYTES == 64
    return _mm512_cmp_pd_mask(a, b, _CMP_GT_OQ) != 0;
#else
    return vi32_mask_bits((vi32)(a > b)) != 0;
#endif
}

/* The lanes after `count` are zeros. */
SIMD_INLINE struct chunk load_chunk(const double *from, int64_t count) {
    struct chunk chunk;
    if (__builtin_expect(count >= STRIP_LINES, 1)) {
        EACH_VECTOR chunk.vectors[v] = vf64_load(from + v * DOUBLE_LANES);
        return chunk;
    }
    EACH_VECTOR {
        int64_t left = count - v * DOUBLE_LANES;
        chunk.vectors[v] = left >= DOUBLE_LANES ? vf64_load(from + v * DOUBLE_LANES)
                           : left > 0           ? vf64_load_part(from + v * DOUBLE_LANES, left)
                                                : (vf64){0};
    }
    return chunk;
}

SIMD_INLINE void store_chunk(double *to, struct chunk chunk, int64_t count) {
    if (__builtin_expect(count >= STRIP_LINES, 1)) {
        EACH_VECTOR vf64_store(to + v * DOUBLE_LANES, chunk.vectors[v]);
        return;
    }
    EACH_VECTOR {
        int64_t left = count - v * DOUBLE_LANES;
        if (left >= DOUBLE_LANES)
            vf64_store(to + v * DOUBLE_LANES, chunk.vectors[v]);
        else if (left > 0)
            vf64_store_part(to + v * DOUBLE_LANES, chunk.vectors[v], left);
    }
}

SIMD_INLINE struct chunk with_infinities_after(struct chunk chunk, int64_t count) {
    static const double lanes[STRIP_LINES] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    EACH_VECTOR {
        vi64 is_used = (vi64)(vf64_load(lanes + v * DOUBLE_LANES) < (double)count);
        chunk.vectors[v] = vf64_select(is_used, chunk.vectors[v], vf64_splat(INFINITY));
    }
    return chunk;
}

SIMD_INLINE vf64 greatest_of(struct chunk chunk) {
    vf64 greatest = chunk.vectors[0];
#pragma GCC unroll 8
    for (int v = 1; v < VECTORS; v++)
        greatest = vf64_max(greatest, chunk.vectors[v]);
    return greatest;
}

#endif
