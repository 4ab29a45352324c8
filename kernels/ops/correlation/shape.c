/* What is accepted, and the sizes that follow. Sums of attributes need more than 64 bits. */
#include <inttypes.h>

#include "kernels/common/operator.h"
#include "kernels/ops/correlation/correlation.h"

/* With more, one pixel's costs would be past the size limit for a tensor. */
enum { MAX_RADIUS = (1 << 26) - 1 };

static int64_t attribute(const gpud_call *call, int index) {
    return call->args[index].integer;
}

/* Positions in a tensor's shape. */
static int channel_axis(const gpud_call *call) {
    return attribute(call, CORRELATION_DATA_FORMAT) ? 1 : 3;
}

static int image_axis(const gpud_call *call, int axis) {
    return axis + (attribute(call, CORRELATION_DATA_FORMAT) ? 2 : 1);
}

static int64_t radius(const gpud_call *call) {
    return attribute(call, CORRELATION_MAX_DISPLACEMENT) / attribute(call, CORRELATION_STRIDE_2);
}

static __int128 output_size(const gpud_call *call, int64_t size) {
    __int128 margin = (__int128)attribute(call, CORRELATION_PAD) -
                      attribute(call, CORRELATION_MAX_DISPLACEMENT) -
                      attribute(call, CORRELATION_KERNEL_SIZE) / 2;
    __int128 span = size + 2 * margin;
    return span < 1 ? 0 : (span - 1) / attribute(call, CORRELATION_STRIDE_1) + 1;
}

static gpud_status check_attributes(gpud_call *call) {
    static const struct {
        const char *name;
        int least;
    } rules[] = {[CORRELATION_KERNEL_SIZE] = {"kernel_size", 1},
                 [CORRELATION_MAX_DISPLACEMENT] = {"max_displacement", 0},
                 [CORRELATION_STRIDE_1] = {"stride_1", 1},
                 [CORRELATION_STRIDE_2] = {"stride_2", 1},
                 [CORRELATION_PAD] = {"pad", 0}};
    for (int i = 0; i <= CORRELATION_PAD; i++) {
        if (require_at_least(call, rules[i].name, attribute(call, i), rules[i].least))
            return GPUD_INVALID;
    }
    if (attribute(call, CORRELATION_KERNEL_SIZE) % 2 == 0)
        return call->host->refuse(call, "kernel_size is %" PRId64 "; it must be odd",
                                  attribute(call, CORRELATION_KERNEL_SIZE));
    if (radius(call) > MAX_RADIUS)
        return call->host->refuse(
            call, "max_displacement / stride_2 is %" PRId64 "; it must be at most %d", radius(call),
            MAX_RADIUS);
    return GPUD_OK;
}

static gpud_status infer_axis(gpud_call *call, int axis, gpud_tensor *costs) {
    const char *name = axis == ALONG_Y ? "height" : "width";
    int64_t size = call->inputs[0].shape[image_axis(call, axis)];
    __int128 outputs = output_size(call, size);
    if (outputs < 1)
        return call->host->refuse(call,
                                  "a %s of %" PRId64 " with pad %" PRId64
                                  " leaves no output; %s + 2 pad must be at least "
                                  "kernel_size + 2 max_displacement, and those are %" PRId64
                                  " and %" PRId64,
                                  name, size, attribute(call, CORRELATION_PAD), name,
                                  attribute(call, CORRELATION_KERNEL_SIZE),
                                  attribute(call, CORRELATION_MAX_DISPLACEMENT));
    if (outputs > INT64_MAX)
        return call->host->refuse(call,
                                  "pad is %" PRId64 "; the output's %s must be less than 2^63",
                                  attribute(call, CORRELATION_PAD), name);
    costs->shape[image_axis(call, axis)] = (int64_t)outputs;
    return GPUD_OK;
}

gpud_status correlation_infer(gpud_call *call) {
    const gpud_tensor *a = &call->inputs[0], *b = &call->inputs[1];
    gpud_tensor costs = *a;
    if (require_same_dtype(call, "input_b", b, "input_a", a) ||
        require_same_shape(call, "input_b", b, "input_a", a) || check_attributes(call) ||
        infer_axis(call, ALONG_Y, &costs) || infer_axis(call, ALONG_X, &costs))
        return GPUD_INVALID;
    costs.shape[channel_axis(call)] = (2 * radius(call) + 1) * (2 * radius(call) + 1);
    if (call->input_count == 2) {
        tensor_copy_layout(&call->outputs[0], &costs);
        return GPUD_OK;
    }
    if (require_same_dtype(call, "grad_output", &call->inputs[2], "input_a", a) ||
        require_same_shape(call, "grad_output", &call->inputs[2], "the costs", &costs))
        return GPUD_INVALID;
    tensor_copy_layout(&call->outputs[0], a);
    tensor_copy_layout(&call->outputs[1], b);
    return GPUD_OK;
}

static struct correlation_layout layout_of(const gpud_call *call, const gpud_tensor *tensor) {
    int64_t strides[4] = {[3] = 1};
    for (int i = 2; i >= 0; i--)
        strides[i] = strides[i + 1] * tensor->shape[i + 1];
    return (struct correlation_layout){
        strides[0],
        {strides[image_axis(call, ALONG_Y)], strides[image_axis(call, ALONG_X)]},
        strides[channel_axis(call)]};
}

struct correlation_shape correlation_shape_of(const gpud_call *call) {
    const gpud_tensor *features = &call->inputs[0];
    const gpud_tensor *costs = call->input_count == 3 ? &call->inputs[2] : &call->outputs[0];
    int y = image_axis(call, ALONG_Y), x = image_axis(call, ALONG_X);
    return (struct correlation_shape){.batch = features->shape[0],
                                      .channels = features->shape[channel_axis(call)],
                                      .size = {features->shape[y], features->shape[x]},
                                      .outputs = {costs->shape[y], costs->shape[x]},
                                      .shifts = 2 * radius(call) + 1,
                                      .kernel_size = attribute(call, CORRELATION_KERNEL_SIZE),
                                      .max_displacement =
                                          attribute(call, CORRELATION_MAX_DISPLACEMENT),
                                      .stride_1 = attribute(call, CORRELATION_STRIDE_1),
                                      .stride_2 = attribute(call, CORRELATION_STRIDE_2),
                                      .pad = attribute(call, CORRELATION_PAD),
                                      .features = layout_of(call, features),
                                      .costs = layout_of(call, costs)};
}

bool correlation_fill_if_empty(gpud_call *call) {
    if (gpud_tensor_elements(&call->inputs[0]) > 0)
        return false;
    size_t bytes = gpud_tensor_bytes(&call->outputs[0]); /* The gradients are empty too. */
    if (bytes > 0)
        call->host->fill(call, call->outputs[0].data, 0, bytes);
    return true;
}
