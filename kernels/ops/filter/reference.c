/* The definitions of separable_filter and footprint_filter. */
#include <string.h>

#include "kernels/common/element.h"
#include "kernels/common/stop.h"
#include "kernels/ops/filter/footprint.h"

/* One element of any of the dtypes, in the first bytes. */
typedef union {
    uint64_t u64;
    int64_t i64;
    uint32_t u32;
    uint16_t u16;
    float f32;
    double f64;
} element;

/* Element `index` of a tensor, or the element `outside` for EDGE_OUTSIDE. */
static element element_at(const void *data, gpud_dtype dtype, int64_t index, uint64_t outside) {
    element found = {outside};
    size_t bytes = gpud_dtype_bytes(dtype);
    if (index != EDGE_OUTSIDE)
        memcpy(&found, (const char *)data + (size_t)index * bytes, bytes);
    return found;
}

/* The minimum or the maximum. NaN wins, and 64-bit integers are not rounded. */
static element extreme(element a, element b, gpud_dtype dtype, enum filter_kind kind) {
    double x = element_get(&(gpud_tensor){&a, dtype}, 0);
    double y = element_get(&(gpud_tensor){&b, dtype}, 0);
    if (isnan(x) || isnan(y))
        return isnan(x) ? a : b;
    bool is_less = dtype == GPUD_I64 ? a.i64 < b.i64 : dtype == GPUD_U64 ? a.u64 < b.u64 : x < y;
    return is_less == (kind == FILTER_MINIMUM) ? a : b;
}

/* The index in the tensor of element k of the window of result `at`, or EDGE_OUTSIDE. */
static int64_t window_index(const struct filter_pass *pass, int64_t at, int64_t k) {
    int64_t row = at / pass->inner % pass->length;
    int64_t source = edge_index(pass->mode, row - pass->before + k, pass->length);
    return source == EDGE_OUTSIDE ? EDGE_OUTSIDE : at + (source - row) * pass->inner;
}

static double window_value(const struct filter_pass *pass, const gpud_tensor *from, int64_t at,
                           int64_t k) {
    int64_t index = window_index(pass, at, k);
    if (index == EDGE_OUTSIDE)
        return pass->cval;
    return from->dtype == GPUD_BOOL ? element_get(from, index) != 0 : element_get(from, index);
}

/* The terms are added in SciPy's order. Otherwise a sum that should be a whole number would be
 * truncated to another integer than SciPy's. */
static double correlate(const struct filter_pass *pass, const gpud_tensor *from, int64_t at,
                        int symmetry) {
    int64_t last = pass->size - 1, first = symmetry ? last / 2 : last;
    double sum = window_value(pass, from, at, first) * pass->weights[first];
    for (int64_t k = 0; k < first; k++) {
        double value = window_value(pass, from, at, k);
        if (symmetry)
            value += symmetry * window_value(pass, from, at, last - k);
        sum += value * pass->weights[k];
    }
    return sum;
}

static double mean(const struct filter_pass *pass, const gpud_tensor *from, int64_t at) {
    double sum = 0;
    for (int64_t k = 0; k < pass->size; k++)
        sum += window_value(pass, from, at, k);
    return sum / (double)pass->size;
}

static void store_extreme(const struct filter_pass *pass, int64_t at) {
    gpud_dtype dtype = pass->to_dtype;
    element best = element_at(pass->from, dtype, at, 0);
    for (int64_t k = 0; k < pass->size; k++) {
        element next = element_at(pass->from, dtype, window_index(pass, at, k), pass->cval_bits);
        best = extreme(best, next, dtype, pass->kind);
    }
    memcpy((char *)pass->to + (size_t)at * gpud_dtype_bytes(dtype), &best, gpud_dtype_bytes(dtype));
}

static gpud_status run_pass(gpud_call *call, const struct filter_pass *pass, void *poll) {
    (void)call;
    gpud_tensor from = {(void *)pass->from, pass->from_dtype};
    int symmetry = pass->weights ? filter_symmetry(pass->weights, pass->size) : 0;
    for (int64_t at = 0; at < pass->outer * pass->length * pass->inner; at++) {
        if (should_stop_after(poll, pass->size))
            return GPUD_CANCELLED;
        if (filter_is_extreme(pass->kind))
            store_extreme(pass, at);
        else
            filter_store(pass->to, pass->to_dtype, at,
                         pass->weights ? correlate(pass, &from, at, symmetry)
                                       : mean(pass, &from, at));
    }
    return GPUD_OK;
}

gpud_status separable_filter_reference(gpud_call *call) {
    return filter_run_passes(call, run_pass, &(struct stop_poll){call}, false);
}

/* The index in x of element k of the footprint around result `at`, or EDGE_OUTSIDE. */
static int64_t footprint_index(const struct footprint_job *job, int64_t at, int64_t k) {
    int64_t index = 0, stride = 1;
    for (int axis = FOOTPRINT_RANK - 1; axis >= 0; axis--) {
        int64_t length = job->lengths[axis], size = job->sizes[axis];
        int64_t place = edge_index(job->mode, at % length + k % size - job->before[axis], length);
        if (place == EDGE_OUTSIDE)
            return EDGE_OUTSIDE;
        index += place * stride;
        stride *= length;
        at /= length;
        k /= size;
    }
    return index;
}

gpud_status footprint_filter_reference(gpud_call *call) {
    struct footprint_job job = footprint_job_of(call);
    struct stop_poll poll = {call};
    size_t bytes = gpud_dtype_bytes(job.dtype);
    for (int64_t at = 0; at < job.count; at++) {
        element best = {job.neutral_bits};
        for (int64_t k = 0; k < job.mask_count; k++) {
            if (should_stop_after(&poll, 1))
                return GPUD_CANCELLED;
            if (!job.mask[k])
                continue;
            element next =
                element_at(job.x, job.dtype, footprint_index(&job, at, k), job.cval_bits);
            best = extreme(best, next, job.dtype, job.kind);
        }
        memcpy((char *)job.output + (size_t)at * bytes, &best, bytes);
    }
    return GPUD_OK;
}
