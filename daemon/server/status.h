/* The daemon's devices, queues, memory and clients: as tables for people, and as JSON. */
#ifndef GPUD_SERVER_STATUS_H
#define GPUD_SERVER_STATUS_H

#include <stdbool.h>
#include <stdio.h>

/* Starts the clock for the uptime. */
void status_start(void);

void status_report(FILE *out, bool as_json);

/* Whether it can take work now, or could hold it for a GPU that it does not require. */
bool status_is_ready(void);

/* One line, for the service manager. */
void status_summary(char *text, size_t size);

#endif
