/* A GPU's queue of batches, as a worker sees it. It is reached through the backend, so a build
 * without CUDA needs none of the code behind it. */
#ifndef GPUD_CUDA_QUEUE_H
#define GPUD_CUDA_QUEUE_H

#include <time.h>

#include "kernels/runtime/backend.h"

enum {
    MAX_BATCH_JOBS = 64,
    MAX_OPEN_BATCHES = 3 /* One each to upload, compute and download. */
};

/* A request on its way through a worker. */
struct job {
    struct list link;
    uint64_t id;
    double cost;         /* What program_cost() gave. */
    double copied_bytes; /* Its inputs and outputs, without the constants. */
    struct error error;  /* How it ended. */
    uint64_t copy_ns, compute_ns;
    struct program program;
};

static inline uint64_t monotonic_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

/* A client's memory, mapped from its start. The queue keeps the last two members. */
struct host_region {
    char *start;
    size_t bytes;
    uint64_t moved_bytes;
    enum { REGION_PAGEABLE, REGION_PINNED, REGION_REFUSED } pinning;
};

struct gpu_limits {
    uint64_t pinned_bytes;
    uint64_t memory_bytes; /* 0 for nine tenths of the device's. */
    /* Without this each tensor is an allocation of its own size, which lets a checker see a kernel
     * that strays. So it is until the limits are set. */
    bool is_pooled;
    uint32_t idle_ms; /* For which the pool keeps memory that nothing uses. */
};

/* The members of a Usage message; the reader resets those that count. */
struct gpu_usage {
    uint64_t constant_hits, constant_misses, launches, uploaded_bytes, downloaded_bytes;
    uint64_t constant_bytes, pinned_bytes, memory_bytes, memory_limit;
};

struct gpu_queue {
    size_t open_batches;
    struct gpu_usage usage;

    void (*set_limits)(struct backend *backend, const struct gpu_limits *limits);

    /* Refuses a program that plainly cannot fit, before it has cost others their caches. */
    gpud_status (*check_size)(struct backend *backend, const struct program *program,
                              struct error *error);

    /* Takes the jobs of a list, from 1 to MAX_BATCH_JOBS, and starts them. There must be room for
     * a batch. `overlaps` says that others may be open beside it. */
    void (*submit)(struct backend *backend, struct list *jobs, bool overlaps);

    /* A descriptor that is readable once `advance` need not wait. A batch must be open. */
    int (*watch)(struct backend *backend);

    /* Waits for the oldest batch to come a stage further, and appends the jobs that are over to
     * `done`. Nothing touches their memory again. After a fault, only close the GPU or exit: the
     * jobs that it may have spoilt are never given back. */
    void (*advance)(struct backend *backend, struct list *done);

    /* Hands the driver the memory that has long been idle. Returns the milliseconds after which
     * more will have been, or -1. */
    int (*trim)(struct backend *backend);

    /* Call before a region is unmapped, when none of its jobs is open. */
    void (*unpin)(struct backend *backend, struct host_region *region);
};

#endif
