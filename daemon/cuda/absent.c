/* Stands in for the rest of this folder in a build without a CUDA toolkit. */
#include "daemon/cuda/gpu.h"

struct backend *gpu_open(struct gpu_startup *startup) {
    text_copy(startup->cause, sizeof startup->cause,
              "this gpud was built CPU-only, without the CUDA toolkit");
    return NULL;
}

void gpu_close(struct backend *backend) {
    (void)backend;
}

const char *gpu_fault(const struct backend *backend) {
    (void)backend;
    return NULL;
}
