#include "kernels/common/tensor.h"
#include "kernels/ops/hsv/hsv.h"

static gpud_status infer(gpud_call *call) {
    const gpud_tensor *image = &call->inputs[0];
    if (image->shape[image->rank - 1] != 3)
        return call->host->refuse(call, "image has shape %s; its last axis must be 3, for RGB",
                                  shape_text(image).text);
    tensor_copy_layout(&call->outputs[0], image);
    return GPUD_OK;
}

static double cost(const gpud_call *call) {
    const gpud_tensor *image = &call->inputs[0];
    return (image->dtype == GPUD_F64  ? 0.3
            : image->dtype == GPUD_U8 ? 0.1
                                      : 0.15) *
           (double)gpud_tensor_elements(image);
}

ISA_DISPATCHER(hsv_cpu)

static const gpud_attr_schema attrs[] = {
    [HSV_DELTA_HUE] = {"delta_hue", "The angle to turn the hue by, in radians.", GPUD_ATTR_FLOAT},
    [HSV_SCALE_SATURATION] = {"scale_saturation", "The factor for the saturation.", GPUD_ATTR_FLOAT,
                              .default_float = 1},
    [HSV_SCALE_VALUE] = {"scale_value", "The factor for the value.", GPUD_ATTR_FLOAT,
                         .default_float = 1}};

static const gpud_dtype dtypes[] = {GPUD_U8, GPUD_F16, GPUD_F32, GPUD_F64, 0};

static const char *const examples[] = {
    "image={float32|uint8|float16|float64}[N,N+1,3]:0..{1|256|1|1} delta_hue=0.4 "
    "scale_saturation=1.2 scale_value=0.9 ~abs={2e-6|1|2e-6|2e-14} ~rel={0|0|1e-3|0}",
    NULL};

const gpud_op adjust_hsv_in_yiq_op = {
    .size = sizeof(gpud_op),
    .schema = &(
        const gpud_schema){.size = sizeof(gpud_schema),
                           .version = 1,
                           .name = "adjust_hsv_in_yiq",
                           .summary = "Changes the hue, saturation and value of RGB pixels.",
                           .inputs = &(const gpud_input_schema){"image", dtypes, 3, GPUD_MAX_RANK},
                           .input_count = 1,
                           .outputs = (const char *const[]){"output"},
                           .output_count = 1,
                           .attrs = attrs,
                           .attr_count = 3,
                           .flags = GPUD_OP_JOINABLE,
                           .examples = examples},
    .infer = infer,
    .cost = cost,
    .reference = hsv_reference,
    .run_cpu = hsv_cpu,
    .run_gpu = hsv_gpu};
