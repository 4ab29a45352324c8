/* How long a request would take on this CPU, and how long its trip to the daemon's GPU would take.
 * Nothing here times a request, so the same one gets the same estimate every time. */
#ifndef GPUD_CLIENT_ESTIMATE_H
#define GPUD_CLIENT_ESTIMATE_H

#include "client/lib/request/request.h"

struct estimate {
    double work, trip; /* Seconds. */
    double bytes;      /* To move. */
    bool is_final;     /* No measurement that the daemon may yet give would change it. */
};

/* Every operator must be in this process. During the handshake, the trip of an estimate that is not
 * final is the shortest that any GPU could offer. */
struct estimate estimate_request(const gpud_request *request);

#endif
