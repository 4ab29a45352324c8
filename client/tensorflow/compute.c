/* Runs a node as one request, on TensorFlow's own buffers. */
#include <string.h>

#include "client/tensorflow/kernel.h"

/* By TensorFlow's number for each. */
static const gpud_dtype dtypes[] = {
    [TENSORFLOW_BOOL] = GPUD_BOOL,      [TENSORFLOW_INT8] = GPUD_I8,
    [TENSORFLOW_INT16] = GPUD_I16,      [TENSORFLOW_INT32] = GPUD_I32,
    [TENSORFLOW_INT64] = GPUD_I64,      [TENSORFLOW_UINT8] = GPUD_U8,
    [TENSORFLOW_UINT16] = GPUD_U16,     [TENSORFLOW_UINT32] = GPUD_U32,
    [TENSORFLOW_UINT64] = GPUD_U64,     [TENSORFLOW_HALF] = GPUD_F16,
    [TENSORFLOW_BFLOAT16] = GPUD_BF16,  [TENSORFLOW_FLOAT] = GPUD_F32,
    [TENSORFLOW_DOUBLE] = GPUD_F64,     [TENSORFLOW_COMPLEX64] = GPUD_C64,
    [TENSORFLOW_COMPLEX128] = GPUD_C128};

static gpud_dtype dtype_of(TF_DataType type) {
    return type < sizeof dtypes / sizeof *dtypes ? dtypes[type] : 0;
}

struct call {
    const struct node *node;
    TF_OpKernelContext *context;
    TF_Status *status;
    gpud_request *request;
    size_t input_count, output_count, held_count;
    gpud_value inputs[GPUD_MAX_OPERANDS], outputs[GPUD_MAX_OPERANDS];
    gpud_attr attrs[GPUD_MAX_ATTRS];
    TF_Tensor *held[2 * GPUD_MAX_OPERANDS + GPUD_MAX_ATTRS]; /* Until the request is freed. */
};

static bool check(const struct call *call, gpud_status status) {
    return !status || fail(call->status, status, "%s", gpud_error());
}

/* The node's inputs are the operator's, and then the numbers. */
static bool borrow(struct call *call, size_t index, gpud_tensor *view) {
    TF_Tensor *tensor = NULL;
    tf.GetInput(call->context, (int)index, &tensor, call->status);
    if (!is_ok(call->status))
        return false;
    call->held[call->held_count++] = tensor;
    view->dtype = dtype_of(tf.TensorType(tensor));
    view->rank = (uint32_t)tf.NumDims(tensor);
    if (!view->dtype || view->rank > GPUD_MAX_RANK) {
        fail(call->status, GPUD_INVALID,
             "%.100s: input %zu must hold booleans or numbers of at least 8 bits, on at most %d "
             "axes",
             call->node->op, index + 1, GPUD_MAX_RANK);
        return false;
    }
    view->data = tf.TensorData(tensor);
    for (uint32_t axis = 0; axis < view->rank; axis++)
        view->shape[axis] = tf.Dim(tensor, (int)axis);
    return true;
}

static bool add_input(struct call *call, size_t index) {
    gpud_tensor view;
    return borrow(call, index, &view) &&
           check(call, gpud_request_input(call->request, &view, &call->inputs[index]));
}

/* As in Python, an attribute takes its type from its value, and the library checks it. */
static bool add_number(struct call *call, size_t index) {
    gpud_attr *attr = &call->attrs[call->node->text_count + index];
    gpud_tensor view;
    if (!borrow(call, call->input_count + index, &view))
        return false;
    if (view.dtype == GPUD_BOOL && view.rank == 0) {
        attr->type = GPUD_ATTR_BOOL;
        attr->value.integer = *(const uint8_t *)view.data != 0;
    } else if (view.dtype == GPUD_F64 && view.rank == 0) {
        attr->type = GPUD_ATTR_FLOAT;
        attr->value.real = *(const double *)view.data;
    } else if (view.dtype == GPUD_I64 && view.rank == 0) {
        attr->type = GPUD_ATTR_INT;
        attr->value.integer = *(const int64_t *)view.data;
    } else if (view.dtype == GPUD_I64 && view.rank == 1 && view.shape[0] <= GPUD_MAX_INTS) {
        attr->type = GPUD_ATTR_INTS;
        attr->count = (uint32_t)view.shape[0];
        attr->value.ints = view.data;
    } else {
        return fail(call->status, GPUD_INVALID,
                    "%.100s: %.100s is %s of rank %u; it must be one bool, int64 or float64, or a "
                    "vector of at most %d int64",
                    call->node->op, attr->name, gpud_dtype_name(view.dtype), view.rank,
                    GPUD_MAX_INTS);
    }
    return true;
}

static bool add_output(struct call *call, size_t index) {
    gpud_value value = call->outputs[index];
    if (value == GPUD_NO_VALUE)
        return fail(call->status, GPUD_INVALID, "%.100s: the node has %zu outputs; it gives %zu",
                    call->node->op, call->output_count, index);
    gpud_tensor view;
    if (!check(call, gpud_request_shape(call->request, value, &view)))
        return false;
    TF_DataType type = tf.ExpectedOutputDataType(call->context, (int)index);
    if (dtype_of(type) != view.dtype)
        return fail(call->status, GPUD_INVALID, "%.100s: the node's output %zu is %s; it gives %s",
                    call->node->op, index + 1, gpud_dtype_name(dtype_of(type)),
                    gpud_dtype_name(view.dtype));
    TF_Tensor *tensor = tf.AllocateOutput(call->context, (int)index, type, view.shape,
                                          (int)view.rank, gpud_tensor_bytes(&view), call->status);
    if (!is_ok(call->status))
        return false;
    call->held[call->held_count++] = tensor;
    view.data = tf.TensorData(tensor);
    return check(call, gpud_request_output(call->request, value, &view));
}

static bool for_each(struct call *call, size_t count, bool (*add)(struct call *, size_t)) {
    for (size_t i = 0; i < count; i++) {
        if (!add(call, i))
            return false;
    }
    return true;
}

static bool run(struct call *call) {
    const struct node *node = call->node;
    call->input_count = (size_t)tf.NumInputs(call->context) - node->number_count;
    call->output_count = (size_t)tf.NumOutputs(call->context);
    if (call->input_count > GPUD_MAX_OPERANDS || call->output_count > GPUD_MAX_OPERANDS)
        return fail(call->status, GPUD_INVALID,
                    "%.100s: got %zu inputs and %zu outputs; no operator has over %d of either",
                    node->op, call->input_count, call->output_count, GPUD_MAX_OPERANDS);
    size_t attr_count = node->text_count + node->number_count;
    memcpy(call->attrs, node->attrs, attr_count * sizeof *call->attrs);

    gpud_result result = {sizeof result};
    bool has_run = check(call, request_new(&call->request)) &&
                   for_each(call, call->input_count, add_input) &&
                   for_each(call, node->number_count, add_number) &&
                   check(call, gpud_request_step(call->request, node->op, call->inputs,
                                                 call->input_count, call->attrs, attr_count,
                                                 call->outputs, call->output_count)) &&
                   for_each(call, call->output_count, add_output) &&
                   check(call, gpud_request_run(call->request)) &&
                   check(call, gpud_wait(call->request, 0, &result));
    if (has_run)
        record_result(node->op, &result);
    return has_run;
}

void node_compute(void *node, TF_OpKernelContext *context) {
    struct call call = {node, context, tf.NewStatus()};
    if (!run(&call))
        tf.OpKernelContext_Failure(context, call.status);
    gpud_request_free(call.request);
    for (size_t i = 0; i < call.held_count; i++)
        tf.DeleteTensor(call.held[i]);
    tf.DeleteStatus(call.status);
}
