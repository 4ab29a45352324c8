/* A worker process, from the daemon's side. */
#ifndef GPUD_FLEET_PROCESS_H
#define GPUD_FLEET_PROCESS_H

#include "daemon/common/peer.h"

/* How a process came to its end. */
struct ending {
    char how[64];    /* Such as "crashed (Segmentation fault)". */
    bool was_killed; /* By a signal that a person or the kernel's OOM killer would send. */
    bool is_dead;    /* If not, it is stuck in the kernel and has been abandoned. */
};

struct process_events {
    void (*message)(void *owner, envelope *message); /* Owns the message. */
    void (*disconnect)(void *owner); /* Optional. Its socket has failed, so it is being killed. */
    /* Comes once, after every message: the process must be forgotten. */
    void (*end)(void *owner, const struct ending *ending);
    void (*late_death)(void *owner); /* Of one that had been abandoned. */
};

struct process {
    struct peer peer; /* First, so that its events can cast back. */
    uv_process_t child;
    uv_timer_t timer; /* Bounds the wait for its end. */
    uint64_t serial;  /* Tells a worker from those before it; never 0. */
    const struct process_events *events;
    void *owner;
    int open_handles;
    bool is_killed, is_abandoned, has_exited;
};

/* Starts this very program as `gpud worker KIND`. Each of `variables`, which ends with NULL, is a
 * NAME=VALUE that replaces the daemon's own. NULL on failure. */
struct process *process_start(uv_loop_t *loop, const char *kind, char *const *variables,
                              const struct process_events *events, void *owner,
                              struct error *error);

/* The `end` event follows within two seconds. May be called again. */
void process_kill(struct process *process);

/* Asks it to exit, and kills it if it has not after two seconds. */
void process_stop(struct process *process);

#endif
