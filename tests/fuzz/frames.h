/* Inputs that are a stream of frames. protobuf-c is not instrumented, so libFuzzer would hardly
 * ever make a new message that parses: frames.c gives it a mutator that changes one field. */
#ifndef GPUD_TESTS_FRAMES_H
#define GPUD_TESTS_FRAMES_H

#include "fuzz.h"
#include "proto/channel.h"

enum { FRAME_HEADER_BYTES = 8 };

/* Of the frame that `data` starts with, or all that is left if that is not a whole one. */
size_t frame_bytes(const uint8_t *data, size_t size);

/* Sends it all, with `count` copies of a descriptor. Returns false if the peer has gone. */
bool send_with_descriptors(int socket, const uint8_t *data, size_t size, int descriptor,
                           size_t count);

/* A whole conversation for each operator, and one with every other kind of message. */
void frames_make_seeds(void);

#endif
