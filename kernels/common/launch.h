/* Short forms for the launch code of gpud's own operators. */
#ifndef GPUD_COMMON_LAUNCH_H
#define GPUD_COMMON_LAUNCH_H

#include <gpud/pack.h>

/* Enough blocks for `items`, or as many as a grid can have; kernels loop over the rest. */
static inline uint32_t blocks_for(int64_t items, int64_t items_per_block) {
    int64_t blocks = (items + items_per_block - 1) / items_per_block;
    return (uint32_t)(blocks < INT32_MAX ? blocks : INT32_MAX);
}

/* A one-dimensional launch. `parameter` is the kernel's struct, not a pointer to it. */
#define LAUNCH(call, kernel, blocks, threads, parameter) \
    (call)->host->launch(                                \
        call, &(gpud_launch){kernel, {blocks}, {threads}, 0, sizeof(parameter), &(parameter)})

#endif
