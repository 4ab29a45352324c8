/* The streams, events, staging memory and thread that a GPU keeps from start to stop. */
#include <errno.h>
#include <stdlib.h>

#include "base/resource_limit.h"
#include "daemon/cuda/device.h"

enum { HOST_BYTES = MAX_OPEN_BATCHES * 2 * STAGING_BYTES + 2 * RING_SLOTS * RING_SLOT_BYTES };

/* Without the first flag, waiting for an event spins a core. */
static CUresult create_event(struct gpu *gpu, CUevent *event, bool is_timed) {
    return gpu->driver.event_create(event, CU_EVENT_BLOCKING_SYNC |
                                               (is_timed ? 0 : CU_EVENT_DISABLE_TIMING));
}

static CUresult destroy_event(struct gpu *gpu, CUevent *event, bool is_timed) {
    (void)is_timed;
    if (*event)
        gpu->driver.event_destroy(*event);
    return CUDA_SUCCESS;
}

/* Stops at the first failure. */
static CUresult for_each_event(struct gpu *gpu, CUresult (*visit)(struct gpu *, CUevent *, bool)) {
    CUresult result = CUDA_SUCCESS;
    for (size_t b = 0; b < MAX_OPEN_BATCHES && !result; b++) {
        struct batch *batch = &gpu->batches[b];
        result = visit(gpu, &batch->untimed_event, false);
        for (int i = 0; i < STREAM_COUNT && !result; i++) {
            if (!(result = visit(gpu, &batch->events[i].start, true)))
                result = visit(gpu, &batch->events[i].end, true);
        }
    }
    for (size_t i = 0; i < RING_SLOTS && !result; i++) {
        if (!(result = visit(gpu, &gpu->upload_ring.slots[i].event, false)))
            result = visit(gpu, &gpu->download_ring.slots[i].event, false);
    }
    return result;
}

/* Where the host cannot pin even this much, ordinary memory does, more slowly. */
static bool create_host_memory(struct gpu *gpu) {
    void *pinned = NULL;
    gpu->is_host_memory_pinned = gpu->driver.host_alloc(&pinned, HOST_BYTES, 0) == CUDA_SUCCESS;
    char *next = gpu->host_memory = gpu->is_host_memory_pinned ? pinned : malloc(HOST_BYTES);
    if (!next)
        return false;
    for (size_t i = 0; i < MAX_OPEN_BATCHES; i++) {
        gpu->batches[i].in.host = next;
        gpu->batches[i].out.host = next += STAGING_BYTES;
        next += STAGING_BYTES;
    }
    for (size_t i = 0; i < RING_SLOTS; i++) {
        gpu->upload_ring.slots[i].memory = next;
        gpu->download_ring.slots[i].memory = next += RING_SLOT_BYTES;
        next += RING_SLOT_BYTES;
    }
    return true;
}

CUresult gpu_create_resources(struct gpu *gpu, const char **call) {
    gpu->executor.set_limits(&gpu->executor, &(struct gpu_limits){0});
    CUresult result = CUDA_SUCCESS;
    *call = "cuStreamCreate";
    for (int i = 0; i < STREAM_COUNT && !result; i++)
        result = gpu->driver.stream_create(&gpu->streams[i], CU_STREAM_NON_BLOCKING);
    if (result)
        return result;
    *call = "cuEventCreate";
    return for_each_event(gpu, create_event);
}

gpud_status gpu_create_host_resources(struct gpu *gpu, struct error *error) {
    if (!create_host_memory(gpu))
        return fail(error, GPUD_NO_MEMORY, "cannot get %d bytes of host memory for staging%s",
                    HOST_BYTES, limit_note(ENOMEM));
    if (!waiter_start(&gpu->waiter, &gpu->driver, gpu->context))
        return fail(error, GPUD_NO_MEMORY, "cannot start a thread%s", limit_note(EAGAIN));
    return GPUD_OK;
}

void gpu_destroy_resources(struct gpu *gpu) {
    waiter_stop(&gpu->waiter);
    gpu->run_number++;
    gpu_drop_caches(gpu);
    pool_trim(gpu);
    if (gpu->is_host_memory_pinned)
        gpu->driver.host_release(gpu->host_memory);
    else
        free(gpu->host_memory);
    for_each_event(gpu, destroy_event);
    for (int i = 0; i < STREAM_COUNT && gpu->streams[i]; i++)
        gpu->driver.stream_destroy(gpu->streams[i]);
}
