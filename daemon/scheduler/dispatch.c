#include "daemon/scheduler/dispatch.h"

#include "daemon/scheduler/route.h"

/* Every request is charged at least LEAST_CHARGE_NS, plus the time to check its message. */
enum { LEAST_CHARGE_NS = 1000, MESSAGE_BYTES_PER_NS = 2 };

/* The most expected cost in one batch. The worker enforces the real limit by handing jobs back, and
 * this makes that rare. */
static const uint64_t batch_weights[DEVICE_KINDS] = {
    [DEVICE_CPU] = 1000000, [DEVICE_GPU] = 50000000};

static struct account *account_of(const struct job *job) {
    return &job->flow->accounts[job->kind];
}

static struct job *first_job(struct account *account) {
    return LIST_ITEM(account->waiting.next, struct job, link);
}

void dispatcher_add(struct dispatcher *dispatcher, struct job *job, bool at_front) {
    fair_queue_add(&dispatcher->waiting, account_of(job), &job->link, at_front);
}

void dispatcher_remove(struct dispatcher *dispatcher, struct job *job) {
    fair_queue_remove(&dispatcher->waiting, account_of(job), &job->link);
}

struct job *dispatcher_take(struct dispatcher *dispatcher) {
    struct account *account = fair_queue_next(&dispatcher->waiting);
    if (!account)
        return NULL;
    struct job *job = first_job(account);
    dispatcher_remove(dispatcher, job);
    return job;
}

void dispatcher_settle(struct dispatcher *dispatcher, struct job *job, uint64_t nanoseconds) {
    uint64_t least = LEAST_CHARGE_NS + envelope_bytes(job->question) / MESSAGE_BYTES_PER_NS;
    fair_queue_correct(&dispatcher->waiting, &job->user->accounts[job->kind],
                       job->flow ? account_of(job) : NULL, job->charged,
                       nanoseconds > least ? nanoseconds : least);
    job->charged = 0;
}

/* On the CPU, measured time also catches operators whose estimates are too low. */
static uint64_t weight_of(const struct job *job) {
    const struct account *account = account_of(job);
    if (job->cost)
        return job->cost;
    return job->kind == DEVICE_CPU ? account->recent_time : account->recent_cost;
}

static bool fits(const struct device_queue *queue, const struct job *job) {
    if (job->runs_alone)
        return queue->job_count == 0;
    return queue->batch_size == 0 ||
           queue->batch_weight + weight_of(job) <= batch_weights[job->kind];
}

static void send_job(struct dispatcher *dispatcher, struct device_queue *queue, struct job *job,
                     uint64_t now) {
    struct account *account = account_of(job);
    dispatcher_remove(dispatcher, job);
    job->charged = account->recent_time > LEAST_CHARGE_NS ? account->recent_time : LEAST_CHARGE_NS;
    job->started_at = now;
    struct error error;
    if (device_queue_add(queue, job, &error)) {
        dispatcher->send_failed(job, &error);
        return;
    }
    fair_queue_charge(&dispatcher->waiting, account, job->charged, now);
    queue->batch_weight += weight_of(job);
    queue->is_closed = job->runs_alone || queue->batch_size == MAX_BATCH;
}

static bool any_accepts_jobs(const struct dispatcher *dispatcher) {
    for (size_t i = 0; i < dispatcher->queue_count; i++) {
        if (device_queue_accepts_jobs(&dispatcher->queues[i]))
            return true;
    }
    return false;
}

/* With several devices, a user who is waited for could use only one of them. So a pause then only
 * ends a batch, and leaves no device idle. */
static bool may_pause(const struct dispatcher *dispatcher, const struct device_queue *queue) {
    return dispatcher->queue_count == 1 || queue->job_count > 0;
}

uint64_t dispatcher_run(struct dispatcher *dispatcher) {
    struct fair_queue *waiting = &dispatcher->waiting;
    /* Connections that are waiting for a certain device must not hold up the other devices. */
    struct account *hidden[MAX_BATCH], *account;
    size_t hidden_count = 0;
    uint64_t now = uv_hrtime(), pause = 0;
    while (hidden_count < MAX_BATCH && any_accepts_jobs(dispatcher) &&
           (account = fair_queue_next(waiting))) {
        struct job *job = first_job(account);
        struct device_queue *queue = route(dispatcher->queues, dispatcher->queue_count, job);
        if (!device_queue_accepts_jobs(queue))
            fair_queue_hide(waiting, hidden[hidden_count++] = account);
        else if (may_pause(dispatcher, queue) && (pause = fair_queue_pause(waiting, now)))
            break;
        else if (fits(queue, job))
            send_job(dispatcher, queue, job, now);
        else
            queue->is_closed = true;
    }
    while (hidden_count)
        fair_queue_show(waiting, hidden[--hidden_count]);
    for (size_t i = 0; i < dispatcher->queue_count; i++)
        device_queue_end_batch(&dispatcher->queues[i]);
    return pause;
}
