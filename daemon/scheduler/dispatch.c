#include "daemon/scheduler/dispatch.h"

#include "daemon/scheduler/route.h"

/* Every request is charged at least LEAST_CHARGE_NS, plus the time to check its message. */
enum { LEAST_CHARGE_NS = 1000, MESSAGE_BYTES_PER_NS = 2 };

/* The most expected cost in a GPU's batch. The worker enforces the real limit by handing jobs back,
 * and this makes that rare. */
enum { GPU_BATCH_WEIGHT = 50 * BATCH_NANOSECONDS };

static struct account *account_of(const struct job *job) {
    return &job->flow->accounts[job_fair_queue(job)];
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

static struct job *take_first(struct dispatcher *dispatcher, struct account *account) {
    struct job *job = first_job(account);
    dispatcher_remove(dispatcher, job);
    return job;
}

struct job *dispatcher_take(struct dispatcher *dispatcher) {
    struct account *account = fair_queue_next(&dispatcher->waiting);
    return account ? take_first(dispatcher, account) : NULL;
}

void dispatcher_settle(struct dispatcher *dispatcher, struct job *job, uint64_t nanoseconds) {
    uint64_t least = LEAST_CHARGE_NS + envelope_bytes(job->question) / MESSAGE_BYTES_PER_NS;
    fair_queue_correct(&dispatcher->waiting, &job->user->accounts[job_fair_queue(job)],
                       job->flow ? account_of(job) : NULL, job->charged,
                       nanoseconds > least ? nanoseconds : least);
    job->charged = 0;
}

/* On the CPU, measured time also catches operators whose estimates are too low. */
static uint64_t weight_of(const struct job *job) {
    const struct account *account = account_of(job);
    if (job->lane != MAIN_LANE && job->cost < account->recent_time)
        return account->recent_time;
    if (job->cost)
        return job->cost;
    return job->kind == DEVICE_CPU ? account->recent_time : account->recent_cost;
}

static bool fits_gpu(const struct device_queue *queue, const struct job *job) {
    if (job->is_suspect)
        return queue->job_count == 0;
    return queue->batch_size == 0 || queue->batch_weight + weight_of(job) <= GPU_BATCH_WEIGHT;
}

static uint64_t expected_time(const struct job *job) {
    uint64_t recent = account_of(job)->recent_time;
    return recent > LEAST_CHARGE_NS ? recent : LEAST_CHARGE_NS;
}

/* A question other than a Run ends its batch, so that its time can be told from the others'. */
static void send_job(struct dispatcher *dispatcher, struct device_queue *queue, struct job *job,
                     uint64_t now) {
    job->charged = expected_time(job);
    job->started_at = now;
    struct error error;
    if (device_queue_add(queue, job, &error)) {
        dispatcher->send_failed(job, &error);
        return;
    }
    fair_queue_charge(&dispatcher->waiting, account_of(job), job->charged, now);
    queue->batch_weight += weight_of(job);
    queue->is_closed = job->is_suspect || !job_is_run(job) || queue->batch_size == MAX_BATCH;
}

void dispatcher_send(struct dispatcher *dispatcher, struct job *job) {
    send_job(dispatcher, dispatcher->queues, job, uv_hrtime());
}

/* Passing through the queue moves its clock, so that a later arrival starts level with this one. */
void dispatcher_adopt(struct dispatcher *dispatcher, struct job *job) {
    dispatcher_add(dispatcher, job, true);
    fair_queue_next(&dispatcher->waiting);
    dispatcher_remove(dispatcher, job);
    job->charged = expected_time(job);
    fair_queue_charge(&dispatcher->waiting, account_of(job), job->charged, uv_hrtime());
}

/* Each lane gets a batch's cost of its own, and leaves some of the batch's places to the others. */
uint64_t dispatcher_fill(struct dispatcher *dispatcher) {
    struct device_queue *queue = dispatcher->queues;
    uint64_t now = uv_hrtime(), pause = 0;
    size_t first = queue->batch_size;
    queue->batch_weight = 0;
    for (struct account *account; !queue->is_closed &&
                                  (account = fair_queue_next(&dispatcher->waiting)) &&
                                  !(pause = fair_queue_pause(&dispatcher->waiting, now));) {
        struct job *job = first_job(account);
        bool is_full = !job_is_run(job) ||
                       queue->batch_weight + weight_of(job) > BATCH_NANOSECONDS ||
                       (job->lane != MAIN_LANE && queue->batch_size >= MAX_BATCH / 2);
        if (is_full && queue->batch_size > first)
            break;
        if (job->flow->kills_workers)
            queue->closed_lanes = ALL_LANES; /* So that it comes back, as a suspect. */
        send_job(dispatcher, queue, take_first(dispatcher, account), now);
    }
    return pause;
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
        else if (!fits_gpu(queue, job))
            queue->is_closed = true;
        else
            send_job(dispatcher, queue, take_first(dispatcher, account), now);
    }
    while (hidden_count)
        fair_queue_show(waiting, hidden[--hidden_count]);
    for (size_t i = 0; i < dispatcher->queue_count; i++)
        device_queue_end_batch(&dispatcher->queues[i]);
    return pause;
}
