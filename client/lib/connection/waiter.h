/* Threads that wait for a daemon, and how to wake them. One of them, the leader, polls the sockets
 * while the others, its followers, sleep. */
#ifndef GPUD_CLIENT_WAITER_H
#define GPUD_CLIENT_WAITER_H

#include <poll.h>
#include <pthread.h>

#include "base/error.h"
#include "base/list.h"

/* One waiting thread. Starts as zeros. */
struct waiter {
    bool is_woken;
    bool is_idle;          /* It awaits no answer, and so does not lead. */
    pthread_cond_t *sleep; /* Set while it follows. */
    struct list link;
    double check_at;     /* When to call the thread's interrupt check; 0 before the first wait. */
    bool is_interrupted; /* That check has said so. */
};

/* Says whom to wake when a request or a query can go on. A thread that serves many of them also
 * needs to know which, so it names a `ready` list for their wakers to be moved to. */
struct waker {
    struct waiter *waiter; /* NULL if nobody needs to be woken. */
    struct list *ready;    /* Optional. */
    struct list link;
};

void waker_wake(struct waker *waker);
void waiter_wake(struct waiter *waiter);
void waiters_wake_all(void);

/* Has the leader work out again which sockets to poll, and for what. */
void waiters_interrupt_poll(void);

/* Must succeed once before a connection is opened. Sets errno if it fails. */
bool waiters_start(void);

void waiters_after_fork(void);

/* The rest are for the reactor. */

/* Makes the waiter the leader, unless there is one or it may not lead. */
bool waiter_try_lead(struct waiter *waiter);
void waiter_stop_leading(void);

/* The leader's poll, during which the lock is released. `polled` has space for one more than
 * `count`. Returns whether anything is ready. */
bool waiter_poll(struct pollfd *polled, size_t count, double seconds);

/* Releases the lock until the waiter is woken, is needed as the leader, or the time comes. */
void waiter_follow(struct waiter *waiter, double until);

/* If there is no leader, wakes a follower to take over. */
void waiters_find_leader(void);

#endif
