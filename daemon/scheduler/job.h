/* A question that a worker must answer, and the connection that it came from. */
#ifndef GPUD_SCHEDULER_JOB_H
#define GPUD_SCHEDULER_JOB_H

#include <gpud/gpud.h>

#include "daemon/scheduler/fair_queue.h"
#include "daemon/scheduler/region.h"

/* A connection, as the scheduler sees it. */
struct flow {
    uint64_t number;
    struct list jobs; /* All that are open, queued or not. */
    struct share shares[DEVICE_KINDS];
    uint64_t completed;
};

struct job {
    /* Its tensors name regions by the ids that workers know. Its id is the scheduler's to set. */
    envelope *question;
    uint64_t id; /* The client's. */
    /* Called exactly once, when no worker has the job any more. The answer is borrowed. */
    void (*finish)(struct job *job, envelope *answer);
    struct region **regions;
    size_t region_count;
    uint64_t bytes; /* Of a Run's inputs and outputs. */

    struct flow *flow; /* NULL once the connection has gone. */
    uint64_t flow_number;
    struct list flow_link;
    struct list link;      /* In a share or in a lane. */
    enum device_kind kind; /* That it is waiting for or running on. */
    bool is_running, is_cancelled;
    bool runs_alone; /* With nothing else on its device. */
    uint32_t lost_workers, hangs;
    gpud_reason reason; /* Why it has left the GPUs, if it has. */
    char *why;

    /* In nanoseconds. */
    uint64_t cost;    /* On one CPU core, by a worker's estimate; 0 if none has said. */
    uint64_t charged; /* To its share so far, for this run. */
    uint64_t submitted_at, started_at, copy_time, compute_time;
};

static inline bool job_is_run(const struct job *job) {
    return job->question->body_case == GPUD__ENVELOPE__BODY_RUN;
}

#endif
