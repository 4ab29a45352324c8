#include "daemon/fleet/device.h"

#include <string.h>

#include "daemon/common/log.h"
#include "daemon/common/options.h"
#include "daemon/fleet/packs.h"

#define set_text(member, ...) text_format(member, sizeof(member), __VA_ARGS__)

enum {
    FIRST_RETRY_MS = 500,
    LONGEST_RETRY_MS = 30000,
    FIRST_PAUSE_MS = 25,
    LONGEST_PAUSE_MS = 1000,
    LONGEST_PAUSE_AFTER_KILL_MS = 200,
    UPTIME_THAT_CLEARS_A_LOSS_MS = 1000,
    MAX_RECENT_LOSSES = 8,
    MAX_KILLED_STARTS = 16,
    MAX_STUCK_WORKERS = 3,
};

const char *device_kind_name(enum device_kind kind) {
    return kind == DEVICE_GPU ? "gpu" : "cpu";
}

const char *device_state_name(enum device_state state) {
    static const char *const names[] = {[DEVICE_STARTING] = "starting",
                                        [DEVICE_READY] = "ready",
                                        [DEVICE_UNAVAILABLE] = "unavailable",
                                        [DEVICE_ASLEEP] = "asleep",
                                        [DEVICE_DRAINED] = "drained"};
    return names[state];
}

bool device_is_in_service(const struct device *device) {
    return device->state != DEVICE_UNAVAILABLE && device->state != DEVICE_DRAINED;
}

struct gpu_speed device_speed(const struct device *device) {
    return device_is_in_service(device) ? device->speed : (struct gpu_speed){0};
}

static uint64_t doubled(uint64_t first, uint32_t times, uint64_t most) {
    return times < 32 && first << times < most ? first << times : most;
}

uint64_t device_backoff_ms(uint32_t failures) {
    return doubled(FIRST_RETRY_MS, failures - 1, LONGEST_RETRY_MS);
}

void device_set_state(struct device *device, enum device_state state,
                      const struct diagnosis *diagnosis) {
    const char *cause = diagnosis ? diagnosis->cause : "";
    bool has_changed = device->state != state || strcmp(device->cause, cause) != 0;
    device->state = state;
    device->code = diagnosis ? diagnosis->code : "";
    set_text(device->cause, "%s", cause);
    set_text(device->fix, "%s", diagnosis ? diagnosis->fix : "");
    if (has_changed && state == DEVICE_UNAVAILABLE)
        log_line("%s is unavailable: %s", device->name, cause);
    if (has_changed && !device->is_closed)
        device->events->change(device);
}

static bool worker_is(const struct device *device, unsigned stage) {
    return device->worker && device->stage == stage;
}

void device_fail(struct device *device, const struct failure *failure) {
    device_halt(device);
    device->failed_starts++;
    device->killed_starts = 0;
    device->supervisor->failure(device, failure);
}

static void fail_midway(struct device *device, enum failure_kind kind, const char *what_happened) {
    if (device->pack[0] && packs_leave_out_gpu_code(device->pack, what_happened)) {
        device_halt(device);
        device_launch(device, 0);
        return;
    }
    struct failure failure = device->progress;
    failure.kind = kind;
    set_text(failure.words, "%s %s", what_happened, device->activity);
    device_fail(device, &failure);
}

static void on_probe_timeout(uv_timer_t *timer) {
    char what_happened[64];
    set_text(what_happened, "timed out after %g s", options.probe_timeout);
    fail_midway(timer->data, FAILURE_TIMEOUT, what_happened);
}

/* Clients place their calls by these figures, so a new worker's replace the old ones only if they
 * differ by more than noise. The factor is under 2, so that a link that has lost half of its lanes
 * or a PCIe generation is noticed. */
static void update_figure(uint64_t *figure, uint64_t measured) {
    const double noise = 1.5;
    if (measured &&
        ((double)measured > noise * (double)*figure || noise * (double)measured < (double)*figure))
        *figure = measured;
}

static void become_ready(struct device *device, envelope *message) {
    uv_timer_stop(&device->timer);
    device->stage = WORKER_SERVING;
    device->failed_starts = device->killed_starts = 0;
    device->ready_at = uv_now(device->timer.loop);
    set_text(device->name, "%s", message->worker_status->name);
    set_text(device->details, "%s", message->worker_status->details);
    update_figure(&device->speed.latency_ns, message->worker_status->latency_ns);
    update_figure(&device->speed.link_bytes_per_second,
                  message->worker_status->link_bytes_per_second);
    log_line("%s is ready: %s", device->name, device->details);
    packs_note(message->worker_status);
    device->supervisor->ready(device, message);
    if (device->stage == WORKER_SERVING)
        device_set_state(device, DEVICE_READY, NULL);
}

/* `how` is empty if only the exit status will tell. */
static void lose_worker(struct device *device, const char *how) {
    if (!worker_is(device, WORKER_SERVING))
        return;
    device->stage = WORKER_LOST;
    device->wants_worker = true;
    device->restarts += !device->is_interrupted;
    set_text(device->fault, "%s", how);
    device_set_state(device, DEVICE_STARTING, NULL);
}

void device_kill(struct device *device, const char *how) {
    if (worker_is(device, WORKER_SERVING))
        process_kill(device->worker);
    lose_worker(device, how);
}

void device_interrupt(struct device *device, const char *how) {
    device->is_interrupted = worker_is(device, WORKER_SERVING);
    device_kill(device, how);
}

static void on_disconnect(void *owner) {
    lose_worker(owner, "");
}

static void note_progress(struct device *device, const Gpud__WorkerStatus *update) {
    set_text(device->activity, "%s", update->activity);
    set_text(device->pack, "%s", update->pack);
    device->progress = (struct failure){.step = update->step,
                                        .result = update->result,
                                        .compute_mode = update->compute_mode,
                                        .cuda_version = update->cuda_version,
                                        .needed_version = update->needed_version};
    set_text(device->progress.words, "%s", update->cause);
    if (device->supervisor->update)
        device->supervisor->update(device, update);
}

static void on_message(void *owner, envelope *message) {
    struct device *device = owner;
    if (message->body_case != GPUD__ENVELOPE__BODY_WORKER_STATUS) {
        device->events->answer(device, message);
        return;
    }
    const Gpud__WorkerStatus *update = message->worker_status;
    if (device->stage == WORKER_PROBING)
        note_progress(device, update);
    /* The supervisor may have halted it just now. */
    bool is_probing = device->stage == WORKER_PROBING;
    if (is_probing && update->kind == GPUD__WORKER_STATUS__KIND__READY) {
        become_ready(device, message);
        return;
    }
    if (is_probing && update->kind == GPUD__WORKER_STATUS__KIND__FAILED) {
        device_fail(device, &device->progress);
    } else if (update->kind == GPUD__WORKER_STATUS__KIND__FAILED) {
        char how[MESSAGE_BYTES];
        set_text(how, "failed: %s", update->cause);
        device_kill(device, how);
    }
    envelope_free(message);
}

/* After an isolated loss the next worker starts at once. Repeated losses back off, but never make
 * the device unavailable, since the cause may be one client's request. The backoff is shorter after
 * a kill from outside, which says little about the device. */
static uint64_t pause_after_loss(struct device *device, bool was_killed) {
    uint64_t cleared =
        (uv_now(device->timer.loop) - device->ready_at) / UPTIME_THAT_CLEARS_A_LOSS_MS;
    uint32_t losses =
        cleared < device->recent_losses ? device->recent_losses - (uint32_t)cleared : 0;
    device->recent_losses = losses + (losses < MAX_RECENT_LOSSES);
    uint64_t most = was_killed ? LONGEST_PAUSE_AFTER_KILL_MS : LONGEST_PAUSE_MS;
    return losses ? doubled(FIRST_PAUSE_MS, losses - 1, most) : 0;
}

static void report_loss(struct device *device, const struct ending *ending) {
    bool was_killed = ending->was_killed && !device->fault[0];
    if (!device->fault[0])
        set_text(device->fault, "%s", ending->how);
    log_line("the worker of %s %s%s%s", device->name, device->fault,
             ending->is_dead ? "" : " and cannot be killed",
             device->wants_worker ? "; starting another" : "");
    if (device->wants_worker)
        device_launch(device, device->is_interrupted ? 0 : pause_after_loss(device, was_killed));
    device->is_interrupted = false;
    device->events->loss(device, device->fault, ending->is_dead);
}

static void on_end(void *owner, const struct ending *ending) {
    struct device *device = owner;
    lose_worker(device, "");
    device->worker = NULL;
    device->stuck_workers += !ending->is_dead;
    if (device->is_closed)
        return;
    if (device->stage == WORKER_LOST) {
        report_loss(device, ending);
    } else if (device->stage == WORKER_LEAVING) {
        if (device->wants_worker && !uv_is_active((uv_handle_t *)&device->timer))
            device_launch(device, 0);
    } else if (ending->was_killed && device->killed_starts < MAX_KILLED_STARTS) {
        device_launch(
            device, doubled(FIRST_PAUSE_MS, device->killed_starts++, LONGEST_PAUSE_AFTER_KILL_MS));
    } else {
        fail_midway(device, FAILURE_CRASH, ending->how);
    }
    if (device->state == DEVICE_DRAINED)
        device->events->change(device);
}

static void on_late_death(void *owner) {
    struct device *device = owner;
    device->stuck_workers--;
    if (!device->is_closed)
        device->events->change(device);
}

static void start_worker(uv_timer_t *timer) {
    static const struct process_events events = {on_message, on_disconnect, on_end, on_late_death};
    struct device *device = timer->data;
    if (device->worker)
        return; /* on_end() will try again. A GPU in exclusive mode takes one process only. */
    device->wants_worker = false;
    device->progress = (struct failure){0};
    set_text(device->activity, "as it started");
    device->pack[0] = '\0';
    if (device->stuck_workers >= MAX_STUCK_WORKERS) {
        device_fail(device, &(struct failure){FAILURE_STUCK});
        return;
    }
    struct error error;
    device->worker = device->supervisor->start(device, &events, &error);
    if (!device->worker) {
        struct failure failure = {FAILURE_NO_PROCESS};
        set_text(failure.words, "%s", error.message);
        device_fail(device, &failure);
        return;
    }
    device->stage = WORKER_PROBING;
    uv_update_time(timer->loop);
    uv_timer_start(timer, on_probe_timeout, (uint64_t)(1000 * options.probe_timeout), 0);
}

void device_launch(struct device *device, uint64_t pause_ms) {
    if (device->is_closed)
        return;
    device->wants_worker = true;
    uv_timer_start(&device->timer, start_worker, pause_ms, 0);
}

void device_halt(struct device *device) {
    device->wants_worker = false;
    uv_timer_stop(&device->timer);
    if (!device->worker || device->stage == WORKER_LOST)
        return;
    if (device->stage == WORKER_PROBING)
        process_kill(device->worker);
    process_stop(device->worker);
    device->stage = WORKER_LEAVING;
}

void device_sleep(struct device *device) {
    if (device->state != DEVICE_READY)
        return;
    device_halt(device);
    device_set_state(device, DEVICE_ASLEEP, NULL);
}

void device_wake(struct device *device) {
    if (device->state != DEVICE_ASLEEP)
        return;
    device_launch(device, 0);
    device_set_state(device, DEVICE_STARTING, NULL);
}

void device_init(struct device *device, uv_loop_t *loop, size_t slot,
                 const struct device_supervisor *supervisor, const struct device_events *events) {
    *device = (struct device){.kind = slot ? DEVICE_GPU : DEVICE_CPU,
                              .slot = slot,
                              .index = -1,
                              .code = "",
                              .events = events,
                              .supervisor = supervisor};
    set_text(device->name, "%s", slot ? "gpu" : "daemon cpu");
    uv_timer_init(loop, &device->timer);
    device->timer.data = device;
}

void device_close(struct device *device) {
    if (device->is_closed)
        return;
    device_halt(device);
    device->is_closed = true;
    /* Silently: whoever closes it has no more work to move. */
    if (device->state == DEVICE_READY || device->state == DEVICE_ASLEEP)
        device->state = DEVICE_STARTING;
    uv_close((uv_handle_t *)&device->timer, NULL);
}
