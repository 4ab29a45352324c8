/* What the files of the launch code share. */
#ifndef GPUD_NUFFT_LAUNCH_H
#define GPUD_NUFFT_LAUNCH_H

#include "kernels/common/launch.h"
#include "kernels/ops/nufft/device.h"
#include "kernels/ops/nufft/gpu.h"

#define LAUNCH_THREADS(call, kernel, threads, job) \
    LAUNCH(call, kernel, blocks_for(threads, NUFFT_THREADS), NUFFT_THREADS, job)

/* One of the two kernels that NUFFT_KERNELS defines. */
#define KERNEL(name, dtype) ((dtype) == GPUD_C64 ? "nufft_" #name "_c64" : "nufft_" #name "_c128")

gpud_status nufft_gpu_survey(gpud_call *call, const struct nufft_points *points, double *extents);

/* The plan is a struct nufft_tiling. It may lack what only spreading needs. */
gpud_status nufft_gpu_sort(gpud_call *call, const struct nufft_points *points,
                           const struct nufft_layout *layout, const void **sorted);

/* Adds that to a copy of the plan, in scratch memory. */
gpud_status nufft_gpu_complete_tiling(gpud_call *call, struct nufft_tiling *tiling);

gpud_status nufft_gpu_apply(struct nufft_run *run, const struct nufft_transform *transform);

#endif
