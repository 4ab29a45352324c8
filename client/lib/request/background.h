/* The library's two threads, each started when first needed. The I/O thread advances asynchronous
 * requests and trims the pool. The runner runs those that stay on this CPU, so that they never hold
 * up the I/O thread. */
#ifndef GPUD_CLIENT_BACKGROUND_H
#define GPUD_CLIENT_BACKGROUND_H

#include "client/lib/request/request.h"

/* Must succeed before a request is launched. */
gpud_status background_start(struct error *error);

/* Counts a request as in progress, whichever thread advances it. */
void background_adopt(gpud_request *request);

/* Takes an adopted request as far as it goes on this thread, and leaves the rest to the others. */
void background_launch(gpud_request *request);

/* Publishes an adopted request's outcome. Its owner may free it once the lock is released. */
void background_complete(gpud_request *request);

/* Picks up what the lower layers leave to be done: daemons are told of closed regions, and the I/O
 * thread, if one can be had, takes on empty arenas and orphaned exchanges. */
void background_tidy(void);

/* In a forked child: forgets the parent's threads, and fails its requests. */
void background_after_fork(void);

#endif
