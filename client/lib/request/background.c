#include "client/lib/request/background.h"

#include <errno.h>

#include "base/resource_limit.h"
#include "client/lib/clock.h"
#include "client/lib/connection/connection.h"
#include "client/lib/connection/reactor.h"
#include "client/lib/lock.h"
#include "client/lib/request/progress.h"
#include "client/lib/request/queue.h"
#include "kernels/runtime/threads.h"

/* A scan takes time in proportion to the requests in progress, so timers are merged. */
#define TIMER_SLACK_SECONDS 0.002

static struct list in_progress = LIST_EMPTY_AT(in_progress);
static struct list ready = LIST_EMPTY_AT(ready);
static struct list to_run = LIST_EMPTY_AT(to_run);

static struct threads {
    bool has_io_thread, has_runner;
    struct waiter io;
    pthread_cond_t work_to_run;
    size_t remote_count; /* Asynchronous requests that may be waiting for a daemon. */
    double next_scan;
    uint64_t connection_changes;
} threads = {.next_scan = NEVER};

static bool may_be_remote(const gpud_request *request) {
    return request->is_async && request->client;
}

/* Events for a parked request go to the I/O thread. For an active one they need go nowhere. */
static void set_async_phase(gpud_request *request, enum phase phase) {
    request->phase = phase;
    request->waker.waiter = phase == PHASE_PARKED ? &threads.io : NULL;
    request->waker.ready = &ready;
}

void background_adopt(gpud_request *request) {
    if (request->is_async)
        set_async_phase(request, PHASE_ACTIVE);
    else
        request->phase = PHASE_ACTIVE;
    list_append(&in_progress, &request->started_link);
    threads.remote_count += may_be_remote(request);
}

void background_complete(gpud_request *request) {
    list_remove(&request->started_link);
    list_remove(&request->waker.link);
    threads.remote_count -= may_be_remote(request);
    request->phase = PHASE_DONE;
    request->waker.waiter = NULL;
    if (request->queue)
        queue_push(request);
    completion_announce();
}

static void schedule_scan(double time) {
    if (time < threads.next_scan) {
        threads.next_scan = time;
        waiter_wake(&threads.io);
    }
}

void background_launch(gpud_request *request) {
    set_async_phase(request, PHASE_ACTIVE);
    enum progress progress = request_advance(request);
    if (progress == PROGRESS_DONE) {
        background_complete(request);
        return;
    }
    set_async_phase(request, PHASE_PARKED);
    schedule_scan(request->wake_at);
    if (progress == PROGRESS_RUN_LOCALLY) {
        list_append(&to_run, &request->waker.link);
        pthread_cond_signal(&threads.work_to_run);
    } else if (threads.io.is_idle) {
        waiter_wake(&threads.io);
    }
}

static void scan_timers(double now) {
    pool_trim(now);
    double next = pool_next_trim();
    bool connections_changed = threads.connection_changes != connections_changes();
    threads.connection_changes = connections_changes();
    LIST_FOR_EACH (link, &in_progress) {
        gpud_request *request = LIST_ITEM(link, gpud_request, started_link);
        if (request->phase != PHASE_PARKED)
            continue;
        bool awaits_connection = !request->exchange && list_is_empty(&request->waker.link);
        if (request->wake_at <= now || (awaits_connection && connections_changed))
            waker_wake(&request->waker);
        else
            next = fmin(next, request->wake_at);
    }
    threads.next_scan = fmax(next, now + TIMER_SLACK_SECONDS);
}

static void *run_io(void *unused) {
    (void)unused;
    lock_acquire();
    for (;;) {
        double now = clock_now();
        if (now >= threads.next_scan || threads.connection_changes != connections_changes())
            scan_timers(now);
        for (struct list *link; (link = list_pop(&ready));)
            background_launch(LIST_ITEM(link, gpud_request, waker.link));
        connections_flush();
        quota_drop_closed_regions();
        threads.next_scan = fmin(threads.next_scan, pool_next_trim());
        threads.io.is_idle = threads.remote_count == 0 && !exchanges_are_orphaned();
        if (threads.connection_changes == connections_changes())
            reactor_wait(&threads.io, threads.next_scan);
    }
    return NULL;
}

static void *runner(void *unused) {
    (void)unused;
    lock_acquire();
    for (;;) {
        struct list *link = list_pop(&to_run);
        if (!link) {
            lock_wait(&threads.work_to_run, NEVER);
            continue;
        }
        gpud_request *request = LIST_ITEM(link, gpud_request, waker.link);
        set_async_phase(request, PHASE_ACTIVE);
        lock_release();
        request_run_locally(request);
        lock_acquire();
        background_complete(request);
    }
    return NULL;
}

static bool start_io_thread(void) {
    if (!threads.has_io_thread)
        threads.has_io_thread = thread_start(run_io, NULL, "gpud-io");
    return threads.has_io_thread;
}

void background_tidy(void) {
    quota_drop_closed_regions();
    if (pool_next_trim() < threads.next_scan && start_io_thread())
        schedule_scan(pool_next_trim());
    if (exchanges_are_orphaned() && start_io_thread() && threads.io.is_idle)
        waiter_wake(&threads.io);
}

gpud_status background_start(struct error *error) {
    if (!threads.has_runner) {
        condition_init(&threads.work_to_run);
        threads.has_runner = thread_start(runner, NULL, "gpud-runner");
    }
    if (!threads.has_runner || !start_io_thread())
        return fail(error, GPUD_NO_MEMORY, "cannot start a thread for asynchronous requests%s",
                    limit_note(EAGAIN));
    return GPUD_OK;
}

void background_after_fork(void) {
    threads = (struct threads){.remote_count = threads.remote_count, .next_scan = NEVER};
    LIST_FOR_EACH (link, &in_progress) {
        gpud_request *request = LIST_ITEM(link, gpud_request, started_link);
        /* An open exchange is still on its client's list, which frees it. */
        if (request->exchange && request->exchange->state != EXCHANGE_OPEN)
            exchange_release(request->exchange);
        request->exchange = NULL;
        request->waiter = (struct waiter){0};
        fail(&request->error, GPUD_FORKED,
             "the request was in progress when this process was forked, and stays with the parent");
        background_complete(request);
    }
}
