/* The definition of spline_filter, a line at a time and in double precision. */
#include "kernels/common/stop.h"
#include "kernels/ops/spline_filter/spline_filter.h"

static void filter_with_pole(const gpud_call *call, const struct prefilter_pass *pass,
                             struct pole pole, void *c, gpud_dtype dtype) {
    int64_t length = pass->length, stride = pass->inner;
    double value = dtype == GPUD_F32 ? forward_start_f32(c, length, stride, pass->mode, pole)
                                     : forward_start_f64(c, length, stride, pass->mode, pole);
    for (int64_t i = 0; i < length && !should_stop_at(call, i); i++) {
        if (i > 0)
            value = real_element_get(c, i * stride, dtype) + pole.z * value;
        real_element_round(c, i * stride, dtype, value);
    }
    value = dtype == GPUD_F32 ? backward_start_f32(c, length, stride, pass->mode, pole)
                              : backward_start_f64(c, length, stride, pass->mode, pole);
    for (int64_t i = length - 1; i >= 0 && !should_stop_at(call, i); i--) {
        if (i < length - 1)
            value = pole_gain(pole.z) * real_element_get(c, i * stride, dtype) + pole.z * value;
        real_element_round(c, i * stride, dtype, value);
    }
}

void prefilter_line(const gpud_call *call, const struct prefilter_pass *pass, gpud_dtype dtype,
                    int64_t line) {
    int64_t first = line / pass->inner * pass->length * pass->inner + line % pass->inner;
    void *c = (char *)pass->to + (size_t)first * gpud_dtype_bytes(dtype);
    for (int i = 0; i < pass->pole_count; i++)
        filter_with_pole(call, pass, pass->poles[i], c, dtype);
}

gpud_status spline_filter_reference(gpud_call *call) {
    const gpud_tensor *output = &call->outputs[0];
    int64_t count = gpud_tensor_elements(output);
    if (count == 0)
        return GPUD_OK;
    bool is_narrow = output->dtype == GPUD_F32;
    double *c = is_narrow ? call->host->scratch(call, (size_t)count * sizeof *c) : output->data;
    if (!c)
        return GPUD_NO_MEMORY;
    struct prefilter_copy copy = prefilter_copy_of(call, c, GPUD_F64);
    for (int64_t i = 0; i < count; i++) {
        if (should_stop_at(call, i))
            return GPUD_OK;
        int64_t source = prefilter_source(&copy, copy.rank, i);
        c[i] = source < 0 ? copy.cval : real_element_get(copy.x, source, copy.x_dtype);
    }
    struct prefilter_pass passes[GPUD_MAX_RANK];
    struct stop_poll poll = {call};
    for (int i = 0, pass_count = prefilter_passes(call, c, GPUD_F64, passes); i < pass_count; i++) {
        for (int64_t line = 0; line < passes[i].outer * passes[i].inner; line++) {
            if (should_stop_after(&poll, passes[i].length))
                return GPUD_OK;
            prefilter_line(call, &passes[i], GPUD_F64, line);
        }
    }
    for (int64_t i = 0; is_narrow && i < count && !should_stop_at(call, i); i++)
        ((float *)output->data)[i] = (float)c[i];
    return GPUD_OK;
}
