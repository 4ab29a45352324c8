/* Blocking questions to the daemon. */
#ifndef GPUD_CLIENT_ASK_H
#define GPUD_CLIENT_ASK_H

#include "link.h"
#include "reactor.h"

struct question {
    envelope message;
    Gpud__Envelope__BodyCase expected;
    unsigned awaited; /* As for link_await(). With AWAIT_ROOM, GPUD_BUSY is waited out too. */
    double deadline;
    bool has_effect;  /* So it is not repeated once a daemon may have had it. */
    bool awaits_exit; /* After an Outcome that is OK, until the daemon hangs up. */
    char **text;      /* If not NULL, gets the whole of a Text answer, for gpud_free(). */
    double sought_at;
    struct waiter waiter;
};

/* Takes the lock itself. Asks again if the connection is lost. `client` may be NULL. The answer is
 * of the expected kind, to be freed with envelope_free(); NULL on failure. */
envelope *ask(gpud_client *client, struct question *question, struct error *error);

#endif
