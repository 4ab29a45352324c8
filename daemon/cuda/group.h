/* Jobs that share launches, or one job by itself, and the places of their values on the device. */
#ifndef GPUD_CUDA_GROUP_H
#define GPUD_CUDA_GROUP_H

#include "daemon/cuda/driver.h"
#include "daemon/cuda/queue.h"

struct gpu;

enum { BUNDLE_BYTES = 4 << 20 };

/* A batch's small inputs, or its small outputs and refusal words, laid out alike in pinned memory
 * and on the device, so that one copy moves them all. */
struct bundle {
    char *host, *device;
    size_t bytes, pieces;
};

struct group {
    struct job **jobs; /* The first one's program tells where the group's values are resident. */
    size_t count;
    char **bundled;      /* For each value, its place in a bundle's host memory, or NULL. */
    uint64_t *refusals;  /* In the outputs' bundle, for each step; NULL if none can refuse. */
    struct error *error; /* Once it has a status, all but group_release() do nothing. */
    bool may_pass_alone; /* A run of each job by itself might end otherwise, or say more. */
};

/* In the order of their use. */

/* Makes room in the bundles, and copies the small inputs there. */
void group_lay_out(struct gpu *gpu, struct group *group, struct bundle *in, struct bundle *out);

/* Queues the copies of the other inputs. The bundles must have their device memory. */
void group_upload(struct gpu *gpu, struct group *group, const struct bundle *in, CUstream stream);

void group_compute(struct gpu *gpu, struct group *group, const struct bundle *out);

/* Once the outputs' bundle has come back: fails a group whose data was refused, and else returns
 * whether it has other outputs. */
bool group_check(struct group *group);

void group_download(struct gpu *gpu, struct group *group, CUstream stream);

/* Copies the small outputs to their jobs. */
void group_deliver(const struct group *group);

/* Once all its work is over. */
void group_release(struct gpu *gpu, struct group *group);

#endif
