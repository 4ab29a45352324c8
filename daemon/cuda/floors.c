/* Times the driver's own copies, with nothing of gpud's between the events. */
#include "kernels/runtime/floors.h"

#include <stdlib.h>

#include "daemon/cuda/device.h"
#include "kernels/runtime/call.h"

enum { COPIES = 7 };

enum direction { UP, ACROSS, DOWN };

struct rig {
    struct gpu *gpu;
    struct error *error;
    CUevent events[COPIES + 1];
    CUdeviceptr source, target;
    void *host;
};

static gpud_status copy(const struct rig *rig, enum direction direction, size_t bytes) {
    static const char *const calls[] = {"cuMemcpyHtoDAsync", "cuMemcpyDtoDAsync",
                                        "cuMemcpyDtoHAsync"};
    const struct driver *driver = &rig->gpu->driver;
    CUstream stream = rig->gpu->streams[STREAM_COMPUTE];
    CUresult result = direction == UP ? driver->upload(rig->source, rig->host, bytes, stream)
                      : direction == DOWN
                          ? driver->download(rig->host, rig->target, bytes, stream)
                          : driver->device_copy(rig->target, rig->source, bytes, stream);
    rig->gpu->has_pending_work = true;
    return gpu_check(rig->gpu, result, calls[direction], rig->error);
}

static int compare_floats(const void *left, const void *right) {
    float a = *(const float *)left, b = *(const float *)right;
    return (a > b) - (a < b);
}

/* The first copy is not timed. It warms up, and keeps the device from waiting for the host. */
static gpud_status time_copies(const struct rig *rig, enum direction direction, size_t bytes,
                               double *rate) {
    struct gpu *gpu = rig->gpu;
    struct error *error = rig->error;
    for (int i = 0; i <= COPIES; i++) {
        if (copy(rig, direction, bytes) ||
            gpu_check(gpu, gpu->driver.event_record(rig->events[i], gpu->streams[STREAM_COMPUTE]),
                      "cuEventRecord", error))
            return error->status;
    }
    if (gpu_wait_for_compute(gpu, error))
        return error->status;
    float milliseconds[COPIES];
    for (int i = 0; i < COPIES; i++) {
        if (gpu_check(
                gpu,
                gpu->driver.event_elapsed(&milliseconds[i], rig->events[i], rig->events[i + 1]),
                "cuEventElapsedTime", error))
            return error->status;
    }
    qsort(milliseconds, COPIES, sizeof *milliseconds, compare_floats);
    *rate = milliseconds[COPIES / 2] > 0 ? 1e3 * (double)bytes / milliseconds[COPIES / 2] : 0;
    return GPUD_OK;
}

/* Returns how many bytes it got: fewer than asked for near --max-pinned, and 0 if refused. */
static size_t pin_noise(struct rig *rig, size_t bytes) {
    struct gpu *gpu = rig->gpu;
    uint64_t room = gpu->limits.pinned_bytes - gpu->queue.usage.pinned_bytes;
    bytes = bytes < room ? bytes : room;
    void *host;
    if (bytes == 0 || gpu->driver.host_alloc(&host, bytes, 0) != CUDA_SUCCESS)
        return 0;
    uint8_t *noise = rig->host = host;
    for (size_t i = 0; i < bytes; i++)
        noise[i] = (uint8_t)((uint32_t)i * 2654435761U >> 24);
    return bytes;
}

static gpud_status time_all(struct rig *rig, size_t bytes, struct floors *floors) {
    struct gpu *gpu = rig->gpu;
    struct error *error = rig->error;
    for (int i = 0; i <= COPIES; i++) {
        if (gpu_check(gpu, gpu->driver.event_create(&rig->events[i], CU_EVENT_BLOCKING_SYNC),
                      "cuEventCreate", error))
            return error->status;
    }
    int cache_bytes;
    size_t pinned = pin_noise(rig, bytes);
    if (gpu_check(gpu,
                  gpu->driver.device_attribute(&cache_bytes, CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE,
                                               gpu->device),
                  "cuDeviceGetAttribute", error) ||
        (pinned && time_copies(rig, UP, pinned, &floors->upload)) ||
        time_copies(rig, ACROSS, bytes, &floors->memory) ||
        (pinned && time_copies(rig, DOWN, pinned, &floors->download)))
        return error->status;
    floors->memory *= 2;
    floors->cache_bytes = cache_bytes;
    return GPUD_OK;
}

static void release(const struct rig *rig) {
    gpu_wait_for_compute(rig->gpu, &(struct error){0});
    if (rig->gpu->fault[0])
        return;
    for (int i = 0; i <= COPIES && rig->events[i]; i++)
        rig->gpu->driver.event_destroy(rig->events[i]);
    if (rig->host)
        rig->gpu->driver.host_release(rig->host);
}

gpud_status gpu_time_floors(gpud_call *api) {
    struct call *call = (struct call *)api;
    size_t bytes = (size_t)api->args[0].integer;
    void *source = api->host->scratch(api, bytes), *target = api->host->scratch(api, bytes);
    if (!source || !target || api->host->fill(api, source, 0x5a, bytes))
        return call->status;
    struct rig rig = {(struct gpu *)call->backend, call->error, .source = (uintptr_t)source,
                      .target = (uintptr_t)target};
    struct floors floors = {0};
    call->status = time_all(&rig, bytes, &floors);
    release(&rig);
    return call->status ? call->status
                        : api->host->write(api, api->outputs[0].data, &floors, sizeof floors);
}
