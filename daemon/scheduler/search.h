/* Keeps the GPUs: surveys the machine, tries one library after another until a GPU works on one,
 * and starts over, with growing pauses, whenever none does. */
#ifndef GPUD_SCHEDULER_SEARCH_H
#define GPUD_SCHEDULER_SEARCH_H

#include "daemon/scheduler/device.h"
#include "daemon/scheduler/selection.h"
#include "discovery/findings.h"

/* `devices` has room for MAX_GPUS; the first is in slot `first_slot`. The selection is borrowed. */
void search_init(uv_loop_t *loop, struct device *devices, size_t first_slot,
                 const struct selection *chosen, const struct device_events *fleet_events);

/* How many of the devices are in use: at least one. */
size_t search_gpu_count(void);

/* Makes the GPUs STARTING and searches at once. Does nothing while a GPU works or starts. */
void search_start(void);

/* Ends every worker, and leaves the GPUs DRAINED. */
void search_drain(void);

void search_close(void);

bool search_has_processes(void);

/* Those of the last search that came to an end. */
const struct findings *search_findings(void);

/* The library in use, or NULL. */
const struct library *search_library(void);

#endif
