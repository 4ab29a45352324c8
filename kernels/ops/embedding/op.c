/* Describes embedding_bag and its gradient: arguments, output shapes and cost. */
#include <inttypes.h>
#include <stdio.h>

#include "kernels/common/convert.h"
#include "kernels/common/element.h"
#include "kernels/common/operator.h"
#include "kernels/ops/embedding/embedding.h"

static const gpud_input_schema inputs[] = {
    [EMBEDDING_INDICES] = {"indices", integer_dtypes, 2, 2},
    [EMBEDDING_PARAMS] = {"params", all_float_dtypes, 2, 2},
    [EMBEDDING_WEIGHTS] = {"weights", all_float_dtypes, 2, 2},
    [EMBEDDING_GRADS] = {"grads", all_float_dtypes, 2, 2}};

static bool is_mean(const gpud_call *call) {
    return call->args[EMBEDDING_COMBINER].integer == EMBEDDING_MEAN;
}

struct embedding embedding_of(const gpud_call *call) {
    const gpud_tensor *indices = &call->inputs[EMBEDDING_INDICES];
    const gpud_tensor *params = &call->inputs[EMBEDDING_PARAMS];
    bool has_weights = call->input_count > EMBEDDING_WEIGHTS;
    bool is_gradient = call->input_count > EMBEDDING_GRADS;
    int64_t length = indices->shape[1];
    return (struct embedding){.indices = indices->data,
                              .params = params->data,
                              .weights = has_weights ? call->inputs[EMBEDDING_WEIGHTS].data : NULL,
                              .grads = is_gradient ? call->inputs[EMBEDDING_GRADS].data : NULL,
                              .output = call->outputs[0].data,
                              .weights_grads = is_gradient ? call->outputs[1].data : NULL,
                              .bags = indices->shape[0],
                              .length = length,
                              .rows = params->shape[0],
                              .width = params->shape[1],
                              .divisor = is_mean(call) && length > 0 ? length : 1,
                              .dtype = params->dtype,
                              .has_wide_indices = gpud_dtype_bytes(indices->dtype) == 8};
}

/* Checks what both operators ask of their inputs, and gives the layout of the bags' sums. */
static gpud_status infer_sums(gpud_call *call, gpud_tensor *sums) {
    const gpud_tensor *indices = &call->inputs[EMBEDDING_INDICES];
    const gpud_tensor *params = &call->inputs[EMBEDDING_PARAMS];
    *sums = (gpud_tensor){NULL, params->dtype, 2, {indices->shape[0], params->shape[1]}};
    for (uint32_t i = EMBEDDING_WEIGHTS; i < call->input_count; i++) {
        const gpud_tensor *input = &call->inputs[i];
        bool is_weights = i == EMBEDDING_WEIGHTS;
        const gpud_tensor *model = is_weights ? indices : sums;
        const char *model_name = is_weights ? "indices" : "embedding_bag's output";
        if (require_same_dtype(call, inputs[i].name, input, "params", params) ||
            require_same_shape(call, inputs[i].name, input, model_name, model))
            return GPUD_INVALID;
    }
    return GPUD_OK;
}

static gpud_status infer(gpud_call *call) {
    if (is_mean(call) && call->input_count > EMBEDDING_WEIGHTS)
        return call->host->refuse(call, "combiner is mean; with weights it must be sum");
    return infer_sums(call, &call->outputs[0]);
}

static gpud_status infer_grad(gpud_call *call) {
    gpud_tensor sums;
    tensor_copy_layout(&call->outputs[0], &call->inputs[EMBEDDING_PARAMS]);
    tensor_copy_layout(&call->outputs[1], &call->inputs[EMBEDDING_WEIGHTS]);
    return infer_sums(call, &sums);
}

static gpud_status explain(gpud_call *call, uint64_t position) {
    const gpud_tensor *indices = &call->inputs[EMBEDDING_INDICES];
    size_t bytes = gpud_dtype_bytes(indices->dtype);
    union {
        uint16_t u16;
        uint32_t u32;
        uint64_t u64;
    } element;
    gpud_status status =
        call->host->read(call, &element, (const char *)indices->data + position * bytes, bytes);
    if (status)
        return status;
    char index[24];
    if (bytes == 8) { /* A double would round these. */
        uint64_t bits = element.u64;
        bool is_negative = indices->dtype == GPUD_I64 && bits >> 63;
        snprintf(index, sizeof index, "%s%" PRIu64, is_negative ? "-" : "",
                 is_negative ? -bits : bits);
    } else {
        snprintf(index, sizeof index, "%.0f",
                 element_get(&(gpud_tensor){&element, indices->dtype}, 0));
    }
    uint64_t length = indices->shape[1];
    return call->host->refuse(
        call,
        "indices[%" PRIu64 ", %" PRIu64 "] is %s; it must be at least 0 and below %" PRId64
        ", the rows of params",
        position / length, position % length, index, call->inputs[EMBEDDING_PARAMS].shape[0]);
}

/* Rows are read at random, so a table that is larger than the cache costs a wait for each.
 * Some rows are usually far more popular than others, so the misses set in slowly. */
static double cost(const gpud_call *call) {
    const gpud_tensor *params = &call->inputs[EMBEDDING_PARAMS];
    double width = (double)params->shape[1],
           row_bytes = width * (double)gpud_dtype_bytes(params->dtype);
    double misses = cache_miss_rate((double)gpud_tensor_bytes(params));
    double per_entry = call->input_count > EMBEDDING_GRADS
                           ? 9 + 0.24 * width + 12 * misses * misses
                           : 1 + row_bytes / 58 + 4 * misses * misses;
    return per_entry * (double)gpud_tensor_elements(&call->inputs[EMBEDDING_INDICES]) +
           (double)gpud_tensor_bytes(&call->outputs[0]) / 20;
}

/* Each bag is an item, and all share the table. */
static uint32_t batch(const gpud_call *call, gpud_tensor *layouts) {
    (void)call, (void)layouts;
    return 1 << EMBEDDING_PARAMS;
}

ISA_DISPATCHER(embedding_cpu)
ISA_DISPATCHER(embedding_grad_cpu)

/* The code reads indices of 32 or 64 bits. A uint64 that is no int64 is out of range as either. */
static gpud_dtype native_dtype(gpud_dtype dtype) {
    if (dtype == GPUD_U32)
        return GPUD_I64;
    return !dtype_is_float(dtype) && gpud_dtype_bytes(dtype) < 4 ? GPUD_I32 : dtype;
}

CONVERTED_CALLBACKS(embedding, native_dtype, 1)
CONVERTED_CALLBACKS(embedding_grad, native_dtype, 2)

static const gpud_attr_schema attrs[] = {
    [EMBEDDING_COMBINER] = {"combiner", "Whether a bag's rows are summed or averaged.",
                            GPUD_ATTR_CHOICE, CHOICES("sum", "mean")}};

static const char *const examples[] = {
    "indices={int64|int32}[N,32]:0..32N params={float32|float16|float64}[32N,64] "
    "weights={float32|float16|float64}[N,32] ~abs={1e-4|1e-4|2e-13} ~rel={0|1e-3|0}",
    "indices={int32|int64}[N,{5|300|70}]:0..N+9 params={float32|float16|float64}[N+9,{7|24}] "
    "combiner=mean ~abs={1e-4|1e-4|2e-13} ~rel={0|1e-3|0}",
    "indices={uint16|int64|uint8|uint32}[N,{32|5}]:0..99 params=bfloat16[99,{64|7|24}] "
    "weights=bfloat16[N,{32|5}] ~abs=1e-4 ~rel=8e-3",
    NULL};

static const char *const grad_examples[] = {
    "indices={int64|int32}[N,32]:0..32N params={float32|float16|float64}[32N,64] "
    "weights={float32|float16|float64}[N,32] grads={float32|float16|float64}[N,64] "
    "~abs={1e-4|1e-4|2e-13} ~rel={0|1e-3|0}",
    "indices={int32|int64}[N,{5|70}]:0..N+9 params={float32|float16|float64}[N+9,{7|24}] "
    "weights={float32|float16|float64}[N,{5|70}] grads={float32|float16|float64}[N,{7|24}] "
    "combiner=mean ~abs={1e-4|1e-4|2e-13} ~rel={0|1e-3|0}",
    "indices={uint16|int64|uint8|uint32}[N,{32|5}]:0..99 params=bfloat16[99,{64|7|24}] "
    "weights=bfloat16[N,{32|5}] grads=bfloat16[N,{64|7|24}] ~abs=1e-4 ~rel=8e-3",
    NULL};

SCHEMA(embedding_bag, .version = 1, .summary = "Weighted sums or means of rows of a table.",
       INPUTS_BEFORE(inputs, EMBEDDING_GRADS), .optional_inputs = 1, OUTPUTS("output"),
       ATTRS(attrs), .examples = examples);
OPERATOR(embedding_bag, .infer = infer, .cost = cost, .reference = converted_embedding_reference,
         .run_cpu = converted_embedding_cpu, .run_gpu = converted_embedding_gpu, .explain = explain,
         .batch = batch);

SCHEMA(embedding_bag_grad, .version = 1,
       .summary = "The gradients of embedding_bag with respect to params and weights.",
       INPUTS(inputs), OUTPUTS("params_grads", "weights_grads"), ATTRS(attrs),
       .examples = grad_examples);
OPERATOR(embedding_bag_grad, .infer = infer_grad, .cost = cost,
         .reference = converted_embedding_grad_reference, .run_cpu = converted_embedding_grad_cpu,
         .run_gpu = converted_embedding_grad_gpu, .explain = explain);
