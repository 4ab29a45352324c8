/* Reading a tensor from a file or a pipe, in whichever format its first bytes announce. */
#ifndef GPUDCTL_INPUT_H
#define GPUDCTL_INPUT_H

#include <stdbool.h>
#include <stdio.h>

#include "client/cli/message.h"

enum { SIGNATURE_BYTES = 8 };

struct input {
    gpud_tensor tensor; /* Release `data` with free(), after a failure too. */
    bool is_picture;
    bool is_deep_png; /* It had 16 bits a sample. */
};

/* `input` starts as zeros. */
enum outcome input_load(const char *path, struct input *input);

/* What the readers of the formats are given: a file whose signature has been read. */
struct source {
    const char *path;
    FILE *file;
    unsigned char signature[SIGNATURE_BYTES];
};

/* Reads the next `bytes`, which hold `what`, into *data, which the caller frees, after a failure
 * too. Memory is allocated for bytes that exist, not for those that a header promises. */
enum outcome source_read(struct source *source, size_t bytes, const char *what, void **data);

/* Likewise for all that remains. */
enum outcome source_read_rest(struct source *source, void **data, size_t *bytes);

#endif
