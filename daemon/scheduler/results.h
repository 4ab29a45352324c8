/* What becomes of a job that leaves a device: it is answered, queued again, moved to the CPU, or
 * replayed after its worker was lost. */
#ifndef GPUD_SCHEDULER_RESULTS_H
#define GPUD_SCHEDULER_RESULTS_H

#include "daemon/scheduler/device_queue.h"

/* The handlers for a worker's answers, and for the jobs that it hands back. */
extern const struct device_queue_events result_handlers;

/* Empties the queue of a device whose worker was lost. The last two arguments are those of the
 * device's `loss` event. */
void results_recover(struct device_queue *queue, const char *how, bool is_dead);

#endif
