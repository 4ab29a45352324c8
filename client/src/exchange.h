/* A question on its way to the daemon, and then its answer. */
#ifndef GPUD_CLIENT_EXCHANGE_H
#define GPUD_CLIENT_EXCHANGE_H

#include "client.h"
#include "pool.h"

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
    } text;                      /* Of a Text answer, with the parts that came ahead of it. */
    struct claim *claim;         /* A Run's, while it is open. */
    struct block *staging;       /* Optional; given back with the exchange. */
    void (*notify)(void *owner); /* Called when the state changes. */
    void *owner;                 /* NULL once it has let go. */
};

/* Needs a link that is up. */
struct exchange *exchange_open(gpud_client *client, void (*notify)(void *owner), void *owner,
                               struct error *error);

/* Only queues: link_flush() sends. A failure leaves the exchange UNSENT. */
gpud_status exchange_ask(gpud_client *client, struct exchange *exchange, envelope *question,
                         struct error *error);

/* Makes an open exchange whose question has not been queued UNSENT. */
void exchange_withdraw(gpud_client *client, struct exchange *exchange);

/* An open exchange lingers until it is answered or lost, keeping its staging from being reused. */
void exchange_release(struct exchange *exchange);
bool exchanges_linger(void);

/* For the link. The first returns whether an exchange has taken the message. */
bool exchange_deliver(gpud_client *client, envelope *message);
void exchanges_lose(gpud_client *client, uint64_t sent_bytes);

void exchanges_drop_inherited(void);

#endif
