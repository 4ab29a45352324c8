#include "daemon/scheduler/cpu_dispatch.h"

#include "daemon/scheduler/waiting.h"

static struct job *job_at(struct list *link) {
    return LIST_ITEM(link, struct job, link);
}

static bool needs_all_memory(const struct job *job) {
    return job->memory_refusals >= REFUSALS_BEFORE_RUNNING_ALONE;
}

static void send_held(struct device_queue *queue, struct job *job) {
    waiting_remove(job);
    dispatcher_send(dispatcher_of(job), job);
    queue->is_closed = queue->batch_size > 0;
}

/* Short suspects go first, since the others wait for each. So do those of clients that have not
 * just killed workers. */
static uint32_t suspect_rank(const struct job *job) {
    return job->flow->kills_workers * LANE_COUNT + job->lane;
}

/* One suspect runs at a time. They take turns with the other batches, since each may cost a worker.
 * Returns the lanes that must stay closed. */
static uint32_t send_a_suspect(struct device_queue *queue) {
    static bool had_last_turn;
    LIST_FOR_EACH (link, &queue->lane_jobs) {
        if (job_at(link)->is_suspect)
            return 0;
    }
    struct job *next = NULL;
    LIST_FOR_EACH (link, &held_jobs) {
        struct job *job = job_at(link);
        if (job->is_suspect && (!next || suspect_rank(job) < suspect_rank(next)))
            next = job;
    }
    if (!next)
        return 0;
    if (queue->busy_lanes & lane_bit(next->lane))
        return lane_bit(next->lane);
    if ((had_last_turn = !had_last_turn)) {
        send_held(queue, next);
        return ALL_LANES;
    }
    needs_dispatch = true; /* There may be no other batch. */
    return next->flow->kills_workers ? 0 : ALL_LANES;
}

/* A job that was short of memory tries again when another has ended, and at last when all have.
 * Meanwhile nothing starts that would outlast the longest job, so its wait is bounded, and shorter
 * work still passes. Returns the lanes that must stay closed. */
static uint32_t send_a_job_short_of_memory(struct device_queue *queue) {
    bool is_any_waiting = false;
    LIST_FOR_EACH (link, &held_jobs) {
        struct job *job = job_at(link);
        if (job->is_suspect)
            continue;
        is_any_waiting = true;
        bool may_fit = queue->lane_job_count == 0 ||
                       (!needs_all_memory(job) && job->refused_after != queue->lane_answers);
        if (may_fit && !(queue->busy_lanes & lane_bit(job->lane))) {
            send_held(queue, job);
            return ALL_LANES;
        }
    }
    uint32_t closed = is_any_waiting ? ALL_LANES : 0;
    for (uint32_t longer = queue->busy_lanes >> 1; longer; longer >>= 1)
        closed <<= 1;
    return closed & ALL_LANES;
}

static uint32_t send_a_held_job(struct device_queue *queue) {
    LIST_FOR_EACH (link, &queue->lane_jobs) {
        if (needs_all_memory(job_at(link)))
            return ALL_LANES;
    }
    uint32_t closed = send_a_suspect(queue);
    return queue->batch_size ? closed : closed | send_a_job_short_of_memory(queue);
}

static uint64_t earlier(uint64_t pause, uint64_t other) {
    return other && (!pause || other < pause) ? other : pause;
}

/* A new job goes to the worker first, which alone can estimate it. It starts there and then if its
 * lane is free and nobody is waiting for that; otherwise it comes back to the lane's queue. */
uint64_t cpu_dispatch(struct device_queue *queue) {
    if (!device_queue_accepts_jobs(queue))
        return 0;
    uint32_t closed = send_a_held_job(queue);
    uint64_t pause = 0;
    queue->closed_lanes = closed;
    for (uint32_t lane = FIRST_LANE; lane < LANE_COUNT; lane++) {
        struct dispatcher *dispatcher = &dispatchers[fair_queue_of_lane(lane)];
        if (dispatcher->waiting.length == 0)
            continue;
        queue->closed_lanes |= lane_bit(lane);
        if (!((closed | queue->busy_lanes) & lane_bit(lane)))
            pause = earlier(pause, dispatcher_fill(dispatcher));
    }
    pause = earlier(pause, dispatcher_fill(&dispatchers[DEVICE_CPU]));
    device_queue_end_batch(queue);
    return pause;
}
