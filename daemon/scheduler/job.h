/* A job: the daemon's record of a question that a worker must answer, from its arrival to its
 * answer. */
#ifndef GPUD_SCHEDULER_JOB_H
#define GPUD_SCHEDULER_JOB_H

#include <gpud/placement.h>
#include <inttypes.h>

#include "daemon/scheduler/user.h"

/* One connection's jobs: a flow, in the terms of fair queuing. */
struct flow {
    uint64_t number;
    struct user *user;
    struct list jobs; /* All that are open, queued or not. */
    struct account accounts[FAIR_QUEUES];
    uint64_t completed;
    bool kills_workers; /* Its latest job in a lane was found to. */
};

struct device_queue;

struct job {
    /* Its tensors name regions by the ids that workers know. Its id is the scheduler's to set. */
    envelope *question;
    uint64_t id; /* The client's. */
    /* Called exactly once, when no worker has the job any more. The answer is borrowed. */
    void (*finish)(struct job *job, envelope *answer);
    struct region **regions;
    size_t region_count;
    uint64_t bytes;      /* Of a Run's inputs and outputs. */
    uint64_t page_bytes; /* Of the pages in those that it is the first to touch. */
    pid_t pid;           /* The client's; 0 if unknown. */

    struct flow *flow; /* NULL once the connection has gone. */
    struct user *user; /* Stays, and is charged for the job even then. */
    uint64_t flow_number;
    struct list flow_link;
    struct list link;      /* In an account, among the held jobs, or in a device queue. */
    enum device_kind kind; /* That it is waiting for or running on. */
    uint32_t lane;         /* On the CPU: that it needs or has. MAIN_LANE until a worker says. */
    struct device_queue *queue; /* That has it, while it is running; else NULL. */
    bool is_held;
    bool is_in_lane; /* The worker has started it there. */
    bool is_cancelled, is_cancelled_by_administrator;
    /* It may be what lost a worker. On a GPU it runs alone; on the CPU, beside no other suspect. */
    bool is_suspect;
    uint32_t lost_workers, hangs; /* While it was the only job that could be the cause. */
    uint32_t shared_losses;       /* While it was the only suspect, but not the only job. */
    uint32_t interruptions;       /* Workers that were killed under it, to stop another job. */
    uint32_t memory_refusals;
    uint64_t refused_after; /* How many jobs had ended in lanes at the last of those. */
    gpud_reason reason;     /* Why it has left the GPUs, if it has. */
    char *why;

    /* In nanoseconds. */
    uint64_t cost;    /* On one CPU core, by a worker's estimate; 0 if none has said. */
    uint64_t charged; /* To its account so far, for this run. */
    uint64_t submitted_at, started_at, cancelled_at, copy_time, compute_time;
};

static inline bool job_is_run(const struct job *job) {
    return job->question->body_case == GPUD__ENVELOPE__BODY_RUN;
}

static inline size_t fair_queue_of_lane(uint32_t lane) {
    return lane == MAIN_LANE ? DEVICE_CPU : DEVICE_KINDS + lane - FIRST_LANE;
}

/* The index of the fair queue that it waits in and is charged in. */
static inline size_t job_fair_queue(const struct job *job) {
    return job->kind == DEVICE_GPU ? DEVICE_GPU : fair_queue_of_lane(job->lane);
}

/* For log lines: log_line(REQUEST_FORMAT " failed", REQUEST_OF(job)). */
#define REQUEST_FORMAT "request %" PRIu64 ".%" PRIu64 " (%.64s)"
#define REQUEST_OF(job) (job)->flow_number, (job)->id, job_name(job)

const char *job_name(const struct job *job);

/* `idle` is called whenever the last open job has finished. */
void jobs_start(void (*idle)(void));
size_t jobs_open_count(void);

/* Counts the job as open until one of the functions below finishes it. */
void job_open(struct flow *flow, struct job *job);

/* Passes on a worker's answer as it is. */
void job_finish(struct job *job, envelope *answer);

/* These three also log the outcome and add it to the statistics. `device` is the one that had the
 * job, or NULL. */
void job_finish_with(struct job *job, Gpud__Outcome outcome, const struct device *device);
void job_fail(struct job *job, const struct error *error);
void job_fail_cancelled(struct job *job, const struct device *device);

#endif
