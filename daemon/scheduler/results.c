#include "daemon/scheduler/results.h"

#include "daemon/common/log.h"
#include "daemon/fleet/packs.h"
#include "daemon/scheduler/stats.h"
#include "daemon/scheduler/waiting.h"
#include "proto/convert.h"

/* A request is taken for the cause once this many workers have died or hung with it alone. */
enum { MAX_LOST_WORKERS = 4, MAX_HANGS = 2 };

/* The device time that a connection is charged for a lost worker, so that the others go first on
 * its replacement. */
enum { LOSS_NS = 100000000 };

static gpud_reason reason_for(gpud_status failure) {
    if (failure == GPUD_UNAVAILABLE)
        return GPUD_REASON_NO_KERNEL;
    bool is_too_big = failure == GPUD_NO_MEMORY || failure == GPUD_TOO_LARGE;
    return is_too_big ? GPUD_REASON_LIMIT : GPUD_REASON_GPU_FAILED;
}

static void on_answer(struct device_queue *queue, struct job *job, envelope *answer) {
    /* The other questions are not timed by the worker, but have it to themselves. */
    uint64_t time =
        job_is_run(job) ? job->copy_time + job->compute_time : uv_hrtime() - job->started_at;
    dispatcher_settle(&dispatchers[job->kind], job, time);
    if (!job_is_run(job) || answer->body_case != GPUD__ENVELOPE__BODY_OUTCOME) {
        if (answer->body_case == GPUD__ENVELOPE__BODY_SCHEMA)
            stats_learn_op(answer->schema->name);
        job_finish(job, answer);
        return;
    }
    if (job->flow) {
        job->flow->accounts[job->kind].recent_cost = job->cost;
        job->flow->accounts[job->kind].recent_time = time;
    }
    struct error error;
    gpud_status status = outcome_read(answer->outcome, &error);
    if (job->kind == DEVICE_CPU || status == GPUD_OK || status == GPUD_INVALID || job->is_cancelled)
        job_finish_with(job, *answer->outcome, queue->device);
    else
        waiting_fall_back(job, reason_for(status), &error, queue->device);
}

static void on_hand_back(struct job *job) {
    dispatcher_settle(&dispatchers[job->kind], job, 0);
    waiting_add(job, true);
}

const struct device_queue_events result_handlers = {on_answer, on_hand_back};

/* Only the client can give the job fresh memory to write to. */
static void abandon(struct device_queue *queue, struct job *job, const char *how) {
    struct error error;
    fail(&error, GPUD_FAILED, "the worker of %s %s, and could not be ended", queue->device->name,
         how);
    Gpud__Outcome outcome = outcome_of(&error);
    outcome.abandoned = true;
    job_finish_with(job, outcome, queue->device);
}

/* A fault may show up in another request than its cause, so each is replayed by itself. */
static void replay(struct device_queue *queue, struct job *job, const char *how, bool was_alone) {
    job->lost_workers += was_alone;
    job->hangs += was_alone && queue->has_hung;
    if (job->lost_workers < MAX_LOST_WORKERS && job->hangs < MAX_HANGS) {
        log_limited(REQUEST_FORMAT " lost its worker", REQUEST_OF(job));
        job->runs_alone = true;
        waiting_add(job, true);
        return;
    }
    struct error error;
    fail(&error, GPUD_FAILED, "%u workers of %s died on this request; the last %s",
         job->lost_workers, queue->device->name, how);
    packs_blame(job->question, &error);
    if (job->kind == DEVICE_GPU)
        waiting_fall_back(job, GPUD_REASON_GPU_FAILED, &error, queue->device);
    else
        job_finish_with(job, outcome_of(&error), queue->device);
}

void results_recover(struct device_queue *queue, const char *how, bool is_dead) {
    bool was_alone = queue->job_count == 1;
    for (struct job *job; (job = device_queue_take_last(queue));) {
        dispatcher_settle(&dispatchers[job->kind], job, was_alone ? LOSS_NS : 0);
        if (is_dead)
            replay(queue, job, how, was_alone);
        else
            abandon(queue, job, how);
    }
}
