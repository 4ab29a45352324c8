#include "daemon/scheduler/dispatch.h"

#include "daemon/scheduler/route.h"

/* No request is free, however little its worker measures, and a long one takes long to check. */
enum { LEAST_CHARGE_NS = 1000, MESSAGE_BYTES_PER_NS = 2 };

/* The worker caps a batch by its real costs. This only spares it most of the handing back. */
static const uint64_t batch_weights[DEVICE_KINDS] = {
    [DEVICE_CPU] = 1000000, [DEVICE_GPU] = 50000000};

static struct share *share_of(const struct job *job) {
    return &job->flow->shares[job->kind];
}

static struct job *first_job(struct share *share) {
    return LIST_ITEM(share->waiting.next, struct job, link);
}

void dispatcher_add(struct dispatcher *dispatcher, struct job *job, bool at_front) {
    fair_queue_add(&dispatcher->queue, share_of(job), &job->link, at_front);
}

void dispatcher_remove(struct dispatcher *dispatcher, struct job *job) {
    fair_queue_remove(&dispatcher->queue, share_of(job), &job->link);
}

struct job *dispatcher_take(struct dispatcher *dispatcher) {
    struct share *share = fair_queue_next(&dispatcher->queue);
    if (!share)
        return NULL;
    struct job *job = first_job(share);
    dispatcher_remove(dispatcher, job);
    return job;
}

void dispatcher_settle(struct dispatcher *dispatcher, struct job *job, uint64_t nanoseconds) {
    uint64_t least = LEAST_CHARGE_NS + envelope_bytes(job->question) / MESSAGE_BYTES_PER_NS;
    if (job->flow)
        fair_queue_correct(&dispatcher->queue, share_of(job), job->charged,
                           nanoseconds > least ? nanoseconds : least);
    job->charged = 0;
}

/* On the CPU, measured time also catches operators whose estimates are too low. */
static uint64_t weight_of(const struct job *job) {
    const struct share *share = share_of(job);
    if (job->cost)
        return job->cost;
    return job->kind == DEVICE_CPU ? share->recent_time : share->recent_cost;
}

static bool fits(const struct lane *lane, const struct job *job) {
    if (job->runs_alone)
        return lane->job_count == 0;
    return lane->batch_size == 0 || lane->batch_weight + weight_of(job) <= batch_weights[job->kind];
}

static void send_job(struct dispatcher *dispatcher, struct lane *lane, struct job *job,
                     uint64_t now) {
    struct share *share = share_of(job);
    dispatcher_remove(dispatcher, job);
    job->charged = share->recent_time > LEAST_CHARGE_NS ? share->recent_time : LEAST_CHARGE_NS;
    job->started_at = now;
    struct error error;
    if (lane_add(lane, job, &error)) {
        dispatcher->unsent(job, &error);
        return;
    }
    fair_queue_charge(&dispatcher->queue, share, job->charged);
    lane->batch_weight += weight_of(job);
    lane->is_closed = job->runs_alone || lane->batch_size == MAX_BATCH;
}

static bool any_has_room(const struct dispatcher *dispatcher) {
    for (size_t i = 0; i < dispatcher->lane_count; i++) {
        if (lane_has_room(&dispatcher->lanes[i]))
            return true;
    }
    return false;
}

void dispatcher_run(struct dispatcher *dispatcher) {
    struct fair_queue *queue = &dispatcher->queue;
    /* Connections that are waiting for a certain lane must not hold up the other lanes. */
    struct share *hidden[MAX_BATCH], *share;
    size_t hidden_count = 0;
    uint64_t now = uv_hrtime();
    while (hidden_count < MAX_BATCH && any_has_room(dispatcher) &&
           (share = fair_queue_next(queue))) {
        struct job *job = first_job(share);
        struct lane *lane = route(dispatcher->lanes, dispatcher->lane_count, job);
        if (!lane_has_room(lane))
            fair_queue_hide(queue, hidden[hidden_count++] = share);
        else if (fits(lane, job))
            send_job(dispatcher, lane, job, now);
        else
            lane->is_closed = true;
    }
    while (hidden_count)
        fair_queue_show(queue, hidden[--hidden_count]);
    for (size_t i = 0; i < dispatcher->lane_count; i++)
        lane_end_batch(&dispatcher->lanes[i]);
}
