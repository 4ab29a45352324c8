/* A channel on the event loop, to a client or to a worker. What is sent during one iteration of the
 * loop is written at its end, in one go; so sending never calls back. */
#ifndef GPUD_DAEMON_COMMON_PEER_H
#define GPUD_DAEMON_COMMON_PEER_H

#include <uv.h>

#include "proto/channel.h"

struct peer;

/* Peers that share a limited time in each iteration of the loop: one user's connections. */
struct peer_group {
    uint64_t iteration, spent_ns;
};

struct peer_events {
    /* Owns the message, and the descriptor unless that is -1. It may close the peer. */
    void (*message)(struct peer *peer, envelope *message, int descriptor);
    /* The other end has gone or has broken the framing. It must close the peer. */
    void (*failure)(struct peer *peer, const struct error *error);
    /* The peer's memory may be freed. */
    void (*closed)(struct peer *peer);
    /* Optional: it has delivered what it will for now. It may close the peer. */
    void (*delivered)(struct peer *peer);
};

struct peer {
    uv_poll_t poll; /* First, so that its callbacks can cast back. */
    struct channel channel;
    const struct peer_events *events;
    struct list unflushed_link, unread_link;
    int polled_events;
    bool is_closed, must_fail;
    bool has_unread; /* Messages have come that it had no allowance for. */
    /* For clients. One gets a limited number of messages in each iteration of the loop, and none
     * while much is waiting to be written to it. */
    bool is_throttled;
    int allowance;            /* What is left of this iteration's messages. */
    struct peer_group *group; /* Or NULL. */
};

void peers_start(uv_loop_t *loop);

/* `hook` is called after each iteration's messages, and may send more. */
void peers_before_flush(void (*hook)(void));

/* Takes over the socket. On failure it is closed, and no event follows. */
bool peer_open(struct peer *peer, uv_loop_t *loop, int socket, const struct peer_events *events);

/* Does nothing on a closed peer. */
gpud_status peer_send(struct peer *peer, const envelope *message, int descriptor,
                      struct error *error);

/* From a `message` event whose work was heavy: lets the other peers go first. */
static inline void peer_yield(struct peer *peer) {
    peer->allowance = 0;
}

/* Has a `failure` event follow at the end of this iteration, after a message that could not be
 * sent. */
void peer_fail_later(struct peer *peer);

/* Delivers what has arrived, without waiting for the loop. */
void peer_read(struct peer *peer);

/* Writes what the socket takes at once, and closes it. May be called again. */
void peer_close(struct peer *peer);

#endif
