/* The batches that are open on a GPU, and what they need from start to stop. */
#include <stdlib.h>

#include "daemon/cuda/device.h"

enum { PLAN_SHARE_OF_MEMORY = 8, STAGING_BYTES = MAX_OPEN_BATCHES * 2 * BUNDLE_BYTES };

static void set_limits(struct backend *backend, const struct gpu_limits *limits) {
    struct gpu *gpu = (struct gpu *)backend;
    gpu->limits = *limits;
    if (limits->memory_bytes == 0)
        gpu->limits.memory_bytes = gpu->memory_bytes / 10 * 9;
    else if (limits->memory_bytes > gpu->memory_bytes)
        gpu->limits.memory_bytes = gpu->memory_bytes;
    gpu->plans.max_bytes = gpu->memory_bytes / PLAN_SHARE_OF_MEMORY;
    /* What start-up did was no client's work. */
    gpu->queue.usage = (struct gpu_usage){.memory_bytes = gpu->queue.usage.memory_bytes,
                                          .memory_limit = gpu->limits.memory_bytes};
}

static void submit(struct backend *backend, struct list *jobs, bool overlaps) {
    struct gpu *gpu = (struct gpu *)backend;
    size_t slot = (gpu->oldest_flight + gpu->queue.open_batches++) % MAX_OPEN_BATCHES;
    flight_start(gpu, &gpu->flights[slot], jobs, overlaps);
}

static int watch(struct backend *backend) {
    struct gpu *gpu = (struct gpu *)backend;
    return waiter_watch(&gpu->waiter, flight_event(&gpu->flights[gpu->oldest_flight]));
}

static void advance_oldest(struct gpu *gpu, struct list *done, struct list *again) {
    struct flight *flight = &gpu->flights[gpu->oldest_flight];
    struct error error;
    if (gpu->fault[0] ||
        gpu_require(gpu, waiter_wait(&gpu->waiter, flight_event(flight)), "cuEventSynchronize",
                    &error) ||
        !flight_advance(gpu, flight, done, again))
        return;
    /* Starting over whenever the device is idle keeps one flight's memory in the caches. */
    gpu->oldest_flight =
        --gpu->queue.open_batches ? (gpu->oldest_flight + 1) % MAX_OPEN_BATCHES : 0;
}

static void run_alone(struct gpu *gpu, struct job *job) {
    uint64_t start = monotonic_ns();
    job->error.status = program_execute(&job->program, &gpu->backend, NULL, NULL, &job->error);
    /* After a failure, a copy from the client's memory may still be queued. */
    gpu->backend.finish(&gpu->backend, &(struct error){0});
    job->compute_ns += monotonic_ns() - start;
}

/* What fails in a batch is run again on an idle device, one job and one step at a time. So it
 * fails, or passes, just as it would have with no others about. */
static void advance(struct backend *backend, struct list *done) {
    struct gpu *gpu = (struct gpu *)backend;
    struct list again = LIST_EMPTY_AT(again);
    do {
        advance_oldest(gpu, done, &again);
    } while (!list_is_empty(&again) && gpu->queue.open_batches && !gpu->fault[0]);

    for (struct list *link; !gpu->fault[0] && (link = list_pop(&again));) {
        run_alone(gpu, LIST_ITEM(link, struct job, link));
        if (!gpu->fault[0])
            list_append(done, link);
    }
}

void gpu_init_queue(struct gpu *gpu) {
    gpu->queue = (struct gpu_queue){.set_limits = set_limits,
                                    .check_size = pool_check_size,
                                    .submit = submit,
                                    .watch = watch,
                                    .advance = advance,
                                    .trim = pool_trim_idle,
                                    .unpin = gpu_unpin};
}

/* Without the flag, waiting for an event spins a core. */
static CUresult create_events(struct gpu *gpu, struct flight *flight) {
    CUresult result = CUDA_SUCCESS;
    for (int i = 0; i < STREAM_COUNT && !result; i++) {
        result = gpu->driver.event_create(&flight->events[i].start, CU_EVENT_BLOCKING_SYNC);
        if (!result)
            result = gpu->driver.event_create(&flight->events[i].end, CU_EVENT_BLOCKING_SYNC);
    }
    return result;
}

/* Where the host cannot pin even this much, ordinary memory does, more slowly. */
static bool create_staging(struct gpu *gpu) {
    void *pinned = NULL;
    gpu->is_staging_pinned = gpu->driver.host_alloc(&pinned, STAGING_BYTES, 0) == CUDA_SUCCESS;
    gpu->staging = gpu->is_staging_pinned ? pinned : malloc(STAGING_BYTES);
    for (size_t i = 0; gpu->staging && i < MAX_OPEN_BATCHES; i++) {
        gpu->flights[i].in.host = gpu->staging + 2 * i * BUNDLE_BYTES;
        gpu->flights[i].out.host = gpu->flights[i].in.host + BUNDLE_BYTES;
    }
    return gpu->staging;
}

CUresult gpu_start_work(struct gpu *gpu, const char **call) {
    set_limits(&gpu->backend, &(struct gpu_limits){0});
    CUresult result = CUDA_SUCCESS;
    for (int i = 0; i < STREAM_COUNT && !result; i++) {
        *call = "cuStreamCreate";
        result = gpu->driver.stream_create(&gpu->streams[i], CU_STREAM_NON_BLOCKING);
    }
    for (size_t i = 0; i < MAX_OPEN_BATCHES && !result; i++) {
        *call = "cuEventCreate";
        result = create_events(gpu, &gpu->flights[i]);
    }
    if (result)
        return result;
    *call = "cuMemHostAlloc";
    if (!create_staging(gpu))
        return CUDA_ERROR_OUT_OF_MEMORY;
    *call = "pthread_create";
    return waiter_start(&gpu->waiter, &gpu->driver, gpu->context) ? CUDA_SUCCESS
                                                                  : CUDA_ERROR_OUT_OF_MEMORY;
}

void gpu_stop_work(struct gpu *gpu) {
    waiter_stop(&gpu->waiter);
    gpu->run_number++;
    gpu_drop_caches(gpu);
    pool_trim(gpu);
    if (!gpu->is_staging_pinned)
        free(gpu->staging);
    else
        gpu->driver.host_release(gpu->staging);
    for (int i = 0; i < STREAM_COUNT; i++) {
        for (struct flight *flight = gpu->flights; flight < gpu->flights + MAX_OPEN_BATCHES;
             flight++) {
            if (flight->events[i].start)
                gpu->driver.event_destroy(flight->events[i].start);
            if (flight->events[i].end)
                gpu->driver.event_destroy(flight->events[i].end);
        }
        if (gpu->streams[i])
            gpu->driver.stream_destroy(gpu->streams[i]);
    }
}
