/* A started request's state machine: it is placed, sent, sent again or given up. The calling thread
 * advances a blocking request and the I/O thread an asynchronous one, with the same steps. */
#ifndef GPUD_CLIENT_PROGRESS_H
#define GPUD_CLIENT_PROGRESS_H

#include "client/lib/request/request.h"

enum progress {
    PROGRESS_WAIT,        /* For the request's waker or `wake_at`, or a change of a connection. */
    PROGRESS_RUN_LOCALLY, /* Call request_run_locally(). */
    PROGRESS_DONE         /* The request's error has its status. */
};

/* Does all that can be done without waiting. What it queued still needs connection_flush(). It
 * needs no lock if the request's place is LOCAL. */
enum progress request_advance(gpud_request *request);

/* Call it without the lock. */
void request_run_locally(gpud_request *request);

#endif
