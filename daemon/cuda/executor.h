/* Runs requests on a GPU. Every program takes this path: a client's, a rerun, the check at start-up
 * and the operators' tests. It is a table of functions, so that a build without CUDA needs none of
 * the code behind them. One thread uses it. */
#ifndef GPUD_CUDA_EXECUTOR_H
#define GPUD_CUDA_EXECUTOR_H

#include <stdatomic.h>
#include <time.h>

#include "kernels/runtime/backend.h"

enum {
    MAX_BATCH_JOBS = 64,
    MAX_OPEN_BATCHES = 3 /* One each to upload, compute and download. */
};

/* A request on its way through a worker. */
struct job {
    struct list link;
    struct program *program;
    double cost;         /* Nanoseconds on one CPU core, by the operators' estimates. */
    double copied_bytes; /* Its inputs and outputs, without the constants. */
    double duration;     /* Roughly the nanoseconds for which it keeps the device from others. */
    struct error error;  /* How it ended. */
    uint64_t copy_ns, compute_ns;
    /* May be set at any time. The job then ends as GPUD_CANCELLED, if work on it can be left out.
     */
    atomic_bool is_cancelled;
};

static inline uint64_t monotonic_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

struct gpu_limits {
    uint64_t pinned_bytes;
    uint64_t memory_bytes; /* 0 for nine tenths of the device's. */
    /* Without this, small tensors are not gathered and each tensor is an allocation of its own
     * size, which lets a checker see a kernel that strays. So it is until the limits are set. */
    bool is_pooled;
    uint32_t idle_ms;           /* For which the pool keeps memory that nothing uses. */
    uint64_t least_chunk_bytes; /* What a chunk of a split request copies; 0 for the default. */
};

/* The members of a Usage message; the reader resets those that count. */
struct gpu_usage {
    uint64_t constant_hits, constant_misses, launches, uploaded_bytes, downloaded_bytes;
    uint64_t constant_bytes, pinned_bytes, memory_bytes, memory_limit;
};

struct executor {
    struct backend backend; /* What operators use. It is first, so that it can be cast back. */
    size_t open_batches;    /* Submitted, and not yet done. */
    struct gpu_usage usage;
    struct gpu_limits limits; /* `pinned_bytes` may be raised at any time. */

    /* No batch may be open. */
    void (*set_limits)(struct executor *executor, const struct gpu_limits *limits);

    /* Takes a job with its program and cost. Sets its duration, or refuses one that plainly cannot
     * fit, before it has cost others their caches. */
    gpud_status (*admit)(struct executor *executor, struct job *job);

    /* Takes from 1 to MAX_BATCH_JOBS admitted jobs out of a list, and starts them. Fewer than
     * MAX_OPEN_BATCHES must be open. `overlaps` says that others may be open beside this one. */
    void (*submit)(struct executor *executor, struct list *jobs, bool overlaps);

    /* A descriptor that is readable once `advance` need not wait. A batch must be open. */
    int (*watch)(struct executor *executor);

    /* Waits for the GPU to come one stage further, and appends the jobs that have ended to `done`.
     * Nothing touches their memory again. After a fault, only close the GPU or exit: the jobs that
     * it may have spoilt are never given back. */
    void (*advance)(struct executor *executor, struct list *done);

    /* Hands the driver the memory that has long been idle. Returns the milliseconds after which
     * more will have been, or -1. */
    int (*trim)(struct executor *executor);

    /* Tells it of a client's region, which it pins once that pays. Remove the region before it is
     * unmapped, when none of its jobs is open. */
    void (*add_region)(struct executor *executor, char *start, size_t bytes);
    void (*remove_region)(struct executor *executor, char *start);

    /* Frees the device's copies of a constant. */
    void (*forget_constant)(struct executor *executor, uint64_t constant_id);
};

static inline void job_init(struct job *job, struct program *program) {
    job->program = program;
    job->cost = job->copied_bytes = job->duration = 0;
    job->copy_ns = job->compute_ns = 0;
    job->error.status = GPUD_OK;
    atomic_init(&job->is_cancelled, false);
}

static inline gpud_status fail_cancelled(struct error *error) {
    return fail(error, GPUD_CANCELLED, "the request was cancelled");
}

/* Sets the cost, and the duration on a CPU, once the program is complete and checked. */
static inline void job_estimate(struct job *job) {
    const double most = 1e18;                 /* A cost must fit in 64 bits. */
    double cost = program_cost(job->program); /* A pack may give any number, or NaN. */
    job->duration = job->cost = cost > most ? most : cost > 0 ? cost : 0;
}

#endif
