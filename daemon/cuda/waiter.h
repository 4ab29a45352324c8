/* Waits for an event on a thread of its own, and tells a descriptor. The driver has no descriptor
 * to poll, and its callbacks are skipped after a fault. */
#ifndef GPUD_CUDA_WAITER_H
#define GPUD_CUDA_WAITER_H

#include <semaphore.h>
#include <stdatomic.h>

#include "daemon/cuda/driver.h"

struct waiter {
    const struct driver *driver;
    CUcontext context;
    bool is_started, is_watching;
    pthread_t thread;
    int descriptor;
    sem_t orders;
    CUevent event; /* NULL ends the thread. */
    _Atomic CUresult result;
};

bool waiter_start(struct waiter *waiter, const struct driver *driver, CUcontext context);
void waiter_stop(struct waiter *waiter);

/* A descriptor that is readable once the event is complete. Until waiter_wait() returns, both must
 * be given this event only. */
int waiter_watch(struct waiter *waiter, CUevent event);

/* What cuEventSynchronize gives. The thread has no part in it unless the event is being watched. */
CUresult waiter_wait(struct waiter *waiter, CUevent event);

#endif
