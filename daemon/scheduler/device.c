#include "scheduler/device.h"

#include <string.h>

#include "base/log.h"
#include "cuda/gpu.h"

#define set_text(member, ...) text_format(member, sizeof(member), __VA_ARGS__)

enum {
    FIRST_RETRY_MS = 1000,
    MAX_DOUBLINGS = 6,
    EXIT_MS = 2000,
    MAX_KILLS_WHILE_STARTING = 3,
};

static void start_worker(struct device *device);

const char *device_kind_name(enum device_kind kind) {
    return kind == DEVICE_GPU ? "gpu" : "cpu";
}

const char *device_state_name(enum device_state state) {
    return state == DEVICE_READY ? "ready" : state == DEVICE_STARTING ? "starting" : "unavailable";
}

static void set_state(struct device *device, enum device_state state) {
    device->state = state;
    device->events->change(device);
}

static void on_retry_time(uv_timer_t *timer) {
    start_worker(timer->data);
}

/* A driver may be late at boot. While it is tried again the device stays unavailable, so that no
 * request waits for what will most likely fail again. */
static void retry_later(struct device *device) {
    if (device->kind == DEVICE_GPU && !gpu_coverage)
        return;
    uint32_t doublings =
        device->failed_starts > MAX_DOUBLINGS ? MAX_DOUBLINGS : device->failed_starts - 1;
    uv_timer_start(&device->timer, on_retry_time, (uint64_t)FIRST_RETRY_MS << doublings, 0);
}

static void fail_to_start(struct device *device, const char *cause, const char *fix) {
    uv_timer_stop(&device->timer);
    device->failed_starts++;
    bool is_news = strcmp(device->cause, cause) != 0;
    if (is_news)
        log_line("no %s: %s", device->kind == DEVICE_GPU ? "GPU" : "CPU worker", cause);
    set_text(device->cause, "%s", cause);
    set_text(device->fix, "%s", fix);
    if (device->worker)
        process_kill(device->worker);
    if (is_news || device->state != DEVICE_UNAVAILABLE)
        set_state(device, DEVICE_UNAVAILABLE);
}

/* Blames the driver if the worker had come as far as to load one. */
static void fail_midway(struct device *device, const char *what_happened) {
    char cause[MESSAGE_BYTES];
    if (device->driver[0]) {
        set_text(cause, "the driver %s %s %s", device->driver, what_happened, device->activity);
        fail_to_start(device, cause,
                      "look for Xid lines in `dmesg`, check MPS and LD_PRELOAD, and reinstall the "
                      "driver if its files are damaged");
    } else {
        set_text(cause, "the worker %s %s", what_happened, device->activity);
        fail_to_start(device, cause, "see the log, and check the packs in GPUD_PACK_PATH");
    }
}

static void on_probe_timeout(uv_timer_t *timer) {
    struct device *device = timer->data;
    char what_happened[64];
    set_text(what_happened, "timed out after %g s", device->probe_timeout);
    fail_midway(device, what_happened);
}

static bool is_probing(const struct device *device) {
    return !device->has_served && uv_is_active((const uv_handle_t *)&device->timer);
}

static void become_ready(struct device *device, envelope *message) {
    const Gpud__WorkerNews *news = message->worker_news;
    uv_timer_stop(&device->timer);
    set_text(device->name, "%s", news->name);
    set_text(device->details, "%s", news->details);
    device->cause[0] = device->fix[0] = '\0';
    device->failed_starts = 0;
    device->has_served = true;
    log_line("%s is ready: %s", device->name, device->details);
    for (size_t i = 0; device->kind == DEVICE_CPU && i < news->n_pack_problems; i++)
        log_line("%s", news->pack_problems[i]);
    envelope_free(device->ready_news);
    device->ready_news = message;
    set_state(device, DEVICE_READY);
}

static void on_message(void *owner, envelope *message) {
    struct device *device = owner;
    if (message->body_case != GPUD__ENVELOPE__BODY_WORKER_NEWS) {
        device->events->answer(device, message);
        return;
    }
    const Gpud__WorkerNews *news = message->worker_news;
    if (is_probing(device)) {
        set_text(device->activity, "%s", news->activity);
        set_text(device->driver, "%s", news->driver);
        if (news->kind == GPUD__WORKER_NEWS__KIND__READY) {
            become_ready(device, message);
            return;
        }
        if (news->kind == GPUD__WORKER_NEWS__KIND__FAILED)
            fail_to_start(device, news->cause, news->fix);
    } else if (device->has_served && news->kind == GPUD__WORKER_NEWS__KIND__FAILED) {
        set_text(device->fault, "failed: %s", news->cause);
        process_kill(device->worker);
    }
    envelope_free(message);
}

static void close_timer(struct device *device) {
    uv_close((uv_handle_t *)&device->timer, NULL);
    envelope_free(device->ready_news);
    device->ready_news = NULL;
}

static void replace_worker(struct device *device, const char *how) {
    log_line("the worker of %s %s; starting another", device->name, how);
    device->restarts++;
    device->state = DEVICE_STARTING;
    device->events->loss(device, how);
    set_state(device, DEVICE_STARTING);
    start_worker(device);
}

static void on_worker_exit(void *owner, int status, int signal) {
    struct device *device = owner;
    device->worker = NULL;
    bool was_killed = signal == SIGKILL || signal == SIGTERM;
    char how[64];
    if (signal)
        set_text(how, "%s (%s)", was_killed ? "was stopped" : "crashed", strsignal(signal));
    else
        set_text(how, "exited with status %d", status);

    if (device->is_stopping) {
        close_timer(device);
    } else if (device->has_served) {
        replace_worker(device, device->fault[0] ? device->fault : how);
    } else if (is_probing(device) && was_killed &&
               device->failed_starts < MAX_KILLS_WHILE_STARTING) {
        device->failed_starts++; /* Someone else's doing, which says nothing of the device. */
        start_worker(device);
    } else {
        if (is_probing(device))
            fail_midway(device, how);
        retry_later(device);
    }
}

static void start_worker(struct device *device) {
    static const struct process_events events = {on_message, on_worker_exit};
    device->has_served = false;
    device->driver[0] = device->fault[0] = '\0';
    set_text(device->activity, "as it started");
    struct error error;
    device->worker =
        process_start(device->timer.loop, device_kind_name(device->kind), &events, device, &error);
    if (device->worker) {
        uv_update_time(device->timer.loop);
        uv_timer_start(&device->timer, on_probe_timeout, (uint64_t)(1000 * device->probe_timeout),
                       0);
    } else {
        fail_to_start(device, error.message, "check the limits on processes and open files");
        retry_later(device);
    }
}

void device_start(struct device *device, uv_loop_t *loop, enum device_kind kind,
                  double probe_timeout, const struct device_events *events) {
    *device = (struct device){kind, DEVICE_STARTING, events, .probe_timeout = probe_timeout};
    set_text(device->name, "%s", kind == DEVICE_GPU ? "gpu" : "daemon cpu");
    uv_timer_init(loop, &device->timer);
    device->timer.data = device;
    start_worker(device);
}

static void on_exit_timeout(uv_timer_t *timer) {
    struct device *device = timer->data;
    process_abandon(device->worker);
    device->worker = NULL;
    close_timer(device);
}

void device_stop(struct device *device) {
    device->is_stopping = true;
    if (!device->worker) {
        close_timer(device);
        return;
    }
    process_dismiss(device->worker);
    if (!device->has_served)
        process_kill(device->worker);
    uv_timer_start(&device->timer, on_exit_timeout, EXIT_MS, 0);
}
