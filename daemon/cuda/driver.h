/* The CUDA driver, loaded at run time. */
#ifndef GPUD_CUDA_DRIVER_H
#define GPUD_CUDA_DRIVER_H

#include <cuda.h>
#include <cudaTypedefs.h>

#include "daemon/cuda/gpu.h"

/* Member, exact export, and the type of that very ABI: cuda.h's own macros would silently pick
 * newer ones and raise the oldest driver that works. */
#define DRIVER_FUNCTIONS(X)                                                                  \
    X(init, "cuInit", PFN_cuInit_v2000)                                                      \
    X(version, "cuDriverGetVersion", PFN_cuDriverGetVersion_v2020)                           \
    X(error_name, "cuGetErrorName", PFN_cuGetErrorName_v6000)                                \
    X(device_count, "cuDeviceGetCount", PFN_cuDeviceGetCount_v2000)                          \
    X(device_get, "cuDeviceGet", PFN_cuDeviceGet_v2000)                                      \
    X(device_name, "cuDeviceGetName", PFN_cuDeviceGetName_v2000)                             \
    X(device_uuid, "cuDeviceGetUuid_v2", PFN_cuDeviceGetUuid_v11040)                         \
    X(device_attribute, "cuDeviceGetAttribute", PFN_cuDeviceGetAttribute_v2000)              \
    X(device_memory, "cuDeviceTotalMem_v2", PFN_cuDeviceTotalMem_v3020)                      \
    X(context_flags, "cuDevicePrimaryCtxSetFlags_v2", PFN_cuDevicePrimaryCtxSetFlags_v11000) \
    X(context_retain, "cuDevicePrimaryCtxRetain", PFN_cuDevicePrimaryCtxRetain_v7000)        \
    X(context_release, "cuDevicePrimaryCtxRelease_v2", PFN_cuDevicePrimaryCtxRelease_v11000) \
    X(context_use, "cuCtxSetCurrent", PFN_cuCtxSetCurrent_v4000)                             \
    X(module_load, "cuModuleLoadDataEx", PFN_cuModuleLoadDataEx_v2010)                       \
    X(module_unload, "cuModuleUnload", PFN_cuModuleUnload_v2000)                             \
    X(module_function, "cuModuleGetFunction", PFN_cuModuleGetFunction_v2000)                 \
    X(function_set, "cuFuncSetAttribute", PFN_cuFuncSetAttribute_v9000)                      \
    X(launch, "cuLaunchKernel", PFN_cuLaunchKernel_v4000)                                    \
    X(alloc, "cuMemAlloc_v2", PFN_cuMemAlloc_v3020)                                          \
    X(release, "cuMemFree_v2", PFN_cuMemFree_v3020)                                          \
    X(upload, "cuMemcpyHtoDAsync_v2", PFN_cuMemcpyHtoDAsync_v3020)                           \
    X(download, "cuMemcpyDtoHAsync_v2", PFN_cuMemcpyDtoHAsync_v3020)                         \
    X(fill, "cuMemsetD8Async", PFN_cuMemsetD8Async_v3020)                                    \
    X(stream_create, "cuStreamCreate", PFN_cuStreamCreate_v2000)                             \
    X(stream_destroy, "cuStreamDestroy_v2", PFN_cuStreamDestroy_v4000)                       \
    X(stream_wait, "cuStreamSynchronize", PFN_cuStreamSynchronize_v2000)                     \
    X(stream_follow, "cuStreamWaitEvent", PFN_cuStreamWaitEvent_v3020)                       \
    X(event_create, "cuEventCreate", PFN_cuEventCreate_v2000)                                \
    X(event_destroy, "cuEventDestroy_v2", PFN_cuEventDestroy_v4000)                          \
    X(event_record, "cuEventRecord", PFN_cuEventRecord_v2000)                                \
    X(event_query, "cuEventQuery", PFN_cuEventQuery_v2000)                                   \
    X(event_wait, "cuEventSynchronize", PFN_cuEventSynchronize_v2000)                        \
    X(event_elapsed, "cuEventElapsedTime", PFN_cuEventElapsedTime_v2000)                     \
    X(device_copy, "cuMemcpyDtoDAsync_v2", PFN_cuMemcpyDtoDAsync_v3020)                      \
    X(host_alloc, "cuMemHostAlloc", PFN_cuMemHostAlloc_v2020)                                \
    X(host_release, "cuMemFreeHost", PFN_cuMemFreeHost_v2000)                                \
    X(pin, "cuMemHostRegister_v2", PFN_cuMemHostRegister_v6050)                              \
    X(unpin, "cuMemHostUnregister", PFN_cuMemHostUnregister_v4000)

struct driver {
#define MEMBER(member, symbol, type) type member;
    DRIVER_FUNCTIONS(MEMBER)
#undef MEMBER
};

/* Loads the library that the startup wants, and notes its version there. It is never unloaded. */
bool driver_load(struct driver *driver, struct gpu_startup *startup);

/* For use within one expression: "CUDA_ERROR_NO_DEVICE (100)". */
struct result_text {
    char text[96];
};
struct result_text driver_result_text(const struct driver *driver, CUresult result);

/* During start-up: says which call comes next, in case it never returns. */
void driver_announce(struct gpu_startup *startup, const char *call);

/* Whether a call succeeded. If not, that becomes the startup's cause. */
bool driver_check(const struct driver *driver, struct gpu_startup *startup, const char *call,
                  CUresult result);

#define DRIVER_TRY(driver, startup, name, call) \
    (driver_announce(startup, name), driver_check(driver, startup, name, (driver)->call))

#endif
