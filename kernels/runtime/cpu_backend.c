#include <stdlib.h>
#include <string.h>

#include "base/machine.h"
#include "base/setting.h"
#include "kernels/runtime/backend.h"

enum { PLAN_CACHE_BYTES = 512 << 20 };

static void *cpu_alloc(struct backend *backend, size_t bytes, struct error *error) {
    (void)backend;
    return host_alloc(bytes, error);
}

static void cpu_release(struct backend *backend, void *memory) {
    (void)backend;
    host_free(memory);
}

static gpud_status cpu_copy(struct backend *backend, void *to, const void *from, size_t bytes,
                            struct error *error) {
    (void)backend, (void)error;
    memcpy(to, from, bytes);
    return GPUD_OK;
}

static gpud_status cpu_fill(struct backend *backend, void *to, uint8_t byte, size_t bytes,
                            struct error *error) {
    (void)backend, (void)error;
    memset(to, byte, bytes);
    return GPUD_OK;
}

static struct plan_cache plans;
static struct error settings_error;
static struct backend cpu = {.plans = &plans,
                             .alloc = cpu_alloc,
                             .release = cpu_release,
                             .read = cpu_copy,
                             .write = cpu_copy,
                             .fill = cpu_fill};

static void lock_plans(void) {
    pthread_mutex_lock(&plans.lock);
}

static void unlock_plans(void) {
    pthread_mutex_unlock(&plans.lock);
}

static void start_cpu(void) {
    gpud_isa cap = GPUD_ISA_AVX512, widest = machine_isa();
    if (setting_choice("GPUD_ISA", getenv("GPUD_ISA"), isa_names, &cap, &settings_error) ||
        setting_count("GPUD_THREADS", getenv("GPUD_THREADS"), 0, MAX_THREADS, &cpu.threads,
                      &settings_error))
        return;
    cpu.isa = cap < widest ? cap : widest;
#ifdef ISA_ONLY
    if (widest < ISA_ONLY_LEVEL) {
        fail(&settings_error, GPUD_UNAVAILABLE, "this build needs a CPU with %s (GPUD_ONLY_ISA)",
             isa_names[ISA_ONLY_LEVEL]);
        return;
    }
    cpu.isa = cpu.isa < ISA_ONLY_LEVEL ? GPUD_ISA_SCALAR : ISA_ONLY_LEVEL;
#endif
    if (cpu.threads == 0)
        cpu.threads = machine_cpus();
    plan_cache_init(&plans, &cpu, PLAN_CACHE_BYTES);
    pthread_atfork(lock_plans, unlock_plans, unlock_plans);
}

struct backend *cpu_backend(struct error *error) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_cpu);
    if (settings_error.status == GPUD_OK)
        return &cpu;
    *error = settings_error;
    return NULL;
}
