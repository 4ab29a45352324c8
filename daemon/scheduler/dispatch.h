/* The queue for one kind of device, and how batches are formed from it. */
#ifndef GPUD_SCHEDULER_DISPATCH_H
#define GPUD_SCHEDULER_DISPATCH_H

#include "daemon/scheduler/lane.h"

struct dispatcher {
    struct fair_queue queue;
    struct lane *lanes;
    size_t lane_count;
    void (*unsent)(struct job *job, const struct error *error);
};

void dispatcher_add(struct dispatcher *dispatcher, struct job *job, bool at_front);
void dispatcher_remove(struct dispatcher *dispatcher, struct job *job);

/* Removes and returns the job whose turn it is, or NULL. */
struct job *dispatcher_take(struct dispatcher *dispatcher);

/* Gives a batch to each lane that has room for one. */
void dispatcher_run(struct dispatcher *dispatcher);

/* A job's connection is charged a guess when it is sent; this settles for the time it took. */
void dispatcher_settle(struct dispatcher *dispatcher, struct job *job, uint64_t nanoseconds);

#endif
