#include "reactor.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "link.h"

#define INTERRUPT_CHECK_SECONDS 0.05

static struct waiter *leader;
static struct list followers = LIST_EMPTY_AT(followers);
static int doorbell = -1; /* Interrupts the leader's poll. */
static bool is_polling;

static _Thread_local struct interrupt {
    int (*check)(void *context);
    void *context;
} interrupt;

void gpud_set_interrupt_check(int (*check)(void *context), void *context) {
    interrupt = (struct interrupt){check, context};
}

gpud_status reactor_start(struct error *error) {
    if (doorbell < 0 && (doorbell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0)
        return fail(error, GPUD_NO_MEMORY, "cannot make an eventfd: %s", strerror(errno));
    return GPUD_OK;
}

void reactor_refresh(void) {
    if (is_polling)
        eventfd_write(doorbell, 1);
}

static void poll_once(double seconds) {
    struct pollfd polled[MAX_CLIENTS + 1] = {{doorbell, POLLIN}};
    size_t count = 1 + links_to_poll(polled + 1);
    seconds = fmin(seconds, links_watch_seconds());
    struct timespec limit = {(time_t)seconds, (long)(1e9 * (seconds - floor(seconds)))};

    is_polling = true;
    library_unlock();
    int ready = ppoll(polled, count, &limit, NULL);
    library_lock();
    is_polling = false;

    if (ready > 0 && polled[0].revents)
        eventfd_read(doorbell, &(eventfd_t){0});
    links_serve(polled + 1, ready > 0 ? count - 1 : 0);
}

static void follow(struct waiter *waiter, double until) {
    pthread_cond_t sleep;
    condition_init(&sleep);
    waiter->sleep = &sleep;
    list_append(&followers, &waiter->link);
    library_wait(&sleep, until);
    list_remove(&waiter->link);
    waiter->sleep = NULL;
    pthread_cond_destroy(&sleep);
}

static void find_a_leader(void) {
    LIST_FOR_EACH (link, &followers) {
        struct waiter *follower = LIST_ITEM(link, struct waiter, link);
        if (!follower->stands_by) {
            pthread_cond_signal(follower->sleep);
            return;
        }
    }
}

static void check_interrupt(struct waiter *waiter) {
    library_unlock();
    bool is_interrupted = interrupt.check && interrupt.check(interrupt.context) != 0;
    library_lock();
    waiter->is_interrupted = is_interrupted;
    waiter->check_at = is_interrupted ? NEVER : clock_after(INTERRUPT_CHECK_SECONDS);
}

void reactor_wait(struct waiter *waiter, double until) {
    double now = clock_now();
    if (waiter->check_at == 0)
        waiter->check_at = interrupt.check ? now + INTERRUPT_CHECK_SECONDS : NEVER;
    until = fmin(until, waiter->check_at);
    for (; !waiter->woken && now < until; now = clock_now()) {
        if (leader || waiter->stands_by || doorbell < 0) {
            follow(waiter, until);
        } else {
            leader = waiter;
            poll_once(until - now);
            leader = NULL;
        }
    }
    if (!leader)
        find_a_leader();
    if (now >= waiter->check_at)
        check_interrupt(waiter);
    waiter->woken = false;
}

gpud_status waiter_check(const struct waiter *waiter, struct error *error) {
    return waiter->is_interrupted ? fail(error, GPUD_CANCELLED, "the call was interrupted")
                                  : GPUD_OK;
}

void reactor_wake(struct waiter *waiter) {
    if (waiter->woken)
        return;
    waiter->woken = true;
    if (waiter->sleep)
        pthread_cond_signal(waiter->sleep);
    else if (waiter == leader)
        reactor_refresh();
}

void reactor_wake_all(void) {
    if (leader)
        reactor_wake(leader);
    LIST_FOR_EACH (link, &followers)
        reactor_wake(LIST_ITEM(link, struct waiter, link));
}

void reactor_after_fork(void) {
    if (doorbell >= 0)
        close(doorbell);
    doorbell = -1;
    leader = NULL;
    is_polling = false;
    list_init(&followers);
}
