/* Packing and unpacking envelopes with protobuf-c, at the least cost for each message. */
#ifndef GPUD_PROTO_ENVELOPE_H
#define GPUD_PROTO_ENVELOPE_H

#include <stdbool.h>

#include "base/error.h"
#include "gpud.pb-c.h"

typedef Gpud__Envelope envelope;

/* An envelope whose `member` is `body`. */
#define ENVELOPE(identifier, CASE, member, body)                                    \
    ((envelope){PROTOBUF_C_MESSAGE_INIT(&gpud__envelope__descriptor), (identifier), \
                GPUD__ENVELOPE__BODY_##CASE, .member = (body)})

/* protobuf-c visits every field of a message, set or not, to measure it and again to pack it. An
 * envelope has dozens and uses two, so it is packed with a descriptor that lists only those. */
struct packer {
    envelope message;
    ProtobufCMessageDescriptor descriptor;
    ProtobufCFieldDescriptor fields[2];
};

/* The first returns the most bytes that the second will write, which is exact if it is over 4 KiB.
 * The second returns how many it wrote. The packer must not move in between. */
size_t packer_start(struct packer *packer, const envelope *message);
size_t packer_finish(const struct packer *packer, uint8_t *data);

/* Unless the sender `is_trusted`, a message may take memory only in proportion to its length. */
gpud_status envelope_unpack(const uint8_t *data, size_t length, bool is_trusted, envelope **message,
                            struct error *error);

/* One peer's Outcomes mostly differ only in their ids, so the last is kept with its packed bytes.
 * It starts as zeros; pass `message` to envelope_free() at the end. */
struct last_outcome {
    envelope *message;
    const uint8_t *body;
    size_t body_bytes;
};

/* envelope_unpack(), but an Outcome that repeats is copied. Copies share their strings. */
gpud_status envelope_unpack_next(struct last_outcome *last, const uint8_t *data, size_t length,
                                 bool is_trusted, envelope **message, struct error *error);

/* These two are for messages that were unpacked. The first gives the memory that one takes. */
size_t envelope_bytes(const envelope *message);
void envelope_free(envelope *message);

#endif
