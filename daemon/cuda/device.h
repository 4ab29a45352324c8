/* The state of an open GPU, shared by its start-up (startup.c) and its work (backend.c). */
#ifndef GPUD_CUDA_DEVICE_H
#define GPUD_CUDA_DEVICE_H

#include "cuda/driver.h"

/* A fatbin on the device. */
struct module {
    struct list link;
    const void *fatbin;
    CUmodule handle;
    CUresult load_result; /* A pack that does not load costs only its own operators. */
    char log[256];        /* What the driver said of a failure to load it. */
    void *kernels;        /* A search tree of those resolved so far. */
};

struct gpu {
    struct backend backend; /* First, so that its functions can cast back. */
    struct driver driver;
    CUdevice device;
    size_t memory_bytes;
    CUcontext context;
    struct list modules;

    /* Start-up fills in the members above, and leaves the rest to the three functions below. */
    CUstream stream;
    bool has_pending_work;
    struct list constants; /* Most recently used first. */
    size_t constant_count;
    uint64_t run_number;
    struct plan_cache plans;
    char fault[MESSAGE_BYTES];
};

void gpu_init_backend(struct gpu *gpu);

/* Makes what work needs, once the context is current. On failure, names the call that failed. */
CUresult gpu_start_work(struct gpu *gpu, const char **call);

/* Undoes as much of that as was done. Call it before the modules are unloaded. */
void gpu_stop_work(struct gpu *gpu);

/* Initialises the driver, and sets `device` and `memory_bytes`. */
bool gpu_choose(struct gpu *gpu, struct gpu_startup *startup);

/* NULL until start-up has added it. */
struct module *gpu_module(struct gpu *gpu, const struct op_entry *entry);

extern const unsigned char builtin_fatbin[];

static inline const void *entry_fatbin(const struct op_entry *entry) {
    return entry->is_builtin ? builtin_fatbin : entry->fatbin;
}

#endif
