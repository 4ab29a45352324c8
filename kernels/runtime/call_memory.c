/* The memory of a run: its values between steps, its calls' scratch, and the plans that they hold.
 */
#include <stdlib.h>

#include "kernels/runtime/call.h"

static bool is_held_again(const struct resource *resource) {
    for (const struct resource *other = resource->next; other; other = other->next) {
        if (other->pointer == resource->pointer)
            return true;
    }
    return false;
}

static double resources_host_bytes(const struct resource *resources, struct plan_cache *plans) {
    double bytes = 0;
    for (const struct resource *resource = resources; resource; resource = resource->next) {
        if (resource->kind != RESOURCE_PLAN)
            bytes += (double)resource->host_bytes;
        else if (!is_held_again(resource))
            bytes += plan_host_bytes(plans, resource->pointer);
    }
    return bytes;
}

/* What the run would still hold if it had the process to itself. */
static double own_host_bytes(const struct program *program, const struct call *call,
                             const struct backend *backend) {
    double bytes = (double)program->bytes_elsewhere;
    if (call)
        bytes += resources_host_bytes(call->resources, backend->plans);
    if (call && call->building)
        bytes += plan_host_bytes(backend->plans, call->building);
    for (uint32_t i = 0; !backend->is_gpu && i < program->value_count; i++) {
        const struct value *value = program->values[i];
        if (value->role == VALUE_TEMPORARY && value->resident)
            bytes += (double)value->bytes;
    }
    return bytes;
}

static void *try_alloc(struct backend *backend, enum resource_kind kind, size_t bytes,
                       struct error *error) {
    return kind == RESOURCE_HOST_MEMORY ? host_alloc(bytes, error)
                                        : backend->alloc(backend, bytes ? bytes : 1, error);
}

void *run_alloc(const struct program *program, const struct call *call, struct backend *backend,
                enum resource_kind kind, size_t bytes, struct error *error) {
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

void *call_alloc(struct call *call, struct resource **resources, enum resource_kind kind,
                 size_t bytes) {
    struct resource *resource = malloc(sizeof *resource);
    if (!resource) {
        call->status = fail_no_memory(call->error);
        return NULL;
    }
    void *memory = run_alloc(call->program, call, call->backend, kind, bytes, call->error);
    if (!memory) {
        free(resource);
        call->status = call->error->status;
        return NULL;
    }
    *resource =
        (struct resource){*resources, kind, memory,
                          kind == RESOURCE_HOST_MEMORY || !call->backend->is_gpu ? bytes : 0};
    *resources = resource;
    return memory;
}

void call_free_host_memory(struct call *call, const struct resource *mark) {
    for (struct resource **link = &call->resources, *resource; (resource = *link) != mark;) {
        if (resource->kind != RESOURCE_HOST_MEMORY) {
            link = &resource->next;
            continue;
        }
        *link = resource->next;
        host_free(resource->pointer);
        free(resource);
    }
}

void resources_release(struct resource *resources, struct backend *backend) {
    while (resources) {
        struct resource *resource = resources;
        resources = resource->next;
        if (resource->kind == RESOURCE_HOST_MEMORY)
            host_free(resource->pointer);
        else if (resource->kind == RESOURCE_DEVICE_MEMORY)
            backend->release(backend, resource->pointer);
        else
            plan_unuse(backend->plans, resource->pointer);
        free(resource);
    }
}
