#include "daemon/scheduler/scheduler.h"

#include <stdio.h>

#include "daemon/common/options.h"
#include "daemon/scheduler/cpu_dispatch.h"
#include "daemon/scheduler/results.h"
#include "daemon/scheduler/waiting.h"

static struct device_queue queues[MAX_DEVICES];
static size_t queue_count;
static uv_loop_t *loop;
static const struct scheduler_events *events;
static uv_timer_t pause_timer;
static bool is_running;
static enum { IN_SERVICE, FINISHING, RELEASED } gpus;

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

static void end_pause(uv_timer_t *unused) {
    (void)unused;
    needs_dispatch = true;
}

static void dispatch_again_after(uint64_t pause) {
    uint64_t ms = 1 + pause / 1000000;
    if (pause &&
        (!uv_is_active((uv_handle_t *)&pause_timer) || ms < uv_timer_get_due_in(&pause_timer)))
        uv_timer_start(&pause_timer, end_pause, ms, 0);
}

/* One at a time, and only while work is left waiting. */
static void wake_a_gpu(void) {
    struct device *sleeper = NULL;
    for (size_t slot = queue_count - 1; slot >= FIRST_GPU_SLOT; slot--) {
        struct device *device = queues[slot].device;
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
    if (dispatcher->waiting.length == 0)
        return;
    if (scheduler_gpu_state(&error) == DEVICE_UNAVAILABLE) {
        for (struct job *job; (job = dispatcher_take(dispatcher));)
            waiting_fall_back(job, GPUD_REASON_NO_GPU, &error, NULL);
        return;
    }
    dispatch_again_after(dispatcher_run(dispatcher));
    if (dispatcher->waiting.length)
        wake_a_gpu();
}

gpud_status scheduler_check_cpu(struct error *error) {
    const struct device *cpu = fleet_device(CPU_SLOT);
    if (cpu->state != DEVICE_UNAVAILABLE)
        return GPUD_OK;
    return fail(error, GPUD_UNAVAILABLE, "the daemon has no CPU worker: %s", cpu->cause);
}

static void dispatch_to_cpu(void) {
    struct error error;
    if (scheduler_check_cpu(&error)) {
        for (struct job *job; (job = waiting_take_for_cpu());)
            job_fail(job, &error);
    } else if (waiting_count(DEVICE_CPU)) {
        dispatch_again_after(cpu_dispatch(&queues[CPU_SLOT]));
    }
}

static void release_gpus_if_finished(void) {
    for (size_t slot = FIRST_GPU_SLOT; slot < queue_count; slot++) {
        if (queues[slot].job_count)
            return;
    }
    gpus = RELEASED;
    fleet_drain();
    events->change();
}

void scheduler_dispatch(void) {
    while (needs_dispatch && is_running) {
        needs_dispatch = false;
        if (gpus == FINISHING)
            release_gpus_if_finished();
        dispatch_to_gpus();
        dispatch_to_cpu();
    }
}

void flow_open(struct flow *flow, uint64_t number, struct user *user) {
    *flow = (struct flow){number, user};
    list_init(&flow->jobs);
    for (size_t i = 0; i < FAIR_QUEUES; i++)
        account_init(&flow->accounts[i], &user->accounts[i]);
}

void scheduler_submit(struct flow *flow, struct job *job) {
    job_open(flow, job);
    /* The other questions are quick, and a client cannot even build its request without them. */
    job->kind = job_is_run(job) ? DEVICE_GPU : DEVICE_CPU;
    waiting_add(job, !job_is_run(job));
}

void scheduler_refuse(struct flow *flow, struct job *job, Gpud__Outcome outcome) {
    job_open(flow, job);
    job_finish_with(job, outcome, NULL);
}

static void cancel(struct job *job) {
    if (job->is_cancelled)
        return;
    job->is_cancelled = true;
    job->cancelled_at = uv_hrtime();
    if (job->queue) {
        device_queue_cancel(job->queue, job);
        return;
    }
    waiting_remove(job);
    job_fail_cancelled(job, NULL);
}

static bool cancel_by_id(struct flow *flow, uint64_t id, bool is_by_administrator) {
    LIST_FOR_EACH (link, &flow->jobs) {
        struct job *job = LIST_ITEM(link, struct job, flow_link);
        if (job->id == id) {
            job->is_cancelled_by_administrator |= is_by_administrator;
            cancel(job);
            return true;
        }
    }
    return false;
}

void scheduler_cancel(struct flow *flow, uint64_t id) {
    cancel_by_id(flow, id, false);
}

bool scheduler_cancel_for_administrator(struct flow *flow, uint64_t id) {
    return cancel_by_id(flow, id, true);
}

void flow_close(struct flow *flow) {
    for (struct list *link; (link = list_pop(&flow->jobs));) {
        struct job *job = LIST_ITEM(link, struct job, flow_link);
        if (job->queue)
            job->flow = NULL;
        cancel(job);
    }
}

static void on_message(struct device *device, envelope *message) {
    needs_dispatch = true;
    device_queue_receive(&queues[device->slot], message);
}

static void on_loss(struct device *device, const char *how, bool is_dead) {
    needs_dispatch = true;
    results_recover(&queues[device->slot], how, is_dead);
}

static void open_new_queues(void) {
    for (; queue_count < fleet_size(); queue_count++)
        device_queue_open(&queues[queue_count], loop, fleet_device(queue_count), &result_handlers);
    dispatchers[DEVICE_GPU].queue_count = queue_count - FIRST_GPU_SLOT;
}

static void on_change(struct device *device) {
    if (!is_running)
        return;
    needs_dispatch = true;
    open_new_queues();
    device_queue_note_state(&queues[device->slot]);
    events->change();
}

void scheduler_set_drained(bool is_drained) {
    if (is_drained == (gpus != IN_SERVICE))
        return;
    bool was_released = gpus == RELEASED;
    gpus = is_drained ? FINISHING : IN_SERVICE;
    needs_dispatch = true;
    if (was_released)
        fleet_resume();
    events->change();
}

bool scheduler_is_drained(void) {
    return gpus != IN_SERVICE;
}

bool scheduler_has_released_gpus(void) {
    return gpus == RELEASED;
}

gpud_status scheduler_start(uv_loop_t *event_loop, const struct scheduler_events *scheduler_events,
                            struct error *error) {
    static const struct device_events device_events = {on_message, on_loss, on_change};
    loop = event_loop;
    events = scheduler_events;
    jobs_start(events->idle);
    uv_timer_init(loop, &pause_timer);
    uv_unref((uv_handle_t *)&pause_timer);
    for (size_t i = 0; i < FAIR_QUEUES; i++) {
        struct device_queue *first = &queues[i == DEVICE_GPU ? FIRST_GPU_SLOT : CPU_SLOT];
        dispatchers[i] = (struct dispatcher){.queues = first, 1, job_fail};
        if (!fair_queue_init(&dispatchers[i].waiting, options.max_connections + EXTRA_USERS))
            return fail_no_memory(error);
    }
    fleet_start(loop, &device_events);
    open_new_queues();
    is_running = true;
    events->change();
    return GPUD_OK;
}

void scheduler_stop(void) {
    is_running = false;
    for (size_t slot = 0; slot < queue_count; slot++)
        device_queue_close(&queues[slot]);
    fleet_stop();
}

void scheduler_release(void) {
    for (size_t slot = 0; slot < queue_count; slot++) {
        for (struct job *job; (job = device_queue_take_last(&queues[slot]));)
            job_fail_cancelled(job, NULL);
    }
    for (size_t i = 0; i < FAIR_QUEUES; i++)
        fair_queue_release(&dispatchers[i].waiting);
}

bool scheduler_is_idle(void) {
    return jobs_open_count() == 0;
}

size_t scheduler_queued(enum device_kind kind) {
    return waiting_count(kind);
}

size_t scheduler_running(size_t slot) {
    return device_queue_length(&queues[slot]);
}

void scheduler_visit_running(void (*visit)(const struct job *job, void *context), void *context) {
    for (struct device_queue *queue = queues; queue < queues + queue_count; queue++) {
        LIST_FOR_EACH (link, &queue->lane_jobs)
            visit(LIST_ITEM(link, struct job, link), context);
        LIST_FOR_EACH (link, &queue->jobs)
            visit(LIST_ITEM(link, struct job, link), context);
    }
}
