/* Queues questions for the devices, in order of arrival, and replays those whose worker dies. */
#ifndef GPUD_SCHEDULER_SCHEDULER_H
#define GPUD_SCHEDULER_SCHEDULER_H

#include <gpud/gpud.h>

#include "scheduler/fleet.h"
#include "scheduler/region.h"

#define NO_GPU_FORMAT "the daemon has no GPU: %s"

/* A question that a worker must answer. */
struct job {
    envelope *question; /* Its tensors name regions by the ids that workers know. */
    /* Called exactly once, when no worker has the job any more. The answer is borrowed. */
    void (*finish)(struct job *job, envelope *answer);
    struct region **regions;
    size_t region_count;

    struct list link;
    bool is_cancelled;
    uint32_t lost_workers;
    gpud_reason reason; /* Why it has left the GPU, if it has. */
    char *why;
};

/* A device with its work. */
struct lane {
    struct device *device;
    struct list queue;
    size_t queued;
    struct job *running;
    uint64_t completed, plan_hits, plan_misses, plan_bytes;
};

struct scheduler_events {
    void (*gpu_change)(void);
    void (*idle)(void); /* The last job has finished. */
};

void scheduler_start(uv_loop_t *loop, const struct scheduler_events *events);

/* Stops the workers. Cancel every job first. */
void scheduler_stop(void);

/* Once the loop has ended: finishes the jobs that were still running. */
void scheduler_release(void);

/* The job may be finished before these return. */
void scheduler_submit(struct job *job);
void scheduler_cancel(struct job *job);

bool scheduler_is_idle(void);
const struct lane *scheduler_lane(enum device_kind kind);

#endif
