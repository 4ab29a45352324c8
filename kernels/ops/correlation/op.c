/* Describes correlation_cost and its gradient: arguments, output shapes and cost. */
#include <math.h>

#include "kernels/common/convert.h"
#include "kernels/common/operator.h"
#include "kernels/ops/correlation/correlation.h"

/* Moving a pixel's features or costs takes about as long as a few dozen multiply-adds each. */
static double cost(const gpud_call *call) {
    struct correlation_shape shape = correlation_shape_of(call);
    double channels = (double)shape.channels, displacements = (double)(shape.shifts * shape.shifts);
    double outputs = (double)(shape.batch * shape.outputs[ALONG_Y] * shape.outputs[ALONG_X]);
    double pixels = (double)(shape.batch * shape.size[ALONG_Y] * shape.size[ALONG_X]);
    double taps = fmin((double)shape.kernel_size, (double)shape.size[ALONG_Y]) *
                  fmin((double)shape.kernel_size, (double)shape.size[ALONG_X]);
    double products = outputs * taps,
           per_product = 0.018 * channels * displacements + 0.3 * channels;
    if (call->input_count == 2)
        return products * per_product + 0.35 * outputs * displacements;
    return 2 * (fmin(products, pixels) * per_product + 0.15 * products * displacements) +
           0.2 * pixels * channels;
}

ISA_DISPATCHER(correlation_cpu)
ISA_DISPATCHER(correlation_grad_cpu)

static gpud_dtype native_dtype(gpud_dtype dtype) {
    (void)dtype;
    return GPUD_F32;
}

CONVERTED_CALLBACKS(correlation, native_dtype, 1)
CONVERTED_CALLBACKS(correlation_grad, native_dtype, 2)

static const gpud_attr_schema attrs[] = {
    [CORRELATION_KERNEL_SIZE] = {"kernel_size", "The side of the patches that are compared; odd.",
                                 GPUD_ATTR_INT, GPUD_ATTR_REQUIRED},
    [CORRELATION_MAX_DISPLACEMENT] = {"max_displacement",
                                      "How far a patch of input_b moves at most.", GPUD_ATTR_INT,
                                      GPUD_ATTR_REQUIRED},
    [CORRELATION_STRIDE_1] = {"stride_1", "The step between patches of input_a.", GPUD_ATTR_INT,
                              GPUD_ATTR_REQUIRED},
    [CORRELATION_STRIDE_2] = {"stride_2", "The step between displacements.", GPUD_ATTR_INT,
                              GPUD_ATTR_REQUIRED},
    [CORRELATION_PAD] = {"pad", "The zeros added on each side of the inputs.", GPUD_ATTR_INT,
                         GPUD_ATTR_REQUIRED},
    [CORRELATION_DATA_FORMAT] = {"data_format", "Where every input and output has its channels.",
                                 GPUD_ATTR_CHOICE, CHOICES("channels_last", "channels_first")}};

static const gpud_dtype dtypes[] = {GPUD_F16, GPUD_BF16, GPUD_F32, 0};

enum { INPUT_A, INPUT_B, GRAD_OUTPUT };

static const gpud_input_schema inputs[] = {[INPUT_A] = {"input_a", dtypes, 4, 4},
                                           [INPUT_B] = {"input_b", dtypes, 4, 4},
                                           [GRAD_OUTPUT] = {"grad_output", dtypes, 4, 4}};

static const char *const examples[] = {
    "input_a=float32[1,N,N+3,64] input_b=float32[1,N,N+3,64] kernel_size=1 max_displacement=4 "
    "stride_1=1 stride_2=1 pad=4 ~abs=2e-5 ~rel=2e-5",
    "input_a=float32[2,5,2N,2N+4] input_b=float32[2,5,2N,2N+4] kernel_size=3 max_displacement=4 "
    "stride_1=2 stride_2=2 pad=5 data_format=channels_first ~abs=2e-5 ~rel=2e-5",
    NULL};

static const char *const grad_examples[] = {
    "input_a=float32[1,N,N+3,64] input_b=float32[1,N,N+3,64] grad_output=float32[1,N,N+3,81] "
    "kernel_size=1 max_displacement=4 stride_1=1 stride_2=1 pad=4 ~abs=2e-5 ~rel=2e-5",
    "input_a=float32[2,5,2N,2N+4] input_b=float32[2,5,2N,2N+4] grad_output=float32[2,25,N,N+2] "
    "kernel_size=3 max_displacement=4 stride_1=2 stride_2=2 pad=5 data_format=channels_first "
    "~abs=2e-5 ~rel=2e-5",
    NULL};

SCHEMA(correlation_cost, .version = 1,
       .summary = "The cost volume of two feature maps, for optical flow.",
       INPUTS_BEFORE(inputs, GRAD_OUTPUT), OUTPUTS("output"), ATTRS(attrs),
       .flags = GPUD_OP_JOINABLE, .examples = examples);
OPERATOR(correlation_cost, .infer = correlation_infer, .cost = cost,
         .reference = converted_correlation_reference, .run_cpu = converted_correlation_cpu,
         .run_gpu = converted_correlation_gpu);

SCHEMA(correlation_cost_grad, .version = 1,
       .summary = "The gradients of correlation_cost for both inputs.", INPUTS(inputs),
       OUTPUTS("grad_a", "grad_b"), ATTRS(attrs), .flags = GPUD_OP_JOINABLE,
       .examples = grad_examples);
OPERATOR(correlation_cost_grad, .infer = correlation_infer, .cost = cost,
         .reference = converted_correlation_grad_reference,
         .run_cpu = converted_correlation_grad_cpu, .run_gpu = converted_correlation_grad_gpu);
