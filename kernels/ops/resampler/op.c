#include <inttypes.h>

#include "kernels/common/tensor.h"
#include "kernels/ops/resampler/resampler.h"

static const gpud_input_schema inputs[] = {
    [RESAMPLER_DATA] = {"data", float_dtypes, 4, 4},
    [RESAMPLER_WARP] = {"warp", float_dtypes, 2, GPUD_MAX_RANK},
    [RESAMPLER_GRAD_OUTPUT] = {"grad_output", float_dtypes, 2, GPUD_MAX_RANK}};

static bool is_gradient(const gpud_call *call) {
    return call->input_count > RESAMPLER_GRAD_OUTPUT;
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
    samples->shape[warp->rank - 1] = data->shape[3];
    for (uint32_t i = RESAMPLER_WARP; i < call->input_count; i++) {
        if (call->inputs[i].dtype != data->dtype)
            return call->host->refuse(call, "%s is %s and data is %s; they must share one dtype",
                                      inputs[i].name, dtype_name(call->inputs[i].dtype),
                                      dtype_name(data->dtype));
    }
    if (warp->shape[warp->rank - 1] != 2)
        return call->host->refuse(call, "warp has shape %s; its last axis must be 2, for x and y",
                                  shape_text(warp).text);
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
    gpud_status status = infer_samples(call, &samples);
    if (status)
        return status;
    if (!tensor_same_shape(grad_output, &samples))
        return call->host->refuse(
            call, "grad_output has shape %s; it must have the shape of resampler's output, %s",
            shape_text(grad_output).text, shape_text(&samples).text);
    tensor_copy_layout(&call->outputs[0], &call->inputs[RESAMPLER_DATA]);
    tensor_copy_layout(&call->outputs[1], &call->inputs[RESAMPLER_WARP]);
    return GPUD_OK;
}

static double cost(const gpud_call *call) {
    const gpud_tensor *data = &call->inputs[RESAMPLER_DATA];
    double points = (double)gpud_tensor_elements(&call->inputs[RESAMPLER_WARP]) / 2;
    double pixel_bytes = (double)data->shape[3] * (double)gpud_dtype_bytes(data->dtype);
    if (is_gradient(call))
        return points * (6 + pixel_bytes / 8) + (double)gpud_tensor_bytes(data) / 30;
    return points * (2 + pixel_bytes / 14);
}

ISA_DISPATCHER(resampler_cpu)
ISA_DISPATCHER(resampler_grad_cpu)

static const char *const examples[] = {
    "data={float32|float16|float64}[1,N,N+5,16] "
    "warp={float32|float16|float64}[1,N,N+5,2]:-3..3@2,-3..3@1 ~abs={5e-7|5e-7|1e-15} "
    "~rel={0|1e-3|0}",
    "data={float32|float16|float64}[2,N,N+1,3] warp={float32|float16|float64}[2,NN,2]:-2..N+2 "
    "~abs={5e-7|5e-7|1e-15} ~rel={0|1e-3|0}",
    NULL};

static const char *const grad_examples[] = {
    "data={float32|float16|float64}[1,N,N+5,16] "
    "warp={float32|float16|float64}[1,N,N+5,2]:-3..3@2,-3..3@1 "
    "grad_output={float32|float16|float64}[1,N,N+5,16] ~abs={2e-5|2e-5|4e-14} ~rel={0|1e-3|0}",
    "data={float32|float16|float64}[2,N,N+1,3] warp={float32|float16|float64}[2,NN,2]:-2..N+2 "
    "grad_output={float32|float16|float64}[2,NN,3] ~abs={2e-5|2e-5|4e-14} ~rel={0|1e-3|0}",
    NULL};

const gpud_op resampler_op = {
    .size = sizeof(gpud_op),
    .schema = &(const gpud_schema){.size = sizeof(gpud_schema),
                                   .version = 1,
                                   .name = "resampler",
                                   .summary = "Bilinear samples of images at given points.",
                                   .inputs = inputs,
                                   .input_count = 2,
                                   .outputs = (const char *const[]){"output"},
                                   .output_count = 1,
                                   .flags = GPUD_OP_JOINABLE,
                                   .examples = examples},
    .infer = infer,
    .cost = cost,
    .reference = resampler_reference,
    .run_cpu = resampler_cpu,
    .run_gpu = resampler_gpu};

const gpud_op resampler_grad_op = {
    .size = sizeof(gpud_op),
    .schema =
        &(const gpud_schema){.size = sizeof(gpud_schema),
                             .version = 1,
                             .name = "resampler_grad",
                             .summary = "The gradients of resampler with respect to data and warp.",
                             .inputs = inputs,
                             .input_count = 3,
                             .outputs = (const char *const[]){"grad_data", "grad_warp"},
                             .output_count = 2,
                             .flags = GPUD_OP_JOINABLE,
                             .examples = grad_examples},
    .infer = infer_grad,
    .cost = cost,
    .reference = resampler_grad_reference,
    .run_cpu = resampler_grad_cpu,
    .run_gpu = resampler_grad_gpu};
