/* The state of an open GPU, shared by its start-up (startup.c) and its work. */
#ifndef GPUD_CUDA_DEVICE_H
#define GPUD_CUDA_DEVICE_H

#include "daemon/cuda/batch.h"
#include "daemon/cuda/copies.h"
#include "daemon/cuda/driver.h"
#include "daemon/cuda/pins.h"
#include "daemon/cuda/pool.h"
#include "daemon/cuda/waiter.h"

/* A fatbin on the device. */
struct module {
    struct list link;
    const void *pack_fatbin; /* NULL for each of the built-in modules. */
    CUmodule handle;
    CUresult load_result; /* A pack that does not load costs only its own operators. */
    char log[256];        /* What the driver said of a failure to load it. */
    void *kernels;        /* A search tree of those resolved so far. */
};

/* What the worker has submitted. It runs as one batch, or as a batch for each chunk. */
struct submission {
    struct list link; /* In `waiting`, while part of it has not been started. */
    struct list jobs;
    size_t batch_count; /* Under way. */
    bool is_open, overlaps, is_split;
    bool has_failed; /* A chunk has, so the whole job is rerun. */
    struct split split;
};

struct gpu {
    struct executor executor; /* First, so that it and its backend can be cast back. */
    struct driver driver;
    CUdevice device;
    size_t memory_bytes;
    CUcontext context;
    struct list modules;
    char fault[MESSAGE_BYTES];

    /* resources.c */
    CUstream streams[STREAM_COUNT];
    char *host_memory; /* Of the staging buffers and the rings. */
    bool is_host_memory_pinned;
    struct ring upload_ring, download_ring;
    struct waiter waiter;

    /* executor.c */
    struct submission submissions[MAX_OPEN_BATCHES];
    struct list waiting;
    struct batch batches[MAX_OPEN_BATCHES]; /* A circular buffer. */
    size_t oldest_batch, batch_count;
    struct batch *awaited;
    bool has_pending_work; /* On the compute stream, since it was last waited for. */

    /* Memory */
    void *regions; /* A search tree of the clients' regions. */
    struct list slabs;
    struct list constants; /* Most recently used first. */
    size_t constant_count;
    uint64_t run_number;
    struct plan_cache plans;
};

/* executor.c */
void gpu_init_executor(struct gpu *gpu);

/* resources.c */

/* Call once the context is current. On failure, names the call that failed. */
CUresult gpu_create_resources(struct gpu *gpu, const char **call);

/* Call this next. What it lacks is the host's, and says nothing about the GPU. */
gpud_status gpu_create_host_resources(struct gpu *gpu, struct error *error);

/* Undoes as much of those as was done. Call it before the modules are unloaded. */
void gpu_destroy_resources(struct gpu *gpu);

/* choose.c: initialises the driver, and sets `device` and `memory_bytes`. */
bool gpu_choose(struct gpu *gpu, struct gpu_startup *startup);

/* results.c */

/* Turns a driver's result into a status, and notes a fault. */
gpud_status gpu_check(struct gpu *gpu, CUresult result, const char *call, struct error *error);

/* The same for a call that queues work. */
gpud_status gpu_check_queued(struct gpu *gpu, CUresult result, const char *call,
                             struct error *error);

/* The same for a call after whose failure nothing is known of the device, such as a wait. */
gpud_status gpu_require(struct gpu *gpu, CUresult result, const char *call, struct error *error);

/* For a wait that is probably short: it polls before it sleeps. */
gpud_status gpu_wait_for_event(struct gpu *gpu, CUevent event, struct error *error);

gpud_status gpu_wait_for_stream(struct gpu *gpu, CUstream stream, struct error *error);
gpud_status gpu_wait_for_compute(struct gpu *gpu, struct error *error);

/* backend.c */
void gpu_init_backend(struct gpu *gpu);

/* The first module of the operator's pack; NULL until start-up has added it. */
struct module *gpu_module(struct gpu *gpu, const struct op_entry *entry);

/* copy_rates.c */
gpud_status gpu_measure_copy_rates(gpud_call *api);

/* Sets the startup's `latency_ns` and `link_rate`, or leaves them 0. No batch may be open. */
void gpu_measure_link(struct gpu *gpu, struct gpu_startup *startup);

/* constants.c */

/* The device's own copy of a constant, which stays until the current run ends at least. */
void *gpu_constant(struct gpu *gpu, const struct value *value, struct error *error);
void gpu_forget_constant(struct executor *executor, uint64_t constant_id);

/* Frees the plans and the constants that the current run does not use. */
void gpu_drop_caches(struct gpu *gpu);

#endif
