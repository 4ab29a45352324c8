/* Completed requests, behind a descriptor that an event loop can poll. */
#ifndef GPUD_CLIENT_QUEUE_H
#define GPUD_CLIENT_QUEUE_H

#include <gpud/gpud.h>

#include "base/error.h"

/* NULL on failure. */
gpud_queue *queue_new(struct error *error);

/* The request will be put in the queue when it completes. */
void queue_join(gpud_queue *queue, gpud_request *request);
void queue_push(gpud_request *request);

/* Takes the request out, or keeps it from being put in. Harmless if it has no queue. */
void queue_leave(gpud_request *request);

void queues_after_fork(void);

#endif
