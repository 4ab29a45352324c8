/* The parts of a worker that serves. */
#ifndef GPUD_WORKER_SERVE_H
#define GPUD_WORKER_SERVE_H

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
void describe_packs(Gpud__WorkerNews *news);

/* jobs.c */

/* A job for a Run; one that is refused has its error set. NULL if there is no memory. */
struct job *job_new(const struct worker_device *device, const envelope *question);
void jobs_free(struct list *jobs);
void jobs_free_spares(void);

/* Queues a Usage and then the answers of the jobs, if there are any, and frees those. */
gpud_status jobs_answer(struct channel *channel, const struct worker_device *device,
                        struct list *jobs, struct error *error);

#endif
