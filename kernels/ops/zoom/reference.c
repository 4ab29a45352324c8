/* The definition of a job's results, one at a time and in double precision. */
#include <string.h>

#include "kernels/common/stop.h"
#include "kernels/ops/zoom/zoom.h"

static bool is_outside(const struct zoom_job *job, const int64_t *position) {
    for (int a = 0; a < 3; a++) {
        if (zoom_index(&job->axes[a], position[a], 0) == TAP_OUTSIDE)
            return true;
    }
    return false;
}

/* The weighted sum over axis `a` and those after it. `at` counts the slices before this one. */
static double blend(const struct zoom_job *job, const int64_t *position, int a, int64_t at,
                    int64_t offset) {
    if (a == 3)
        return real_element_get(job->x, at * zoom_input_channels(job) + offset, job->x_dtype);
    double sum = 0;
    const struct zoom_axis *axis = &job->axes[a];
    for (int64_t k = 0; k < axis->width; k++) {
        int64_t index = zoom_index(axis, position[a], k);
        sum += zoom_tap_at(axis, position[a], k).weight *
               (index < 0 ? job->constant
                          : blend(job, position, a + 1, at * axis->from + index, offset));
    }
    return sum;
}

static int64_t argmax(const struct zoom_job *job, const int64_t *position, int64_t item,
                      int64_t channel, struct stop_poll *poll) {
    int64_t winner = 0, first = zoom_first_class(job, channel, false);
    double best = 0;
    for (int64_t k = 0; k < job->classes && !should_stop_after(poll, 16); k++) {
        double value = blend(job, position, 0, zoom_first_class(job, item, true),
                             first + k * zoom_class_stride(job));
        value = zoom_as_stored(value, job->dtype);
        if (k == 0 || ZOOM_BEATS(value, best))
            best = value, winner = k;
    }
    return winner;
}

/* A double cannot hold every 64-bit integer, so this copies bits. */
static void copy(const struct zoom_job *job, const int64_t *position, int64_t item, int64_t channel,
                 int64_t to) {
    int64_t from = item, bytes = (int64_t)gpud_dtype_bytes(job->dtype);
    for (int a = 0; a < 3; a++) {
        int64_t index = zoom_index(&job->axes[a], position[a], 0);
        if (index < 0) {
            real_element_round(job->output, to, job->dtype, job->constant);
            return;
        }
        from = from * job->axes[a].from + index;
    }
    memcpy((char *)job->output + to * bytes,
           (const char *)job->x + (from * job->channels + channel) * bytes, (size_t)bytes);
}

gpud_status zoom_job_reference(gpud_call *call, const struct zoom_job *job) {
    const struct zoom_axis *axes = job->axes;
    int64_t count = job->batch * axes[0].to * axes[1].to * axes[2].to * job->channels;
    struct stop_poll poll = {call, 0};
    for (int64_t i = 0; i < count; i++) {
        int64_t channel = i % job->channels, item = i / job->channels, position[3];
        for (int a = 2; a >= 0; a--) {
            position[a] = item % axes[a].to;
            item /= axes[a].to;
        }
        bool outside = is_outside(job, position);
        if (job->classes)
            ((int64_t *)job->output)[i] = outside ? 0 : argmax(job, position, item, channel, &poll);
        else if (zoom_is_copy(job))
            copy(job, position, item, channel, i);
        else
            zoom_store(job, i, outside ? job->constant : blend(job, position, 0, item, channel));
        if (should_stop_after(&poll, axes[0].width * axes[1].width * axes[2].width))
            return GPUD_CANCELLED;
    }
    return GPUD_OK;
}
