/* Which GPU a job should go to. */
#ifndef GPUD_SCHEDULER_ROUTE_H
#define GPUD_SCHEDULER_ROUTE_H

#include "daemon/scheduler/lane.h"

/* The ready lane where the job would start soonest, counting the upload of the constants that it
 * lacks. That may be one without room, which is then worth waiting for. One must be ready. */
struct lane *route(struct lane *lanes, size_t count, const struct job *job);

#endif
