/* One attempt at running a request in the daemon. Large copies release the lock. */
#ifndef GPUD_CLIENT_ATTEMPT_H
#define GPUD_CLIENT_ATTEMPT_H

#include "client/lib/request/request.h"

enum attempt {
    ATTEMPT_MADE,   /* It is in request->exchange, unless that is NULL because a connection changed.
                     */
    ATTEMPT_WAITS,  /* The request waits for quota, and its result says so. */
    ATTEMPT_FAILED, /* The request's error says why. */
};

/* Stages the inputs and queues the Run. */
enum attempt attempt_send(gpud_request *request, gpud_place place);

/* Asks whether the daemon accepts one step of a request that it has refused, and no longer works
 * on. The question is in request->exchange, unless it could not be queued. */
void attempt_probe(gpud_request *request, const struct step *step);

/* Copies the staged outputs back. */
void attempt_collect(gpud_request *request);

bool attempt_writes_in_place(const gpud_request *request);

/* Puts the caller's memory out of reach of a worker that may still be running the attempt. False
 * if that cannot be done just now. */
bool attempt_detach_outputs(gpud_request *request);

#endif
