/* The version, and the names of the public constants. */
#include <gpud/gpud.h>

#include "kernels/common/tensor.h"

const char *gpud_version(void) {
    return GPUD_VERSION;
}

const char *gpud_status_name(gpud_status status) {
    static const char *const names[] = {"ok",        "invalid",   "unavailable", "busy",
                                        "too_large", "no_memory", "deadline",    "cancelled",
                                        "forked",    "pending",   "failed"};
    return status >= GPUD_OK && status <= GPUD_FAILED ? names[status] : "unknown";
}

const char *gpud_reason_name(gpud_reason reason) {
    static const char *const names[] = {"none",   "asked",     "small",      "no_daemon",
                                        "no_gpu", "no_kernel", "gpu_failed", "limit"};
    return reason <= GPUD_REASON_LIMIT ? names[reason] : "unknown";
}

const char *gpud_dtype_name(gpud_dtype dtype) {
    const char *name = dtype_name(dtype);
    return name ? name : "unknown";
}
