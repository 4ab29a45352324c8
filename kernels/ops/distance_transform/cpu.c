/* Shares out the passes. Along the first axis a pass only counts the steps to the nearest zero, the
 * gap, which takes 16 bits. Each slice across that axis then goes through the other passes while it
 * is in the cache. With indices, or gaps that are too long, each pass covers the whole tensor. */
#include "kernels/ops/distance_transform/passes.h"

enum {
    NO_ZERO = UINT16_MAX, /* As a gap. */
    GAP_LINES = 2048,     /* That one task scans together. */
    GRAIN_ELEMENTS = 1 << 16,
    PREFETCHED_ELEMENTS = 1 << 15, /* Two slices of this size fit the cache. */
    CACHED_ELEMENTS = 1 << 12      /* Small slices are taken together, up to this. */
};

struct work {
    const gpud_call *call;
    struct transform job;
    struct pass passes[TRANSFORM_MAX_AXES];
    int32_t count, current; /* Of the passes. */
    uint16_t *gaps;
    char *workspaces;
    int64_t workspace_bytes;
    int64_t grain; /* Not 0 if each task has a workspace, rather than each thread. */
};

SIMD_INLINE uint16_t one_further(uint16_t gap) {
    return gap + (gap != NO_ZERO);
}

SIMD_INLINE void step_down(uint16_t *restrict gaps, const uint16_t *restrict above,
                           const uint8_t *restrict bytes, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        gaps[i] = one_further(above[i]) & -(bytes[i] != 0);
}

SIMD_INLINE void step_up(uint16_t *restrict gaps, const uint16_t *restrict below, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        uint16_t further = one_further(below[i]);
        gaps[i] = further < gaps[i] ? further : gaps[i];
    }
}

static void scan_lines(const struct work *work, int64_t first, int64_t lines) {
    struct transform_axis axis = work->passes[0].axis;
    struct stop_poll poll = {work->call};
    uint8_t copy[NONZERO_BLOCK];
    uint16_t none[NONZERO_BLOCK], *gaps = work->gaps;
    memset(none, 0xff, sizeof none);
    for (int64_t i = 0, row = first; i < axis.length; i++, row += axis.stride) {
        for (int64_t at = row; at < row + lines; at += NONZERO_BLOCK) {
            const uint8_t *bytes = nonzero_block(work->job.input, at, work->job.size - at, copy);
            prefetch(work->job.input.data, (at + axis.stride) * work->job.input.bytes);
            prefetch(gaps, 2 * (at + axis.stride));
            prefetch(gaps, 2 * (at + axis.stride) + 64);
            const uint16_t *above = i ? gaps + at - axis.stride : none;
            if (row + lines - at >= NONZERO_BLOCK)
                step_down(gaps + at, above, bytes, NONZERO_BLOCK);
            else
                step_down(gaps + at, above, bytes, row + lines - at);
        }
        if (should_stop_after(&poll, lines / NONZERO_BLOCK))
            return;
    }
    for (int64_t row = first + (axis.length - 2) * axis.stride; row >= first; row -= axis.stride) {
        int64_t at = row;
        for (; row + lines - at >= NONZERO_BLOCK; at += NONZERO_BLOCK)
            step_up(gaps + at, gaps + at + axis.stride, NONZERO_BLOCK);
        step_up(gaps + at, gaps + at + axis.stride, row + lines - at);
    }
}

static void find_gaps(void *context, int64_t begin, int64_t end, uint32_t thread) {
    (void)thread;
    const struct work *work = context;
    struct transform_axis axis = work->passes[0].axis;
    int64_t groups = (axis.stride - 1) / GAP_LINES + 1;
    for (int64_t i = begin; i < end; i++) {
        int64_t line = i % groups * GAP_LINES;
        scan_lines(work, i / groups * axis.length * axis.stride + line,
                   lesser(GAP_LINES, axis.stride - line));
    }
}

SIMD_INLINE vf64 widen_gaps(const uint16_t *gaps) {
#if SIMD_BYTES == 64
    return _mm512_cvtepi32_pd(_mm256_cvtepu16_epi32(_mm_loadu_si128((const void *)gaps)));
#elif SIMD_BYTES == 32
    return _mm256_cvtepi32_pd(_mm_cvtepu16_epi32(_mm_loadl_epi64((const void *)gaps)));
#else
    return (vf64){gaps[0], gaps[1]};
#endif
}

static void square_gaps(const struct work *work, int64_t at, int64_t end) {
    const uint16_t *gaps = work->gaps;
    double *squares = work->job.distances, spacing = work->passes[0].axis.spacing;
    for (; at + DOUBLE_LANES <= end; at += DOUBLE_LANES) {
        prefetch(gaps, 2 * at + 2048);
        vf64 steps = widen_gaps(gaps + at), distance = steps * spacing;
        vf64_store(squares + at, vf64_select((vi64)(steps == NO_ZERO), vf64_splat(INFINITY),
                                             distance * distance));
    }
    for (; at < end; at++)
        squares[at] = gaps[at] == NO_ZERO ? INFINITY : square_of(gaps[at], spacing);
}

static void *workspace_of(const struct work *work, int64_t begin, uint32_t thread) {
    return work->workspaces + (work->grain ? begin / work->grain : thread) * work->workspace_bytes;
}

/* The strips that come before an element which starts a block. */
static int64_t strips_before(const struct pass *pass, int64_t element) {
    return element / (pass->axis.length * pass->axis.stride) * pass->block_strips;
}

static int64_t slices_together(const struct work *work) {
    return CACHED_ELEMENTS / work->passes[0].axis.stride + 1;
}

static void finish_slices(void *context, int64_t begin, int64_t end, uint32_t thread) {
    const struct work *work = context;
    int64_t slice = work->passes[0].axis.stride, together = slices_together(work);
    struct stop_poll poll = {work->call};
    for (int64_t i = begin; i < end; i += together) {
        int64_t first = i * slice, last = lesser(i + together, end) * slice;
        square_gaps(work, first, last);
        if (work->count == 1)
            transform_roots(&work->job, first, last);
        for (const struct pass *pass = work->passes + 1; pass < work->passes + work->count;
             pass++) {
            if (!transform_strips(pass, strips_before(pass, first), strips_before(pass, last),
                                  workspace_of(work, begin, thread), &poll))
                return;
        }
    }
}

static void start_squares(void *context, int64_t begin, int64_t end, uint32_t thread) {
    (void)thread;
    const struct transform job = ((const struct work *)context)->job;
    static const double squares[] = {0, INFINITY};
    for (int64_t element = begin; element < end; element++)
        job.distances[element] = squares[is_nonzero(job.input, element)];
}

static void run_current_pass(void *context, int64_t begin, int64_t end, uint32_t thread) {
    const struct work *work = context;
    transform_strips(&work->passes[work->current], begin, end, workspace_of(work, begin, thread),
                     &(struct stop_poll){work->call});
}

static void finish_elements(void *context, int64_t begin, int64_t end, uint32_t thread) {
    (void)thread;
    const struct transform job = ((const struct work *)context)->job;
    for (int64_t element = begin; element < end; element++)
        finish_element(&job, element, job.distances[element]);
}

static void list_passes(struct work *work) {
    const struct transform *job = &work->job;
    for (int32_t i = 0; i < job->count; i++) {
        struct transform_axis axis = job->axes[i];
        /* An axis of length 1 changes nothing, but there must be one pass. */
        if (axis.length == 1 && !job->winners && (work->count > 0 || i < job->count - 1))
            continue;
        work->passes[work->count++] = transform_pass_of(job, i);
    }
    work->passes[work->count - 1].takes_roots = !job->winners;
}

/* Runs a task that does the passes from `first` to before `end`. A few very long lines make few
 * tasks, and then most threads need no workspace. */
static gpud_status run_passes(gpud_call *call, struct work *work, int32_t first, int32_t end,
                              int64_t count, int64_t grain, gpud_task *task) {
    work->workspace_bytes = 0;
    for (int32_t i = first; i < end; i++) {
        int64_t bytes = transform_workspace_bytes(&work->passes[i]);
        work->workspace_bytes = bytes > work->workspace_bytes ? bytes : work->workspace_bytes;
    }
    int64_t tasks = (count - 1) / grain + 1;
    work->grain = tasks < call->threads ? grain : 0;
    work->workspaces =
        call->host->scratch(call, lesser(tasks, call->threads) * work->workspace_bytes);
    if (!work->workspaces)
        return GPUD_NO_MEMORY;
    if (!should_stop(call))
        call->host->parallel(call, count, grain, task, work);
    return should_stop(call) ? GPUD_CANCELLED : GPUD_OK;
}

/* Tasks start at multiples of `together`, so the same strips go together on any threads. */
static int64_t grain_of(int64_t together, int64_t elements) {
    return together * (GRAIN_ELEMENTS / (together * elements) + 1);
}

static gpud_status run_by_slices(gpud_call *call, struct work *work) {
    struct transform_axis first = work->passes[0].axis;
    int64_t size = work->job.size, together = slices_together(work);
    work->gaps = call->host->scratch(call, size * sizeof *work->gaps);
    if (!work->gaps)
        return GPUD_NO_MEMORY;
    int64_t groups = (first.stride - 1) / GAP_LINES + 1, block = first.length * first.stride;
    call->host->parallel(call, size / block * groups, grain_of(1, block / groups / 4 + 1),
                         find_gaps, work);
    if (first.stride <= PREFETCHED_ELEMENTS)
        work->passes[work->count - 1].ahead = together * first.stride;
    return run_passes(call, work, 1, work->count, size / first.stride,
                      grain_of(together, first.stride), finish_slices);
}

static gpud_status run_by_axes(gpud_call *call, struct work *work) {
    int64_t size = work->job.size;
    call->host->parallel(call, size, GRAIN_ELEMENTS, start_squares, work);
    for (int32_t i = 0; i < work->count; i++) {
        const struct pass *pass = &work->passes[work->current = i];
        gpud_status status =
            run_passes(call, work, i, i + 1, strips_before(pass, size),
                       grain_of(pass->together, 4 * pass->pitch), run_current_pass);
        if (status)
            return status;
    }
    if (work->job.winners)
        call->host->parallel(call, size, GRAIN_ELEMENTS / 4, finish_elements, work);
    return GPUD_OK;
}

gpud_status ISA_NAME(transform_cpu)(gpud_call *call) {
    struct work work = {call};
    gpud_status status = transform_of(call, &work.job);
    if (status || work.job.size == 0)
        return status;
    list_passes(&work);
    bool has_gaps = !work.job.winners && work.passes[0].axis.length <= NO_ZERO;
    return has_gaps ? run_by_slices(call, &work) : run_by_axes(call, &work);
}
