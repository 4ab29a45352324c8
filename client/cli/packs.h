/* Packs that are broken. */
#ifndef GPUDCTL_PACKS_H
#define GPUDCTL_PACKS_H

#include <gpud/gpud.h>
#include <stdbool.h>

/* Keeps the library from packs that would crash or hang on loading. Call it before any operator is
 * looked up. */
void packs_guard(void);

/* Calls `visit` for what is wrong with a pack here (LOCAL) or in a daemon that answers (DAEMON).
 * What both say comes once, as the daemon's. */
void packs_visit_problems(gpud_client *client, bool asks_daemon,
                          void (*visit)(const char *problem, gpud_place place, void *context),
                          void *context);

#endif
