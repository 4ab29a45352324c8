/* Describes adjust_hsv_in_yiq: arguments, output shapes and cost. */
#include "kernels/common/operator.h"
#include "kernels/ops/hsv/hsv.h"

static gpud_status infer(gpud_call *call) {
    const gpud_tensor *image = &call->inputs[0];
    if (require_last_axis(call, "image", image, 3, "RGB"))
        return GPUD_INVALID;
    tensor_copy_layout(&call->outputs[0], image);
    return GPUD_OK;
}

static double cost(const gpud_call *call) {
    const gpud_tensor *image = &call->inputs[0];
    double per_element =
        image->dtype == GPUD_U8 ? 0.085 : BY_FLOAT_DTYPE(image->dtype, 0.165, 0.125, 0.25);
    return per_element * (double)gpud_tensor_elements(image) + 0.005 * uncached_bytes(call, 1);
}

/* Each pixel is an item, as a row of one. */
static uint32_t batch(const gpud_call *call, gpud_tensor *layouts) {
    (void)call;
    int64_t pixels = gpud_tensor_elements(&layouts[0]) / 3;
    layouts[0] = (gpud_tensor){NULL, layouts[0].dtype, 3, {pixels, 1, 3}};
    return 0;
}

ISA_DISPATCHER(hsv_cpu)

static const gpud_attr_schema attrs[] = {
    [HSV_DELTA_HUE] = {"delta_hue", "The angle to turn the hue by, in radians.", GPUD_ATTR_FLOAT},
    [HSV_SCALE_SATURATION] = {"scale_saturation", "The factor for the saturation.", GPUD_ATTR_FLOAT,
                              .default_float = 1},
    [HSV_SCALE_VALUE] = {"scale_value", "The factor for the value.", GPUD_ATTR_FLOAT,
                         .default_float = 1}};

static const gpud_input_schema inputs[] = {
    {"image", DTYPES(GPUD_U8, GPUD_U16, GPUD_F16, GPUD_BF16, GPUD_F32, GPUD_F64), 3,
     GPUD_MAX_RANK}};

static const char *const examples[] = {
    "image={float32|uint8|float16|float64}[N,N+1,3]:0..{1|256|1|1} delta_hue=0.4 "
    "scale_saturation=1.2 scale_value=0.9 ~abs={2e-6|1|2e-6|2e-14} ~rel={0|0|1e-3|0}",
    "image={uint16|bfloat16}[N,N+1,3]:0..{65536|1} delta_hue=0.4 scale_saturation=1.2 "
    "scale_value=0.9 ~abs={1|2e-6} ~rel={0|8e-3}",
    NULL};

SCHEMA(adjust_hsv_in_yiq, .version = 1,
       .summary = "Changes the hue, saturation and value of RGB pixels; rank 3 is [H, W, 3].",
       INPUTS(inputs), OUTPUTS("output"), ATTRS(attrs), .flags = GPUD_OP_JOINABLE,
       .examples = examples);
OPERATOR(adjust_hsv_in_yiq, .infer = infer, .cost = cost, .reference = hsv_reference,
         .run_cpu = hsv_cpu, .run_gpu = hsv_gpu, .batch = batch);
