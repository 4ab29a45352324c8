/* What `gpudctl status`, `metrics` and `doctor` print. */
#ifndef GPUD_SERVER_REPORT_H
#define GPUD_SERVER_REPORT_H

#include "base/error.h"

/* The text for one of gpud_report()'s topics, to be freed; NULL on failure. */
char *report_on(const char *topic, struct error *error);

#endif
