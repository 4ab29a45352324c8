/* A device: keeps a worker alive on it, and knows why if it cannot. */
#ifndef GPUD_FLEET_DEVICE_H
#define GPUD_FLEET_DEVICE_H

#include "daemon/fleet/process.h"
#include "discovery/diagnosis.h"

enum device_kind { DEVICE_CPU, DEVICE_GPU, DEVICE_KINDS };

enum device_state {
    DEVICE_STARTING, /* Or being restarted. Work is held for it. */
    DEVICE_READY,    /* Only now may `worker` be given work. */
    DEVICE_UNAVAILABLE,
    DEVICE_ASLEEP,
    DEVICE_DRAINED,
};

/* What a GPU's worker measures as it starts, as in the protocol's GpuState; 0 if unknown. */
struct gpu_speed {
    uint64_t latency_ns, link_bytes_per_second;
};

struct device;

/* Any of these may come before a call that causes it returns. */
struct device_events {
    void (*answer)(struct device *device, envelope *message); /* Owns the message. */
    /* A worker that had been ready is gone, and its answers have been delivered. The state left
     * READY before this, and does not return to it until after. Unless `is_dead`, the worker is
     * stuck, and may yet write to the memory that it was given. */
    void (*loss)(struct device *device, const char *how, bool is_dead);
    void (*change)(struct device *device); /* Of its state or cause, or in fleet_holds_gpu(). */
};

struct device_supervisor;

struct device {
    enum device_kind kind;
    enum device_state state;
    size_t slot;
    int index;              /* The driver's ordinal; -1 if unknown. */
    char uuid[48];          /* Empty if unknown. */
    struct process *worker; /* NULL between two. */
    uint64_t restarts;
    char name[128], details[MESSAGE_BYTES];
    char driver[MESSAGE_BYTES];
    struct gpu_speed speed; /* Kept from one worker to the next. Read it with device_speed(). */
    /* Why it is unavailable or drained; otherwise all three are empty. */
    const char *code;
    char cause[MESSAGE_BYTES], fix[MESSAGE_BYTES];

    /* The rest is for device.c and the device's supervisor. */
    const struct device_events *events;
    const struct device_supervisor *supervisor;
    enum { WORKER_PROBING, WORKER_SERVING, WORKER_LOST, WORKER_LEAVING } stage;
    bool wants_worker, is_closed, is_interrupted;
    uv_timer_t timer; /* A starting worker's deadline, or the pause before the next. */
    uint32_t failed_starts, killed_starts; /* In a row. */
    uint32_t recent_losses;
    uint32_t stuck_workers;
    uint64_t ready_at;
    char activity[64];         /* What a starting worker is doing. */
    char pack[128];            /* The pack whose fatbin it is loading. */
    struct failure progress;   /* How far it has come. */
    char fault[MESSAGE_BYTES]; /* What happened to the last worker that was lost. */
};

const char *device_kind_name(enum device_kind kind);
const char *device_state_name(enum device_state state);

/* Whether it is ready, or will be once its worker has started. */
bool device_is_in_service(const struct device *device);

/* Zeros for a device that is not in service. */
struct gpu_speed device_speed(const struct device *device);

/* Replaces a READY device's worker. `how` is like "hung for 20 s". */
void device_kill(struct device *device, const char *how);

/* The same for a worker that is sound, which is no restart and causes no backoff. */
void device_interrupt(struct device *device, const char *how);

/* Ends a READY device's worker, which must have no work. That is no loss and no restart. */
void device_sleep(struct device *device);

/* Takes an ASLEEP device to STARTING. */
void device_wake(struct device *device);

/* ---- For the fleet ---- */

/* Decides what a device's workers are given, and what follows when one fails to start. */
struct device_supervisor {
    struct process *(*start)(struct device *device, const struct process_events *handlers,
                             struct error *error);
    /* Optional. Sees all that a starting worker says. */
    void (*update)(struct device *device, const Gpud__WorkerStatus *update);
    void (*ready)(struct device *device, envelope *message); /* Owns the message. */
    /* No other worker is started unless this calls device_launch(). */
    void (*failure)(struct device *device, const struct failure *failure);
};

/* Leaves it STARTING, without a worker. */
void device_init(struct device *device, uv_loop_t *loop, size_t slot,
                 const struct device_supervisor *supervisor, const struct device_events *events);

/* Starts a worker after a pause, once the one before it is gone. The state stays as it is. */
void device_launch(struct device *device, uint64_t pause_ms);

/* Ends its worker, if any, within a bounded time, and starts no other. */
void device_halt(struct device *device);

/* Halts it for good. */
void device_close(struct device *device);

/* Gives up on its starting worker. */
void device_fail(struct device *device, const struct failure *failure);

/* `diagnosis` is NULL for a state that needs none. */
void device_set_state(struct device *device, enum device_state state,
                      const struct diagnosis *diagnosis);

/* The pause after so many failed starts in a row. */
uint64_t device_backoff_ms(uint32_t failures);

#endif
