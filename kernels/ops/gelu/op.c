/* Describes gelu and its gradient: arguments, output shapes and cost. */
#include "kernels/common/operator.h"
#include "kernels/ops/gelu/gelu.h"

static gpud_status infer(gpud_call *call) {
    const gpud_tensor *first = &call->inputs[0], *x = &call->inputs[call->input_count - 1];
    if (require_same_dtype(call, "gradients", first, "x", x) ||
        require_same_shape(call, "gradients", first, "x", x))
        return GPUD_INVALID;
    tensor_copy_layout(&call->outputs[0], x);
    return GPUD_OK;
}

static double cost(const gpud_call *call) {
    bool is_double = call->inputs[0].dtype == GPUD_F64;
    double per_element = call->args[GELU_APPROXIMATE].integer ? (is_double ? 0.66 : 0.24)
                                                              : (is_double ? 1.08 : 0.29);
    if (call->input_count == 2)
        per_element += is_double ? 0.19 : 0.09;
    return per_element * (double)gpud_tensor_elements(&call->inputs[0]);
}

/* Each element is an item. */
static uint32_t batch(const gpud_call *call, gpud_tensor *inputs) {
    for (uint32_t i = 0; i < call->input_count; i++)
        tensor_merge_leading_axes(&inputs[i], 0);
    return 0;
}

ISA_DISPATCHER(gelu_cpu)

static const gpud_attr_schema attrs[] = {
    [GELU_APPROXIMATE] = {"approximate", "Use the tanh form instead of the normal distribution.",
                          GPUD_ATTR_BOOL, .default_int = 1}};

static const gpud_input_schema inputs[] = {{"x", all_float_dtypes, 0, GPUD_MAX_RANK}};
static const gpud_input_schema grad_inputs[] = {{"gradients", all_float_dtypes, 0, GPUD_MAX_RANK},
                                                {"x", all_float_dtypes, 0, GPUD_MAX_RANK}};

static const char *const examples[] = {
    "x={float32|float16|float64}[N+1]:-6..6 approximate={true|true|true|false|false|false} "
    "~abs={5e-6|5e-6|1e-12} ~rel={1e-5|1e-3|1e-12}",
    "x=bfloat16[N+1]:-6..6 approximate={true|false} ~abs=5e-6 ~rel=8e-3", NULL};

static const char *const grad_examples[] = {
    "gradients={float32|float16|float64}[N+1] x={float32|float16|float64}[N+1]:-6..6 "
    "approximate={true|true|true|false|false|false} ~abs={3e-5|3e-5|1e-12} "
    "~rel={1e-5|1e-3|1e-12}",
    "gradients=bfloat16[N+1] x=bfloat16[N+1]:-6..6 approximate={true|false} ~abs=3e-5 ~rel=8e-3",
    NULL};

SCHEMA(gelu, .version = 1, .summary = "The Gaussian error linear unit, x P(x).", INPUTS(inputs),
       OUTPUTS("output"), ATTRS(attrs), .flags = GPUD_OP_JOINABLE, .examples = examples);
OPERATOR(gelu, .infer = infer, .cost = cost, .reference = gelu_reference, .run_cpu = gelu_cpu,
         .run_gpu = gelu_gpu, .batch = batch);

SCHEMA(gelu_grad, .version = 1, .summary = "The gradient of gelu with respect to x.",
       INPUTS(grad_inputs), OUTPUTS("grad_x"), ATTRS(attrs), .flags = GPUD_OP_JOINABLE,
       .examples = grad_examples);
OPERATOR(gelu_grad, .infer = infer, .cost = cost, .reference = gelu_reference, .run_cpu = gelu_cpu,
         .run_gpu = gelu_gpu, .batch = batch);
