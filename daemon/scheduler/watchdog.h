/* Ends a device's worker when it has hung, when it does not stop a cancelled job, and when it has
 * been idle for long. */
#ifndef GPUD_SCHEDULER_WATCHDOG_H
#define GPUD_SCHEDULER_WATCHDOG_H

#include "daemon/scheduler/device_queue.h"

/* A job that has been interrupted this often is not interrupted again to stop another. */
enum { MAX_INTERRUPTIONS = 2 };

void watchdog_open(struct device_queue *queue, uv_loop_t *loop);
void watchdog_close(struct device_queue *queue);

/* Call one of these when the queue's batches have changed; the first if the worker has shown that
 * it is moving, or has just been given work. */
void watchdog_note_activity(struct device_queue *queue);
void watchdog_set_timer(struct device_queue *queue);

/* Call this when a job has started in a lane, or has been cancelled. */
void watchdog_watch_jobs(struct device_queue *queue);

#endif
