/* The state of an open GPU, shared by its start-up (startup.c) and its work. */
#ifndef GPUD_CUDA_DEVICE_H
#define GPUD_CUDA_DEVICE_H

#include "daemon/cuda/driver.h"
#include "daemon/cuda/flight.h"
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

struct gpu {
    struct backend backend; /* First, so that its functions can cast back. */
    struct driver driver;
    CUdevice device;
    size_t memory_bytes;
    CUcontext context;
    struct list modules;

    /* Start-up fills in the members above, and leaves the rest to the three functions below. */
    CUstream streams[STREAM_COUNT];
    bool has_pending_work; /* On the compute stream, since it was last waited for. */
    struct gpu_limits limits;
    struct gpu_queue queue;
    struct flight flights[MAX_OPEN_BATCHES]; /* A ring. */
    size_t oldest_flight;
    char *staging; /* The host memory of their bundles. */
    bool is_staging_pinned;
    struct waiter waiter;
    struct list slabs;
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

/* Turns a driver's result into a status, and notes a fault. */
gpud_status gpu_check(struct gpu *gpu, CUresult result, const char *call, struct error *error);

/* The same for a call after whose failure nothing is known of the device, such as a wait. */
gpud_status gpu_require(struct gpu *gpu, CUresult result, const char *call, struct error *error);

gpud_status gpu_wait_for_compute(struct gpu *gpu, struct error *error);

/* Queue a copy. Host memory that is not pinned is staged by the driver, and done with on return. */
gpud_status gpu_upload(struct gpu *gpu, void *device, const void *host, size_t bytes,
                       CUstream stream, struct error *error);
gpud_status gpu_download(struct gpu *gpu, void *host, const void *device, size_t bytes,
                         CUstream stream, struct error *error);

/* queue.c */
void gpu_init_queue(struct gpu *gpu);

/* floors.c */
gpud_status gpu_time_floors(gpud_call *api);

/* constants.c */
void *gpu_constant(struct backend *backend, const struct value *value, struct error *error);
void gpu_forget_constant(struct backend *backend, uint64_t constant_id);
/* Frees the plans and the constants that the current run does not use. */
void gpu_drop_caches(struct gpu *gpu);

/* pins.c: notes that a large tensor is about to be copied, and pins its region if that pays.
 * Returns the nanoseconds that this took. */
uint64_t gpu_pin_for(struct gpu *gpu, const struct value *value);
void gpu_unpin(struct backend *backend, struct host_region *region);

/* The first module of the operator's pack; NULL until start-up has added it. */
struct module *gpu_module(struct gpu *gpu, const struct op_entry *entry);

#endif
