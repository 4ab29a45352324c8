/* Runs one step of a program, on any backend. */
#include "kernels/runtime/call.h"

_Alignas(64) char program_nowhere[64];

static gpud_callback *choose_callback(const gpud_op *op, const struct backend *backend) {
    if (backend->is_gpu)
        return op->run_gpu;
    if (!op->run_cpu || (backend->isa == GPUD_ISA_SCALAR && op->reference))
        return op->reference;
    return op->run_cpu;
}

/* Runs an operator that may refuse its data, and has it explain if it does. */
static gpud_status run_refusable(struct call *call, gpud_callback *run) {
    gpud_call *api = &call->api;
    uint64_t refusal = GPUD_NO_REFUSAL;
    api->refusal = &refusal;
    if (call->backend->is_gpu) {
        api->refusal = api->host->scratch(api, sizeof refusal);
        api->host->fill(api, api->refusal, 0xff, sizeof refusal);
    }
    if (!call->status)
        call_invoke(call, run, NULL, NULL, NULL);
    if (call->backend->is_gpu)
        api->host->read(api, &refusal, api->refusal, sizeof refusal);
    api->refusal = NULL;
    if (!call->status && refusal != GPUD_NO_REFUSAL)
        call_explain(call, refusal);
    return call->status;
}

gpud_status step_start(struct program *program, const struct step *step, struct backend *backend,
                       uint64_t *refusal, struct error *error) {
    struct call call;
    call_init(&call, program, step, backend, error);
    call.api.refusal = refusal;
    gpud_status status =
        call_invoke(&call, choose_callback(&step->entry->op, backend), NULL, NULL, NULL);
    resources_release(call.resources, backend);
    return status;
}

gpud_status step_run(struct program *program, const struct step *step, struct backend *backend,
                     struct error *error) {
    if (!step->entry->op.explain)
        return step_start(program, step, backend, NULL, error);
    struct call call;
    call_init(&call, program, step, backend, error);
    gpud_status status = run_refusable(&call, choose_callback(&step->entry->op, backend));
    resources_release(call.resources, backend);
    return status;
}

gpud_status program_check_code(const struct program *program, const struct backend *backend,
                               struct error *error) {
    for (uint32_t s = 0; s < program->step_count; s++) {
        const struct step *step = program->steps[s];
        if (!choose_callback(&step->entry->op, backend))
            return fail(error, GPUD_UNAVAILABLE, "%s has no %s code", step->schema->name,
                        backend->is_gpu ? "GPU" : "CPU");
    }
    return GPUD_OK;
}
