/* Where a request runs. */
#ifndef GPUD_CLIENT_PLACEMENT_H
#define GPUD_CLIENT_PLACEMENT_H

#include "client/lib/request/request.h"

enum route {
    ROUTE_LOCAL,  /* The request's result says why. */
    ROUTE_DAEMON, /* To the daemon, for its GPU or else its CPU. */
    ROUTE_GPU,    /* To the daemon, for its GPU alone. */
    ROUTE_WAIT,   /* Ask again at the request's `wake_at`, or when a connection changes. */
    ROUTE_NOWHERE /* The request's error says why. */
};

/* Needs the lock unless the place is LOCAL. */
enum route placement_choose(gpud_request *request);

/* Whether the request may run here after all, when the daemon cannot take it. */
bool placement_may_be_local(const gpud_request *request);

/* Notes why the request does not run on a GPU. `why` is printable already. */
void placement_explain(gpud_request *request, gpud_reason reason, const char *why);

#endif
