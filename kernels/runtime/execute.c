/* Runs a program on a backend. The CPU works on inputs and outputs where they are; a GPU gets each
 * input at its first use, and gives back the outputs once every step has succeeded. */
#include "kernels/runtime/call.h"

_Alignas(64) char program_nowhere[64];

static bool needs_allocation(const struct value *value, const struct backend *backend) {
    if (value->bytes == 0)
        return false;
    return backend->is_gpu ? !value->constant_id : value->role == VALUE_TEMPORARY;
}

static gpud_status make_resident(struct value *value, struct backend *backend,
                                 struct error *error) {
    if (value->resident)
        return GPUD_OK;
    if (value->bytes == 0)
        value->resident = program_nowhere;
    else if (needs_allocation(value, backend))
        value->resident = backend->alloc(backend, value->bytes, error);
    else if (backend->is_gpu)
        value->resident = backend->constant(backend, value, error);
    else
        value->resident = value->tensor.data;

    if (!value->resident)
        return error->status;
    if (value->role == VALUE_INPUT && needs_allocation(value, backend))
        return backend->write(backend, value->resident, value->tensor.data, value->bytes, error);
    return GPUD_OK;
}

static void evict(struct value *value, struct backend *backend) {
    if (value->resident && needs_allocation(value, backend))
        backend->release(backend, value->resident);
    value->resident = NULL;
}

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
        call_settle(call, run(api));
    if (call->backend->is_gpu)
        api->host->read(api, &refusal, api->refusal, sizeof refusal);
    api->refusal = NULL;
    if (!call->status && refusal != GPUD_NO_REFUSAL)
        call_explain(call, refusal);
    return call->status;
}

gpud_status program_start_step(struct program *program, const struct step *step,
                               struct backend *backend, uint64_t *refusal, struct error *error) {
    struct call call;
    call_init(&call, program, step, backend, error);
    call.api.refusal = refusal;
    gpud_status status = call_settle(&call, choose_callback(&step->entry->op, backend)(&call.api));
    holdings_release(call.holdings, backend);
    return status;
}

static gpud_status run_step(struct program *program, const struct step *step,
                            struct backend *backend, struct error *error) {
    for (uint32_t i = 0; i < step->input_count; i++) {
        if (make_resident(program->values[step->inputs[i]], backend, error))
            return error->status;
    }
    for (uint32_t i = 0; i < step->schema->output_count; i++) {
        if (make_resident(program->values[step->first_output + i], backend, error))
            return error->status;
    }
    if (!step->entry->op.explain)
        return program_start_step(program, step, backend, NULL, error);
    struct call call;
    call_init(&call, program, step, backend, error);
    gpud_status status = run_refusable(&call, choose_callback(&step->entry->op, backend));
    holdings_release(call.holdings, backend);
    return status;
}

static gpud_status download_outputs(struct program *program, struct backend *backend,
                                    struct error *error) {
    for (uint32_t i = 0; i < program->value_count; i++) {
        struct value *value = program->values[i];
        if (value->role == VALUE_OUTPUT && value->bytes &&
            backend->read(backend, value->tensor.data, value->resident, value->bytes, error))
            return error->status;
    }
    return backend->finish(backend, error);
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

gpud_status program_execute(struct program *program, struct backend *backend, stop_check *stop,
                            void *context, struct error *error) {
    if (program_check_code(program, backend, error))
        return error->status;
    gpud_status status = GPUD_OK;
    for (uint32_t s = 0; s < program->step_count && !status; s++) {
        status = stop ? stop(context, error) : GPUD_OK;
        if (!status)
            status = run_step(program, program->steps[s], backend, error);
        for (uint32_t i = 0; i < program->value_count; i++) {
            struct value *value = program->values[i];
            if (value->last_step == s && value->role != VALUE_OUTPUT)
                evict(value, backend);
        }
    }
    if (!status && backend->is_gpu)
        status = download_outputs(program, backend, error);
    for (uint32_t i = 0; i < program->value_count; i++)
        evict(program->values[i], backend);
    return status;
}
