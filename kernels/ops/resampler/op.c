/* Describes resampler and its gradient: arguments, output shapes and cost. */
#include <inttypes.h>

#include "kernels/common/convert.h"
#include "kernels/common/operator.h"
#include "kernels/ops/resampler/resampler.h"

static const gpud_input_schema inputs[] = {
    [RESAMPLER_DATA] = {"data", all_float_dtypes, 4, 4},
    [RESAMPLER_WARP] = {"warp", all_float_dtypes, 2, GPUD_MAX_RANK},
    [RESAMPLER_GRAD_OUTPUT] = {"grad_output", all_float_dtypes, 2, GPUD_MAX_RANK}};

static bool is_gradient(const gpud_call *call) {
    return call->input_count > RESAMPLER_GRAD_OUTPUT;
}

static int64_t channels_of(const gpud_call *call) {
    return call->inputs[RESAMPLER_DATA].shape[call->args[RESAMPLER_DATA_FORMAT].integer ? 1 : 3];
}

struct resampler resampler_of(const gpud_call *call) {
    const gpud_tensor *data = &call->inputs[RESAMPLER_DATA], *warp = &call->inputs[RESAMPLER_WARP];
    int64_t images = data->shape[0];
    return (struct resampler){
        .data = data->data,
        .warp = warp->data,
        .grad_output = is_gradient(call) ? call->inputs[RESAMPLER_GRAD_OUTPUT].data : NULL,
        .output = call->outputs[0].data,
        .grad_warp = is_gradient(call) ? call->outputs[1].data : NULL,
        .images = images,
        .height = data->shape[1],
        .width = data->shape[2],
        .channels = data->shape[3],
        .points = images ? gpud_tensor_elements(warp) / 2 / images : 0,
        .dtype = data->dtype};
}

bool resampler_clear_if_empty(gpud_call *call) {
    if (gpud_tensor_elements(&call->inputs[RESAMPLER_DATA]) > 0 &&
        gpud_tensor_elements(&call->inputs[RESAMPLER_WARP]) > 0)
        return false;
    for (int i = 0; i <= is_gradient(call); i++)
        call->host->fill(call, call->outputs[i].data, 0, gpud_tensor_bytes(&call->outputs[i]));
    return true;
}

/* Checks what both operators ask of their inputs, and gives the layout of the samples. */
static gpud_status infer_samples(gpud_call *call, gpud_tensor *samples) {
    const gpud_tensor *data = &call->inputs[RESAMPLER_DATA], *warp = &call->inputs[RESAMPLER_WARP];
    tensor_copy_layout(samples, warp);
    uint32_t axis = call->args[RESAMPLER_DATA_FORMAT].integer ? 1 : warp->rank - 1;
    for (uint32_t i = axis + 1; i < warp->rank; i++)
        samples->shape[i] = warp->shape[i - 1];
    samples->shape[axis] = channels_of(call);
    for (uint32_t i = RESAMPLER_WARP; i < call->input_count; i++) {
        if (require_same_dtype(call, inputs[i].name, &call->inputs[i], "data", data))
            return GPUD_INVALID;
    }
    if (require_last_axis(call, "warp", warp, 2, "x and y"))
        return GPUD_INVALID;
    if (warp->shape[0] != data->shape[0])
        return call->host->refuse(
            call, "warp has shape %s; its first axis must be %" PRId64 ", the batch size of data",
            shape_text(warp).text, data->shape[0]);
    return GPUD_OK;
}

static gpud_status infer(gpud_call *call) {
    return infer_samples(call, &call->outputs[0]);
}

static gpud_status infer_grad(gpud_call *call) {
    const gpud_tensor *grad_output = &call->inputs[RESAMPLER_GRAD_OUTPUT];
    gpud_tensor samples;
    if (infer_samples(call, &samples) ||
        require_same_shape(call, "grad_output", grad_output, "resampler's output", &samples))
        return GPUD_INVALID;
    tensor_copy_layout(&call->outputs[0], &call->inputs[RESAMPLER_DATA]);
    tensor_copy_layout(&call->outputs[1], &call->inputs[RESAMPLER_WARP]);
    return GPUD_OK;
}

static double cost(const gpud_call *call) {
    const gpud_tensor *data = &call->inputs[RESAMPLER_DATA];
    double points = (double)gpud_tensor_elements(&call->inputs[RESAMPLER_WARP]) / 2;
    double channels = (double)channels_of(call), copies = 0;
    if (call->args[RESAMPLER_DATA_FORMAT].integer && channels > 1)
        copies = 2.0 *
                 (points * channels + (1 + is_gradient(call)) * (double)gpud_tensor_elements(data));
    if (is_gradient(call))
        return copies + points * (8 + channels * BY_FLOAT_DTYPE(data->dtype, 0.95, 0.8, 1.5)) +
               0.035 * uncached_bytes(call, 2);
    return copies + points * (5.2 + channels * BY_FLOAT_DTYPE(data->dtype, 0.09, 0.1, 0.4)) +
           0.09 * uncached_bytes(call, 1);
}

ISA_DISPATCHER(resampler_cpu)
ISA_DISPATCHER(resampler_grad_cpu)

static gpud_dtype native_dtype(gpud_dtype dtype) {
    return dtype == GPUD_BF16 ? GPUD_F32 : dtype;
}

/* Defines converted_either_NAME, which takes any dtype and either data format. */
#define CALLBACK(name, output_count, on_gpu)                    \
    static gpud_status either_##name(gpud_call *call) {         \
        return resampler_run_channels_last(call, name, on_gpu); \
    }                                                           \
    CONVERTED_CALLBACK(either_##name, native_dtype, output_count, on_gpu)

CALLBACK(resampler_reference, 1, false)
CALLBACK(resampler_cpu, 1, false)
CALLBACK(resampler_gpu, 1, true)
CALLBACK(resampler_grad_reference, 2, false)
CALLBACK(resampler_grad_cpu, 2, false)
CALLBACK(resampler_grad_gpu, 2, true)

static const gpud_attr_schema attrs[] = {
    [RESAMPLER_DATA_FORMAT] = {
        "data_format",
        "With channels_first, data is [B, C, H, W] and samples are [B, C, ...], as in PyTorch.",
        GPUD_ATTR_CHOICE, CHOICES("channels_last", "channels_first")}};

static const char *const examples[] = {
    "data={float32|float16|float64}[1,N,N+5,16] "
    "warp={float32|float16|float64}[1,N,N+5,2]:-3..3@2,-3..3@1 ~abs={5e-7|5e-7|1e-15} "
    "~rel={0|1e-3|0}",
    "data={float32|float16|float64}[2,N,N+1,3] warp={float32|float16|float64}[2,NN,2]:-2..N+2 "
    "~abs={5e-7|5e-7|1e-15} ~rel={0|1e-3|0}",
    "data={float32|float16|float64}[2,3,N,N+1] warp={float32|float16|float64}[2,N,N+2,2]:-2..N+2 "
    "data_format=channels_first ~abs={5e-7|5e-7|1e-15} ~rel={0|1e-3|0}",
    NULL};

static const char *const grad_examples[] = {
    "data={float32|float16|float64}[1,N,N+5,16] "
    "warp={float32|float16|float64}[1,N,N+5,2]:-3..3@2,-3..3@1 "
    "grad_output={float32|float16|float64}[1,N,N+5,16] ~abs={2e-5|2e-5|4e-14} ~rel={0|1e-3|0}",
    "data={float32|float16|float64}[2,N,N+1,3] warp={float32|float16|float64}[2,NN,2]:-2..N+2 "
    "grad_output={float32|float16|float64}[2,NN,3] ~abs={2e-5|2e-5|4e-14} ~rel={0|1e-3|0}",
    "data=float32[2,3,N,N+1] warp=float32[2,NN,2]:-2..N+2 grad_output=float32[2,3,NN] "
    "data_format=channels_first ~abs=2e-5",
    NULL};

SCHEMA(resampler, .version = 1, .summary = "Bilinear samples of images at given points.",
       INPUTS_BEFORE(inputs, RESAMPLER_GRAD_OUTPUT), OUTPUTS("output"), ATTRS(attrs),
       .flags = GPUD_OP_JOINABLE, .examples = examples);
OPERATOR(resampler, .infer = infer, .cost = cost, .reference = converted_either_resampler_reference,
         .run_cpu = converted_either_resampler_cpu, .run_gpu = converted_either_resampler_gpu);

SCHEMA(resampler_grad, .version = 1,
       .summary = "The gradients of resampler with respect to data and warp.", INPUTS(inputs),
       OUTPUTS("grad_data", "grad_warp"), ATTRS(attrs), .flags = GPUD_OP_JOINABLE,
       .examples = grad_examples);
OPERATOR(resampler_grad, .infer = infer_grad, .cost = cost,
         .reference = converted_either_resampler_grad_reference,
         .run_cpu = converted_either_resampler_grad_cpu,
         .run_gpu = converted_either_resampler_grad_gpu);
