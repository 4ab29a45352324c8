/* Straight-line coding of the messages that every request makes: Run, Outcome and `batch_end`.
 * protobuf-c, which interprets descriptors, would take a third of a small request's time. It stays
 * the definition: whatever is large or unusual is declined here, and left to it. */
#ifndef GPUD_PROTO_DIRECT_H
#define GPUD_PROTO_DIRECT_H

#include <stdbool.h>

#include "gpud.pb-c.h"

enum { DIRECT_BYTES = 1024 };

enum wire_type { WIRE_VARINT = 0, WIRE_FIXED64 = 1, WIRE_BYTES = 2 };
#define WIRE_KEY(field, type) ((field) << 3 | (type))

/* Returns the length, or 0 to decline. Unknown fields are left out. */
size_t direct_pack(const Gpud__Envelope *message, uint8_t data[DIRECT_BYTES]);

/* The message's parts are put in `room`, which is aligned to 8 bytes. False to decline. */
bool direct_unpack(const uint8_t *data, size_t length, Gpud__Envelope *message, char *room,
                   size_t room_bytes);

#endif
