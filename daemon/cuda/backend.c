/* What operators ask of the device. All of it uses the compute stream. */
#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/cuda/device.h"

struct kernel {
    const char *name;
    CUfunction function;
    uint32_t shared_limit;
};

static void *gpu_alloc(struct backend *backend, size_t bytes, struct error *error) {
    return pool_take((struct gpu *)backend, POOL_FOR_COMPUTE, bytes, error);
}

static void gpu_release(struct backend *backend, void *memory) {
    pool_give_back((struct gpu *)backend, memory);
}

static gpud_status gpu_read(struct backend *backend, void *host, const void *device, size_t bytes,
                            struct error *error) {
    struct gpu *gpu = (struct gpu *)backend;
    return copy_down(gpu, host, device, bytes, gpu->streams[STREAM_COMPUTE], error);
}

static gpud_status gpu_write(struct backend *backend, void *device, const void *host, size_t bytes,
                             struct error *error) {
    struct gpu *gpu = (struct gpu *)backend;
    return copy_up(gpu, device, host, bytes, gpu->streams[STREAM_COMPUTE], error);
}

static gpud_status gpu_fill(struct backend *backend, void *device, uint8_t byte, size_t bytes,
                            struct error *error) {
    struct gpu *gpu = (struct gpu *)backend;
    return gpu_check_queued(
        gpu, gpu->driver.fill((uintptr_t)device, byte, bytes, gpu->streams[STREAM_COMPUTE]),
        "cuMemsetD8Async", error);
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
    gpu->executor.usage.launches += result == CUDA_SUCCESS;
    return gpu_check_queued(gpu, result, "cuLaunchKernel", error);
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

void gpu_init_backend(struct gpu *gpu) {
    gpu->executor.backend = (struct backend){.is_gpu = true,
                                             .plans = &gpu->plans,
                                             .alloc = gpu_alloc,
                                             .release = gpu_release,
                                             .read = gpu_read,
                                             .write = gpu_write,
                                             .fill = gpu_fill,
                                             .launch = gpu_launch,
                                             .measure_copy_rates = gpu_measure_copy_rates};
    plan_cache_init(&gpu->plans, &gpu->executor.backend, 0);
}
