#include "background.h"

#include "flight.h"
#include "kernels/runtime/threads.h"
#include "queue.h"

/* Looking round takes time in proportion to the requests in flight, so timers are merged. */
#define TIMER_SLACK_SECONDS 0.002

static struct list in_flight = LIST_EMPTY_AT(in_flight);
static struct list with_news = LIST_EMPTY_AT(with_news);
static struct list to_run = LIST_EMPTY_AT(to_run);

static struct threads {
    bool has_pump, has_runner;
    struct waiter pump;
    pthread_cond_t work_to_run;
    size_t remote_count; /* Asynchronous requests that may be waiting for a daemon. */
    double next_round;
    uint64_t link_changes;
} threads = {.next_round = NEVER};

static bool may_be_remote(const gpud_request *request) {
    return request->is_async && request->client;
}

void background_adopt(gpud_request *request) {
    request->phase = PHASE_DRIVEN;
    list_append(&in_flight, &request->flight_link);
    threads.remote_count += may_be_remote(request);
}

void background_complete(gpud_request *request) {
    list_remove(&request->flight_link);
    list_remove(&request->turn_link);
    threads.remote_count -= may_be_remote(request);
    request->phase = PHASE_DONE;
    if (request->queue)
        queue_push(request);
    completion_announce();
}

static void remind_pump(double time) {
    if (time < threads.next_round) {
        threads.next_round = time;
        reactor_wake(&threads.pump);
    }
}

void background_launch(gpud_request *request) {
    request->phase = PHASE_DRIVEN;
    enum progress progress = flight_advance(request);
    if (progress == PROGRESS_DONE) {
        background_complete(request);
        return;
    }
    request->phase = PHASE_PARKED;
    remind_pump(request->wake_at);
    if (progress == PROGRESS_RUN_HERE) {
        list_append(&to_run, &request->turn_link);
        pthread_cond_signal(&threads.work_to_run);
    } else if (threads.pump.stands_by) {
        reactor_wake(&threads.pump);
    }
}

void background_notify(gpud_request *request) {
    if (request->phase != PHASE_PARKED)
        return;
    list_remove(&request->turn_link);
    list_append(&with_news, &request->turn_link);
    reactor_wake(&threads.pump);
}

static void look_round(double now) {
    double next = pool_trim(now);
    bool links_changed = threads.link_changes != links_changes();
    threads.link_changes = links_changes();
    LIST_FOR_EACH (link, &in_flight) {
        gpud_request *request = LIST_ITEM(link, gpud_request, flight_link);
        if (request->phase != PHASE_PARKED)
            continue;
        bool awaits_link = !request->exchange && list_is_empty(&request->turn_link);
        if (request->wake_at <= now || (awaits_link && links_changed))
            background_notify(request);
        else
            next = fmin(next, request->wake_at);
    }
    threads.next_round = fmax(next, now + TIMER_SLACK_SECONDS);
}

static void *pump(void *unused) {
    (void)unused;
    library_lock();
    for (;;) {
        double now = clock_now();
        if (now >= threads.next_round || threads.link_changes != links_changes())
            look_round(now);
        for (struct list *link; (link = list_pop(&with_news));)
            background_launch(LIST_ITEM(link, gpud_request, turn_link));
        links_flush();
        threads.pump.stands_by = threads.remote_count == 0 && !exchanges_linger();
        if (threads.link_changes == links_changes())
            reactor_wait(&threads.pump, threads.next_round);
    }
    return NULL;
}

static void *runner(void *unused) {
    (void)unused;
    library_lock();
    for (;;) {
        struct list *link = list_pop(&to_run);
        if (!link) {
            library_wait(&threads.work_to_run, NEVER);
            continue;
        }
        gpud_request *request = LIST_ITEM(link, gpud_request, turn_link);
        request->phase = PHASE_DRIVEN;
        library_unlock();
        flight_run_here(request);
        library_lock();
        background_complete(request);
    }
    return NULL;
}

static bool start_pump(void) {
    if (!threads.has_pump)
        threads.has_pump = thread_start(pump, NULL, "gpud-pump");
    return threads.has_pump;
}

void background_call_at(double time) {
    if (start_pump())
        remind_pump(time);
}

gpud_status background_start(struct error *error) {
    if (!threads.has_runner) {
        condition_init(&threads.work_to_run);
        threads.has_runner = thread_start(runner, NULL, "gpud-runner");
    }
    if (!threads.has_runner || !start_pump())
        return fail(error, GPUD_NO_MEMORY, "cannot start a thread for asynchronous requests");
    return GPUD_OK;
}

void background_forget_threads(void) {
    threads = (struct threads){.remote_count = threads.remote_count, .next_round = NEVER};
}

void background_fail_inherited(void) {
    LIST_FOR_EACH (link, &in_flight) {
        gpud_request *request = LIST_ITEM(link, gpud_request, flight_link);
        /* An open exchange is still on its client's list, which frees it. */
        if (request->exchange && request->exchange->state != EXCHANGE_OPEN)
            exchange_release(request->exchange);
        request->exchange = NULL;
        request->waiter = (struct waiter){0};
        fail(&request->error, GPUD_FORKED,
             "the request was in flight when this process was forked, and stays with the parent");
        background_complete(request);
    }
}
