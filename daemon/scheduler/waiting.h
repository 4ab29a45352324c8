/* Where jobs wait for a device: one queue for the GPUs and one for the CPU. */
#ifndef GPUD_SCHEDULER_WAITING_H
#define GPUD_SCHEDULER_WAITING_H

#include "daemon/scheduler/dispatch.h"

extern struct dispatcher dispatchers[DEVICE_KINDS];

/* Set when a job has been queued, or a device may have become able to take one. */
extern bool needs_dispatch;

/* Queues the job for its kind of device, or finishes it if it has been cancelled. */
void waiting_add(struct job *job, bool at_front);

/* Moves a Run to the CPU's queue, or fails it if only a GPU will do. `gpu` is the one that had the
 * job, or NULL. */
void waiting_fall_back(struct job *job, gpud_reason reason, const struct error *error,
                       const struct device *gpu);

#endif
