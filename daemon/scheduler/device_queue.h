/* The jobs that have been sent to one device's worker and are not yet answered, and the timer that
 * tells when the worker has hung or has been idle for long. */
#ifndef GPUD_SCHEDULER_DEVICE_QUEUE_H
#define GPUD_SCHEDULER_DEVICE_QUEUE_H

#include "daemon/scheduler/job.h"

struct device_queue {
    struct device *device; /* NULL until the fleet has one in this slot. */
    struct list jobs;      /* In the order in which they were sent. */
    size_t job_count;
    uint64_t cost, charged, bytes; /* Their sums. */

    size_t batch_size;      /* Of the batch that is being formed. */
    uint64_t batch_weight;  /* Its expected cost. */
    uint64_t batch_id;      /* Of the latest batch's first question. */
    size_t uncounted_batch; /* The latest batch's size, until the worker has said what it keeps. */
    bool is_closed; /* It takes no more until the worker asks, or has answered everything. */
    bool has_hung;

    envelope *usage; /* The worker's latest. */
    size_t usage_position;
    uv_timer_t timer;
    uint64_t active_at, timer_due; /* In the loop's milliseconds. */
};

/* The job has left the queue by the time of either event. */
struct device_queue_events {
    void (*answer)(struct device_queue *queue, struct job *job,
                   envelope *answer);   /* Borrows the answer. */
    void (*hand_back)(struct job *job); /* The last of a batch comes first. */
};

void device_queue_open(struct device_queue *queue, uv_loop_t *loop, struct device *device,
                       const struct device_queue_events *handlers);
void device_queue_close(struct device_queue *queue);

static inline bool device_queue_accepts_jobs(const struct device_queue *queue) {
    return queue->device->state == DEVICE_READY && !queue->is_closed;
}

/* Adds a job to the next batch. If that fails, the job is not the queue's. */
gpud_status device_queue_add(struct device_queue *queue, struct job *job, struct error *error);

/* Has the worker start on the batch, if there is one. */
void device_queue_end_batch(struct device_queue *queue);

/* Takes over a message from the worker. */
void device_queue_receive(struct device_queue *queue, envelope *message);

/* After the worker is lost: removes and returns the job that was sent last, or NULL. */
struct job *device_queue_take_last(struct device_queue *queue);

/* Call this when the device's state has changed. */
void device_queue_reset_timer(struct device_queue *queue);

#endif
