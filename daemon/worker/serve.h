/* The parts of a worker that serves. */
#ifndef GPUD_WORKER_SERVE_H
#define GPUD_WORKER_SERVE_H

#include "daemon/common/lanes.h"
#include "daemon/cuda/executor.h"
#include "proto/channel.h"

/* What a worker runs requests on. */
struct worker_device {
    struct backend *backend;
    struct executor *gpu; /* NULL on the CPU. */
};

/* mappings.c */

/* Takes over the descriptor. */
gpud_status mappings_add(const struct worker_device *device, const Gpud__AddRegion *region,
                         int descriptor, struct error *error);
void mappings_drop(const struct worker_device *device, uint64_t id);
void mappings_drop_all(const struct worker_device *device);

/* Points a value at the view that a message names, after checking it against the mapping. */
gpud_status mappings_bind(struct value *value, const Gpud__Tensor *view, struct error *error);

/* Points a bound constant at the first one with the same bytes, so that clients that bring the same
 * table share its upload and its launches. Returns the nanoseconds spent on comparing. */
uint64_t mappings_use_original(struct value *value);

/* answer.c */

/* Checks a Run, and builds it in an empty program, which keeps no pointer into the message. */
gpud_status program_from_wire(const Gpud__Run *request, struct program *program,
                              struct error *error);

/* Queues the answer to any other question. */
gpud_status answer_question(struct channel *channel, const envelope *question, struct error *error);

/* packs.c */

/* Adds their problems and their operators, in static memory. */
void describe_packs(Gpud__WorkerStatus *update);

/* jobs.c */

/* The worker's record of a Run. */
struct run {
    struct job job; /* First, so that it can be cast back. */
    struct list open_link;
    uint64_t id;
    struct program program;
};

/* A job for a Run; one that is refused has its error set. NULL if there is no memory. */
struct job *job_new(const struct worker_device *device, const envelope *question);

/* For the CPU: refuses those that can never fit. The limit comes only with the end of a batch. */
void jobs_check_memory(struct list *jobs);

void jobs_free(struct list *jobs);
void jobs_free_spares(void);

/* Does nothing if the Run has been answered or handed back. */
void jobs_cancel(uint64_t id);

/* Queues a Usage and then the answers of the jobs, if there are any, and frees those. */
gpud_status jobs_answer(struct channel *channel, const struct worker_device *device,
                        struct list *jobs, struct error *error);

/* runners.c: the threads of the CPU's lanes. These functions are for the main thread. */

/* Call once, before any work. */
void runners_prepare(struct backend *cpu);

/* Takes the jobs out of their list, and runs them in turn in a lane that is not busy. Returns
 * false, and leaves them, if no thread can be started. */
bool runners_start(uint32_t lane, struct list *jobs);

uint32_t runners_busy_lanes(void);

/* Readable when runners_collect() has results; -1 while none can come. */
int runners_descriptor(void);

/* Appends the jobs that have ended to `done`. */
void runners_collect(struct list *done);

/* Moves jobs that have long outrun their lanes to later ones, so that short work need not wait for
 * a wrong estimate. Returns whether it has, and sets the milliseconds until it may again, or -1. */
bool runners_move_overdue(int *next_ms);

/* cpu_batch.c */

/* Sorts a batch: jobs for the main thread stay, those for free lanes are started, and the others
 * are freed. Fills in `progress`, whose arrays must hold a batch, and returns whether to send it.
 */
bool cpu_batch_place(struct backend *cpu, struct list *batch, const Gpud__BatchEnd *end,
                     Gpud__Progress *progress);

/* Runs a job on the main thread. It ends as GPUD_BUSY if it turns out to need a lane. */
void cpu_batch_run(struct backend *cpu, struct job *job, uint64_t now);

#endif
