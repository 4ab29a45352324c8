/* The spline prefilter, which turns samples into the coefficients of the B-spline through them.
 *
 * Along each axis, and for each of the order's poles z, it runs the recursion c[i] += z c[i - 1]
 * forward and then its mirror image backward (Unser, Aldroubi and Eden, 1991). */
#ifndef GPUD_SPLINE_FILTER_H
#define GPUD_SPLINE_FILTER_H

#include "kernels/common/real_element.h"
#include "kernels/common/simd/isa.h"
#include "kernels/common/splines.h"

/* The attributes' positions. */
enum {
    PREFILTER_ORDER,
    PREFILTER_AXES,
    PREFILTER_MODE,
    PREFILTER_PAD,
    PREFILTER_CVAL,
    PREFILTER_DTYPE
};

/* For short loops, which nvcc would otherwise copy four times. */
#ifdef __CUDA_ARCH__
#define NOT_UNROLLED _Pragma("unroll 1")
#else
#define NOT_UNROLLED
#endif

struct pole {
    double z;
    int32_t horizon; /* The power of z that is too small to change a result. */
};

/* The filter along one axis. The arrays are [outer, length, inner], and may be the same one. */
struct prefilter_pass {
    const void *from;
    void *to;
    int64_t outer, length, inner;
    enum spline_mode mode; /* SPLINE_MIRROR, SPLINE_REFLECT or SPLINE_GRID_WRAP. */
    int32_t pole_count;
    struct pole poles[2];
};

/* The copy of x that the passes start from: padded, and in the output's dtype. Neighbouring axes
 * without padding are merged, and the last axis is always such a one. */
struct prefilter_copy {
    const void *x;
    void *to;
    int64_t count; /* Of the copy's elements. */
    gpud_dtype x_dtype, dtype;
    bool pads_with_cval;
    double cval;
    int32_t rank;
    struct {
        int64_t length, pad; /* The length is that of x. */
    } axes[GPUD_MAX_RANK + 1];
};

/* The index in x of element `index` of the copy, or -1 for cval. With a smaller `rank`, both count
 * in units of the axes that are left out. */
HOST_DEVICE int64_t prefilter_source(const struct prefilter_copy *copy, int rank, int64_t index) {
    int64_t source = 0, stride = 1;
    NOT_UNROLLED
    for (int axis = rank - 1; axis >= 0; axis--) {
        int64_t length = copy->axes[axis].length, pad = copy->axes[axis].pad;
        int64_t at = index % (length + 2 * pad) - pad;
        index /= length + 2 * pad;
        if (copy->pads_with_cval && (at < 0 || at >= length))
            return -1;
        source += stride * (at < 0 ? 0 : at < length ? at : length - 1);
        stride *= length;
    }
    return source;
}

/* The backward recursion is c[i] = z c[i + 1] + pole_gain(z) c[i], which keeps a constant line. */
HOST_DEVICE double pole_gain(double z) {
    return (1 - z) * (1 - z);
}

/* Defines the values that the two recursions start from, for a line c[i stride] of at least two
 * elements of `type`, which is `real` or a vector of it. Each is a geometric series over the line's
 * periodic extension, summed over one period or up to the horizon.
 *
 * On a short line with SPLINE_REFLECT, SciPy takes the series' partial sum in place of c[0] for its
 * last term. That is off by about z^(2 length), and is done here too, to give SciPy's values. */
/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types. */
#define DEFINE_STARTS(suffix, type, real)                                                         \
    HOST_DEVICE type forward_start_##suffix(const type *c, int64_t length, int64_t stride,        \
                                            enum spline_mode mode, struct pole pole) {            \
        bool reflects = mode == SPLINE_REFLECT;                                                   \
        int64_t period = reflects ? 2 * length : mode == SPLINE_MIRROR ? 2 * length - 2 : length; \
        double z = pole.z, power = z, middle_power = 0;                                           \
        type sum = c[0];                                                                          \
        NOT_UNROLLED                                                                              \
        for (int64_t k = 1; k < period && k < pole.horizon; k++) {                                \
            sum += (real)power * c[spline_sample_at(-k, length, mode) * stride];                  \
            middle_power = k == length ? power : middle_power;                                    \
            power *= z;                                                                           \
        }                                                                                         \
        if (reflects && period <= pole.horizon)                                                   \
            sum += (real)(power / z) *                                                            \
                   (sum - (real)(1 + z) * c[0] - (real)middle_power * c[(length - 1) * stride]);  \
        return sum * (real)(1 / (1 - power));                                                     \
    }                                                                                             \
    HOST_DEVICE type backward_start_##suffix(const type *c, int64_t length, int64_t stride,       \
                                             enum spline_mode mode, struct pole pole) {           \
        double z = pole.z, power = z;                                                             \
        type sum = c[(length - 1) * stride];                                                      \
        if (mode == SPLINE_MIRROR) {                                                              \
            sum += (real)z * c[(length - 2) * stride];                                            \
            power *= z;                                                                           \
        }                                                                                         \
        NOT_UNROLLED                                                                              \
        for (int64_t k = 1; mode == SPLINE_GRID_WRAP && k < length && k < pole.horizon; k++) {    \
            sum += (real)power * c[(k - 1) * stride];                                             \
            power *= z;                                                                           \
        }                                                                                         \
        return sum * (real)(pole_gain(z) / (1 - power));                                          \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

DEFINE_STARTS(f32, float, float)
DEFINE_STARTS(f64, double, double)

#ifndef __CUDACC__
/* Fills in a pass for each axis that has something to filter, and returns how many. They all work
 * on `data` in place. The output has elements. */
int prefilter_passes(const gpud_call *call, void *data, gpud_dtype dtype,
                     struct prefilter_pass *passes);

struct prefilter_copy prefilter_copy_of(const gpud_call *call, void *to, gpud_dtype dtype);

/* Whether the copy would differ from x. */
bool prefilter_changes_layout(const gpud_call *call);

void prefilter_copy_on_cpu(gpud_call *call);

/* Filters one of a pass's lines in place, an element at a time. */
void prefilter_line(const gpud_call *call, const struct prefilter_pass *pass, gpud_dtype dtype,
                    int64_t line);

gpud_callback spline_filter_reference, spline_filter_gpu;
ISA_DECLARE(spline_filter_f32);
ISA_DECLARE(spline_filter_f64);
#endif

#endif
