/* Times the driver's own copies, with nothing of gpud's between the events: for `gpudctl bench`,
 * and at start-up for the clients' `auto`. */
#include "kernels/runtime/copy_rates.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/cuda/device.h"
#include "kernels/runtime/call.h"

enum { MOST_COPIES = 7, STARTUP_COPIES = 3, ROUND_TRIPS = 5, TINY_BYTES = 256 };

enum direction { UP, ACROSS, DOWN };

/* Equal copies, one after another on one stream, with an event behind each. */
struct series {
    enum direction direction;
    void *to;
    const void *from;
    size_t bytes;
    int count;
    CUevent events[MOST_COPIES + 1];
};

static CUstream stream_of(const struct gpu *gpu, const struct series *series) {
    static const enum stream streams[] = {STREAM_UPLOAD, STREAM_COMPUTE, STREAM_DOWNLOAD};
    return gpu->streams[streams[series->direction]];
}

static gpud_status queue_copy(struct gpu *gpu, const struct series *series, struct error *error) {
    static const char *const calls[] = {"cuMemcpyHtoDAsync", "cuMemcpyDtoDAsync",
                                        "cuMemcpyDtoHAsync"};
    const struct driver *driver = &gpu->driver;
    CUstream stream = stream_of(gpu, series);
    CUdeviceptr to = (uintptr_t)series->to, from = (uintptr_t)series->from;
    CUresult result =
        series->direction == UP     ? driver->upload(to, series->from, series->bytes, stream)
        : series->direction == DOWN ? driver->download(series->to, from, series->bytes, stream)
                                    : driver->device_copy(to, from, series->bytes, stream);
    return gpu_check(gpu, result, calls[series->direction], error);
}

/* The first copy is not timed. It warms up, and keeps the device from waiting for the host. */
static void start_series(struct gpu *gpu, struct series *series, struct error *error) {
    for (int i = 0; i <= series->count && !error->status; i++) {
        CUevent *event = &series->events[i];
        if (!gpu_check(gpu, gpu->driver.event_create(event, CU_EVENT_BLOCKING_SYNC),
                       "cuEventCreate", error) &&
            !queue_copy(gpu, series, error))
            gpu_check(gpu, gpu->driver.event_record(*event, stream_of(gpu, series)),
                      "cuEventRecord", error);
    }
}

static int compare_floats(const void *left, const void *right) {
    float a = *(const float *)left, b = *(const float *)right;
    return (a > b) - (a < b);
}

/* Waits, even after a failure. Returns the median rate in bytes a second, or 0. */
static double finish_series(struct gpu *gpu, const struct series *series, struct error *error) {
    float milliseconds[MOST_COPIES] = {0};
    gpu_wait_for_stream(gpu, stream_of(gpu, series), error);
    for (int i = 0; i < series->count && !error->status; i++)
        gpu_check(
            gpu,
            gpu->driver.event_elapsed(&milliseconds[i], series->events[i], series->events[i + 1]),
            "cuEventElapsedTime", error);
    for (int i = 0; i <= series->count && series->events[i] && !gpu->fault[0]; i++)
        gpu->driver.event_destroy(series->events[i]);
    qsort(milliseconds, (size_t)series->count, sizeof *milliseconds, compare_floats);
    float median = milliseconds[series->count / 2];
    return !error->status && median > 0 ? 1e3 * (double)series->bytes / median : 0;
}

static double time_series(struct gpu *gpu, struct series series, struct error *error) {
    start_series(gpu, &series, error);
    return finish_series(gpu, &series, error);
}

/* Returns how many bytes it got: fewer than asked for near --max-pinned, and 0 if refused. */
static size_t allocate_noise(struct gpu *gpu, size_t bytes, void **host) {
    uint64_t allowed = gpu->executor.limits.pinned_bytes - gpu->executor.usage.pinned_bytes;
    bytes = bytes < allowed ? bytes : allowed;
    if (bytes < 2 || gpu->driver.host_alloc(host, bytes, 0) != CUDA_SUCCESS)
        return 0;
    for (size_t i = 0; i < bytes; i++)
        ((uint8_t *)*host)[i] = (uint8_t)((uint32_t)i * 2654435761U >> 24);
    return bytes;
}

static void time_link(struct gpu *gpu, struct series up, struct series down, bool is_duplex,
                      struct copy_rates *rates, struct error *error) {
    if (!is_duplex) {
        rates->upload = time_series(gpu, up, error);
        rates->download = time_series(gpu, down, error);
        return;
    }
    /* Each direction has half of the host memory. */
    down.bytes = up.bytes /= 2;
    down.to = (char *)down.to + up.bytes;
    start_series(gpu, &up, error);
    start_series(gpu, &down, error);
    rates->upload = finish_series(gpu, &up, error);
    rates->download = finish_series(gpu, &down, error);
}

gpud_status gpu_measure_copy_rates(gpud_call *api) {
    struct call *call = (struct call *)api;
    struct gpu *gpu = (struct gpu *)call->backend;
    struct error *error = call->error;
    size_t bytes = (size_t)api->args[COPY_RATES_BYTES].integer;
    void *source = api->host->scratch(api, bytes), *target = api->host->scratch(api, bytes);
    if (!source || !target || api->host->fill(api, source, 0x5a, bytes))
        return call->status;
    int cache_bytes = 0;
    gpu_check(
        gpu,
        gpu->driver.device_attribute(&cache_bytes, CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, gpu->device),
        "cuDeviceGetAttribute", error);
    struct copy_rates rates = {
        .memory = 2 * time_series(gpu, (struct series){ACROSS, target, source, bytes, MOST_COPIES},
                                  error),
        .cache_bytes = cache_bytes};
    void *host = NULL;
    size_t pinned = error->status ? 0 : allocate_noise(gpu, bytes, &host);
    if (pinned) {
        time_link(gpu, (struct series){UP, source, host, pinned, MOST_COPIES},
                  (struct series){DOWN, host, target, pinned, MOST_COPIES},
                  api->args[COPY_RATES_DUPLEX].integer, &rates, error);
        if (!gpu->fault[0])
            gpu->driver.host_release(host);
    }
    if ((call->status = error->status))
        return call->status;
    return api->host->write(api, api->outputs[0].data, &rates, sizeof rates);
}

/* What a tiny request does, with a fill for its kernel. The least time is the one without noise. */
static uint64_t time_round_trip(struct gpu *gpu, void *device, struct error *error) {
    struct batch *batch = gpu->batches;
    struct backend *backend = &gpu->executor.backend;
    CUstream stream = gpu->streams[STREAM_COMPUTE];
    uint64_t least = UINT64_MAX;
    for (int i = 0; i < ROUND_TRIPS; i++) {
        uint64_t start = monotonic_ns();
        if (copy_pinned_up(gpu, device, batch->in.host, TINY_BYTES, stream, error) ||
            backend->fill(backend, device, 0, TINY_BYTES, error) ||
            copy_pinned_down(gpu, batch->out.host, device, TINY_BYTES, stream, error) ||
            gpu_check(gpu, gpu->driver.event_record(batch->untimed_event, stream), "cuEventRecord",
                      error) ||
            gpu_wait_for_event(gpu, batch->untimed_event, error))
            return 0;
        uint64_t time = monotonic_ns() - start;
        least = time < least ? time : least;
    }
    return least;
}

void gpu_measure_link(struct gpu *gpu, struct gpu_startup *startup) {
    struct error error = {GPUD_OK};
    void *device = pool_take(gpu, POOL_FOR_COMPUTE, STAGING_BYTES, &error);
    if (!device)
        return;
    char *host = memset(gpu->batches[0].in.host, 0, STAGING_BYTES);
    struct copy_rates rates;
    time_link(gpu, (struct series){UP, device, host, STAGING_BYTES, STARTUP_COPIES},
              (struct series){DOWN, host, device, STAGING_BYTES, STARTUP_COPIES}, false, &rates,
              &error);
    startup->link_rate = (uint64_t)(rates.upload < rates.download ? rates.upload : rates.download);
    startup->latency_ns = error.status ? 0 : time_round_trip(gpu, device, &error);
    pool_give_back(gpu, device);
}
