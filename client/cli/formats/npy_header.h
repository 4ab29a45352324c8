/* The header of a .npy file: a Python dict, such as
 * {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), } */
#ifndef GPUDCTL_NPY_HEADER_H
#define GPUDCTL_NPY_HEADER_H

#include <stdbool.h>

#include "client/cli/message.h"

enum { NPY_HEADER_BYTES = 1024 }; /* Enough to format any tensor's. */

struct npy_header {
    gpud_tensor layout;
    bool is_big_endian;
    bool is_fortran;
};

enum outcome npy_header_parse(const char *path, const char *text, size_t length,
                              struct npy_header *header);

/* Returns the length of the text. */
size_t npy_header_format(const gpud_tensor *tensor, char text[NPY_HEADER_BYTES]);

#endif
