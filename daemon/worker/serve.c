#include "cuda/gpu.h"
#include "worker/worker.h"

static gpud_status handle(struct channel *channel, struct backend *backend, const envelope *message,
                          int descriptor, struct error *error) {
    if (message->body_case == GPUD__ENVELOPE__BODY_ADD_REGION) {
        mappings_add(message->add_region, descriptor);
        return GPUD_OK;
    }
    if (message->body_case == GPUD__ENVELOPE__BODY_DROP_REGION) {
        /* The plans stay, for the next client that brings the same bytes. */
        plan_cache_release_constant(backend->plans, message->drop_region->region, true);
        if (backend->is_gpu)
            backend->forget_constant(backend, message->drop_region->region);
        mappings_drop(message->drop_region->region);
        return GPUD_OK;
    }
    if (message->body_case == GPUD__ENVELOPE__BODY_BATCH_END)
        return GPUD_OK;
    if (worker_answer(channel, backend, message, error))
        return error->status;
    return channel_flush(channel, error);
}

gpud_status worker_serve(struct channel *channel, struct backend *backend, struct error *error) {
    for (;;) {
        envelope *message;
        int descriptor;
        gpud_status status = channel_next(channel, &message, &descriptor, error);
        if (!status)
            status = message ? handle(channel, backend, message, descriptor, error)
                             : channel_fill(channel, error);
        envelope_free(message);
        if (status == GPUD_UNAVAILABLE)
            mappings_drop_all();
        if (status)
            return status;
        if (backend->is_gpu && gpu_fault(backend))
            return fail(error, GPUD_FAILED, "%s", gpu_fault(backend));
    }
}
