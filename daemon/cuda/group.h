/* What is launched as one: jobs that are joined, one job, or one chunk of a job. A group knows
 * where its values are on the device, and queues their copies and its steps. */
#ifndef GPUD_CUDA_GROUP_H
#define GPUD_CUDA_GROUP_H

#include "daemon/cuda/batching.h"
#include "daemon/cuda/driver.h"
#include "daemon/cuda/executor.h"

struct gpu;

enum { STAGING_BYTES = 4 << 20 };

/* A batch's small inputs, or its small outputs and refusal words, laid out alike in pinned memory
 * and on the device, so that one copy moves them all. */
struct staging {
    char *host, *device;
    size_t bytes, pieces;
};

/* Where one of a group's values is. */
struct location {
    char *device; /* NULL before it is needed, and afterwards. */
    char *staged; /* Its place in a staging buffer's host memory, or NULL. */
};

struct group {
    struct job **jobs; /* Their programs differ only in the contents of their inputs. */
    size_t count;
    struct chunk chunk;
    /* A rerun needs the least memory that it can, and has a refusal explained after each step. */
    bool is_rerun;
    struct error *error; /* Once it has a status, all but group_release() do nothing. */

    struct location *locations; /* For each value. */
    uint64_t
        *refusals;    /* In the outputs' staging buffer, for each step; NULL if none can refuse. */
    bool needs_rerun; /* If it fails, a rerun of each job might end otherwise, or say more. */
};

/* In the order of their use. */

/* Reserves space in the staging buffers, and copies the small inputs there. */
void group_lay_out(struct gpu *gpu, struct group *group, struct staging *in, struct staging *out);

/* Queues the copies of the other inputs. The staging buffers must have their device memory. */
void group_upload(struct gpu *gpu, struct group *group, const struct staging *in, CUstream stream);

void group_compute(struct gpu *gpu, struct group *group, const struct staging *out);

/* Once the small outputs have come back: fails a group whose data was refused, and else returns
 * whether it has other outputs. */
bool group_check(struct group *group);

void group_download(struct gpu *gpu, struct group *group, CUstream stream);

/* Copies the small outputs to their jobs. */
void group_deliver(const struct group *group);

/* Once all its work is over. */
void group_release(struct gpu *gpu, struct group *group);

#endif
