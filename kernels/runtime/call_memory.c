/* The memory of a run: its values between steps, its calls' scratch, and the plans that they hold.
 */
#include <stdlib.h>

#include "kernels/runtime/call.h"

static bool is_held_again(const struct holding *holding) {
    for (const struct holding *other = holding->next; other; other = other->next) {
        if (other->pointer == holding->pointer)
            return true;
    }
    return false;
}

static double holdings_host_bytes(const struct holding *holdings, struct plan_cache *plans) {
    double bytes = 0;
    for (const struct holding *holding = holdings; holding; holding = holding->next) {
        if (holding->kind != HELD_PLAN)
            bytes += (double)holding->host_bytes;
        else if (!is_held_again(holding))
            bytes += plan_host_bytes(plans, holding->pointer);
    }
    return bytes;
}

/* What the run would still hold if it had the process to itself. */
static double own_host_bytes(const struct program *program, const struct call *call,
                             const struct backend *backend) {
    double bytes = (double)program->bytes_elsewhere;
    if (call)
        bytes += holdings_host_bytes(call->holdings, backend->plans);
    if (call && call->building)
        bytes += plan_host_bytes(backend->plans, call->building);
    for (uint32_t i = 0; !backend->is_gpu && i < program->value_count; i++) {
        const struct value *value = program->values[i];
        if (value->role == VALUE_TEMPORARY && value->resident)
            bytes += (double)value->bytes;
    }
    return bytes;
}

static void *try_alloc(struct backend *backend, enum holding_kind kind, size_t bytes,
                       struct error *error) {
    return kind == HELD_HOST_MEMORY ? host_alloc(bytes, error)
                                    : backend->alloc(backend, bytes ? bytes : 1, error);
}

void *run_alloc(const struct program *program, const struct call *call, struct backend *backend,
                enum holding_kind kind, size_t bytes, struct error *error) {
    struct error cause; /* An attempt that fails before one succeeds must leave no trace. */
    void *memory = try_alloc(backend, kind, bytes, &cause);
    if (!memory && cause.status == GPUD_BUSY) {
        double needed = own_host_bytes(program, call, backend) + (double)bytes;
        if (needed > (double)host_memory_limit())
            refuse_for_memory(needed, &cause);
    }
    while (!memory && cause.status == GPUD_BUSY && plan_cache_evict_oldest(backend->plans))
        memory = try_alloc(backend, kind, bytes, &cause);
    if (!memory)
        *error = cause;
    return memory;
}

void *call_alloc(struct call *call, struct holding **holdings, enum holding_kind kind,
                 size_t bytes) {
    struct holding *holding = malloc(sizeof *holding);
    if (!holding) {
        call->status = fail_no_memory(call->error);
        return NULL;
    }
    void *memory = run_alloc(call->program, call, call->backend, kind, bytes, call->error);
    if (!memory) {
        free(holding);
        call->status = call->error->status;
        return NULL;
    }
    *holding = (struct holding){*holdings, kind, memory,
                                kind == HELD_HOST_MEMORY || !call->backend->is_gpu ? bytes : 0};
    *holdings = holding;
    return memory;
}

void call_free_host_memory(struct call *call, const struct holding *mark) {
    for (struct holding **link = &call->holdings, *holding; (holding = *link) != mark;) {
        if (holding->kind != HELD_HOST_MEMORY) {
            link = &holding->next;
            continue;
        }
        *link = holding->next;
        host_free(holding->pointer);
        free(holding);
    }
}

void holdings_release(struct holding *holdings, struct backend *backend) {
    while (holdings) {
        struct holding *holding = holdings;
        holdings = holding->next;
        if (holding->kind == HELD_HOST_MEMORY)
            host_free(holding->pointer);
        else if (holding->kind == HELD_DEVICE_MEMORY)
            backend->release(backend, holding->pointer);
        else
            plan_unuse(backend->plans, holding->pointer);
        free(holding);
    }
}
