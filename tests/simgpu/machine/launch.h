// Runs a kernel.
#ifndef SIMGPU_LAUNCH_H
#define SIMGPU_LAUNCH_H

#include "ptx/program.h"

struct launch {
    const struct kernel *kernel;
    int device;
    uint32_t grid[3], block[3];
    uint32_t dynamic_shared;
    uint8_t *parameters; // kernel->parameter_bytes of them
};

// SIMGPU_RUN_ONLY: the only kernels to be run, with commas between. NULL if all of them are.
const char *launch_filter(void);

// Runs the whole grid, or up to the first finding, whose error it returns.
CUresult launch_run(const struct launch *launch);

#endif
