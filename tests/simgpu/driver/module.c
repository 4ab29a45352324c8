// Modules, their functions, and launches. A CUfunction points to a struct kernel.
#include "driver/driver.h"
#include "settings.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct CUmod_st {
    struct handle handle;
    struct program *program;
};

void module_destroy(struct handle *handle) {
    struct program *program = ((CUmodule)handle)->program;
    for (uint32_t i = 0; i < program->kernel_count; i++)
        report_coverage(&program->kernels[i]);
    handle_remove(HANDLE_MODULE, handle);
    program_free(program);
    free(handle);
}

static void **find_option(unsigned count, const CUjit_option *options, void **values,
                          CUjit_option wanted) {
    for (unsigned i = 0; i < count; i++)
        if (options[i] == wanted)
            return &values[i];
    return NULL;
}

static void write_error_log(unsigned count, const CUjit_option *options, void **values,
                            const char *text) {
    void **buffer = find_option(count, options, values, CU_JIT_ERROR_LOG_BUFFER);
    void **size = find_option(count, options, values, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES);
    if (!buffer || !*buffer || !size || !*size)
        return;
    snprintf(*buffer, (unsigned)(uintptr_t)*size, "%s", text);
    *size = (void *)strlen(*buffer);
}

CUresult cuModuleLoadDataEx(CUmodule *module, const void *image, unsigned int numOptions,
                            CUjit_option *options, void **optionValues) {
    DRIVER_CALL(NEEDS_CONTEXT);
    if (!module || !image || (numOptions && (!options || !optionValues)))
        return CUDA_ERROR_INVALID_VALUE;
    const char *text, *reason;
    size_t length;
    CUresult status = image_find_ptx(image, &text, &length, &reason);
    if (status != CUDA_SUCCESS) {
        write_error_log(numOptions, options, optionValues, reason);
        return status;
    }
    char error[512] = "";
    struct program *program = program_load(text, length, call.context->device, error, sizeof error);
    write_error_log(numOptions, options, optionValues, error);
    if (!program)
        return context_fail(call.context, report_finding(FINDING_UNKNOWN_INSTRUCTION, "%s", error));

    *module = allocate_zeroed(1, sizeof **module);
    (*module)->program = program;
    handle_add(HANDLE_MODULE, &(*module)->handle, call.context);
    counters.module_loads++;
    return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule hmod) {
    DRIVER_CALL(NEEDS_CONTEXT);
    if (!handle_is_live(HANDLE_MODULE, hmod))
        return CUDA_ERROR_INVALID_HANDLE;
    if (streams_use(hmod->program))
        return context_fail(
            hmod->handle.context,
            report_finding(FINDING_FREED, "a module is unloaded while a launch still needs it"));
    module_destroy(&hmod->handle);
    return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *hfunc, CUmodule hmod, const char *name) {
    DRIVER_CALL(NEEDS_CONTEXT);
    if (!handle_is_live(HANDLE_MODULE, hmod))
        return CUDA_ERROR_INVALID_HANDLE;
    if (!hfunc || !name)
        return CUDA_ERROR_INVALID_VALUE;
    for (uint32_t i = 0; i < hmod->program->kernel_count; i++) {
        if (strcmp(hmod->program->kernels[i].name, name) == 0) {
            *hfunc = (CUfunction)&hmod->program->kernels[i];
            return CUDA_SUCCESS;
        }
    }
    return CUDA_ERROR_NOT_FOUND;
}

// Returns NULL unless the function belongs to a module that is loaded in `context`.
static struct kernel *find_kernel(CUcontext context, CUfunction function) {
    for (const struct handle *handle = handle_first(HANDLE_MODULE); handle; handle = handle->next) {
        const struct program *program = ((const struct CUmod_st *)handle)->program;
        for (uint32_t i = 0; handle->context == context && i < program->kernel_count; i++)
            if ((CUfunction)&program->kernels[i] == function)
                return &program->kernels[i];
    }
    return NULL;
}

// Returns -1 for what PTX does not settle, such as the number of registers.
static int64_t function_attribute(const struct kernel *kernel, CUfunction_attribute attribute) {
    switch (attribute) {
    case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
        return kernel->max_threads;
    case CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES:
        return kernel->shared_bytes;
    case CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES:
        return kernel->local_bytes;
    case CU_FUNC_ATTRIBUTE_BINARY_VERSION:
        return (int64_t)settings.capability;
    case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES:
        return kernel->dynamic_shared_limit;
    default:
        return -1;
    }
}

CUresult cuFuncGetAttribute(int *pi, CUfunction_attribute attrib, CUfunction hfunc) {
    DRIVER_CALL(NEEDS_CONTEXT);
    const struct kernel *kernel = find_kernel(call.context, hfunc);
    if (!kernel)
        return CUDA_ERROR_INVALID_HANDLE;
    if (!pi || function_attribute(kernel, attrib) < 0)
        return CUDA_ERROR_INVALID_VALUE;
    *pi = (int)function_attribute(kernel, attrib);
    return CUDA_SUCCESS;
}

CUresult cuFuncSetAttribute(CUfunction hfunc, CUfunction_attribute attrib, int value) {
    DRIVER_CALL(NEEDS_CONTEXT);
    struct kernel *kernel = find_kernel(call.context, hfunc);
    if (!kernel)
        return CUDA_ERROR_INVALID_HANDLE;
    if (attrib == CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT)
        return value >= -1 && value <= 100 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
    if (attrib != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES || value < 0 ||
        value + kernel->shared_bytes > settings_shared_limit())
        return CUDA_ERROR_INVALID_VALUE;
    kernel->dynamic_shared_limit = value;
    return CUDA_SUCCESS;
}

static CUresult check_limits(const struct launch *launch) {
    const struct kernel *kernel = launch->kernel;
    const uint32_t *grid = launch->grid, *block = launch->block;
    static const uint32_t largest_grid[] = {INT32_MAX, 65535, 65535};
    static const uint32_t largest_block[] = {1024, 1024, 64};
    bool fits = (uint64_t)block[0] * block[1] * block[2] <= kernel->max_threads;
    for (int axis = 0; axis < 3; axis++) {
        fits &= grid[axis] >= 1 && grid[axis] <= largest_grid[axis];
        fits &= block[axis] >= 1 && block[axis] <= largest_block[axis];
        fits &= !kernel->required_block[axis] || kernel->required_block[axis] == block[axis];
    }
    if (!fits)
        return report_finding(FINDING_LAUNCH_LIMIT,
                              "kernel %s: a grid of (%u,%u,%u) blocks of (%u,%u,%u) threads is "
                              "not allowed; its blocks have at most %u threads",
                              kernel->name, grid[0], grid[1], grid[2], block[0], block[1], block[2],
                              kernel->max_threads);
    if (launch->dynamic_shared > kernel->dynamic_shared_limit)
        return report_finding(FINDING_LAUNCH_LIMIT,
                              "kernel %s: %u bytes of dynamic shared memory, but it may have %u",
                              kernel->name, launch->dynamic_shared, kernel->dynamic_shared_limit);
    return CUDA_SUCCESS;
}

static CUresult copy_parameter_buffer(CUcontext context, const struct launch *launch,
                                      void *const *extra) {
    const void *buffer = NULL;
    const size_t *size = NULL;
    for (; *extra != CU_LAUNCH_PARAM_END; extra += 2) {
        if (*extra == CU_LAUNCH_PARAM_BUFFER_POINTER)
            buffer = extra[1];
        else if (*extra == CU_LAUNCH_PARAM_BUFFER_SIZE)
            size = extra[1];
        else
            return CUDA_ERROR_INVALID_VALUE;
    }
    if (!buffer || !size)
        return CUDA_ERROR_INVALID_VALUE;
    const struct kernel *kernel = launch->kernel;
    if (*size != kernel->parameter_bytes)
        return context_fail(context,
                            report_finding(FINDING_PARAMETER_SIZE,
                                           "kernel %s: %zu bytes of parameters, but it takes %u",
                                           kernel->name, *size, kernel->parameter_bytes));
    memcpy(launch->parameters, buffer, *size);
    return CUDA_SUCCESS;
}

static CUresult copy_parameter_list(const struct launch *launch, void *const *list) {
    for (uint32_t i = 0; i < launch->kernel->parameter_count; i++) {
        const struct extent *parameter = &launch->kernel->parameters[i];
        if (!list || !list[i])
            return CUDA_ERROR_INVALID_VALUE;
        memcpy(launch->parameters + parameter->offset, list[i], parameter->size);
    }
    return CUDA_SUCCESS;
}

static CUresult run_launch(const struct work *work, CUcontext context) {
    (void)context;
    return launch_run(&work->launch);
}

CUresult cuLaunchKernel(CUfunction f, unsigned int gridDimX, unsigned int gridDimY,
                        unsigned int gridDimZ, unsigned int blockDimX, unsigned int blockDimY,
                        unsigned int blockDimZ, unsigned int sharedMemBytes, CUstream hStream,
                        void **kernelParams, void **extra) {
    DRIVER_CALL(NEEDS_CONTEXT);
    const struct kernel *kernel = find_kernel(call.context, f);
    CUstream stream = stream_resolve(call.context, hStream);
    if (!kernel || !stream)
        return CUDA_ERROR_INVALID_HANDLE;
    if (kernelParams && extra)
        return CUDA_ERROR_INVALID_VALUE;
    struct launch launch = {kernel,
                            call.context->device,
                            {gridDimX, gridDimY, gridDimZ},
                            {blockDimX, blockDimY, blockDimZ},
                            sharedMemBytes};
    CUresult status = check_limits(&launch);
    if (status != CUDA_SUCCESS)
        return context_fail(call.context, status);

    launch.parameters = allocate_zeroed(kernel->parameter_bytes, 1);
    status = extra ? copy_parameter_buffer(call.context, &launch, extra)
                   : copy_parameter_list(&launch, kernelParams);
    if (status != CUDA_SUCCESS) {
        free(launch.parameters);
        return status;
    }
    stream_enqueue(stream, (struct work){.run = run_launch,
                                         .kind = WORK_KERNEL,
                                         .uses = kernel->program,
                                         .owned = launch.parameters,
                                         .launch = launch});
    counters.launches++;
    return CUDA_SUCCESS;
}
