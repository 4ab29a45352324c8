/* Forms the CPU's batches, from its own queue, its lanes' queues and the held jobs. */
#ifndef GPUD_SCHEDULER_CPU_DISPATCH_H
#define GPUD_SCHEDULER_CPU_DISPATCH_H

#include "daemon/scheduler/device_queue.h"

/* A job that has been short of memory this often gets the lanes to itself for its last try. */
enum { REFUSALS_BEFORE_RUNNING_ALONE = 3 };

/* Sends a batch, if the worker accepts one. Returns the same as dispatcher_run(). */
uint64_t cpu_dispatch(struct device_queue *queue);

#endif
