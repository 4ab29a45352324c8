/* Shares out the passes. Along the first axis a pass only counts the steps to the nearest zero, the
 * gap, which takes 16 bits. Each slice across that axis then goes through the other passes while it
 * is in the cache. With indices, or gaps that are too long, each pass covers the whole tensor. */
#include "kernels/ops/distance_transform/passes.h"

enum {
    NO_ZERO = UINT16_MAX, /* As a gap. */
    GAP_LINES = 2048,     /* That one task scans together. */
    GRAIN_ELEMENTS = 1 << 16,
    CACHED_ELEMENTS = 1 << 12 /* Small slices are taken together, up to this. */
};

struct work {
    const gpud_call *call;
    struct transform job;
    struct pass passes[TRANSFORM_MAX_AXES];
    int32_t count, current; /* Of the passes. */
    uint16_t *gaps;
    double *workspaces;
    int64_t workspace_doubles;
};

static int64_t lesser(int64_t a, int64_t b) {
    return a < b ? a : b;
}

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
        vf64 steps = widen_gaps(gaps + at), distance = steps * spacing;
        vf64_store(squares + at, vf64_select((vi64)(steps == NO_ZERO), vf64_splat(INFINITY),
                                             distance * distance));
    }
    for (; at < end; at++)
        squares[at] = gaps[at] == NO_ZERO ? INFINITY : square_of(gaps[at], spacing);
}

/* The strips that come before an element which starts a block. */
static int64_t strips_before(const struct pass *pass, int64_t element) {
    return element / (pass->axis.length * pass->axis.stride) * pass->block_strips;
}

static void finish_slices(void *context, int64_t begin, int64_t end, uint32_t thread) {
    const struct work *work = context;
    int64_t slice = work->passes[0].axis.stride, together = CACHED_ELEMENTS / slice + 1;
    struct stop_poll poll = {work->call};
    for (int64_t i = begin; i < end; i += together) {
        int64_t first = i * slice, last = lesser(i + together, end) * slice;
        square_gaps(work, first, last);
        if (work->count == 1)
            transform_roots(&work->job, first, last);
        for (const struct pass *pass = work->passes + 1; pass < work->passes + work->count;
             pass++) {
            if (!transform_strips(pass, strips_before(pass, first), strips_before(pass, last),
                                  work->workspaces + thread * work->workspace_doubles, &poll))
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
    transform_strips(&work->passes[work->current], begin, end,
                     work->workspaces + thread * work->workspace_doubles,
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
        struct pass *pass = &work->passes[work->count++];
        *pass = (struct pass){job, axis, job->winners ? job->winners + i * job->size : NULL,
                              .strip_lines = lesser(axis.stride, STRIP_LINES),
                              .block_strips = (axis.stride - 1) / STRIP_LINES + 1};
        for (int k = 0; k < REACH + 2; k++)
            pass->squares[k] = square_of(k, axis.spacing);
    }
    work->passes[work->count - 1].takes_roots = !job->winners;
}

gpud_status ISA_NAME(transform_cpu)(gpud_call *call) {
    struct work work = {call};
    gpud_status status = transform_of(call, &work.job);
    int64_t size = work.job.size;
    if (status || size == 0)
        return status;
    list_passes(&work);
    struct transform_axis first = work.passes[0].axis;
    bool has_gaps = !work.job.winners && first.length <= NO_ZERO;
    for (int32_t i = has_gaps; i < work.count; i++) {
        int64_t doubles = strip_doubles(&work.passes[i]) + work.passes[i].axis.length / 2 + 1;
        if (doubles > work.workspace_doubles)
            work.workspace_doubles = (doubles + 7) / 8 * 8;
    }
    work.workspaces =
        call->host->scratch(call, call->threads * work.workspace_doubles * sizeof(double));
    work.gaps = call->host->scratch(call, has_gaps ? size * sizeof *work.gaps : 0);
    if (!work.workspaces || !work.gaps)
        return GPUD_NO_MEMORY;

    if (has_gaps) {
        int64_t groups = (first.stride - 1) / GAP_LINES + 1, block = first.length * first.stride;
        call->host->parallel(call, size / block * groups, 4 * GRAIN_ELEMENTS / (block / groups) + 1,
                             find_gaps, &work);
        if (!should_stop(call))
            call->host->parallel(call, size / first.stride, GRAIN_ELEMENTS / first.stride + 1,
                                 finish_slices, &work);
        return GPUD_OK;
    }
    call->host->parallel(call, size, GRAIN_ELEMENTS, start_squares, &work);
    for (; work.current < work.count && !should_stop(call); work.current++) {
        const struct pass *pass = &work.passes[work.current];
        call->host->parallel(call, strips_before(pass, size),
                             GRAIN_ELEMENTS / 4 / (pass->axis.length * pass->strip_lines) + 1,
                             run_current_pass, &work);
    }
    if (work.job.winners && !should_stop(call))
        call->host->parallel(call, size, GRAIN_ELEMENTS / 4, finish_elements, &work);
    return GPUD_OK;
}
