/* Waiting for the daemon. The leader among the waiting threads polls every connection and delivers
 * what arrives. A lone blocking call thus reads its own answer, with no thread in between. */
#ifndef GPUD_CLIENT_REACTOR_H
#define GPUD_CLIENT_REACTOR_H

#include "client/lib/connection/waiter.h"

/* Releases the lock until the waiter is woken or the time comes, or sooner. */
void reactor_wait(struct waiter *waiter, double until);

/* GPUD_CANCELLED if the thread's interrupt check has ended the waiter's wait. */
gpud_status reactor_check_interrupt(const struct waiter *waiter, struct error *error);

#endif
