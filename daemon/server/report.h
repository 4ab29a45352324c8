/* What `gpudctl status` and `gpudctl doctor` print. */
#ifndef GPUD_SERVER_REPORT_H
#define GPUD_SERVER_REPORT_H

#include <stdio.h>

#include "scheduler/device.h"

/* Notes where, and since when, the daemon serves. */
void report_start(const char *socket);

/* The text for one of gpud_report()'s topics, to be freed; NULL on failure. */
char *report_on(const char *topic, struct error *error);

#endif
