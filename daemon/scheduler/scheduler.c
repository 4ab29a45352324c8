#include "daemon/scheduler/scheduler.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/common/log.h"
#include "daemon/common/options.h"
#include "daemon/scheduler/dispatch.h"
#include "daemon/scheduler/packs.h"
#include "daemon/scheduler/tally.h"
#include "proto/convert.h"

/* A request that is alone on a device when so many of its workers die or hang is the cause. */
enum { MAX_LOST_WORKERS = 4, MAX_HANGS = 2 };

/* What a lost worker is charged at, so that others go first on its replacement. */
enum { LOSS_NS = 100000000 };

#define REQUEST_FORMAT "request %" PRIu64 ".%" PRIu64 " (%.64s)"
#define REQUEST_OF(job) (job)->flow_number, (job)->id, name_of(job)

static struct lane lanes[MAX_DEVICES];
static size_t lane_count;
static struct dispatcher dispatchers[DEVICE_KINDS];
static uv_loop_t *loop;
static const struct scheduler_events *events;
static size_t job_count;
static bool has_news, is_running;
static enum { IN_SERVICE, FINISHING, GIVEN_BACK } gpus;

static const struct error cancelled = {GPUD_CANCELLED, "the request was cancelled"};

static const char *name_of(const struct job *job) {
    return job_is_run(job) ? run_name(job->question->run) : "a question about operators";
}

static void finish(struct job *job, envelope *answer) {
    char *why = job->why;
    list_remove(&job->flow_link);
    job->finish(job, answer);
    free(why);
    if (--job_count == 0)
        events->idle();
}

/* What a client brings on itself is logged only on demand. */
static void log_outcome(const struct job *job, const Gpud__Outcome *outcome, uint64_t now) {
    if (outcome->status == GPUD_FAILED || outcome->status == GPUD_NO_MEMORY)
        log_limited(REQUEST_FORMAT " failed: %s", REQUEST_OF(job), outcome->message);
    else if (options.is_verbose && outcome->status)
        log_line(REQUEST_FORMAT " did not run: %s", REQUEST_OF(job), outcome->message);
    else if (options.is_verbose)
        log_line(REQUEST_FORMAT " ran on %s in %.3f ms", REQUEST_OF(job), outcome->device_name,
                 (double)(now - job->submitted_at) / 1e6);
}

/* `lane` is the one that had the job, if any. */
static void finish_with(struct job *job, Gpud__Outcome outcome, const struct lane *lane) {
    if (lane) {
        outcome.device = job->kind == DEVICE_GPU ? GPUD_DEVICE_GPU : GPUD_DEVICE_DAEMON_CPU;
        outcome.device_name = lane->device->name;
    }
    outcome.reason = job->reason;
    if (job->why)
        outcome.why = job->why;
    uint64_t now = uv_hrtime();
    log_outcome(job, &outcome, now);
    if (job_is_run(job))
        tally_run(job, lane ? lane->device->slot : NO_DEVICE, outcome.status, now);
    if (job->flow)
        job->flow->completed += outcome.status == GPUD_OK;
    finish(job, &ENVELOPE(0, OUTCOME, outcome, &outcome));
}

static void fail_job(struct job *job, const struct error *error) {
    finish_with(job, outcome_of(error), NULL);
}

static void enqueue(struct job *job, bool at_front) {
    has_news = true;
    if (job->is_cancelled)
        fail_job(job, &cancelled);
    else
        dispatcher_add(&dispatchers[job->kind], job, at_front);
}

/* Moves a Run to the CPU's queue, or fails it if only a GPU will do. `lane` may be NULL. */
static void leave_gpus(struct job *job, gpud_reason reason, const struct error *error,
                       const struct lane *lane) {
    job->reason = reason;
    job->why = strdup(error->message);
    if (job->question->run->place == GPUD_ON_GPU ||
        (reason == GPUD_REASON_NO_GPU && options.requires_gpu)) {
        finish_with(job, outcome_of(error), lane);
        return;
    }
    if (reason == GPUD_REASON_GPU_FAILED || reason == GPUD_REASON_LIMIT)
        log_limited(REQUEST_FORMAT " moves to the CPU: %s", REQUEST_OF(job), error->message);
    job->kind = DEVICE_CPU;
    job->lost_workers = job->hangs = 0;
    enqueue(job, false);
}

enum device_state scheduler_gpu_state(struct error *error) {
    const struct device *best = fleet_best_gpu();
    if (gpus == IN_SERVICE && (best->state == DEVICE_READY || best->state == DEVICE_ASLEEP))
        return DEVICE_READY;
    if (gpus == IN_SERVICE && best->state == DEVICE_STARTING)
        return DEVICE_STARTING;
    error->status = GPUD_UNAVAILABLE;
    snprintf(error->message, sizeof error->message, "the daemon has no GPU: %.488s",
             gpus == IN_SERVICE ? best->cause : "it is drained; `gpudctl resume` ends that");
    return DEVICE_UNAVAILABLE;
}

/* One at a time, and only while work is left waiting. */
static void wake_a_gpu(void) {
    struct device *sleeper = NULL;
    for (size_t slot = lane_count - 1; slot >= FIRST_GPU_SLOT; slot--) {
        struct device *device = lanes[slot].device;
        if (device->state == DEVICE_STARTING)
            return;
        if (device->state == DEVICE_ASLEEP)
            sleeper = device;
    }
    if (sleeper)
        device_wake(sleeper);
}

static void dispatch_to_gpus(void) {
    struct dispatcher *dispatcher = &dispatchers[DEVICE_GPU];
    struct error error;
    if (dispatcher->queue.length == 0)
        return;
    if (scheduler_gpu_state(&error) == DEVICE_UNAVAILABLE) {
        for (struct job *job; (job = dispatcher_take(dispatcher));)
            leave_gpus(job, GPUD_REASON_NO_GPU, &error, NULL);
        return;
    }
    dispatcher_run(dispatcher);
    if (dispatcher->queue.length)
        wake_a_gpu();
}

gpud_status scheduler_check_cpu(struct error *error) {
    const struct device *cpu = fleet_device(CPU_SLOT);
    if (cpu->state != DEVICE_UNAVAILABLE)
        return GPUD_OK;
    return fail(error, GPUD_UNAVAILABLE, "the daemon has no CPU worker: %s", cpu->cause);
}

static void dispatch_to_cpu(void) {
    struct dispatcher *dispatcher = &dispatchers[DEVICE_CPU];
    struct error error;
    if (scheduler_check_cpu(&error)) {
        for (struct job *job; (job = dispatcher_take(dispatcher));)
            fail_job(job, &error);
    } else if (dispatcher->queue.length) {
        dispatcher_run(dispatcher);
    }
}

static void give_back_gpus_if_finished(void) {
    for (size_t slot = FIRST_GPU_SLOT; slot < lane_count; slot++) {
        if (lanes[slot].job_count)
            return;
    }
    gpus = GIVEN_BACK;
    fleet_drain();
    events->change();
}

void scheduler_dispatch(void) {
    while (has_news && is_running) {
        has_news = false;
        if (gpus == FINISHING)
            give_back_gpus_if_finished();
        dispatch_to_gpus();
        dispatch_to_cpu();
    }
}

void flow_open(struct flow *flow, uint64_t number) {
    *flow = (struct flow){number};
    list_init(&flow->jobs);
    for (int kind = 0; kind < DEVICE_KINDS; kind++)
        list_init(&flow->shares[kind].waiting);
}

static void adopt(struct flow *flow, struct job *job) {
    job_count++;
    job->flow = flow;
    job->flow_number = flow->number;
    job->submitted_at = uv_hrtime();
    list_append(&flow->jobs, &job->flow_link);
}

void scheduler_submit(struct flow *flow, struct job *job) {
    adopt(flow, job);
    /* The other questions are quick, and a client cannot even build its request without them. */
    job->kind = job_is_run(job) ? DEVICE_GPU : DEVICE_CPU;
    job->runs_alone = !job_is_run(job);
    enqueue(job, !job_is_run(job));
}

void scheduler_refuse(struct flow *flow, struct job *job, Gpud__Outcome outcome) {
    adopt(flow, job);
    finish_with(job, outcome, NULL);
}

static void cancel(struct job *job) {
    job->is_cancelled = true;
    if (job->is_running)
        return;
    dispatcher_remove(&dispatchers[job->kind], job);
    fail_job(job, &cancelled);
}

void scheduler_cancel(struct flow *flow, uint64_t id) {
    LIST_FOR_EACH (link, &flow->jobs) {
        struct job *job = LIST_ITEM(link, struct job, flow_link);
        if (job->id == id) {
            cancel(job);
            return;
        }
    }
}

void flow_close(struct flow *flow) {
    for (struct list *link; (link = list_pop(&flow->jobs));) {
        struct job *job = LIST_ITEM(link, struct job, flow_link);
        if (job->is_running)
            job->flow = NULL;
        cancel(job);
    }
}

static gpud_reason reason_for(gpud_status failure) {
    if (failure == GPUD_UNAVAILABLE)
        return GPUD_REASON_NO_KERNEL;
    bool is_too_big = failure == GPUD_NO_MEMORY || failure == GPUD_TOO_LARGE;
    return is_too_big ? GPUD_REASON_LIMIT : GPUD_REASON_GPU_FAILED;
}

static void on_answer(struct lane *lane, struct job *job, envelope *answer) {
    /* The other questions are not timed by the worker, but have it to themselves. */
    uint64_t time =
        job_is_run(job) ? job->copy_time + job->compute_time : uv_hrtime() - job->started_at;
    dispatcher_settle(&dispatchers[job->kind], job, time);
    if (!job_is_run(job) || answer->body_case != GPUD__ENVELOPE__BODY_OUTCOME) {
        if (answer->body_case == GPUD__ENVELOPE__BODY_SCHEMA)
            tally_learn_op(answer->schema->name);
        finish(job, answer);
        return;
    }
    if (job->flow) {
        job->flow->shares[job->kind].recent_cost = job->cost;
        job->flow->shares[job->kind].recent_time = time;
    }
    struct error error;
    gpud_status status = outcome_read(answer->outcome, &error);
    if (job->kind == DEVICE_CPU || status == GPUD_OK || status == GPUD_INVALID || job->is_cancelled)
        finish_with(job, *answer->outcome, lane);
    else
        leave_gpus(job, reason_for(status), &error, lane);
}

static void on_hand_back(struct job *job) {
    dispatcher_settle(&dispatchers[job->kind], job, 0);
    enqueue(job, true);
}

static void on_message(struct device *device, envelope *message) {
    has_news = true;
    lane_receive(&lanes[device->slot], message);
}

/* Only the client can give the job fresh memory to write to. */
static void abandon(struct lane *lane, struct job *job, const char *how) {
    struct error error;
    fail(&error, GPUD_FAILED, "the worker of %s %s, and could not be ended", lane->device->name,
         how);
    Gpud__Outcome outcome = outcome_of(&error);
    outcome.abandoned = true;
    finish_with(job, outcome, lane);
}

/* A fault may show up in another request than its cause, so each is replayed by itself. */
static void replay(struct lane *lane, struct job *job, const char *how, bool was_alone) {
    job->lost_workers += was_alone;
    job->hangs += was_alone && lane->has_hung;
    if (job->lost_workers < MAX_LOST_WORKERS && job->hangs < MAX_HANGS) {
        log_limited(REQUEST_FORMAT " lost its worker", REQUEST_OF(job));
        job->runs_alone = true;
        enqueue(job, true);
        return;
    }
    struct error error;
    fail(&error, GPUD_FAILED, "%u workers of %s died on this request; the last %s",
         job->lost_workers, lane->device->name, how);
    packs_blame(job->question, &error);
    if (job->kind == DEVICE_GPU)
        leave_gpus(job, GPUD_REASON_GPU_FAILED, &error, lane);
    else
        finish_with(job, outcome_of(&error), lane);
}

static void on_loss(struct device *device, const char *how, bool is_dead) {
    struct lane *lane = &lanes[device->slot];
    bool was_alone = lane->job_count == 1;
    has_news = true;
    for (struct job *job; (job = lane_salvage(lane));) {
        dispatcher_settle(&dispatchers[job->kind], job, was_alone ? LOSS_NS : 0);
        if (is_dead)
            replay(lane, job, how, was_alone);
        else
            abandon(lane, job, how);
    }
}

static void open_new_lanes(void) {
    static const struct lane_events lane_events = {on_answer, on_hand_back};
    for (; lane_count < fleet_size(); lane_count++)
        lane_open(&lanes[lane_count], loop, fleet_device(lane_count), &lane_events);
    dispatchers[DEVICE_GPU].lane_count = lane_count - FIRST_GPU_SLOT;
}

static void on_change(struct device *device) {
    if (!is_running)
        return;
    has_news = true;
    open_new_lanes();
    lane_reset_clock(&lanes[device->slot]);
    events->change();
}

void scheduler_set_drained(bool is_drained) {
    if (is_drained == (gpus != IN_SERVICE))
        return;
    bool was_given_back = gpus == GIVEN_BACK;
    gpus = is_drained ? FINISHING : IN_SERVICE;
    has_news = true;
    if (was_given_back)
        fleet_resume();
    events->change();
}

bool scheduler_is_drained(void) {
    return gpus != IN_SERVICE;
}

bool scheduler_has_given_back(void) {
    return gpus == GIVEN_BACK;
}

gpud_status scheduler_start(uv_loop_t *event_loop, const struct scheduler_events *scheduler_events,
                            struct error *error) {
    static const struct device_events device_events = {on_message, on_loss, on_change};
    loop = event_loop;
    events = scheduler_events;
    for (int kind = 0; kind < DEVICE_KINDS; kind++) {
        struct lane *first = &lanes[kind == DEVICE_GPU ? FIRST_GPU_SLOT : CPU_SLOT];
        dispatchers[kind] = (struct dispatcher){.lanes = first, 1, fail_job};
        if (!fair_queue_init(&dispatchers[kind].queue, options.max_connections))
            return fail_no_memory(error);
    }
    fleet_start(loop, &device_events);
    open_new_lanes();
    is_running = true;
    events->change();
    return GPUD_OK;
}

void scheduler_stop(void) {
    is_running = false;
    for (size_t slot = 0; slot < lane_count; slot++)
        lane_close(&lanes[slot]);
    fleet_stop();
}

void scheduler_release(void) {
    for (size_t slot = 0; slot < lane_count; slot++) {
        for (struct job *job; (job = lane_salvage(&lanes[slot]));)
            fail_job(job, &cancelled);
    }
    for (int kind = 0; kind < DEVICE_KINDS; kind++)
        fair_queue_release(&dispatchers[kind].queue);
}

bool scheduler_is_idle(void) {
    return job_count == 0;
}

size_t scheduler_queued(enum device_kind kind) {
    return dispatchers[kind].queue.length;
}

size_t scheduler_running(size_t slot) {
    return lanes[slot].job_count;
}
