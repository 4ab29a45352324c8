/* The library's environment variables, which are read once. Nothing here needs the lock. */
#ifndef GPUD_CLIENT_SETTINGS_H
#define GPUD_CLIENT_SETTINGS_H

#include <gpud/gpud.h>

#include "base/error.h"

struct settings {
    gpud_place place;        /* GPUD_ON */
    double wait;             /* GPUD_WAIT */
    double answer_timeout;   /* GPUD_ANSWER_TIMEOUT */
    double auto_latency;     /* GPUD_AUTO_LATENCY; negative if it is not set. */
    uint64_t auto_bandwidth; /* GPUD_AUTO_BANDWIDTH; 0 if it is not set. */
};

/* NULL if a variable is not valid. */
const struct settings *settings_get(struct error *error);

/* Checks a caller's place, and replaces GPUD_ON_DEFAULT. */
gpud_status place_resolve(gpud_place *place, struct error *error);

#endif
