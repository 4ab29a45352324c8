/* The queue for one kind of device or for one lane, and how batches are formed from it. */
#ifndef GPUD_SCHEDULER_DISPATCH_H
#define GPUD_SCHEDULER_DISPATCH_H

#include "daemon/scheduler/device_queue.h"

struct dispatcher {
    struct fair_queue waiting;
    struct device_queue *queues;
    size_t queue_count;
    void (*send_failed)(struct job *job, const struct error *error);
};

void dispatcher_add(struct dispatcher *dispatcher, struct job *job, bool at_front);
void dispatcher_remove(struct dispatcher *dispatcher, struct job *job);

/* Removes and returns the job whose turn it is, or NULL. */
struct job *dispatcher_take(struct dispatcher *dispatcher);

/* Gives a batch to each GPU that accepts one. If jobs are held back by
 * fair_queue_pause(), returns the nanoseconds after which to call it again; otherwise 0. */
uint64_t dispatcher_run(struct dispatcher *dispatcher);

/* Adds to the CPU's next batch the jobs whose turn it is, up to a batch's cost. Returns the same.
 */
uint64_t dispatcher_fill(struct dispatcher *dispatcher);

/* Adds to that batch a job that is in no queue. */
void dispatcher_send(struct dispatcher *dispatcher, struct job *job);

/* Charges for a job that has started without waiting in this queue, as if it had. */
void dispatcher_adopt(struct dispatcher *dispatcher, struct job *job);

/* A job's connection is charged an estimate when it is sent. This replaces the estimate with the
 * time that the job took. */
void dispatcher_settle(struct dispatcher *dispatcher, struct job *job, uint64_t nanoseconds);

#endif
