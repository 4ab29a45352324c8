/* Stands in for the rest of this folder in a build without a CUDA toolkit. */
#include "daemon/cuda/gpu.h"

#define CPU_ONLY "this gpud was built CPU-only, without the CUDA toolkit"

struct executor *gpu_open(struct gpu_startup *startup) {
    text_copy(startup->cause, sizeof startup->cause, CPU_ONLY);
    return NULL;
}

void gpu_close(struct executor *executor) {
    (void)executor;
}

gpud_status gpu_execute(struct executor *executor, struct program *program, struct error *error) {
    (void)executor, (void)program;
    return fail(error, GPUD_UNAVAILABLE, CPU_ONLY);
}

const char *gpu_fault(const struct executor *executor) {
    (void)executor;
    return NULL;
}
