/* Device memory, within the limit. */
#ifndef GPUD_CUDA_POOL_H
#define GPUD_CUDA_POOL_H

#include "base/error.h"

struct executor;
struct gpu;
struct program;

enum pool_use {
    /* First touched on the compute stream. It may be given back while work there still needs it,
     * since its next user queues behind that work. */
    POOL_FOR_COMPUTE,
    /* First touched on any stream, so it is given back only when all work on it is over. */
    POOL_FOR_UPLOAD,
    POOL_USES
};

/* Gives up what is cached before it fails. */
void *pool_take(struct gpu *gpu, enum pool_use use, size_t bytes, struct error *error);

/* Accepts NULL. */
void pool_give_back(struct gpu *gpu, void *memory);

/* Hands the driver what is not in use. */
void pool_trim(struct gpu *gpu);

/* Refuses a program with a step whose operands alone are past the limit. */
gpud_status pool_check_size(const struct gpu *gpu, const struct program *program,
                            struct error *error);

/* The executor's `trim`. */
int pool_trim_idle(struct executor *executor);

#endif
