#include "daemon/scheduler/results.h"

#include "daemon/common/log.h"
#include "daemon/fleet/packs.h"
#include "daemon/scheduler/cpu_dispatch.h"
#include "daemon/scheduler/memory.h"
#include "daemon/scheduler/stats.h"
#include "daemon/scheduler/waiting.h"
#include "daemon/scheduler/watchdog.h"
#include "proto/convert.h"

/* A request is taken for the cause once this many workers have died or hung with it alone. On a
 * busy CPU it may never be alone, and then it takes more. */
enum { MAX_LOST_WORKERS = 4, MAX_HANGS = 2, MAX_SHARED_LOSSES = 16 };

/* The device time that a connection is charged for a lost worker, beyond its job's own, so that the
 * others go first on its replacement. */
enum { LOSS_NS = 100000000 };

/* Time in a lane also counts in the CPU's own queue, which all new work passes through. It is
 * capped there, so that one long request does not keep its user's short ones waiting for as long.
 */
static void settle(struct job *job, uint64_t time) {
    enum { MOST_DEBT_NS = 100000000 };
    dispatcher_settle(dispatcher_of(job), job, time);
    if (job->lane != MAIN_LANE)
        fair_queue_add_debt(&dispatchers[DEVICE_CPU].waiting, &job->user->accounts[DEVICE_CPU],
                            time < MOST_DEBT_NS ? time : MOST_DEBT_NS);
}

static gpud_reason reason_for(gpud_status failure) {
    if (failure == GPUD_UNAVAILABLE)
        return GPUD_REASON_NO_KERNEL;
    bool is_too_big =
        failure == GPUD_NO_MEMORY || failure == GPUD_TOO_LARGE || failure == GPUD_BUSY;
    return is_too_big ? GPUD_REASON_LIMIT : GPUD_REASON_GPU_FAILED;
}

/* A new job's lane is not known, so the CPU's own queue learns only that it may fill a batch. */
static void remember_time(const struct job *job, uint64_t time) {
    struct account *account = &job->flow->accounts[job_fair_queue(job)];
    account->recent_cost = job->cost;
    account->recent_time = time;
    if (job->lane != MAIN_LANE)
        job->flow->accounts[DEVICE_CPU].recent_time =
            time < BATCH_NANOSECONDS ? time : BATCH_NANOSECONDS;
}

/* The CPU's worker says GPUD_BUSY if other jobs hold the memory, or if a job outstays the main
 * thread. If it says so to a job that has the lanes to itself, clients' regions hold the memory,
 * and the client waits instead. */
static bool try_again(const struct device_queue *queue, struct job *job) {
    if (job->memory_refusals++ == REFUSALS_BEFORE_RUNNING_ALONE)
        return false;
    job->refused_after = queue->lane_answers;
    job->is_suspect = false;
    if (job->lane == MAIN_LANE) {
        uint32_t lane = lane_for_cost((double)job->cost);
        job->lane = lane > FIRST_LANE ? lane : FIRST_LANE;
    }
    waiting_add(job, true);
    return true;
}

static void take_cpu_outcome(struct device_queue *queue, struct job *job,
                             const Gpud__Outcome *outcome) {
    if (outcome->status == GPUD_BUSY && try_again(queue, job))
        return;
    if (outcome->status == GPUD_BUSY || outcome->status == GPUD_TOO_LARGE)
        memory_refusal_count++;
    queue->lane_answers += job->lane != MAIN_LANE;
    if (job->lane != MAIN_LANE && job->flow && outcome->status == GPUD_OK)
        job->flow->kills_workers = false;
    job_finish_with(job, *outcome, queue->device);
}

static void on_answer(struct device_queue *queue, struct job *job, envelope *answer) {
    /* The other questions are not timed by the worker, but have it to themselves. */
    uint64_t time =
        job_is_run(job) ? job->copy_time + job->compute_time : uv_hrtime() - job->started_at;
    settle(job, time);
    if (!job_is_run(job) || answer->body_case != GPUD__ENVELOPE__BODY_OUTCOME) {
        if (answer->body_case == GPUD__ENVELOPE__BODY_SCHEMA)
            stats_learn_op(answer->schema->name);
        job_finish(job, answer);
        return;
    }
    if (job->flow)
        remember_time(job, time);
    struct error error;
    gpud_status status = outcome_read(answer->outcome, &error);
    if (job->is_cancelled && status != GPUD_OK)
        job_fail_cancelled(job, queue->device);
    else if (job->kind == DEVICE_CPU)
        take_cpu_outcome(queue, job, answer->outcome);
    else if (status == GPUD_OK || status == GPUD_INVALID)
        job_finish_with(job, *answer->outcome, queue->device);
    else
        waiting_fall_back(job, reason_for(status), &error, queue->device);
}

static void on_hand_back(struct job *job, uint32_t lane) {
    settle(job, 0);
    bool keeps_its_queue = job->lane == lane;
    job->lane = lane;
    waiting_add(job, keeps_its_queue);
}

static void on_start_in_lane(struct job *job, uint32_t lane) {
    if (job->lane == lane)
        return;
    settle(job, 0);
    job->lane = lane;
    if (job->flow)
        dispatcher_adopt(dispatcher_of(job), job);
}

const struct device_queue_events result_handlers = {on_answer, on_hand_back, on_start_in_lane};

/* Only the client can give the job fresh memory to write to. */
static void abandon(struct device_queue *queue, struct job *job, const char *how) {
    struct error error;
    fail(&error, GPUD_FAILED, "the worker of %s %s, and could not be ended", queue->device->name,
         how);
    Gpud__Outcome outcome = outcome_of(&error);
    outcome.abandoned = true;
    job_finish_with(job, outcome, queue->device);
}

/* How a job had to do with the loss of its worker. */
enum part { BYSTANDER, ONE_OF_SEVERAL, ONLY_CANDIDATE };

/* A fault may show up in another request than its cause, so each is replayed as a suspect. */
static void replay(struct device_queue *queue, struct job *job, const char *how, enum part part) {
    job->lost_workers += part == ONLY_CANDIDATE;
    job->hangs += part == ONLY_CANDIDATE && queue->kill != NOT_KILLED;
    job->shared_losses += part == ONE_OF_SEVERAL && job->is_suspect;
    if (job->lost_workers < MAX_LOST_WORKERS && job->hangs < MAX_HANGS &&
        job->shared_losses < MAX_SHARED_LOSSES) {
        log_limited(REQUEST_FORMAT " lost its worker", REQUEST_OF(job));
        job->is_suspect = true;
        waiting_add(job, true);
        return;
    }
    struct error error;
    fail(&error, GPUD_FAILED, "%u workers of %s died on this request; the last %s",
         job->lost_workers + job->shared_losses, queue->device->name, how);
    packs_blame(job->question, &error);
    if (job->flow && job->kind == DEVICE_CPU)
        job->flow->kills_workers = true;
    if (job->kind == DEVICE_GPU)
        waiting_fall_back(job, GPUD_REASON_GPU_FAILED, &error, queue->device);
    else
        job_finish_with(job, outcome_of(&error), queue->device);
}

/* On a GPU, a job that runs alone has no cancelled job beside it to be killed for. */
static void replay_bystander(struct job *job) {
    if (++job->interruptions >= MAX_INTERRUPTIONS && job->kind == DEVICE_GPU)
        job->is_suspect = true;
    waiting_add(job, true);
}

/* Work on the CPU's main thread is always coming and going, so it does not clear a suspect that is
 * the only job in a lane. */
static enum part part_of(const struct device_queue *queue, const struct job *job, bool was_in_lane,
                         size_t in_batches, size_t in_lanes) {
    switch (queue->kill) {
    case KILLED_TO_CANCEL:
        return BYSTANDER;
    case KILLED_FOR_LANE:
        return job == queue->hung_job ? ONLY_CANDIDATE : BYSTANDER;
    case KILLED_FOR_BATCH:
        return was_in_lane ? BYSTANDER : in_batches == 1 ? ONLY_CANDIDATE : ONE_OF_SEVERAL;
    default:
        return in_batches + in_lanes == 1 || (was_in_lane && job->is_suspect && in_lanes == 1)
                   ? ONLY_CANDIDATE
                   : ONE_OF_SEVERAL;
    }
}

/* The batches' jobs are taken first. */
void results_recover(struct device_queue *queue, const char *how, bool is_dead) {
    size_t in_batches = queue->job_count, in_lanes = queue->lane_job_count, taken = 0;
    for (struct job *job; (job = device_queue_take_last(queue));) {
        enum part part = part_of(queue, job, taken++ >= in_batches, in_batches, in_lanes);
        bool is_cause = part == ONLY_CANDIDATE || (job->is_cancelled && queue->kill != NOT_KILLED);
        settle(job, is_cause ? uv_hrtime() - job->started_at + LOSS_NS : 0);
        if (!is_dead)
            abandon(queue, job, how);
        else if (job->is_cancelled)
            job_fail_cancelled(job, queue->device);
        else if (part == BYSTANDER)
            replay_bystander(job);
        else
            replay(queue, job, how, part);
    }
}
