/* One attempt at running a request in the daemon. Large copies release the lock. */
#ifndef GPUD_CLIENT_REMOTE_H
#define GPUD_CLIENT_REMOTE_H

#include "request.h"

enum attempt {
    ATTEMPT_MADE,   /* It is in request->exchange, unless that is NULL because a link changed. */
    ATTEMPT_WAITS,  /* The request is in line for room, and its result says for which. */
    ATTEMPT_FAILED, /* The request's error says why. */
};

/* Stages the inputs and queues the Run. */
enum attempt remote_send(gpud_request *request, gpud_place place);

/* Copies the staged outputs back. */
void remote_collect(gpud_request *request);

bool remote_writes_in_place(const gpud_request *request);

/* Puts the caller's memory out of reach of a worker that may still be running the attempt. False
 * if that cannot be done just now. */
bool remote_cut_off(gpud_request *request);

#endif
