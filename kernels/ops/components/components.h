/* connected_components. */
#ifndef GPUD_COMPONENTS_H
#define GPUD_COMPONENTS_H

#include <stdbool.h>

#include "kernels/common/simd/isa.h"

/* In one call. It keeps the numbers of pixels and of runs in 32 bits. */
#define COMPONENTS_MAX_PIXELS INT64_C(0xffffffff)

/* The fast code sees the batch as one sequence of pixels, and compares their bits. */
struct components_view {
    int64_t pixels, width;
    int64_t area; /* The pixels of one image. */
    /* A pixel is background if it has none of the bits of `magnitude`, and NaN if those are more
     * than `greatest`. */
    uint64_t magnitude, greatest;
    int32_t bytes; /* Of a pixel. */
    bool is_bool;  /* Then all bytes but 0 are equal. */
};

#ifndef __CUDACC__
struct components_view components_view_of(const gpud_tensor *images);

gpud_callback components_reference, components_gpu;
ISA_DECLARE(components_cpu);
#endif

#endif
