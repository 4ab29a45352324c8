/* Chooses interpolate's kernel, and starts a thread for each element of the output. */
#include "kernels/common/launch.h"
#include "kernels/ops/interpolate/interpolate.h"

enum { THREADS = 256 };

static const char *kernel_for(const struct interpolation *job) {
    if (job->method != METHOD_BLEND)
        return job->method == METHOD_COPY ? "interpolate_copy" : "interpolate_vote";
    bool is_single = job->x_dtype == GPUD_F32 && job->dtype == GPUD_F32;
    if (job->order == 1)
        return is_single ? "interpolate_linear_f32" : "interpolate_linear";
    if (job->order == 3 && is_single)
        return "interpolate_cubic_f32";
    return "interpolate_any";
}

gpud_status interpolate_gpu(gpud_call *call) {
    struct interpolation job = interpolation_of(call);
    int64_t elements = gpud_tensor_elements(&call->outputs[0]);
    for (; job.first_element < elements; job.first_element += (int64_t)INT32_MAX * THREADS)
        LAUNCH(call, kernel_for(&job), blocks_for(elements - job.first_element, THREADS), THREADS,
               job);
    return GPUD_OK;
}
