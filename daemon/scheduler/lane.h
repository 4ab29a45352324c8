/* The work that one device has: batches on their way to its worker and answers on their way back,
 * and the clock that tells when it has hung or has been idle for long. */
#ifndef GPUD_SCHEDULER_LANE_H
#define GPUD_SCHEDULER_LANE_H

#include "daemon/scheduler/job.h"

struct lane {
    struct device *device; /* NULL until the fleet has one in this slot. */
    struct list jobs;      /* In the order in which they were sent. */
    size_t job_count;
    uint64_t cost, charged, bytes; /* Their sums. */

    size_t batch_size;     /* Of the batch that is being formed. */
    uint64_t batch_weight; /* Its expected cost. */
    uint64_t batch_id;     /* Of the latest batch's first question. */
    size_t untallied;      /* The latest batch's size, until the worker has said what it keeps. */
    bool is_closed;        /* It takes no more until the worker asks, or has answered everything. */

    envelope *usage; /* The worker's latest. */
    size_t usage_position;
    uv_timer_t timer;
    uint64_t active_at, timer_due; /* In the loop's milliseconds. */
    bool has_hung;
};

/* The job has left the lane by the time of either event. */
struct lane_events {
    void (*answer)(struct lane *lane, struct job *job, envelope *answer); /* Borrows the answer. */
    void (*hand_back)(struct job *job); /* The last of a batch comes first. */
};

void lane_open(struct lane *lane, uv_loop_t *loop, struct device *device,
               const struct lane_events *events);
void lane_close(struct lane *lane);

static inline bool lane_has_room(const struct lane *lane) {
    return lane->device->state == DEVICE_READY && !lane->is_closed;
}

/* Adds a job to the next batch. If that fails, the job is not the lane's. */
gpud_status lane_add(struct lane *lane, struct job *job, struct error *error);

/* Has the worker start on the batch, if there is one. */
void lane_end_batch(struct lane *lane);

/* Takes over a message from the worker. */
void lane_receive(struct lane *lane, envelope *message);

/* After the worker is lost: removes and returns the job that was sent last, or NULL. */
struct job *lane_salvage(struct lane *lane);

/* Call this when the device's state has changed. */
void lane_reset_clock(struct lane *lane);

#endif
