// Initialisation, primary contexts, and the checks that start every call.
#include "driver/driver.h"
#include "settings.h"

#include <pthread.h>
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct CUctx_st contexts[MAX_DEVICES];
static _Thread_local CUcontext current;
static bool settings_are_valid;
static pid_t initialised_in; // the process whose cuInit succeeded

CUresult context_fail(CUcontext context, CUresult error) {
    if (context->fault == CUDA_SUCCESS)
        context->fault = error;
    return context->fault;
}

static CUresult check_state(enum need need) {
    if (need == NEEDS_NOTHING)
        return CUDA_SUCCESS;
    // The driver does not survive a fork.
    if (initialised_in != getpid())
        return CUDA_ERROR_NOT_INITIALIZED;
    if (need == NEEDS_INIT)
        return CUDA_SUCCESS;
    if (!current)
        return CUDA_ERROR_INVALID_CONTEXT;
    return current->references ? current->fault : CUDA_ERROR_CONTEXT_IS_DESTROYED;
}

struct call call_begin(const char *name, enum need need) {
    pthread_mutex_lock(&lock);
    if (!initialised_in)
        settings_are_valid = settings_read() && faults_read();
    counters.calls++;
    CUresult injected = CUDA_SUCCESS;
    enum fault_action action = faults_check(name, device_in_question(current), &injected);
    if (action == FAULT_CRASH) {
        // A sanitizer's handler would turn the signal into an ordinary exit.
        signal(SIGSEGV, SIG_DFL);
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        raise(SIGSEGV);
    }
    if (action == FAULT_HANG) {
        pthread_mutex_unlock(&lock);
        for (;;)
            pause();
    }
    if (current && error_is_sticky(injected))
        context_fail(current, injected);
    return (struct call){injected != CUDA_SUCCESS ? injected : check_state(need), current};
}

void call_end(const struct call *call) {
    (void)call;
    pthread_mutex_unlock(&lock);
}

void simgpu_read_counters(struct simgpu_counters *totals) {
    pthread_mutex_lock(&lock);
    *totals = counters;
    pthread_mutex_unlock(&lock);
}

CUresult cuInit(unsigned int Flags) {
    DRIVER_CALL(NEEDS_NOTHING);
    if (Flags != 0 || !settings_are_valid)
        return CUDA_ERROR_INVALID_VALUE;
    if (initialised_in)
        return check_state(NEEDS_INIT);
    if (devices_enumerate() == 0)
        return CUDA_ERROR_NO_DEVICE;
    initialised_in = getpid();
    return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *driverVersion) {
    DRIVER_CALL(NEEDS_NOTHING);
    if (!driverVersion)
        return CUDA_ERROR_INVALID_VALUE;
    *driverVersion = (int)settings.driver_version;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *pctx, CUdevice dev) {
    DRIVER_CALL(NEEDS_INIT);
    if (!device_exists(dev))
        return CUDA_ERROR_INVALID_DEVICE;
    if (!pctx)
        return CUDA_ERROR_INVALID_VALUE;
    // A fault outlasts its context: only a new process recovers.
    if (contexts[dev].fault != CUDA_SUCCESS)
        return contexts[dev].fault;
    if (!device_claim(dev))
        return CUDA_ERROR_DEVICE_UNAVAILABLE;
    contexts[dev].device = dev;
    contexts[dev].references++;
    *pctx = &contexts[dev];
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxSetFlags(CUdevice dev, unsigned int flags) {
    DRIVER_CALL(NEEDS_INIT);
    if (!device_exists(dev))
        return CUDA_ERROR_INVALID_DEVICE;
    unsigned scheduling = flags & CU_CTX_SCHED_MASK;
    bool is_valid = !(flags & ~CU_CTX_FLAGS_MASK) && !(scheduling & (scheduling - 1));
    return is_valid ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice dev) {
    DRIVER_CALL(NEEDS_INIT);
    if (!device_exists(dev))
        return CUDA_ERROR_INVALID_DEVICE;
    if (contexts[dev].references == 0)
        return CUDA_ERROR_INVALID_CONTEXT;
    if (--contexts[dev].references == 0)
        handles_release(&contexts[dev]);
    report_counters();
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext ctx) {
    DRIVER_CALL(NEEDS_INIT);
    bool is_known = !ctx;
    for (int device = 0; device < MAX_DEVICES; device++)
        is_known |= ctx == &contexts[device];
    if (!is_known)
        return CUDA_ERROR_INVALID_CONTEXT;
    current = ctx;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *pctx) {
    DRIVER_CALL(NEEDS_INIT);
    if (!pctx)
        return CUDA_ERROR_INVALID_VALUE;
    *pctx = current;
    return CUDA_SUCCESS;
}

// If another thread is inside the driver, the process is not ending in an orderly way, and what
// it still holds is no leak.
__attribute__((destructor)) static void finish_process(void) {
    if (initialised_in != getpid() || pthread_mutex_trylock(&lock) != 0)
        return;
    for (CUcontext context = contexts; context < contexts + MAX_DEVICES; context++) {
        if (context->references)
            handles_release(context);
        context->references = 0;
    }
    report_counters();
    pthread_mutex_unlock(&lock);
}
