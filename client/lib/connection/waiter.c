#include "client/lib/connection/waiter.h"

#include <math.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "client/lib/descriptor.h"
#include "client/lib/lock.h"

static struct waiter *leader;
static struct list followers = LIST_EMPTY_AT(followers);
static int wakeup = -1; /* An eventfd that interrupts the leader's poll. */
static bool is_polling;

bool waiters_start(void) {
    if (wakeup < 0)
        wakeup = descriptor_eventfd();
    return wakeup >= 0;
}

void waiters_interrupt_poll(void) {
    if (is_polling)
        eventfd_write(wakeup, 1);
}

void waiter_wake(struct waiter *waiter) {
    if (waiter->is_woken)
        return;
    waiter->is_woken = true;
    if (waiter->sleep)
        pthread_cond_signal(waiter->sleep);
    else if (waiter == leader)
        waiters_interrupt_poll();
}

void waker_wake(struct waker *waker) {
    if (!waker->waiter)
        return;
    if (waker->ready) {
        list_remove(&waker->link);
        list_append(waker->ready, &waker->link);
    }
    waiter_wake(waker->waiter);
}

void waiters_wake_all(void) {
    if (leader)
        waiter_wake(leader);
    LIST_FOR_EACH (link, &followers)
        waiter_wake(LIST_ITEM(link, struct waiter, link));
}

bool waiter_try_lead(struct waiter *waiter) {
    if (leader || waiter->is_idle || wakeup < 0)
        return false;
    leader = waiter;
    return true;
}

void waiter_stop_leading(void) {
    leader = NULL;
}

bool waiter_poll(struct pollfd *polled, size_t count, double seconds) {
    struct timespec limit = {(time_t)seconds, (long)(1e9 * (seconds - floor(seconds)))};
    polled[count] = (struct pollfd){wakeup, POLLIN};

    is_polling = true;
    lock_release();
    int ready = ppoll(polled, count + 1, &limit, NULL);
    lock_acquire();
    is_polling = false;

    if (ready > 0 && polled[count].revents)
        eventfd_read(wakeup, &(eventfd_t){0});
    return ready > 0;
}

void waiter_follow(struct waiter *waiter, double until) {
    pthread_cond_t sleep;
    condition_init(&sleep);
    waiter->sleep = &sleep;
    list_append(&followers, &waiter->link);
    lock_wait(&sleep, until);
    list_remove(&waiter->link);
    waiter->sleep = NULL;
    pthread_cond_destroy(&sleep);
}

void waiters_find_leader(void) {
    if (leader)
        return;
    LIST_FOR_EACH (link, &followers) {
        struct waiter *follower = LIST_ITEM(link, struct waiter, link);
        if (!follower->is_idle) {
            pthread_cond_signal(follower->sleep);
            return;
        }
    }
}

void waiters_after_fork(void) {
    if (wakeup >= 0)
        close(wakeup);
    wakeup = -1;
    leader = NULL;
    is_polling = false;
    list_init(&followers);
}
