/* From a symptom and a survey to the cause and the fix. */
#ifndef GPUD_DISCOVERY_DIAGNOSIS_H
#define GPUD_DISCOVERY_DIAGNOSIS_H

#include "discovery/failure.h"
#include "discovery/survey.h"

struct diagnosis {
    const char *code; /* Programs rely on these; docs/troubleshooting.md lists them. */
    char cause[MESSAGE_BYTES], fix[MESSAGE_BYTES];
};

/* The format is that of the cause. */
struct diagnosis diagnosis_of(const char *code, const char *fix, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Why the survey has no library. */
struct diagnosis diagnose_absence(const struct survey *survey);

/* For a library that has a defect. */
struct diagnosis diagnose_defect(const struct library *library);

/* For a worker that had not come as far as a driver. */
struct diagnosis diagnose_worker(const struct failure *failure);

struct diagnosis diagnose_failure(const struct host *host, const struct library *library,
                                  const struct failure *failure);

/* Why the loader finds no libcuda.so.1, though this library is there. */
struct diagnosis diagnose_hidden(const struct library *library);

/* Of several libraries that fail, the one with the most weight gives the cause. At least 2. */
int failure_weight(const struct library *library, const struct failure *failure);

/* ---- Shared by the files that diagnose ---- */

/* For a failure of cuInit, or of another call before a GPU was chosen. */
struct diagnosis diagnose_init(const struct host *host, const struct library *library,
                               const struct failure *failure);

/* For a failure that its result alone explains. */
struct diagnosis diagnose_result(const struct failure *failure);

/* Whether this is a container that lacks a GPU that its host has, or that it has asked for. */
bool host_withholds_gpu(const struct host *host);

bool library_is_compat(const struct library *library);

#define CONTAINER_FIX                                                               \
    "start the container with `--gpus all` or a CDI device; on Kubernetes request " \
    "nvidia.com/gpu for it, and set runtimeClassName: nvidia unless that is the default"

/* The results of cuda.h that have a diagnosis. A build without the toolkit needs them too. */
enum {
    RESULT_OUT_OF_MEMORY = 2,
    RESULT_NOT_INITIALIZED = 3,
    RESULT_STUB_LIBRARY = 34,
    RESULT_DEVICE_UNAVAILABLE = 46,
    RESULT_NO_DEVICE = 100,
    RESULT_INVALID_DEVICE = 101,
    RESULT_INVALID_IMAGE = 200,
    RESULT_NO_BINARY = 209,
    RESULT_JIT_NOT_FOUND = 221,
    RESULT_UNSUPPORTED_PTX = 222,
    RESULT_JIT_DISABLED = 223,
    RESULT_OPERATING_SYSTEM = 304,
    RESULT_SYSTEM_NOT_READY = 802,
    RESULT_DRIVER_MISMATCH = 803,
    RESULT_COMPAT_UNSUPPORTED = 804,
    RESULT_FIRST_MPS = 805,
    RESULT_LAST_MPS = 809,
    RESULT_UNKNOWN = 999,
};

#endif
