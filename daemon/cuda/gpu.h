/* Opens a GPU as an executor. This and executor.h are all that the rest of the daemon knows of
 * CUDA. */
#ifndef GPUD_CUDA_GPU_H
#define GPUD_CUDA_GPU_H

#include "daemon/common/build.h"
#include "daemon/cuda/executor.h"
#include "discovery/failure.h"

/* What starting a GPU has found so far. */
struct gpu_startup {
    const char *wanted_driver; /* As dlopen() takes it. */
    const char *wanted_gpu;    /* An index, or the start of a UUID; NULL for the first. */
    /* Optional. Called before each call that might crash or hang, with `step` and `activity` set.
     */
    void (*announce)(const struct gpu_startup *startup);
    /* Optional. Called after a failure and before cleaning up, in which the driver may hang. */
    void (*give_up)(const struct gpu_startup *startup);

    enum start_step step;
    char activity[64]; /* Such as "in cuInit". */
    const char *pack;  /* The one whose fatbin is being loaded, or NULL. */
    int cuda_version, needed_version, gpu_count, index, compute_mode;
    char uuid[48], name[128], details[MESSAGE_BYTES];
    uint64_t latency_ns, link_rate; /* As measured, or 0. The rate is in bytes a second. */

    /* After a failure: what happened, and the driver's result if it gave one. */
    char cause[MESSAGE_BYTES];
    int result;
};

/* Loads the driver and every fatbin, and proves them with a known answer. NULL on failure. */
struct executor *gpu_open(struct gpu_startup *startup);

void gpu_close(struct executor *executor);

/* Runs one program as a batch by itself, and waits. No other batch may be open. */
gpud_status gpu_execute(struct executor *executor, struct program *program, struct error *error);

/* Why the context can never work again, or NULL. Only a new process recovers from that. */
const char *gpu_fault(const struct executor *executor);

#endif
