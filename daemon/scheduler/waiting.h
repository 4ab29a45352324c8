/* Where jobs wait for a device: one queue for the GPUs, one for the CPU, and one for each of its
 * lanes. */
#ifndef GPUD_SCHEDULER_WAITING_H
#define GPUD_SCHEDULER_WAITING_H

#include "daemon/scheduler/dispatch.h"

extern struct dispatcher dispatchers[FAIR_QUEUES];

/* Jobs for the CPU that wait for more than their turn: suspects, and those that have been short of
 * memory. The oldest is first. */
extern struct list held_jobs;

static inline struct dispatcher *dispatcher_of(const struct job *job) {
    return &dispatchers[job_fair_queue(job)];
}

/* Set when a job has been queued, or a device may have become able to take one. */
extern bool needs_dispatch;

/* Queues the job for its kind of device, or finishes it if it has been cancelled. */
void waiting_add(struct job *job, bool at_front);

void waiting_remove(struct job *job);

/* Removes and returns any job that waits for the CPU, or NULL. */
struct job *waiting_take_for_cpu(void);

size_t waiting_count(enum device_kind kind);

/* Moves a Run to the CPU's queue, or fails it if only a GPU will do. `gpu` is the one that had the
 * job, or NULL. */
void waiting_fall_back(struct job *job, gpud_reason reason, const struct error *error,
                       const struct device *gpu);

#endif
