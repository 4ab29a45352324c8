/* A device as operators use it, and running steps on one. The CPU's backend is here, with its
 * executor; the daemon has the GPU's. */
#ifndef GPUD_RUNTIME_BACKEND_H
#define GPUD_RUNTIME_BACKEND_H

#include "base/host_memory.h"
#include "kernels/runtime/plans.h"
#include "kernels/runtime/program.h"

/* Sizes are never 0. Work is done in order, and may be deferred until a `read`. */
struct backend {
    bool is_gpu;
    gpud_isa isa;
    uint32_t threads;
    struct plan_cache *plans;

    void *(*alloc)(struct backend *backend, size_t bytes, struct error *error);
    void (*release)(struct backend *backend, void *memory);
    gpud_status (*read)(struct backend *backend, void *host, const void *device, size_t bytes,
                        struct error *error);
    gpud_status (*write)(struct backend *backend, void *device, const void *host, size_t bytes,
                         struct error *error);
    gpud_status (*fill)(struct backend *backend, void *device, uint8_t byte, size_t bytes,
                        struct error *error);

    /* The rest are for GPUs only. */
    gpud_status (*launch)(struct backend *backend, const struct op_entry *entry,
                          const gpud_launch *launch, struct error *error);
    gpud_callback *measure_copy_rates; /* See copy_rates.h. */
};

/* The process's CPU, within GPUD_ISA and GPUD_THREADS. NULL if one of those is not valid. */
struct backend *cpu_backend(struct error *error);

/* Runs the steps on a CPU, and leaves the outputs that were asked for in their tensors. `stop` may
 * be NULL. Several threads may each run a program. Past the limit on host memory, it fails with
 * GPUD_BUSY if other runs hold what it lacks, and else with GPUD_TOO_LARGE. */
gpud_status program_execute(struct program *program, struct backend *cpu, stop_check *stop,
                            void *context, struct error *error);

/* Checks that every step has code for the backend. */
gpud_status program_check_code(const struct program *program, const struct backend *backend,
                               struct error *error);

/* Runs a step whose values are resident. If it refuses its data, the error says why. */
gpud_status step_run(struct program *program, const struct step *step, struct backend *backend,
                     struct error *error);

/* The same without waiting for the verdict: an operator with `explain` may lower *refusal, a word
 * on the device that starts as GPUD_NO_REFUSAL. */
gpud_status step_start(struct program *program, const struct step *step, struct backend *backend,
                       uint64_t *refusal, struct error *error);

/* Where tensors without elements are resident, so that operators never see NULL. */
extern char program_nowhere[64];

#endif
