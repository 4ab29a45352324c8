/* Checks the driver's results and waits for its work. A result after which the context cannot be
 * trusted is a fault. */
#include "daemon/cuda/device.h"

/* A sleep and its wake-up cost tens of microseconds, which is as long as a tiny request takes. */
enum { POLL_NANOSECONDS = 100000 };

gpud_status gpu_require(struct gpu *gpu, CUresult result, const char *call, struct error *error) {
    if (result == CUDA_SUCCESS)
        return GPUD_OK;
    fail(error, GPUD_FAILED, "%s gave %s", call, driver_result_text(&gpu->driver, result).text);
    if (!gpu->fault[0])
        text_copy(gpu->fault, sizeof gpu->fault, error->message);
    return GPUD_FAILED;
}

/* Any result but these few may have ruined the context. */
gpud_status gpu_check(struct gpu *gpu, CUresult result, const char *call, struct error *error) {
    if (result == CUDA_ERROR_OUT_OF_MEMORY)
        return fail(error, GPUD_NO_MEMORY, "the GPU is out of memory (%s)", call);
    if (result == CUDA_ERROR_INVALID_VALUE || result == CUDA_ERROR_NOT_FOUND ||
        result == CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES || result == CUDA_ERROR_NOT_SUPPORTED)
        return fail(error, GPUD_FAILED, "%s gave %s", call,
                    driver_result_text(&gpu->driver, result).text);
    return gpu_require(gpu, result, call, error);
}

gpud_status gpu_check_queued(struct gpu *gpu, CUresult result, const char *call,
                             struct error *error) {
    gpu->has_pending_work = true;
    return gpu_check(gpu, result, call, error);
}

static gpud_status check_no_fault(const struct gpu *gpu, struct error *error) {
    return gpu->fault[0] ? fail(error, GPUD_FAILED, "%s", gpu->fault) : GPUD_OK;
}

gpud_status gpu_wait_for_event(struct gpu *gpu, CUevent event, struct error *error) {
    if (check_no_fault(gpu, error))
        return error->status;
    /* The last query comes after the time is up, in case this thread has spent it descheduled. */
    uint64_t start = monotonic_ns();
    CUresult result = gpu->driver.event_query(event);
    for (bool has_time = true; has_time && result == CUDA_ERROR_NOT_READY;) {
        has_time = monotonic_ns() - start < POLL_NANOSECONDS;
        result = gpu->driver.event_query(event);
    }
    if (result != CUDA_ERROR_NOT_READY)
        return gpu_require(gpu, result, "cuEventQuery", error);
    return gpu_require(gpu, gpu->driver.event_wait(event), "cuEventSynchronize", error);
}

gpud_status gpu_wait_for_stream(struct gpu *gpu, CUstream stream, struct error *error) {
    if (check_no_fault(gpu, error))
        return error->status;
    if (stream == gpu->streams[STREAM_COMPUTE])
        gpu->has_pending_work = false;
    return gpu_require(gpu, gpu->driver.stream_wait(stream), "cuStreamSynchronize", error);
}

gpud_status gpu_wait_for_compute(struct gpu *gpu, struct error *error) {
    return gpu->has_pending_work ? gpu_wait_for_stream(gpu, gpu->streams[STREAM_COMPUTE], error)
                                 : check_no_fault(gpu, error);
}

const char *gpu_fault(const struct executor *executor) {
    const struct gpu *gpu = (const struct gpu *)executor;
    return gpu->fault[0] ? gpu->fault : NULL;
}
