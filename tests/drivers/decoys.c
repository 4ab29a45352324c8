/* Is linked into the simulated driver, and exports what a loader that guesses at suffixes would
 * pick: a newer form of every call, and old forms with 32-bit sizes. Their signatures differ, so
 * each aborts. */
#include <stdlib.h>
#include <string.h>

#include "daemon/cuda/driver.h"

/* The real driver reads this as it starts, and by default would load each kernel at its first use.
 */
__attribute__((constructor)) static void insist_on_eager_loading(void) {
    const char *mode = getenv("CUDA_MODULE_LOADING");
    if (!mode || strcmp(mode, "EAGER") != 0)
        abort();
}

#define DECOY(member, symbol)                                                               \
    __attribute__((weak, visibility("default"))) void decoy_##member(void) __asm__(symbol); \
    void decoy_##member(void) {                                                             \
        abort();                                                                            \
    }

#define NEWER_FORM(member, symbol, type) DECOY(member, symbol "_v2")
DRIVER_FUNCTIONS(NEWER_FORM)

DECOY(context_device, "cuCtxGetDevice_v2")
DECOY(context_wait, "cuCtxSynchronize_v2")
DECOY(old_alloc, "cuMemAlloc")
DECOY(old_release, "cuMemFree")
DECOY(old_memory, "cuDeviceTotalMem")
DECOY(old_upload, "cuMemcpyHtoDAsync")
DECOY(old_download, "cuMemcpyDtoHAsync")
DECOY(old_pin, "cuMemHostRegister")
