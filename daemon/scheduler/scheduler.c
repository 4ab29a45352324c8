#include "scheduler/scheduler.h"

#include <stdlib.h>
#include <string.h>

#include "proto/convert.h"

/* A request that takes this many workers with it is the likely cause. */
enum { MAX_LOST_WORKERS = 4 };

static struct lane lanes[DEVICE_KINDS];
static struct lane *const cpu = &lanes[DEVICE_CPU], *const gpu = &lanes[DEVICE_GPU];
static const struct scheduler_events *events;
static size_t job_count;

const struct lane *scheduler_lane(enum device_kind kind) {
    return &lanes[kind];
}

bool scheduler_is_idle(void) {
    return job_count == 0;
}

static bool is_run(const struct job *job) {
    return job->question->body_case == GPUD__ENVELOPE__BODY_RUN;
}

static void finish(struct job *job, envelope *answer) {
    char *why = job->why;
    job->finish(job, answer);
    free(why);
    if (--job_count == 0)
        events->idle();
}

/* `lane` is the one that had the job, if any. */
static void finish_with(struct job *job, Gpud__Outcome outcome, const struct lane *lane) {
    if (lane) {
        outcome.device = lane == gpu ? GPUD_DEVICE_GPU : GPUD_DEVICE_DAEMON_CPU;
        outcome.device_name = (char *)lane->device->name;
    }
    outcome.reason = job->reason;
    if (job->why)
        outcome.why = job->why;
    finish(job, &ENVELOPE(0, OUTCOME, outcome, &outcome));
}

static void fail_job(struct job *job, const struct error *error) {
    finish_with(job, outcome_of(error), NULL);
}

static void enqueue(struct lane *lane, struct job *job, bool is_urgent) {
    list_insert_before(is_urgent ? lane->queue.next : &lane->queue, &job->link);
    lane->queued++;
}

static struct job *dequeue(struct lane *lane) {
    struct list *link = list_pop(&lane->queue);
    lane->queued -= link != NULL;
    return link ? LIST_ITEM(link, struct job, link) : NULL;
}

/* Moves a Run to the CPU's queue, or fails it if only the GPU will do. */
static void leave_gpu(struct job *job, gpud_reason reason, const struct error *error) {
    job->reason = reason;
    job->why = strdup(error->message);
    job->lost_workers = 0;
    if (job->question->run->place == GPUD_ON_GPU)
        fail_job(job, error);
    else
        enqueue(cpu, job, false);
}

static void turn_away(struct lane *lane, struct job *job) {
    struct error error;
    if (lane == gpu) {
        fail(&error, GPUD_UNAVAILABLE, NO_GPU_FORMAT, lane->device->cause);
        leave_gpu(job, GPUD_REASON_NO_GPU, &error);
    } else {
        fail(&error, GPUD_UNAVAILABLE, "the daemon has no CPU worker: %s", lane->device->cause);
        fail_job(job, &error);
    }
}

static void send_to_worker(struct lane *lane, struct job *job) {
    struct error error;
    gpud_status status = GPUD_OK;
    for (size_t i = 0; !status && i < job->region_count; i++)
        status = region_share(job->regions[i], lane->device, &error);
    struct peer *worker = &lane->device->worker->peer;
    Gpud__Empty empty = GPUD__EMPTY__INIT;
    if (status || peer_send(worker, job->question, -1, &error) ||
        peer_send(worker, &ENVELOPE(0, BATCH_END, batch_end, &empty), -1, &error))
        fail_job(job, &error);
    else
        lane->running = job;
}

/* The GPU first, because what it turns away goes to the CPU. A starting device holds its queue. */
static void dispatch(void) {
    for (int kind = DEVICE_KINDS - 1; kind >= 0; kind--) {
        struct lane *lane = &lanes[kind];
        struct job *job;
        while (!lane->running && !lane->device->is_closed &&
               lane->device->state != DEVICE_STARTING && (job = dequeue(lane))) {
            if (lane->device->state == DEVICE_READY)
                send_to_worker(lane, job);
            else
                turn_away(lane, job);
        }
    }
}

void scheduler_submit(struct job *job) {
    job_count++;
    /* The other questions are quick, and a client cannot even build its request without them. */
    enqueue(is_run(job) ? gpu : cpu, job, !is_run(job));
    dispatch();
}

static const struct error cancelled = {GPUD_CANCELLED, "the request was cancelled"};

void scheduler_cancel(struct job *job) {
    job->is_cancelled = true;
    if (job == cpu->running || job == gpu->running)
        return;
    list_remove(&job->link);
    (is_run(job) && !job->reason ? gpu : cpu)->queued--;
    fail_job(job, &cancelled);
}

static void take_outcome(struct lane *lane, struct job *job, const Gpud__Outcome *outcome) {
    struct error error;
    gpud_status status = outcome_read(outcome, &error);
    lane->completed += status == GPUD_OK;
    if (lane == cpu || status == GPUD_OK || status == GPUD_INVALID || job->is_cancelled)
        finish_with(job, *outcome, lane);
    else
        leave_gpu(job, status == GPUD_UNAVAILABLE ? GPUD_REASON_NO_KERNEL : GPUD_REASON_GPU_FAILED,
                  &error);
}

static void on_answer(struct device *device, envelope *answer) {
    struct lane *lane = &lanes[device->kind];
    if (answer->id == 0) {
        if (answer->body_case == GPUD__ENVELOPE__BODY_USAGE) {
            lane->plan_hits += answer->usage->plan_hits;
            lane->plan_misses += answer->usage->plan_misses;
            lane->plan_bytes = answer->usage->plan_bytes;
        }
        envelope_free(answer);
        return;
    }
    struct job *job = lane->running;
    lane->running = NULL;
    if (job && is_run(job) && answer->body_case == GPUD__ENVELOPE__BODY_OUTCOME)
        take_outcome(lane, job, answer->outcome);
    else if (job)
        finish(job, answer);
    envelope_free(answer);
    dispatch();
}

/* The worker is confirmed dead, so its replacement can write to the same memory. */
static void on_loss(struct device *device, const char *how, bool is_dead) {
    (void)is_dead;
    struct lane *lane = &lanes[device->kind];
    struct job *job = lane->running;
    lane->running = NULL;
    if (!job)
        return;
    if (job->is_cancelled) {
        fail_job(job, &cancelled);
        return;
    }
    if (++job->lost_workers < MAX_LOST_WORKERS) {
        enqueue(lane, job, true);
        return;
    }
    struct error error;
    fail(&error, GPUD_FAILED, "%d workers of %s died on this request; the last %s",
         MAX_LOST_WORKERS, device->name, how);
    if (lane == gpu)
        leave_gpu(job, GPUD_REASON_GPU_FAILED, &error);
    else
        fail_job(job, &error);
}

static void on_change(struct device *device) {
    if (device == gpu->device)
        events->gpu_change();
    dispatch();
}

void scheduler_start(uv_loop_t *loop, const struct scheduler_events *scheduler_events) {
    static const struct device_events device_events = {on_answer, on_loss, on_change};
    events = scheduler_events;
    for (int kind = 0; kind < DEVICE_KINDS; kind++) {
        list_init(&lanes[kind].queue);
        lanes[kind].device = fleet_device(kind);
    }
    fleet_start(loop, &device_events);
}

void scheduler_stop(void) {
    fleet_stop();
}

void scheduler_release(void) {
    for (int kind = 0; kind < DEVICE_KINDS; kind++) {
        if (lanes[kind].running)
            fail_job(lanes[kind].running, &cancelled);
        lanes[kind].running = NULL;
    }
}
