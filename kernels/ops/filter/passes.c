/* Turns a call of separable_filter into passes, and a pass into tiles. */
#include <string.h>

#include "kernels/common/element.h"
#include "kernels/ops/filter/filter.h"

uint32_t filter_pass_count(const gpud_call *call) {
    uint32_t count = call->args[FILTER_AXES].count;
    return count ? count : call->inputs[FILTER_X].rank;
}

uint32_t filter_axis(const gpud_call *call, uint32_t index) {
    const gpud_arg *axes = &call->args[FILTER_AXES];
    int64_t axis = axes->count ? axes->ints[index] : index;
    return (uint32_t)(axis < 0 ? axis + call->inputs[FILTER_X].rank : axis);
}

static int64_t for_pass(const gpud_arg *list, uint32_t index) {
    return list->count ? list->ints[list->count > 1 ? index : 0] : 0;
}

uint64_t filter_element_bits(gpud_dtype dtype, double value) {
    union {
        uint8_t u8;
        uint16_t u16;
        uint32_t u32;
        uint64_t u64;
        float f32;
        double f64;
    } element = {.u64 = 0};
    element_set(&(gpud_tensor){&element, dtype}, 0, dtype == GPUD_BOOL ? value >= 1 : value);
    uint64_t bits;
    memcpy(&bits, &element, sizeof bits);
    return bits;
}

struct filter_pass filter_pass_of(const gpud_call *call, uint32_t index) {
    const gpud_tensor *x = &call->inputs[FILTER_X];
    const gpud_arg *args = call->args;
    uint32_t axis = filter_axis(call, index);
    struct filter_pass pass = {.outer = 1,
                               .length = x->shape[axis],
                               .inner = 1,
                               .size = for_pass(&args[FILTER_SIZES], index),
                               .cval = args[FILTER_CVAL].real,
                               .cval_bits = filter_element_bits(x->dtype, args[FILTER_CVAL].real),
                               .from_dtype = index ? call->outputs[0].dtype : x->dtype,
                               .to_dtype = call->outputs[0].dtype,
                               .kind = (enum filter_kind)args[FILTER_KIND].integer,
                               .mode = (enum edge_mode)args[FILTER_MODE].integer};
    pass.before = pass.size / 2 + for_pass(&args[FILTER_ORIGINS], index);
    for (uint32_t other = 0; other < x->rank; other++) {
        if (other != axis)
            *(other < axis ? &pass.outer : &pass.inner) *= x->shape[other];
    }
    if (pass.kind == FILTER_CORRELATE && call->inputs[FILTER_WEIGHTS].data) {
        pass.weights = call->inputs[FILTER_WEIGHTS].data;
        for (uint32_t earlier = 0; args[FILTER_SIZES].count > 1 && earlier < index; earlier++)
            pass.weights += args[FILTER_SIZES].ints[earlier];
    }
    if (filter_is_extreme(pass.kind)) {
        /* Two lengths away, every mode has shown all the values that it ever will. */
        int64_t after = filter_min(pass.size - 1 - pass.before, 2 * pass.length);
        pass.before = filter_min(pass.before, 2 * pass.length);
        pass.size = pass.before + 1 + after;
    }
    return pass;
}

bool filter_allows_float32(const gpud_call *call) {
    return call->args[FILTER_KIND].integer == FILTER_CORRELATE &&
           !call->args[FILTER_PRECISE].integer && call->inputs[FILTER_X].dtype == GPUD_F32 &&
           call->outputs[0].dtype == GPUD_F32;
}

gpud_status filter_run_passes(gpud_call *call, filter_pass_runner *run, void *context,
                              bool in_place) {
    const gpud_tensor *output = &call->outputs[0];
    uint32_t count = filter_pass_count(call);
    if (gpud_tensor_elements(output) == 0)
        return GPUD_OK;
    void *spare = count > 1 && !in_place ? call->host->scratch(call, gpud_tensor_bytes(output))
                                         : output->data;
    if (!spare)
        return GPUD_NO_MEMORY;
    const void *from = call->inputs[FILTER_X].data;
    for (uint32_t index = 0; index < count; index++) {
        struct filter_pass pass = filter_pass_of(call, index);
        pass.from = from;
        from = pass.to = (count - index) % 2 ? output->data : spare;
        gpud_status status = run(call, &pass, context);
        if (status)
            return status;
    }
    return GPUD_OK;
}

/* The longest of the fewest equal parts of `length` that are at most `most` long. */
static int64_t even_part(int64_t length, int64_t most) {
    return filter_divide(length, filter_divide(length, most));
}

struct filter_tiling filter_tiling_of(const struct filter_pass *pass, int64_t width,
                                      int64_t elements, int64_t least_rows) {
    struct filter_tiling tiling = {.width = filter_min(pass->inner, width)};
    int64_t halo = pass->size - 1, rows = elements / tiling.width;
    tiling.rows = even_part(pass->length, filter_max(rows - halo, filter_max(least_rows, 1)));
    tiling.lines = filter_min(pass->outer, filter_max(rows / (tiling.rows + halo), 1));
    tiling.along = filter_divide(pass->length, tiling.rows);
    tiling.across = filter_divide(pass->inner, tiling.width);
    tiling.count = filter_divide(pass->outer, tiling.lines) * tiling.along * tiling.across;
    return tiling;
}
