/* Which GPUs the daemon may use: the text of --gpus. */
#ifndef GPUD_FLEET_SELECTION_H
#define GPUD_FLEET_SELECTION_H

#include <stdbool.h>

#include "base/error.h"

enum { MAX_GPUS = 63, CHOICE_BYTES = 48 };

struct selection {
    bool is_all;
    size_t count;                         /* 0 for all and for none. */
    char choices[MAX_GPUS][CHOICE_BYTES]; /* Each is an index, or the start of a UUID. */
};

gpud_status selection_parse(const char *text, struct selection *selection, struct error *error);

#endif
