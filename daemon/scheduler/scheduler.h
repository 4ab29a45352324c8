/* Decides what runs next and where, and what becomes of a job whose device fails it. */
#ifndef GPUD_SCHEDULER_SCHEDULER_H
#define GPUD_SCHEDULER_SCHEDULER_H

#include "daemon/scheduler/job.h"

/* How many users may have jobs waiting, beyond one for each of --max-connections: root, the
 * daemon's own user and the unknown user, who may connect past it. */
enum { EXTRA_USERS = 3 };

struct scheduler_events {
    void (*change)(void); /* Of a device's state, or of what scheduler_gpu_state() says. */
    void (*idle)(void);   /* The last job has finished. */
};

gpud_status scheduler_start(uv_loop_t *loop, const struct scheduler_events *events,
                            struct error *error);

/* Stops the workers. Close every flow first. */
void scheduler_stop(void);

/* Once the loop has ended: finishes the jobs that were still running. */
void scheduler_release(void);

/* Sends queued jobs to the devices that accept them. Called once in each iteration of the loop, so
 * that what arrives together goes together. */
void scheduler_dispatch(void);

void flow_open(struct flow *flow, uint64_t number, struct user *user);

/* Cancels its jobs. Those that are running are finished later, without a flow. */
void flow_close(struct flow *flow);

/* With either of these, a job may be finished before the call returns. */
void scheduler_submit(struct flow *flow, struct job *job);
void scheduler_cancel(struct flow *flow, uint64_t id);

/* Returns false if the connection has no such job. */
bool scheduler_cancel_for_administrator(struct flow *flow, uint64_t id);

/* Finishes a job that is not admitted, so that it is logged and counted like any other. */
void scheduler_refuse(struct flow *flow, struct job *job, Gpud__Outcome outcome);

/* While drained, the GPUs finish what they have, and are then released. */
void scheduler_set_drained(bool is_drained);
bool scheduler_is_drained(void);
bool scheduler_has_released_gpus(void);

/* The GPUs as a whole: READY, STARTING, or UNAVAILABLE with the reason in `error`. */
enum device_state scheduler_gpu_state(struct error *error);

/* Fails if the CPU has no worker, and none is on its way. */
gpud_status scheduler_check_cpu(struct error *error);

bool scheduler_is_idle(void);
size_t scheduler_queued(enum device_kind kind);
size_t scheduler_running(size_t slot);

/* Shows each job that a worker has, device by device. */
void scheduler_visit_running(void (*visit)(const struct job *job, void *context), void *context);

#endif
