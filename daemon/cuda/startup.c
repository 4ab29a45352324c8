/* From no driver to a GPU that has given a right answer, and back. */
#include <math.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/cuda/device.h"
#include "kernels/fatbins.h"
#include "kernels/runtime/pack_file.h"

#define TRY(name, call) DRIVER_TRY(&gpu->driver, startup, name, call)

static bool make_context(struct gpu *gpu, struct gpu_startup *startup) {
    startup->step = STEP_CONTEXT;
    /* Without the flag, waiting for the GPU spins a core. */
    return TRY("cuDevicePrimaryCtxSetFlags",
               context_flags(gpu->device, CU_CTX_SCHED_BLOCKING_SYNC)) &&
           TRY("cuDevicePrimaryCtxRetain", context_retain(&gpu->context, gpu->device)) &&
           TRY("cuCtxSetCurrent", context_use(gpu->context));
}

static bool create_resources(struct gpu *gpu, struct gpu_startup *startup) {
    driver_announce(startup, "cuStreamCreate");
    const char *call;
    CUresult result = gpu_create_resources(gpu, &call);
    if (!driver_check(&gpu->driver, startup, call, result))
        return false;
    struct error error;
    if (!gpu_create_host_resources(gpu, &error))
        return true;
    startup->step = STEP_WORKER;
    text_copy(startup->cause, sizeof startup->cause, error.message);
    return false;
}

static void explain_load(struct gpu_startup *startup, const char *log) {
    if (startup->result == CUDA_ERROR_UNSUPPORTED_PTX_VERSION)
        startup->needed_version = CUDA_VERSION;
    if (startup->result == CUDA_ERROR_NO_BINARY_FOR_GPU)
        text_append(startup->cause, sizeof startup->cause, " for %.*s, as the build has %s",
                    (int)strcspn(startup->details, ","), startup->details, gpu_coverage);
    if (*log)
        text_append(startup->cause, sizeof startup->cause, "; the driver's log says: %s", log);
}

/* Only the built-in modules have to load. */
static bool load_module(struct gpu *gpu, struct gpu_startup *startup, const struct op_entry *entry,
                        const void *fatbin) {
    const char *call = "cuModuleLoadDataEx";
    struct module *module = calloc(1, sizeof *module);
    if (!module) {
        startup->step = STEP_WORKER;
        text_copy(startup->cause, sizeof startup->cause, "out of memory");
        return false;
    }
    list_append(&gpu->modules, &module->link);
    module->pack_fatbin = entry->fatbin;
    CUjit_option options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
    void *values[] = {module->log, (void *)(sizeof module->log - 1)};
    char subject[160], problem[MESSAGE_BYTES];
    text_format(subject, sizeof subject, PACK_GPU_CODE, entry->pack_name);
    module->load_result = CUDA_ERROR_INVALID_IMAGE;
    if (!entry->is_builtin && pack_is_left_out(subject, problem))
        return true;
    startup->pack = entry->is_builtin ? NULL : entry->pack_name;
    driver_announce(startup, call);
    startup->pack = NULL;
    module->load_result = gpu->driver.module_load(&module->handle, fatbin, 2, options, values);
    for (char *end; (end = strchr(module->log, '\n'));)
        *end = end[1] ? ' ' : '\0';
    if (!entry->is_builtin && module->load_result != CUDA_SUCCESS) {
        text_format(problem, sizeof problem, "%s did not load: %s", subject,
                    driver_result_text(&gpu->driver, module->load_result).text);
        registry_note_problem(problem);
    }
    if (!entry->is_builtin || driver_check(&gpu->driver, startup, call, module->load_result))
        return true;
    explain_load(startup, module->log);
    return false;
}

static bool load_modules(struct gpu *gpu, struct gpu_startup *startup) {
    startup->step = STEP_MODULE;
    const struct registry *registry = registry_get();
    for (size_t i = 0; i < registry->count; i++) {
        const struct op_entry *entry = registry->entries[i];
        if (!entry->op.run_gpu || gpu_module(gpu, entry))
            continue;
        const void *const of_pack[] = {entry->fatbin, NULL};
        for (const void *const *fatbin = entry->is_builtin ? builtin_fatbins : of_pack; *fatbin;
             fatbin++) {
            if (!load_module(gpu, startup, entry, *fatbin))
                return false;
        }
    }
    return true;
}

static gpud_status run_known_answer(struct gpu *gpu, struct program *program, struct error *error) {
    float x[] = {-20, 0, 1, 20}, want[] = {0, 0, 0.841192f, 20}, got[4] = {0};
    uint32_t input;
    if (program_add_input(program, &(gpud_tensor){x, GPUD_F32, 1, {4}}, &input, error) ||
        program_add_step(program, registry_find(BUILTIN_PREFIX "gelu"),
                         &(struct step_arguments){&input, 1, NULL, 0, 1}, error))
        return error->status;
    program->values[1]->role = VALUE_OUTPUT;
    program->values[1]->tensor.data = got;
    if (gpu_execute(&gpu->executor, program, error))
        return error->status;
    for (int i = 0; i < 4; i++) {
        if (!(fabsf(got[i] - want[i]) < 1e-4f))
            return fail(error, GPUD_FAILED, "gelu(%g) came out as %g", x[i], got[i]);
    }
    return GPUD_OK;
}

static bool check_known_answer(struct gpu *gpu, struct gpu_startup *startup) {
    startup->step = STEP_KERNEL;
    driver_announce(startup, "its first kernel");
    struct program program;
    struct error error;
    program_init(&program);
    gpud_status status = run_known_answer(gpu, &program, &error);
    program_release(&program);
    if (status)
        text_copy(startup->cause, sizeof startup->cause, error.message);
    return !status;
}

/* A figure that cannot be had is left out; only a fault ends the start-up. */
static bool measure(struct gpu *gpu, struct gpu_startup *startup) {
    driver_announce(startup, "its first copies");
    gpu_measure_link(gpu, startup);
    if (gpu->fault[0])
        text_copy(startup->cause, sizeof startup->cause, gpu->fault);
    return !gpu->fault[0];
}

struct executor *gpu_open(struct gpu_startup *startup) {
    struct error error;
    const struct backend *cpu = cpu_backend(&error);
    struct gpu *gpu = cpu ? calloc(1, sizeof *gpu) : NULL;
    if (!gpu) {
        text_copy(startup->cause, sizeof startup->cause, cpu ? "out of memory" : error.message);
        return NULL;
    }
    gpu_init_executor(gpu);
    gpu->executor.backend.isa = cpu->isa; /* For what plan builders do on the host. */
    gpu->executor.backend.threads = cpu->threads;

    /* By default each kernel is loaded at its first launch, which a client would wait for. */
    setenv("CUDA_MODULE_LOADING", "EAGER", 1);
    if (driver_load(&gpu->driver, startup) && gpu_choose(gpu, startup) &&
        make_context(gpu, startup) && create_resources(gpu, startup) &&
        load_modules(gpu, startup) && check_known_answer(gpu, startup) && measure(gpu, startup))
        return &gpu->executor;
    if (startup->give_up)
        startup->give_up(startup);
    gpu_close(&gpu->executor);
    return NULL;
}

void gpu_close(struct executor *executor) {
    struct gpu *gpu = (struct gpu *)executor;
    gpu_destroy_resources(gpu);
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
