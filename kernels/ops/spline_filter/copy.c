/* Pads and converts x into the output on the CPU, a run of consecutive elements at a time. */
#include <string.h>

#include "kernels/common/stop.h"
#include "kernels/ops/spline_filter/spline_filter.h"

enum { GRAIN_ELEMENTS = 1 << 16 };

struct copy_job {
    const gpud_call *call;
    struct prefilter_copy copy;
};

static int64_t smaller(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static void fill(const struct prefilter_copy *copy, int64_t to, double value, int64_t count) {
    for (int64_t i = 0; copy->dtype == GPUD_F32 && i < count; i++)
        ((float *)copy->to)[to + i] = (float)value;
    for (int64_t i = 0; copy->dtype == GPUD_F64 && i < count; i++)
        ((double *)copy->to)[to + i] = value;
}

static void convert(const struct prefilter_copy *copy, int64_t to, int64_t from, int64_t count) {
    size_t size = gpud_dtype_bytes(copy->dtype);
    void *run = (char *)copy->to + (size_t)to * size;
    const void *x = copy->x;
    bool is_narrow = copy->dtype == GPUD_F32;
    if (copy->x_dtype == copy->dtype) {
        memcpy(run, (const char *)x + (size_t)from * size, (size_t)count * size);
        return;
    }
    /* NOLINTBEGIN(bugprone-macro-parentheses,bugprone-branch-clone): the arguments are types. */
    switch (copy->x_dtype) {
#define CONVERT(name, type, least, most)                              \
    case name:                                                        \
        for (int64_t i = 0; is_narrow && i < count; i++)              \
            ((float *)run)[i] = (float)((const type *)x)[from + i];   \
        for (int64_t i = 0; !is_narrow && i < count; i++)             \
            ((double *)run)[i] = (double)((const type *)x)[from + i]; \
        break;
        FOR_REAL_DTYPES(CONVERT)
    default:
        break;
    }
    /* NOLINTEND(bugprone-macro-parentheses,bugprone-branch-clone) */
}

/* A row is the last padded axis with the `inner` elements after it, or else the whole array. */
static void copy_range(void *context, int64_t at, int64_t end, uint32_t thread) {
    (void)thread;
    const struct copy_job *job = context;
    const struct prefilter_copy *copy = &job->copy;
    struct stop_poll poll = {job->call};
    int64_t inner = copy->axes[copy->rank - 1].length, margin = 0, width = inner;
    if (copy->rank > 1) {
        margin = copy->axes[copy->rank - 2].pad * inner;
        width = copy->axes[copy->rank - 2].length * inner;
    }
    for (int64_t row = at / (width + 2 * margin); at < end; row++) {
        int64_t source = prefilter_source(copy, copy->rank - 2, row) * width;
        int64_t start = row * (width + 2 * margin) + margin;
        while (at < smaller(end, start + width + margin)) {
            int64_t column = at - start;
            int64_t part_end = column < 0 ? 0 : column < width ? width : width + margin;
            int64_t count = smaller(smaller(part_end - column, end - at), GRAIN_ELEMENTS);
            int64_t edge = source + (column < 0 ? 0 : width - inner);
            if (source >= 0 && part_end == width) {
                convert(copy, at, source + column, count);
            } else if (copy->pads_with_cval) {
                fill(copy, at, copy->cval, count);
            } else if (inner == 1) {
                fill(copy, at, real_element_get(copy->x, edge, copy->x_dtype), count);
            } else {
                int64_t channel = (column + margin) % inner;
                count = smaller(count, inner - channel);
                convert(copy, at, edge + channel, count);
            }
            at += count;
            if (should_stop_after(&poll, count))
                return;
        }
    }
}

void prefilter_copy_on_cpu(gpud_call *call) {
    const gpud_tensor *output = &call->outputs[0];
    struct copy_job job = {call, prefilter_copy_of(call, output->data, output->dtype)};
    call->host->parallel(call, job.copy.count, GRAIN_ELEMENTS, copy_range, &job);
}
