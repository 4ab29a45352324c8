// What the entry points of the driver share. One lock covers all state, and queued work runs
// under it on the thread that waits for that work.
#ifndef SIMGPU_DRIVER_H
#define SIMGPU_DRIVER_H

#include "machine/launch.h"
#include "report.h"

// A device's primary context, which is the only kind.
struct CUctx_st {
    int device;
    unsigned references;
    CUresult fault; // sticky
    CUstream default_stream;
};

enum need {
    NEEDS_NOTHING,
    NEEDS_INIT,
    NEEDS_CONTEXT, // current, active and without a fault
};

struct call {
    CUresult refusal;
    CUcontext context;
};

struct call call_begin(const char *name, enum need need);
void call_end(const struct call *call);

// Starts an entry point: injects faults, checks the state, and holds the lock until it returns.
#define DRIVER_CALL(need)                                                                   \
    const struct call call __attribute__((cleanup(call_end))) = call_begin(__func__, need); \
    if (call.refusal != CUDA_SUCCESS)                                                       \
    return call.refusal

// context.c
// Makes `error` the context's sticky fault unless it has one, and returns the fault.
CUresult context_fail(CUcontext context, CUresult error);

// device.c: applies CUDA_VISIBLE_DEVICES, and returns how many devices are left.
int devices_enumerate(void);
bool device_exists(CUdevice device);
// The context's device or, without one, the last from cuDeviceGet; as numbered before
// CUDA_VISIBLE_DEVICES. -1 if there is neither.
int device_in_question(CUcontext current);
// Whether this process may have a context on it, by SIMGPU_LOCK.
bool device_claim(CUdevice device);

// errors.c
bool error_is_sticky(CUresult error);

// faults.c
enum fault_action { FAULT_NONE, FAULT_ERROR, FAULT_HANG, FAULT_CRASH };
// Reads SIMGPU_FAULT. Returns false, having said why on stderr, if it is malformed.
bool faults_read(void);
// Counts a call and says what is to become of it.
enum fault_action faults_check(const char *name, int device, CUresult *error);

// handles.c: everything that a context owns besides device memory.
enum handle_kind { HANDLE_MODULE, HANDLE_STREAM, HANDLE_EVENT, HANDLE_PIN, HANDLE_KINDS };
struct handle { // the first member of what it stands for
    struct handle *next;
    CUcontext context;
};
void handle_add(enum handle_kind kind, struct handle *handle, CUcontext context);
void handle_remove(enum handle_kind kind, const struct handle *handle);
struct handle *handle_first(enum handle_kind kind);
// Safe for any pointer.
bool handle_is_live(enum handle_kind kind, const void *pointer);
// Destroys all that the context owns, and reports it as leaked unless the context has a fault.
void handles_release(CUcontext context);

void module_destroy(struct handle *handle);
void stream_destroy(struct handle *handle);
void event_destroy(struct handle *handle);
void pin_destroy(struct handle *handle);

// stream.c
struct work {
    struct work *next;
    CUresult (*run)(const struct work *work, CUcontext context);
    const void *uses; // the module or pinned range that must outlive it
    void *owned;      // freed with it
    enum { WORK_OTHER, WORK_KERNEL, WORK_HOST_COPY } kind;
    union {
        struct launch launch;
        struct transfer {
            CUdeviceptr to, from;
            void *host;
            size_t size;
            uint32_t pattern;
        } transfer;
        struct position {
            CUstream stream;
            uint64_t count; // of the works queued before it
        } position;
    };
};

// Resolves the handles of the default stream. Returns NULL unless it is a stream of `context`.
CUstream stream_resolve(CUcontext context, CUstream stream);
void stream_enqueue(CUstream stream, struct work work);
CUresult stream_finish(CUstream stream);
bool streams_use(const void *resource);
void streams_discard(CUcontext context);

// fatbin.c: finds the PTX in an image, and checks that the device and driver could run it.
CUresult image_find_ptx(const void *image, const char **text, size_t *length, const char **reason);

#endif
