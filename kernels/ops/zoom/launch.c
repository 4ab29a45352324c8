/* Chooses a job's kernel, and starts a thread for each column of ZOOM_ROWS rows. */
#include "kernels/common/launch.h"
#include "kernels/ops/zoom/zoom.h"

static const char *kernel_for(const struct zoom_job *job) {
    const struct zoom_axis *y = &job->axes[1], *x = &job->axes[2];
    bool is_small = y->from * x->from * zoom_input_channels(job) < ZOOM_SMALL_PLANE;
    int64_t width = is_small && y->width == x->width ? x->width : 0;
    if (zoom_is_copy(job))
        return "zoom_copy";
    if (job->is_fixed)
        return "zoom_bytes";
    if (zoom_is_single(job))
        return width == 2 ? "zoom_f32_2" : width == 4 ? "zoom_f32_4" : "zoom_f32";
    return "zoom_any";
}

gpud_status zoom_job_gpu(gpud_call *call, const struct zoom_job *job) {
    const struct zoom_axis *axes = job->axes;
    int64_t groups = job->batch * axes[0].to * ((axes[1].to + ZOOM_ROWS - 1) / ZOOM_ROWS);
    uint32_t blocks = blocks_for(groups * axes[2].to * job->channels, ZOOM_THREADS);
    return LAUNCH(call, kernel_for(job), blocks, ZOOM_THREADS, *job);
}
