/* How --max-memory is divided among the workers and the pages of clients' regions.
 *
 * A region is sparse, and the kernel charges each page to the process that touches it first. So the
 * pages that a request names and its client has not touched will be the daemon's, for as long as
 * the region exists. */
#ifndef GPUD_SCHEDULER_MEMORY_H
#define GPUD_SCHEDULER_MEMORY_H

#include "daemon/scheduler/job.h"

/* How many requests have been refused for it. */
extern uint64_t memory_refusal_count;

/* What one worker of that kind may use. The regions' pages come out of the CPU's part. */
uint64_t memory_limit_of(enum device_kind kind);

/* Counts the pages that a Run will be the first to touch, or refuses it. */
gpud_status memory_count_pages(struct job *job, struct error *error);

/* By the workers' latest reports, with the regions' pages. */
uint64_t memory_in_use(void);

#endif
