/* Frames and descriptors over a Unix stream socket: all socket traffic of both ends goes through
 * here. A channel blocks only if its socket does. */
#ifndef GPUD_PROTO_CHANNEL_H
#define GPUD_PROTO_CHANNEL_H

#include <stdbool.h>

#include "base/error.h"
#include "base/list.h"
#include "proto/envelope.h"

#define DEFAULT_SOCKET "/run/gpud/gpud.sock"

/* All that this version has. */
#define PROTOCOL_CAPABILITIES ((uint64_t)GPUD__CAPABILITY__CAPABILITY_UNSUPPORTED_FLAG)

enum {
    PROTOCOL_VERSION = 1,
    MAX_MESSAGE_BYTES = 64 << 10,
    MAX_BATCH = 64, /* Questions. */
    MAX_EARLY_DESCRIPTORS = 4,
    SOCKET_PATH_BYTES = 108
};

struct bytes {
    uint8_t *data;
    size_t start, end, capacity;
};

struct channel {
    int socket;
    struct bytes in, out;
    uint64_t queued, sent;   /* Bytes since the channel was opened. */
    struct list attachments; /* Descriptors waiting to be sent. */
    /* Descriptors whose frames are not complete yet, and those of a read that brought too many. */
    int received[2 * MAX_EARLY_DESCRIPTORS];
    size_t received_count;
    struct last_outcome last_outcome;
    bool is_trusted; /* Its messages may take any memory to unpack. */
    bool borrows;    /* It queues descriptors themselves, not duplicates. */
};

/* Takes over the socket. */
void channel_open(struct channel *channel, int socket);
void channel_close(struct channel *channel);

/* Queues a message, with a duplicate of `descriptor` unless that is -1. A failure leaves the
 * channel as it was. */
gpud_status channel_queue(struct channel *channel, const envelope *message, int descriptor,
                          struct error *error);

/* Call this before closing a descriptor that a channel has borrowed. If it fails, the channel can
 * only be closed. */
bool channel_stop_borrowing(struct channel *channel, int descriptor);

static inline size_t channel_backlog(const struct channel *channel) {
    return channel->out.end - channel->out.start;
}

/* After a failure of any of the next three, the channel can only be closed. */

/* Writes what the socket takes. */
gpud_status channel_flush(struct channel *channel, struct error *error);

/* Reads once. GPUD_UNAVAILABLE means that the peer has gone. Call it only when channel_next() has
 * nothing more. */
gpud_status channel_fill(struct channel *channel, struct error *error);

/* Gives the next message that has been read whole, or NULL, and its descriptor, or -1. Both then
 * belong to the caller. */
gpud_status channel_next(struct channel *channel, envelope **message, int *descriptor,
                         struct error *error);

#endif
