/* Describes separable_filter: arguments, output shape and cost. */
#include <inttypes.h>

#include "kernels/common/operator.h"
#include "kernels/ops/filter/filter.h"

/* In the order of the choices of `dtype`, after the first. */
const gpud_dtype filter_dtypes[] = {GPUD_F32, GPUD_F64, GPUD_BOOL, INTEGER_DTYPES, 0};

static gpud_status check_axes(gpud_call *call) {
    const gpud_arg *axes = &call->args[FILTER_AXES];
    int64_t rank = call->inputs[FILTER_X].rank;
    uint64_t seen = 0;
    for (uint32_t i = 0; i < axes->count; i++) {
        if (axes->ints[i] < -rank || axes->ints[i] >= rank)
            return call->host->refuse(
                call, "axes has %" PRId64 "; each must be from %" PRId64 " to %" PRId64,
                axes->ints[i], -rank, rank - 1);
        if (seen >> filter_axis(call, i) & 1)
            return call->host->refuse(call, "axes has axis %u twice; each must differ",
                                      filter_axis(call, i));
        seen |= UINT64_C(1) << filter_axis(call, i);
    }
    return GPUD_OK;
}

static gpud_status check_windows(gpud_call *call) {
    const gpud_arg *sizes = &call->args[FILTER_SIZES], *origins = &call->args[FILTER_ORIGINS];
    uint32_t count = filter_pass_count(call);
    bool sizes_fit = sizes->count == 1 || sizes->count == count;
    if (!sizes_fit || (origins->count > 1 && origins->count != count))
        return call->host->refuse(
            call, "%s has %u entries; it must have one, or one for each of the %u filtered axes",
            sizes_fit ? "origins" : "sizes", sizes_fit ? origins->count : sizes->count, count);
    for (uint32_t i = 0; i < count; i++) {
        int64_t size = sizes->ints[i % sizes->count];
        int64_t origin = origins->count ? origins->ints[i % origins->count] : 0;
        if (size < 1 || size > FILTER_MAX_SIZE)
            return call->host->refuse(call, "sizes has %" PRId64 "; each must be from 1 to %d",
                                      size, FILTER_MAX_SIZE);
        if (origin < -(size / 2) || origin > (size - 1) / 2)
            return call->host->refuse(call,
                                      "origins has %" PRId64 "; for a size of %" PRId64
                                      " it must be from %" PRId64 " to %" PRId64,
                                      origin, size, -(size / 2), (size - 1) / 2);
    }
    return GPUD_OK;
}

static gpud_status check_weights(gpud_call *call) {
    const gpud_arg *sizes = &call->args[FILTER_SIZES];
    bool has_weights = call->input_count > FILTER_WEIGHTS;
    if (has_weights != (call->args[FILTER_KIND].integer == FILTER_CORRELATE))
        return call->host->refuse(
            call, "weights is %s; kind correlate needs it, and no other kind takes it",
            has_weights ? "given" : "missing");
    int64_t total = 0;
    for (uint32_t i = 0; i < sizes->count; i++)
        total += sizes->ints[i];
    if (has_weights && call->inputs[FILTER_WEIGHTS].shape[0] != total)
        return call->host->refuse(
            call, "weights has shape %s; it must be [%" PRId64 "], the sum of sizes",
            shape_text(&call->inputs[FILTER_WEIGHTS]).text, total);
    return GPUD_OK;
}

static gpud_status infer(gpud_call *call) {
    if (check_axes(call) || check_windows(call) || check_weights(call))
        return GPUD_INVALID;
    const gpud_tensor *x = &call->inputs[FILTER_X];
    int64_t choice = call->args[FILTER_DTYPE].integer;
    gpud_dtype dtype = choice ? filter_dtypes[choice - 1] : x->dtype;
    if (dtype != x->dtype && filter_is_extreme((enum filter_kind)call->args[FILTER_KIND].integer))
        return call->host->refuse(call, "dtype is %s; a minimum or a maximum must have x's, %s",
                                  dtype_name(dtype), dtype_name(x->dtype));
    tensor_copy_layout(&call->outputs[0], x);
    call->outputs[0].dtype = dtype;
    return GPUD_OK;
}

static double cost(const gpud_call *call) {
    double total = 0.03 * uncached_bytes(call, 1);
    for (uint32_t i = 0; i < filter_pass_count(call); i++) {
        struct filter_pass pass = filter_pass_of(call, i);
        double size = (double)pass.size, lines = (double)pass.outer * (double)pass.inner;
        double results = lines * (double)pass.length, loaded = results + lines * (size - 1);
        double bytes = (double)gpud_dtype_bytes(pass.to_dtype), steps = fmin(log2(size), 5);
        if (filter_allows_float32(call))
            total += results * (0.08 + 0.012 * size);
        else if (pass.kind == FILTER_CORRELATE)
            total += results * 0.03 * size + loaded * (0.48 + 0.015 * bytes);
        else if (pass.kind == FILTER_MEAN)
            total += loaded * (0.45 + 0.03 * bytes + 0.08 * steps);
        else
            total += loaded * (0.04 + bytes * (0.065 + 0.015 * steps));
    }
    return total;
}

ISA_DISPATCHER(separable_filter_cpu)

static const gpud_input_schema inputs[] = {[FILTER_X] = {"x", filter_dtypes, 1, GPUD_MAX_RANK},
                                           [FILTER_WEIGHTS] = {"weights", DTYPES(GPUD_F64), 1, 1}};

static const gpud_attr_schema attrs[] = {
    [FILTER_KIND] = {"kind", "What a window gives.", GPUD_ATTR_CHOICE,
                     CHOICES("correlate", "mean", "minimum", "maximum")},
    [FILTER_SIZES] = {"sizes", "The window's length on each filtered axis, or one for all.",
                      GPUD_ATTR_INTS, GPUD_ATTR_REQUIRED},
    [FILTER_AXES] = {"axes", "The axes to filter, in order; all if empty.", GPUD_ATTR_INTS},
    [FILTER_ORIGINS] = {"origins", "How far each window is moved toward lower indices.",
                        GPUD_ATTR_INTS},
    [FILTER_MODE] = {"mode", "What lies beyond the ends of an axis.", GPUD_ATTR_CHOICE,
                     CHOICES(EDGE_MODE_NAMES)},
    [FILTER_CVAL] = {"cval", "The value there in the constant modes.", GPUD_ATTR_FLOAT,
                     GPUD_ATTR_NONFINITE},
    [FILTER_DTYPE] = {"dtype", "The dtype of the output, and of each axis's results.",
                      GPUD_ATTR_CHOICE,
                      CHOICES("same", "float32", "float64", "bool", "int8", "uint8", "int16",
                              "uint16", "int32", "uint32", "int64", "uint64")},
    [FILTER_PRECISE] = {"precise", "Correlate float32 in float64, as all other dtypes are.",
                        GPUD_ATTR_BOOL}};

static const char *const examples[] = {
    "x={float32|float64|uint8|int16}[N,N+1,N+16] weights=float64[5]:0.1,0.25,0.3,0.25,0.1 sizes=5",
    "x={uint8|float32|int16}[N,N+1,N+2] kind={maximum|minimum|mean} sizes={3|4|41} "
    "mode={nearest|constant|mirror}",
    "x={float32|int32}[2,N+1,N,3] weights=float64[{7|74}] sizes={3,4|3,71} axes=1,2 origins=1,-1 "
    "mode=wrap dtype=float32",
    NULL};

SCHEMA(separable_filter, .version = 1,
       .summary = "Takes a weighted sum, mean, minimum or maximum along each of some axes in turn.",
       INPUTS(inputs), .optional_inputs = 1, OUTPUTS("output"), ATTRS(attrs), .examples = examples);
OPERATOR(separable_filter, .infer = infer, .cost = cost, .reference = separable_filter_reference,
         .run_cpu = separable_filter_cpu, .run_gpu = separable_filter_gpu);
