/* The host's side of a gpud_call. */
#ifndef GPUD_RUNTIME_CALL_H
#define GPUD_RUNTIME_CALL_H

#include <setjmp.h>
#include <stdatomic.h>

#include "kernels/runtime/backend.h"

/* Something to give back when its owner, a call or a plan, ends. */
struct resource {
    struct resource *next;
    enum resource_kind { RESOURCE_HOST_MEMORY, RESOURCE_DEVICE_MEMORY, RESOURCE_PLAN } kind;
    void *pointer;
    size_t host_bytes; /* What it keeps of the limit on host memory. */
};

struct call {
    gpud_call api; /* First, so that the host functions can cast back. */
    const struct program *program;
    const struct step *step;
    struct backend *backend; /* NULL for `infer` and `cost`. */
    struct error *error;
    gpud_status status; /* The first failure. */
    struct resource *resources;
    atomic_bool is_stopped;
    jmp_buf *exit;         /* Where a stopped built-in operator returns to. */
    double cost;           /* Of the step, once `parallel` has needed it; negative before. */
    struct plan *building; /* Set while a plan builder runs. */
    /* On a GPU, for an input that a builder has been shown: the plan's copy of it, which the call
     * holds. The input's `data` has the same bytes. Only those in `snapshot_inputs` are set. */
    void *snapshots[GPUD_MAX_OPERANDS];
    uint32_t snapshot_inputs;
    gpud_tensor inputs[GPUD_MAX_OPERANDS], outputs[GPUD_MAX_OPERANDS];
};

/* With a backend, the tensors point where the values are resident. */
void call_init(struct call *call, const struct program *program, const struct step *step,
               struct backend *backend, struct error *error);

/* Runs `builder` if there is one, and else `run`. Returns the call's status, which says so if the
 * program was stopped meanwhile. */
gpud_status call_invoke(struct call *call, gpud_callback *run, gpud_plan_builder *builder,
                        const void *key, void **plan);

/* gpud_host's functions of these names. */
void call_parallel(gpud_call *api, int64_t count, int64_t grain, gpud_task *task, void *context);
int call_should_stop(const gpud_call *api);

/* Copies host memory, unless the call is stopped meanwhile. That fails the call. */
gpud_status call_copy(struct call *call, void *to, const void *from, size_t bytes);

/* Combines what a callback returned with what the host functions recorded, a stop included. */
gpud_status call_settle(struct call *call, gpud_status returned);

/* Fails the call with the operator's message for a refusal that it raised. */
void call_explain(struct call *call, uint64_t refusal);

/* Allocates for a run, and for its call unless that is NULL. Idle plans make way if need be. */
void *run_alloc(const struct program *program, const struct call *call, struct backend *backend,
                enum resource_kind kind, size_t bytes, struct error *error);

/* Allocates for the owner of `resources`. On failure, records it in the call and returns NULL. */
void *call_alloc(struct call *call, struct resource **resources, enum resource_kind kind,
                 size_t bytes);

/* Frees the host memory that the call has taken since its newest resource was `mark`. */
void call_free_host_memory(struct call *call, const struct resource *mark);

void resources_release(struct resource *resources, struct backend *backend);

#endif
