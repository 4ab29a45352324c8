/* A device, as the executor sees it. The CPU's is here; the CUDA worker makes the other. */
#ifndef GPUD_RUNTIME_BACKEND_H
#define GPUD_RUNTIME_BACKEND_H

#include "runtime/host_memory.h"
#include "runtime/plans.h"
#include "runtime/program.h"

/* Sizes are never 0. Work may be deferred until the next `read`, `finish` or `release`. */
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
    gpud_status (*finish)(struct backend *backend, struct error *error);
    /* The device's own copy of a constant, which stays until the run ends at least. */
    void *(*constant)(struct backend *backend, const struct value *value, struct error *error);
    void (*forget_constant)(struct backend *backend, uint64_t constant_id);
};

/* The process's CPU, within GPUD_ISA and GPUD_THREADS. NULL if one of those is not valid. */
struct backend *cpu_backend(struct error *error);

/* Returns a status other than GPUD_OK, with a message, to stop a program between steps. */
typedef gpud_status stop_check(void *context, struct error *error);

/* Runs the steps, and leaves the outputs that were asked for in their tensors. `stop` may be NULL.
 */
gpud_status program_execute(struct program *program, struct backend *backend, stop_check *stop,
                            void *context, struct error *error);

#endif
