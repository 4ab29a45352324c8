/* From no driver to a GPU that has given a right answer, and back. */
#include <math.h>
#include <search.h>
#include <stdlib.h>

#include "cuda/device.h"

const char *const gpu_coverage = GPUD_GPU_COVERAGE;

static void announce(struct gpu_startup *startup, const char *call) {
    text_format(startup->activity, sizeof startup->activity, "in %s", call);
    if (startup->announce)
        startup->announce(startup);
}

static bool succeeded(struct gpu *gpu, struct gpu_startup *startup, const char *call,
                      CUresult result) {
    if (result != CUDA_SUCCESS)
        driver_diagnose(&gpu->driver, call, result, startup);
    return result == CUDA_SUCCESS;
}

/* Announces a driver call, makes it, and diagnoses a failure. */
#define TRY(name, call) (announce(startup, name), succeeded(gpu, startup, name, gpu->driver.call))

static bool find_device(struct gpu *gpu, struct gpu_startup *startup) {
    int count = 0, version = 0, major = 0, minor = 0;
    size_t memory = 0;
    char name[100] = "";
    if (!TRY("cuInit", init(0)) || !TRY("cuDriverGetVersion", version(&version)) ||
        !TRY("cuDeviceGetCount", device_count(&count)) ||
        !succeeded(gpu, startup, "cuDeviceGetCount", count ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE) ||
        !TRY("cuDeviceGet", device_get(&gpu->device, 0)) ||
        !TRY("cuDeviceGetName", device_name(name, sizeof name - 1, gpu->device)) ||
        !TRY("cuDeviceTotalMem", device_memory(&memory, gpu->device)) ||
        !TRY("cuDeviceGetAttribute",
             device_attribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, gpu->device)) ||
        !TRY("cuDeviceGetAttribute",
             device_attribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, gpu->device)))
        return false;
    gpu->memory_bytes = memory;
    text_format(startup->name, sizeof startup->name, "gpu 0 (%s)", name);
    text_format(startup->details, sizeof startup->details,
                "compute capability %d.%d, %zu MiB, driver for CUDA %d.%d", major, minor,
                memory >> 20, version / 1000, version % 1000 / 10);
    return true;
}

static bool make_context(struct gpu *gpu, struct gpu_startup *startup) {
    /* Without the flag, waiting for the GPU spins a core. */
    return TRY("cuDevicePrimaryCtxSetFlags",
               context_flags(gpu->device, CU_CTX_SCHED_BLOCKING_SYNC)) &&
           TRY("cuDevicePrimaryCtxRetain", context_retain(&gpu->context, gpu->device)) &&
           TRY("cuCtxSetCurrent", context_use(gpu->context));
}

static bool start_work(struct gpu *gpu, struct gpu_startup *startup) {
    announce(startup, "cuStreamCreate");
    const char *call;
    CUresult result = gpu_start_work(gpu, &call);
    return succeeded(gpu, startup, call, result);
}

static bool load_modules(struct gpu *gpu, struct gpu_startup *startup) {
    const char *call = "cuModuleLoadDataEx";
    const struct registry *registry = registry_get();
    for (size_t i = 0; i < registry->count; i++) {
        const struct op_entry *entry = registry->entries[i];
        if (!entry->op.run_gpu || gpu_module(gpu, entry))
            continue;
        struct module *module = calloc(1, sizeof *module);
        if (!module)
            return succeeded(gpu, startup, "calloc", CUDA_ERROR_OUT_OF_MEMORY);
        list_append(&gpu->modules, &module->link);
        module->fatbin = entry_fatbin(entry);
        announce(startup, call);
        module->load_result =
            gpu->driver.module_load(&module->handle, module->fatbin, 0, NULL, NULL);
        if (entry->is_builtin && !succeeded(gpu, startup, call, module->load_result))
            return false;
    }
    return true;
}

static gpud_status run_known_answer(struct gpu *gpu, struct program *program, struct error *error) {
    float x[] = {-20, 0, 1, 20}, want[] = {0, 0, 0.841192f, 20}, got[4] = {0};
    uint32_t input;
    if (program_add_input(program, &(gpud_tensor){x, GPUD_F32, 1, {4}}, &input, error) ||
        program_add_step(program, registry_find("gelu"),
                         &(struct step_arguments){&input, 1, NULL, 0, 1}, error))
        return error->status;
    program->values[1]->role = VALUE_OUTPUT;
    program->values[1]->tensor.data = got;
    if (program_execute(program, &gpu->backend, NULL, NULL, error))
        return error->status;
    for (int i = 0; i < 4; i++) {
        if (!(fabsf(got[i] - want[i]) < 1e-4f))
            return fail(error, GPUD_FAILED, "gelu(%g) came out as %g", x[i], got[i]);
    }
    return GPUD_OK;
}

static bool prove(struct gpu *gpu, struct gpu_startup *startup) {
    announce(startup, "its first kernel");
    struct program program;
    struct error error;
    program_init(&program);
    gpud_status status = run_known_answer(gpu, &program, &error);
    program_release(&program);
    if (status) {
        text_format(startup->cause, sizeof startup->cause, "the GPU failed its first kernel: %s",
                    error.message);
        text_copy(startup->fix, sizeof startup->fix, "look for NVRM or Xid lines in `dmesg`");
    }
    return !status;
}

struct backend *gpu_open(struct gpu_startup *startup) {
    struct error error;
    const struct backend *cpu = cpu_backend(&error);
    struct gpu *gpu = cpu ? calloc(1, sizeof *gpu) : NULL;
    if (!gpu) {
        text_copy(startup->cause, sizeof startup->cause, cpu ? "out of memory" : error.message);
        return NULL;
    }
    gpu_init_backend(gpu);
    gpu->backend.isa = cpu->isa; /* For what plan builders do on the host. */
    gpu->backend.threads = cpu->threads;

    /* By default each kernel is loaded at its first launch, which a client would wait for. */
    setenv("CUDA_MODULE_LOADING", "EAGER", 1);
    if (driver_load(&gpu->driver, startup) && find_device(gpu, startup) &&
        make_context(gpu, startup) && start_work(gpu, startup) && load_modules(gpu, startup) &&
        prove(gpu, startup))
        return &gpu->backend;
    gpu_close(&gpu->backend);
    return NULL;
}

void gpu_close(struct backend *backend) {
    struct gpu *gpu = (struct gpu *)backend;
    gpu_stop_work(gpu);
    for (struct list *link; (link = list_pop(&gpu->modules));) {
        struct module *module = LIST_ITEM(link, struct module, link);
        if (module->load_result == CUDA_SUCCESS)
            gpu->driver.module_unload(module->handle);
        tdestroy(module->kernels, free);
        free(module);
    }
    if (gpu->context)
        gpu->driver.context_release(gpu->device);
    free(gpu);
}
