/* A question on its way to the daemon, and then its answer. */
#ifndef GPUD_CLIENT_EXCHANGE_H
#define GPUD_CLIENT_EXCHANGE_H

#include "client/lib/connection/client.h"
#include "client/lib/connection/waiter.h"
#include "client/lib/memory/pool.h"

struct exchange {
    struct list link;
    uint64_t id;
    uint64_t frame_end; /* In the channel's count of bytes. */
    enum {
        EXCHANGE_OPEN,
        EXCHANGE_ANSWERED,
        EXCHANGE_UNSENT, /* The connection was lost before the daemon could have had it. */
        EXCHANGE_LOST /* It was lost later, or the answer says so: a worker may still be on it. */
    } state;
    envelope *answer;
    struct {
        char *data;
        size_t length;
        bool is_too_long;
    } text;                          /* Of a Text answer, with the parts that came ahead of it. */
    struct reservation *reservation; /* A Run's, while it is open. */
    struct block *staging;           /* Optional; released with the exchange. */
    struct waker *waker;             /* Woken when the state changes. NULL for an orphan. */
};

/* Needs a connection that is up. */
struct exchange *exchange_open(gpud_client *client, struct waker *waker, struct error *error);

/* Only queues: connection_flush() sends. A failure leaves the exchange UNSENT. */
gpud_status exchange_send(gpud_client *client, struct exchange *exchange, envelope *question,
                          struct error *error);

/* Makes an open exchange whose question has not been queued UNSENT. */
void exchange_withdraw(gpud_client *client, struct exchange *exchange);

/* An exchange that is still open becomes an orphan: it stays until it is answered or lost, so that
 * its staging is not reused. Some thread must go on polling while there are orphans. */
void exchange_release(struct exchange *exchange);
bool exchanges_are_orphaned(void);

/* For the connection. The first returns whether an exchange has taken the message. */
bool exchange_deliver(gpud_client *client, envelope *message);
void exchanges_lose(gpud_client *client, uint64_t sent_bytes);

void exchanges_drop_inherited(void);

#endif
