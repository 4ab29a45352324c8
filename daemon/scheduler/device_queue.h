/* The jobs that have been sent to one device's worker and are not yet answered. */
#ifndef GPUD_SCHEDULER_DEVICE_QUEUE_H
#define GPUD_SCHEDULER_DEVICE_QUEUE_H

#include "daemon/scheduler/job.h"

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): there is one for each device. */
struct device_queue {
    struct device *device; /* NULL until the fleet has one in this slot. */
    struct list jobs;      /* Those in batches, in the order in which they were sent. */
    size_t job_count;
    uint64_t cost, charged, bytes; /* Their sums. */

    struct list lane_jobs; /* Those that the CPU's worker has started in lanes. */
    size_t lane_job_count;
    uint32_t busy_lanes;   /* As the worker last said. */
    uint64_t lane_answers; /* How many jobs have ended in lanes, other than for want of memory. */

    /* The batch that is being formed. */
    size_t batch_size;
    uint64_t batch_weight; /* Its expected cost, without the jobs for lanes. */
    size_t given_count;    /* Its first jobs, whose lanes are known. */
    uint32_t given_lanes[MAX_BATCH], closed_lanes;
    uint64_t own_page_bytes[MAX_BATCH];

    uint64_t batch_id;      /* Of the latest batch's first question. */
    size_t uncounted_batch; /* The latest batch's Runs, until the worker has said what it keeps. */
    bool is_closed; /* It takes no more until the worker asks, or has answered everything. */

    envelope *usage; /* The worker's latest. */
    size_t usage_position;

    /* These are watchdog.c's. */
    uv_timer_t timer, ticker;
    uint64_t active_at, timer_due; /* In the loop's milliseconds. */
    enum { NOT_KILLED, KILLED_FOR_BATCH, KILLED_FOR_LANE, KILLED_TO_CANCEL } kill;
    const struct job *hung_job; /* With KILLED_FOR_LANE. */
};

/* The job has left the queue by the time of the first two events. */
struct device_queue_events {
    void (*answer)(struct device_queue *queue, struct job *job,
                   envelope *answer); /* Borrows the answer. */
    /* The last of a batch comes first. `lane` is the one that the job needs. */
    void (*hand_back)(struct job *job, uint32_t lane);
    void (*start_in_lane)(struct job *job, uint32_t lane);
};

void device_queue_open(struct device_queue *queue, uv_loop_t *loop, struct device *device,
                       const struct device_queue_events *handlers);
void device_queue_close(struct device_queue *queue);

static inline bool device_queue_accepts_jobs(const struct device_queue *queue) {
    return queue->device->state == DEVICE_READY && !queue->is_closed;
}

static inline size_t device_queue_length(const struct device_queue *queue) {
    return queue->job_count + queue->lane_job_count;
}

/* Adds a job to the next batch; those with a lane must come first. If that fails, the job is not
 * the queue's. */
gpud_status device_queue_add(struct device_queue *queue, struct job *job, struct error *error);

/* Has the worker start on the batch, if there is one. */
void device_queue_end_batch(struct device_queue *queue);

/* Asks the worker to stop a job that it has. The job is still answered, or its worker is lost. */
void device_queue_cancel(struct device_queue *queue, const struct job *job);

/* Takes over a message from the worker. */
void device_queue_receive(struct device_queue *queue, envelope *message);

/* After the worker is lost: removes and returns the job that was sent last, or NULL. */
struct job *device_queue_take_last(struct device_queue *queue);

/* Call this when the device's state has changed. */
void device_queue_note_state(struct device_queue *queue);

#endif
