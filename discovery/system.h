/* The two ways in which a survey touches the system. Tests link their own, to stage a machine. */
#ifndef GPUD_DISCOVERY_SYSTEM_H
#define GPUD_DISCOVERY_SYSTEM_H

#include <stdbool.h>

/* What goes before /dev, /proc and the other fixed paths. */
const char *system_root(void);

/* The errno that using a device node gives, or 0. Unless `may_open`, only the right to is asked. */
int system_try_node(const char *path, bool may_open);

#endif
