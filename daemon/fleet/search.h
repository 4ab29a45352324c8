/* The search for a driver: surveys the machine, tries one library after another until a GPU works
 * on one, and starts over, with growing pauses, whenever none does. */
#ifndef GPUD_FLEET_SEARCH_H
#define GPUD_FLEET_SEARCH_H

#include "daemon/fleet/device.h"
#include "daemon/fleet/selection.h"
#include "discovery/findings.h"

/* Makes the GPUs' devices, from `first_slot` on. The selection is borrowed. */
void search_init(uv_loop_t *loop, size_t first_slot, const struct selection *chosen,
                 const struct device_events *fleet_events);

/* Makes the GPUs STARTING and searches at once. Does nothing while a GPU works or starts. */
void search_start(void);

/* Ends every worker, and leaves the GPUs DRAINED. */
void search_drain(void);

void search_close(void);

bool search_has_processes(void);

/* The findings of the last search that came to an end. */
const struct findings *search_findings(void);

/* The library in use, or NULL. */
const struct library *search_library(void);

#endif
