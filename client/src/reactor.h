/* Waiting for the daemon. One of the waiting threads, the leader, polls every connection and hands
 * out what arrives, while the others sleep. A lone blocking call thus reads its own answer, with no
 * thread in between. */
#ifndef GPUD_CLIENT_REACTOR_H
#define GPUD_CLIENT_REACTOR_H

#include "base/list.h"
#include "library.h"

/* Starts as zeros. */
struct waiter {
    bool woken;
    bool stands_by;        /* It awaits no answer, and so does not lead. */
    pthread_cond_t *sleep; /* Set while it follows. */
    struct list link;
    double check_at;     /* When to call the thread's interrupt check; 0 before the first wait. */
    bool is_interrupted; /* That check has said so. */
};

/* Must succeed once before a connection is opened. */
gpud_status reactor_start(struct error *error);

/* Releases the lock until the waiter is woken or the time comes, or sooner. */
void reactor_wait(struct waiter *waiter, double until);

/* GPUD_CANCELLED if the waiter has been interrupted. */
gpud_status waiter_check(const struct waiter *waiter, struct error *error);

void reactor_wake(struct waiter *waiter);
void reactor_wake_all(void);

/* Has the leader look again at which sockets to poll, and for what. */
void reactor_refresh(void);

void reactor_after_fork(void);

#endif
