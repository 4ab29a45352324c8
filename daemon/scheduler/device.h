/* A device: keeps a worker alive on it, and knows why if it cannot. */
#ifndef GPUD_SCHEDULER_DEVICE_H
#define GPUD_SCHEDULER_DEVICE_H

#include "scheduler/process.h"

enum device_kind { DEVICE_CPU, DEVICE_GPU, DEVICE_KINDS };
enum device_state { DEVICE_STARTING, DEVICE_READY, DEVICE_UNAVAILABLE };

struct device;

struct device_events {
    void (*answer)(struct device *device, envelope *message); /* Owns the message. */
    /* A worker that had been ready is confirmed dead; `how` says what happened to it. */
    void (*loss)(struct device *device, const char *how);
    void (*change)(struct device *device); /* Of its state. */
};

struct device {
    enum device_kind kind;
    enum device_state state;
    const struct device_events *events;
    struct process *worker; /* NULL between two. */
    uv_timer_t timer;       /* A starting worker's deadline, or the next attempt. */
    double probe_timeout;
    bool has_served, is_stopping;
    uint32_t failed_starts; /* In a row. */
    uint64_t restarts;

    char name[128], activity[64];
    char driver[MESSAGE_BYTES], details[MESSAGE_BYTES];
    char cause[MESSAGE_BYTES], fix[MESSAGE_BYTES]; /* Why it is unavailable. */
    char fault[MESSAGE_BYTES];                     /* A ready worker's last words. */
    envelope *ready_news;
};

const char *device_kind_name(enum device_kind kind);
const char *device_state_name(enum device_state state);

void device_start(struct device *device, uv_loop_t *loop, enum device_kind kind,
                  double probe_timeout, const struct device_events *events);

/* Ends the worker within a bounded time, after which the device keeps the loop alive no more. */
void device_stop(struct device *device);

#endif
