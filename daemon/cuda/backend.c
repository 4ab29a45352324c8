/* The backend's functions on one CUDA stream. */
#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "cuda/device.h"

enum { MAX_CONSTANTS = 1024, PLAN_SHARE_OF_MEMORY = 8 };

struct kernel {
    const char *name;
    CUfunction function;
    uint32_t shared_limit;
};

struct constant {
    struct list link;
    uint64_t id, last_run;
    const void *host;
    size_t bytes;
    void *device;
};

static void gpu_drop_caches(struct gpu *gpu);

static CUdeviceptr address(const void *device) {
    return (uintptr_t)device;
}

/* Any result but these few may have ruined the context. */
static gpud_status check(struct gpu *gpu, CUresult result, const char *call, struct error *error) {
    if (result == CUDA_SUCCESS)
        return GPUD_OK;
    if (result == CUDA_ERROR_OUT_OF_MEMORY)
        return fail(error, GPUD_NO_MEMORY, "the GPU is out of memory (%s)", call);
    fail(error, GPUD_FAILED, "%s gave %s", call, driver_result_text(&gpu->driver, result).text);
    if (result != CUDA_ERROR_INVALID_VALUE && result != CUDA_ERROR_NOT_FOUND &&
        result != CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES && result != CUDA_ERROR_NOT_SUPPORTED &&
        !gpu->fault[0])
        text_copy(gpu->fault, sizeof gpu->fault, error->message);
    return GPUD_FAILED;
}

static gpud_status enqueued(struct gpu *gpu, CUresult result, const char *call,
                            struct error *error) {
    gpu->has_pending_work = true;
    return check(gpu, result, call, error);
}

static gpud_status wait_for_stream(struct gpu *gpu, struct error *error) {
    if (!gpu->has_pending_work)
        return GPUD_OK;
    gpu->has_pending_work = false;
    return check(gpu, gpu->driver.stream_wait(gpu->stream), "cuStreamSynchronize", error);
}

static void *gpu_alloc(struct backend *backend, size_t bytes, struct error *error) {
    struct gpu *gpu = (struct gpu *)backend;
    CUdeviceptr memory = 0;
    CUresult result = gpu->driver.alloc(&memory, bytes);
    if (result == CUDA_ERROR_OUT_OF_MEMORY) {
        gpu_drop_caches(gpu);
        result = gpu->driver.alloc(&memory, bytes);
    }
    return check(gpu, result, "cuMemAlloc", error) ? NULL : (void *)(uintptr_t)memory;
}

/* Nobody hears of a failure here, so any counts as a fault, which `finish` reports. */
static void gpu_release(struct backend *backend, void *memory) {
    struct gpu *gpu = (struct gpu *)backend;
    struct error error;
    if (!gpu->fault[0] && (wait_for_stream(gpu, &error) ||
                           check(gpu, gpu->driver.release(address(memory)), "cuMemFree", &error)))
        text_copy(gpu->fault, sizeof gpu->fault, error.message);
}

static gpud_status gpu_read(struct backend *backend, void *host, const void *device, size_t bytes,
                            struct error *error) {
    struct gpu *gpu = (struct gpu *)backend;
    /* After a kernel that failed, device memory may still hold another client's bytes. */
    if (wait_for_stream(gpu, error))
        return error->status;
    if (gpu->fault[0])
        return fail(error, GPUD_FAILED, "%s", gpu->fault);
    CUresult result = gpu->driver.download(host, address(device), bytes, gpu->stream);
    if (enqueued(gpu, result, "cuMemcpyDtoHAsync", error))
        return error->status;
    return wait_for_stream(gpu, error);
}

/* The driver has staged pageable memory by the time it returns, so the caller may reuse it. */
static gpud_status gpu_write(struct backend *backend, void *device, const void *host, size_t bytes,
                             struct error *error) {
    struct gpu *gpu = (struct gpu *)backend;
    return enqueued(gpu, gpu->driver.upload(address(device), host, bytes, gpu->stream),
                    "cuMemcpyHtoDAsync", error);
}

static gpud_status gpu_fill(struct backend *backend, void *device, uint8_t byte, size_t bytes,
                            struct error *error) {
    struct gpu *gpu = (struct gpu *)backend;
    return enqueued(gpu, gpu->driver.fill(address(device), byte, bytes, gpu->stream),
                    "cuMemsetD8Async", error);
}

static gpud_status gpu_finish(struct backend *backend, struct error *error) {
    struct gpu *gpu = (struct gpu *)backend;
    gpu->run_number++;
    if (gpu->fault[0])
        return fail(error, GPUD_FAILED, "%s", gpu->fault);
    return wait_for_stream(gpu, error);
}

struct module *gpu_module(struct gpu *gpu, const struct op_entry *entry) {
    LIST_FOR_EACH (link, &gpu->modules) {
        struct module *module = LIST_ITEM(link, struct module, link);
        if (module->fatbin == entry_fatbin(entry))
            return module;
    }
    return NULL;
}

static int compare_kernels(const void *a, const void *b) {
    return strcmp(((const struct kernel *)a)->name, ((const struct kernel *)b)->name);
}

static struct kernel *find_kernel(struct gpu *gpu, const struct op_entry *entry, const char *name,
                                  struct error *error) {
    struct module *module = gpu_module(gpu, entry);
    if (module->load_result != CUDA_SUCCESS) {
        fail(error, GPUD_UNAVAILABLE, "the GPU code of the pack %s did not load: %s",
             entry->pack_name, driver_result_text(&gpu->driver, module->load_result).text);
        return NULL;
    }
    struct kernel **known = tfind(&(struct kernel){name}, &module->kernels, compare_kernels);
    if (known)
        return *known;

    CUfunction function;
    if (check(gpu, gpu->driver.module_function(&function, module->handle, name),
              "cuModuleGetFunction", error))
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
    return check(gpu, result, "cuFuncSetAttribute", error);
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
        or_one(block[2]), launch->shared_bytes, gpu->stream, NULL, extra);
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

static void drop_constant(struct gpu *gpu, struct constant *constant) {
    gpu_release(&gpu->backend, constant->device);
    list_remove(&constant->link);
    gpu->constant_count--;
    free(constant);
}

static void *gpu_constant(struct backend *backend, const struct value *value, struct error *error) {
    struct gpu *gpu = (struct gpu *)backend;
    LIST_FOR_EACH (link, &gpu->constants) {
        struct constant *known = LIST_ITEM(link, struct constant, link);
        if (known->id == value->constant_id && known->host == value->tensor.data &&
            known->bytes == value->bytes) {
            known->last_run = gpu->run_number;
            list_remove(link);
            list_prepend(&gpu->constants, link);
            return known->device;
        }
    }
    struct constant *constant = malloc(sizeof *constant);
    if (!constant) {
        fail_no_memory(error);
        return NULL;
    }
    void *device = gpu_alloc(backend, value->bytes, error);
    if (!device || gpu_write(backend, device, value->tensor.data, value->bytes, error)) {
        if (device)
            gpu_release(backend, device);
        free(constant);
        return NULL;
    }
    *constant = (struct constant){.id = value->constant_id,
                                  .last_run = gpu->run_number,
                                  .host = value->tensor.data,
                                  .bytes = value->bytes,
                                  .device = device};
    list_prepend(&gpu->constants, &constant->link);
    /* A run uses far fewer than the limit, so the oldest is not one of this run's. */
    if (++gpu->constant_count > MAX_CONSTANTS)
        drop_constant(gpu, LIST_ITEM(gpu->constants.previous, struct constant, link));
    return device;
}

static void gpu_forget_constant(struct backend *backend, uint64_t constant_id) {
    struct gpu *gpu = (struct gpu *)backend;
    LIST_FOR_EACH (link, &gpu->constants) {
        struct constant *constant = LIST_ITEM(link, struct constant, link);
        if (constant->id == constant_id)
            drop_constant(gpu, constant);
    }
}

static void gpu_drop_caches(struct gpu *gpu) {
    plan_cache_clear(&gpu->plans);
    LIST_FOR_EACH (link, &gpu->constants) {
        struct constant *constant = LIST_ITEM(link, struct constant, link);
        if (constant->last_run != gpu->run_number)
            drop_constant(gpu, constant);
    }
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
                                    .forget_constant = gpu_forget_constant};
    list_init(&gpu->modules);
    list_init(&gpu->constants);
    plan_cache_init(&gpu->plans, &gpu->backend, 0);
}

CUresult gpu_start_work(struct gpu *gpu, const char **call) {
    gpu->plans.max_bytes = gpu->memory_bytes / PLAN_SHARE_OF_MEMORY;
    *call = "cuStreamCreate";
    return gpu->driver.stream_create(&gpu->stream, CU_STREAM_NON_BLOCKING);
}

void gpu_stop_work(struct gpu *gpu) {
    gpu->run_number++;
    gpu_drop_caches(gpu);
    if (gpu->stream)
        gpu->driver.stream_destroy(gpu->stream);
}
