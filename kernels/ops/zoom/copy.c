/* Nearest neighbours on the CPU, and the choice among the CPU's ways to run a job. */
#include <string.h>

#include "kernels/common/stop.h"
#include "kernels/ops/zoom/cpu.h"

struct copying {
    const gpud_call *call;
    const struct zoom_job *job;
    size_t element_bytes, pixel_bytes;
    int64_t begin, end; /* The outputs of a row that read the input. */
    bool is_run;        /* Whether they read neighbouring inputs, as in a shift. */
};

static void fill(const struct copying *copying, char *to, int64_t pixels) {
    size_t bytes = (size_t)pixels * copying->pixel_bytes;
    if (bytes)
        real_element_round(to, 0, copying->job->dtype, copying->job->constant);
    for (size_t done = copying->element_bytes; done < bytes; done *= 2)
        memcpy(to + done, to, done < bytes - done ? done : bytes - done);
}

/* With a constant size, each memcpy becomes a load and a store. */
static inline __attribute__((always_inline)) void pick(const struct copying *copying, char *to,
                                                       const char *from, size_t bytes) {
    const struct zoom_tap *taps = copying->job->axes[2].taps;
#pragma GCC unroll 4
    for (int64_t i = copying->begin, end = copying->end; i < end; i++)
        memcpy(to + (size_t)i * bytes, from + (size_t)taps[i].index * bytes, bytes);
}

static void copy_row(const struct copying *copying, char *to, const char *from) {
    const struct zoom_axis *x = &copying->job->axes[2];
    size_t bytes = copying->pixel_bytes;
    if (copying->is_run)
        memcpy(to + (size_t)copying->begin * bytes,
               from + (size_t)zoom_index(x, copying->begin, 0) * bytes,
               (size_t)(copying->end - copying->begin) * bytes);
    else if (bytes == 1)
        pick(copying, to, from, 1);
    else if (bytes == 2)
        pick(copying, to, from, 2);
    else if (bytes == 3)
        pick(copying, to, from, 3);
    else if (bytes == 4)
        pick(copying, to, from, 4);
    else if (bytes == 8)
        pick(copying, to, from, 8);
    else if (bytes == 12)
        pick(copying, to, from, 12);
    else
        pick(copying, to, from, bytes);
    if (copying->begin)
        fill(copying, to, copying->begin);
    /* A shift that is too large to fold can leave more inputs after a gap. */
    for (int64_t i = copying->end; i < x->to; i++) {
        if (x->taps[i].index < 0)
            fill(copying, to + (size_t)i * bytes, 1);
        else
            memcpy(to + (size_t)i * bytes, from + (size_t)x->taps[i].index * bytes, bytes);
    }
}

/* Items are rows of the output. One that repeats an earlier row is copied from that. */
static void copy_rows(void *context, int64_t begin, int64_t end, uint32_t thread) {
    (void)thread;
    const struct copying *copying = context;
    const struct zoom_job *job = copying->job;
    const struct zoom_axis *axes = job->axes;
    size_t row_bytes = (size_t)axes[2].to * copying->pixel_bytes;
    int64_t y = begin % axes[1].to, z = begin / axes[1].to % axes[0].to;
    int64_t item = begin / axes[1].to / axes[0].to;
    struct stop_poll poll = {copying->call, 0};
    for (int64_t row = begin; row < end && !should_stop_after(&poll, 1 + row_bytes / 16); row++) {
        char *to = (char *)job->output + (size_t)row * row_bytes;
        int64_t from_z = zoom_index(&axes[0], z, 0), from_y = zoom_index(&axes[1], y, 0);
        int64_t from = ((item * axes[0].from + from_z) * axes[1].from + from_y) * axes[2].from;
        if (row > begin && y && from_y == zoom_index(&axes[1], y - 1, 0))
            memcpy(to, to - row_bytes, row_bytes);
        else if (row - axes[1].to >= begin && z && from_z == zoom_index(&axes[0], z - 1, 0))
            memcpy(to, to - (size_t)axes[1].to * row_bytes, row_bytes);
        else if (from_z < 0 || from_y < 0)
            fill(copying, to, axes[2].to);
        else
            copy_row(copying, to, (const char *)job->x + (size_t)from * copying->pixel_bytes);
        if (++y == axes[1].to) {
            y = 0;
            if (++z == axes[0].to)
                z = 0, item++;
        }
    }
}

static gpud_status copy_job(gpud_call *call, const struct zoom_job *job) {
    const struct zoom_axis *x = &job->axes[2];
    size_t bytes = gpud_dtype_bytes(job->dtype);
    struct copying copying = {call, job, bytes, bytes * (size_t)job->channels};
    int64_t i = 0, steps = 0;
    while (i < x->to && zoom_index(x, i, 0) < 0)
        i++;
    for (copying.begin = i; i < x->to && zoom_index(x, i, 0) >= 0; i++)
        steps += zoom_index(x, i, 0) - zoom_index(x, copying.begin, 0) == i - copying.begin;
    copying.end = i;
    copying.is_run = steps && steps == copying.end - copying.begin;
    int64_t rows = job->batch * job->axes[0].to * job->axes[1].to;
    int64_t grain = zoom_grain((double)x->to * (double)copying.pixel_bytes);
    call->host->parallel(call, rows, grain, copy_rows, &copying);
    return GPUD_OK;
}

gpud_status zoom_job_cpu(gpud_call *call, const struct zoom_job *job) {
    if (zoom_is_copy(job))
        return copy_job(call, job);
    /* Bytes with few channels fill vectors only by taking many rows at once. float64 gives the
     * same. */
    if (job->is_fixed &&
        (job->channels >= ZOOM_MANY_CHANNELS || (job->channels <= 4 && job->axes[1].to >= 16)))
        return ISA_CHOOSE(call->isa, zoom_bytes)(call, job);
    if (zoom_is_single(job))
        return ISA_CHOOSE(call->isa, zoom_f32)(call, job);
    return ISA_CHOOSE(call->isa, zoom_f64)(call, job);
}
