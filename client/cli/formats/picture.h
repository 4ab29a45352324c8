/* PNG pictures as tensors: [H,W] if grey, else [H,W,C]. */
#ifndef GPUDCTL_PICTURE_H
#define GPUDCTL_PICTURE_H

#include "client/cli/formats/input.h"

#define PICTURE_MAGIC "\x89PNG\r\n\x1a\n"

/* Gives the stored samples: as uint16 if they have 16 bits, else as uint8 from 0 to 255. A palette
 * is looked up, and a transparent colour becomes an alpha channel. */
enum outcome picture_read(struct source *source, struct input *input);

/* Refuses a dtype or a shape that no PNG can hold. */
enum outcome picture_check(const char *path, const gpud_tensor *tensor);

/* How a tensor's values become samples. */
struct tones {
    enum { TONES_8_BITS, TONES_16_BITS, TONES_BOOL, TONES_RESCALED } kind;
    double black, white; /* The values that become 0 and 255. */
};

/* uint16 values are kept as they are, and with `prefers_deep` so are int32 ones that fit. */
struct tones picture_tones(const gpud_tensor *tensor, bool prefers_deep);

/* Returns false, with errno set, if it fails. */
bool picture_write(FILE *file, const gpud_tensor *tensor, const struct tones *tones);

#endif
