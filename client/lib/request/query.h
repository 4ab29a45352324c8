/* Queries: blocking questions to the daemon, other than Runs. */
#ifndef GPUD_CLIENT_QUERY_H
#define GPUD_CLIENT_QUERY_H

#include "client/lib/connection/connection.h"
#include "client/lib/connection/reactor.h"

struct query {
    envelope message;
    Gpud__Envelope__BodyCase expected;
    unsigned
        awaited; /* As for connection_await(). With AWAIT_CAPACITY, GPUD_BUSY is waited out too. */
    double deadline;
    bool has_effect;  /* So it is not repeated once a daemon may have had it. */
    bool awaits_exit; /* After an Outcome that is OK, until the daemon closes the connection. */
    char **text;      /* If not NULL, gets the whole of a Text answer, for gpud_free(). */
    double waiting_since;
    struct waiter waiter;
    struct waker waker;
};

/* Takes the lock itself. Asks again if the connection is lost. `client` may be NULL. The answer is
 * of the expected kind, to be freed with envelope_free(); NULL on failure. */
envelope *query_daemon(gpud_client *client, struct query *query, struct error *error);

#endif
