#include "broken.h"

__device__ static void scale(const broken_job &job, float last_factor) {
    int64_t i = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
    if (i < job.count)
        job.output[i] = (i == job.count - 1 ? last_factor : 2) * job.x[i];
}

extern "C" __global__ void twice(broken_job job) {
    scale(job, 2);
}

extern "C" __global__ void twice_but_last(broken_job job) {
    scale(job, 2.01f);
}

extern "C" __global__ void trap(broken_job job) {
    scale(job, 2);
    __trap();
}
