/* NumPy's .npy format. */
#ifndef GPUDCTL_NPY_H
#define GPUDCTL_NPY_H

#include "client/cli/formats/input.h"

#define NPY_MAGIC "\x93NUMPY"

/* Reads versions 1 to 3, in either order of axes and of bytes. */
enum outcome npy_read(struct source *source, gpud_tensor *tensor);

/* Writes version 1, in C order. Returns false, with errno set, if a write fails. */
bool npy_write(FILE *file, const gpud_tensor *tensor);

#endif
