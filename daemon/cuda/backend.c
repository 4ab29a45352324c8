/* The backend's functions, which all use the compute stream. */
#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/cuda/device.h"

struct kernel {
    const char *name;
    CUfunction function;
    uint32_t shared_limit;
};

static CUdeviceptr address(const void *device) {
    return (uintptr_t)device;
}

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

static gpud_status enqueued(struct gpu *gpu, CUresult result, const char *call,
                            struct error *error) {
    gpu->has_pending_work = true;
    return gpu_check(gpu, result, call, error);
}

gpud_status gpu_wait_for_compute(struct gpu *gpu, struct error *error) {
    if (gpu->fault[0])
        return fail(error, GPUD_FAILED, "%s", gpu->fault);
    if (!gpu->has_pending_work)
        return GPUD_OK;
    gpu->has_pending_work = false;
    return gpu_require(gpu, gpu->driver.stream_wait(gpu->streams[STREAM_COMPUTE]),
                       "cuStreamSynchronize", error);
}

gpud_status gpu_upload(struct gpu *gpu, void *device, const void *host, size_t bytes,
                       CUstream stream, struct error *error) {
    gpu->queue.usage.uploaded_bytes += bytes;
    return enqueued(gpu, gpu->driver.upload(address(device), host, bytes, stream),
                    "cuMemcpyHtoDAsync", error);
}

gpud_status gpu_download(struct gpu *gpu, void *host, const void *device, size_t bytes,
                         CUstream stream, struct error *error) {
    gpu->queue.usage.downloaded_bytes += bytes;
    return enqueued(gpu, gpu->driver.download(host, address(device), bytes, stream),
                    "cuMemcpyDtoHAsync", error);
}

static void *gpu_alloc(struct backend *backend, size_t bytes, struct error *error) {
    return pool_take((struct gpu *)backend, POOL_FOR_COMPUTE, bytes, error);
}

static void gpu_release(struct backend *backend, void *memory) {
    pool_give_back((struct gpu *)backend, memory);
}

static gpud_status gpu_read(struct backend *backend, void *host, const void *device, size_t bytes,
                            struct error *error) {
    struct gpu *gpu = (struct gpu *)backend;
    /* After a kernel that failed, device memory may still hold another client's bytes. */
    if (gpu_wait_for_compute(gpu, error) ||
        gpu_download(gpu, host, device, bytes, gpu->streams[STREAM_COMPUTE], error))
        return error->status;
    return gpu_wait_for_compute(gpu, error);
}

/* An operator's own memory is never pinned, so it may reuse that at once. */
static gpud_status gpu_write(struct backend *backend, void *device, const void *host, size_t bytes,
                             struct error *error) {
    struct gpu *gpu = (struct gpu *)backend;
    return gpu_upload(gpu, device, host, bytes, gpu->streams[STREAM_COMPUTE], error);
}

static gpud_status gpu_fill(struct backend *backend, void *device, uint8_t byte, size_t bytes,
                            struct error *error) {
    struct gpu *gpu = (struct gpu *)backend;
    return enqueued(gpu,
                    gpu->driver.fill(address(device), byte, bytes, gpu->streams[STREAM_COMPUTE]),
                    "cuMemsetD8Async", error);
}

static gpud_status gpu_finish(struct backend *backend, struct error *error) {
    struct gpu *gpu = (struct gpu *)backend;
    gpu->run_number++;
    return gpu_wait_for_compute(gpu, error);
}

struct module *gpu_module(struct gpu *gpu, const struct op_entry *entry) {
    LIST_FOR_EACH (link, &gpu->modules) {
        struct module *module = LIST_ITEM(link, struct module, link);
        if (module->pack_fatbin == entry->fatbin)
            return module;
    }
    return NULL;
}

static int compare_kernels(const void *a, const void *b) {
    return strcmp(((const struct kernel *)a)->name, ((const struct kernel *)b)->name);
}

static CUresult get_function(struct gpu *gpu, const struct op_entry *entry, const char *name,
                             CUfunction *function) {
    CUresult result = CUDA_ERROR_NOT_FOUND;
    LIST_FOR_EACH (link, &gpu->modules) {
        const struct module *module = LIST_ITEM(link, struct module, link);
        if (result == CUDA_ERROR_NOT_FOUND && module->pack_fatbin == entry->fatbin)
            result = gpu->driver.module_function(function, module->handle, name);
    }
    return result;
}

static struct kernel *find_kernel(struct gpu *gpu, const struct op_entry *entry, const char *name,
                                  struct error *error) {
    struct module *module = gpu_module(gpu, entry);
    if (module->load_result != CUDA_SUCCESS) {
        fail(error, GPUD_UNAVAILABLE, "the GPU code of the pack %s did not load: %s%s%s",
             entry->pack_name, driver_result_text(&gpu->driver, module->load_result).text,
             *module->log ? "; the driver's log says: " : "", module->log);
        return NULL;
    }
    struct kernel **known = tfind(&(struct kernel){name}, &module->kernels, compare_kernels);
    if (known)
        return *known;

    CUfunction function;
    if (gpu_check(gpu, get_function(gpu, entry, name, &function), "cuModuleGetFunction", error))
        return NULL;
    size_t name_bytes = strlen(name) + 1;
    struct kernel *kernel = malloc(sizeof *kernel + name_bytes);
    if (kernel) {
        *kernel = (struct kernel){memcpy(kernel + 1, name, name_bytes), function};
        if (tsearch(kernel, &module->kernels, compare_kernels))
            return kernel;
    }
    free(kernel);
    fail_no_memory(error);
    return NULL;
}

/* The default limit depends on the kernel's static shared memory, so any amount is asked for. */
static gpud_status allow_shared_bytes(struct gpu *gpu, struct kernel *kernel, uint32_t bytes,
                                      struct error *error) {
    if (bytes <= kernel->shared_limit)
        return GPUD_OK;
    CUresult result = gpu->driver.function_set(
        kernel->function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, (int)bytes);
    if (result == CUDA_SUCCESS)
        kernel->shared_limit = bytes;
    return gpu_check(gpu, result, "cuFuncSetAttribute", error);
}

static uint32_t or_one(uint32_t extent) {
    return extent ? extent : 1;
}

static gpud_status enqueue_kernel(struct gpu *gpu, const struct kernel *kernel,
                                  const gpud_launch *launch, struct error *error) {
    /* Unlike kernelParams, this form states the size, so a mismatched struct is caught. */
    size_t parameter_bytes = launch->parameter_bytes;
    void *extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, (void *)launch->parameter,
                     CU_LAUNCH_PARAM_BUFFER_SIZE, &parameter_bytes, CU_LAUNCH_PARAM_END};
    const uint32_t *grid = launch->grid, *block = launch->block;
    CUresult result = gpu->driver.launch(
        kernel->function, grid[0], or_one(grid[1]), or_one(grid[2]), block[0], or_one(block[1]),
        or_one(block[2]), launch->shared_bytes, gpu->streams[STREAM_COMPUTE], NULL, extra);
    gpu->queue.usage.launches += result == CUDA_SUCCESS;
    return enqueued(gpu, result, "cuLaunchKernel", error);
}

static gpud_status gpu_launch(struct backend *backend, const struct op_entry *entry,
                              const gpud_launch *launch, struct error *error) {
    struct gpu *gpu = (struct gpu *)backend;
    struct kernel *kernel = find_kernel(gpu, entry, launch->kernel, error);
    if (kernel && !allow_shared_bytes(gpu, kernel, launch->shared_bytes, error) &&
        !enqueue_kernel(gpu, kernel, launch, error))
        return GPUD_OK;
    text_append(error->message, MESSAGE_BYTES, ", for the kernel %s", launch->kernel);
    return error->status;
}

const char *gpu_fault(const struct backend *backend) {
    const struct gpu *gpu = (const struct gpu *)backend;
    return gpu->fault[0] ? gpu->fault : NULL;
}

void gpu_init_backend(struct gpu *gpu) {
    gpu->backend = (struct backend){.is_gpu = true,
                                    .plans = &gpu->plans,
                                    .alloc = gpu_alloc,
                                    .release = gpu_release,
                                    .read = gpu_read,
                                    .write = gpu_write,
                                    .fill = gpu_fill,
                                    .launch = gpu_launch,
                                    .finish = gpu_finish,
                                    .constant = gpu_constant,
                                    .forget_constant = gpu_forget_constant,
                                    .time_floors = gpu_time_floors,
                                    .queue = &gpu->queue};
    list_init(&gpu->modules);
    list_init(&gpu->constants);
    list_init(&gpu->slabs);
    gpu_init_queue(gpu);
    plan_cache_init(&gpu->plans, &gpu->backend, 0);
}
