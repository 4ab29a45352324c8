#include "daemon/cuda/copies.h"

#include <string.h>

#include "daemon/cuda/device.h"
#include "kernels/runtime/threads.h"

/* One core copies at less than half the rate of a modern link. */
enum { COPY_THREADS = 4, COPY_GRAIN_BYTES = 256 << 10 };

enum { CACHE_LINE_BYTES = 64 };

struct host_copy {
    char *to;
    const char *from;
};

static void copy_range(void *context, int64_t begin, int64_t end, uint32_t thread) {
    (void)thread;
    const struct host_copy *copy = context;
    memcpy(copy->to + begin, copy->from + begin, (size_t)(end - begin));
}

static void copy_on_host(const struct gpu *gpu, void *to, const void *from, size_t bytes) {
    uint32_t threads = gpu->executor.backend.threads;
    threads_run(threads < COPY_THREADS ? threads : COPY_THREADS, (int64_t)bytes, COPY_GRAIN_BYTES,
                copy_range, &(struct host_copy){to, from});
}

gpud_status copy_pinned_up(struct gpu *gpu, void *device, const void *host, size_t bytes,
                           CUstream stream, struct error *error) {
    gpu->executor.usage.uploaded_bytes += bytes;
    return gpu_check_queued(gpu, gpu->driver.upload((uintptr_t)device, host, bytes, stream),
                            "cuMemcpyHtoDAsync", error);
}

gpud_status copy_pinned_down(struct gpu *gpu, void *host, const void *device, size_t bytes,
                             CUstream stream, struct error *error) {
    gpu->executor.usage.downloaded_bytes += bytes;
    return gpu_check_queued(gpu, gpu->driver.download(host, (uintptr_t)device, bytes, stream),
                            "cuMemcpyDtoHAsync", error);
}

/* Without the event nothing would tell when the slot is free, so the stream is waited for. */
static gpud_status mark_end(struct gpu *gpu, const struct ring_slot *slot, CUstream stream,
                            struct error *error) {
    if (!gpu_check(gpu, gpu->driver.event_record(slot->event, stream), "cuEventRecord", error))
        return GPUD_OK;
    gpu_wait_for_stream(gpu, stream, &(struct error){0});
    return error->status;
}

static size_t slot_part(size_t bytes, size_t done) {
    return bytes - done < RING_SLOT_BYTES ? bytes - done : RING_SLOT_BYTES;
}

/* Small uploads on one stream fill a slot together, so a plan's many tables wait for nothing. */
static struct ring_slot *slot_for_upload(struct gpu *gpu, size_t bytes, CUstream stream,
                                         struct error *error) {
    struct ring *ring = &gpu->upload_ring;
    struct ring_slot *slot = &ring->slots[ring->current];
    if (slot->stream == stream && bytes <= RING_SLOT_BYTES - slot->used_bytes)
        return slot;
    slot = &ring->slots[ring->current = (ring->current + 1) % RING_SLOTS];
    if (slot->used_bytes && gpu_wait_for_event(gpu, slot->event, error))
        return NULL;
    slot->stream = stream;
    slot->used_bytes = 0;
    return slot;
}

gpud_status copy_up(struct gpu *gpu, void *device, const void *host, size_t bytes, CUstream stream,
                    struct error *error) {
    for (size_t done = 0; done < bytes; done += RING_SLOT_BYTES) {
        size_t part = slot_part(bytes, done);
        struct ring_slot *slot = slot_for_upload(gpu, part, stream, error);
        if (!slot)
            return error->status;
        char *staged = slot->memory + slot->used_bytes;
        slot->used_bytes += (part + CACHE_LINE_BYTES - 1) / CACHE_LINE_BYTES * CACHE_LINE_BYTES;
        copy_on_host(gpu, staged, (const char *)host + done, part);
        if (copy_pinned_up(gpu, (char *)device + done, staged, part, stream, error) ||
            mark_end(gpu, slot, stream, error))
            return error->status;
    }
    return GPUD_OK;
}

static const struct ring_slot *slot_for_download(const struct gpu *gpu, size_t offset) {
    return &gpu->download_ring.slots[offset / RING_SLOT_BYTES % RING_SLOTS];
}

gpud_status copy_down(struct gpu *gpu, void *host, const void *device, size_t bytes,
                      CUstream stream, struct error *error) {
    for (size_t done = 0, queued = 0; done < bytes; done += RING_SLOT_BYTES) {
        for (; queued < bytes && queued - done < (size_t)RING_SLOTS * RING_SLOT_BYTES;
             queued += RING_SLOT_BYTES) {
            const struct ring_slot *slot = slot_for_download(gpu, queued);
            if (copy_pinned_down(gpu, slot->memory, (const char *)device + queued,
                                 slot_part(bytes, queued), stream, error) ||
                mark_end(gpu, slot, stream, error)) {
                /* The ring is left idle, since the next download may be on another stream. */
                gpu_wait_for_stream(gpu, stream, &(struct error){0});
                return error->status;
            }
        }
        const struct ring_slot *slot = slot_for_download(gpu, done);
        if (gpu_wait_for_event(gpu, slot->event, error))
            return error->status;
        copy_on_host(gpu, (char *)host + done, slot->memory, slot_part(bytes, done));
    }
    return GPUD_OK;
}
