/* Which GPU a job should go to. */
#ifndef GPUD_SCHEDULER_ROUTE_H
#define GPUD_SCHEDULER_ROUTE_H

#include "daemon/scheduler/device_queue.h"

/* The queue of the ready device where the job would start soonest, counting the upload of the
 * constants that it lacks. It may not accept jobs yet, and is then worth waiting for. One must be
 * ready. */
struct device_queue *route(struct device_queue *queues, size_t count, const struct job *job);

#endif
