#include "daemon/cuda/waiter.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <unistd.h>

static CUevent next_order(struct waiter *waiter) {
    while (sem_wait(&waiter->orders) != 0) {
    }
    return waiter->event;
}

static void *wait_for_events(void *argument) {
    struct waiter *waiter = argument;
    bool has_context = false;
    for (CUevent event; (event = next_order(waiter));) {
        CUresult result = has_context ? CUDA_SUCCESS : waiter->driver->context_use(waiter->context);
        has_context = result == CUDA_SUCCESS;
        waiter->result = has_context ? waiter->driver->event_wait(event) : result;
        eventfd_write(waiter->descriptor, 1);
    }
    return NULL;
}

bool waiter_start(struct waiter *waiter, const struct driver *driver, CUcontext context) {
    waiter->driver = driver;
    waiter->context = context;
    if ((waiter->descriptor = eventfd(0, EFD_CLOEXEC)) < 0)
        return false;
    sem_init(&waiter->orders, 0, 0);
    waiter->is_started = pthread_create(&waiter->thread, NULL, wait_for_events, waiter) == 0;
    if (!waiter->is_started)
        close(waiter->descriptor);
    return waiter->is_started;
}

void waiter_stop(struct waiter *waiter) {
    if (!waiter->is_started)
        return;
    if (waiter->is_watching)
        waiter_wait(waiter, waiter->event);
    waiter->event = NULL;
    sem_post(&waiter->orders);
    pthread_join(waiter->thread, NULL);
    sem_destroy(&waiter->orders);
    close(waiter->descriptor);
}

int waiter_watch(struct waiter *waiter, CUevent event) {
    if (!waiter->is_watching) {
        waiter->is_watching = true;
        waiter->event = event;
        sem_post(&waiter->orders);
    }
    return waiter->descriptor;
}

CUresult waiter_wait(struct waiter *waiter, CUevent event) {
    if (!waiter->is_watching)
        return waiter->driver->event_wait(event);
    waiter->is_watching = false;
    eventfd_t count;
    while (eventfd_read(waiter->descriptor, &count) != 0) {
        if (errno != EINTR)
            return CUDA_ERROR_OPERATING_SYSTEM;
    }
    return waiter->result;
}
