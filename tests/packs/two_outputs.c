/* A pack whose operator has two outputs, a gradient, and an attribute that Python must respell. It
 * is called `resize`, like a built-in operator that is newer than release 0.1.0. */
#include <gpud/pack.h>

static const gpud_dtype dtypes[] = {GPUD_F64, 0};
/* The gradients are not in the outputs' order, so only their names tell them apart. */
static const gpud_input_schema inputs[] = {
    {"x", dtypes, 1, 1}, {"grad_evens", dtypes, 1, 1}, {"grad_longer", dtypes, 1, 1}};
static const gpud_attr_schema attrs[] = {
    {"lambda", "The factor of longer.", GPUD_ATTR_FLOAT, .default_float = 1}};

static gpud_tensor vector(int64_t length) {
    return (gpud_tensor){NULL, GPUD_F64, 1, {length}};
}

static gpud_status infer(gpud_call *call) {
    call->outputs[0] = vector(call->inputs[0].shape[0] + 1);
    call->outputs[1] = vector((call->inputs[0].shape[0] + 1) / 2);
    return GPUD_OK;
}

/* `longer` is lambda x and then a zero. `evens` has the squares of every other element. */
static gpud_status run(gpud_call *call) {
    const double *x = call->inputs[0].data;
    double *longer = call->outputs[0].data, *evens = call->outputs[1].data;
    int64_t length = call->inputs[0].shape[0];
    for (int64_t i = 0; i < length; i++)
        longer[i] = call->args[0].real * x[i];
    longer[length] = 0;
    for (int64_t i = 0; i < length; i += 2)
        evens[i / 2] = x[i] * x[i];
    return GPUD_OK;
}

static gpud_status infer_grad(gpud_call *call) {
    int64_t length = call->inputs[0].shape[0];
    if (call->inputs[1].shape[0] != (length + 1) / 2 || call->inputs[2].shape[0] != length + 1)
        return call->host->refuse(call, "the gradients must have the outputs' shapes");
    call->outputs[0] = vector(length);
    return GPUD_OK;
}

static gpud_status run_grad(gpud_call *call) {
    const double *x = call->inputs[0].data, *evens = call->inputs[1].data,
                 *longer = call->inputs[2].data;
    double *grad_x = call->outputs[0].data;
    for (int64_t i = 0; i < call->inputs[0].shape[0]; i++)
        grad_x[i] = call->args[0].real * longer[i] + (i % 2 ? 0 : 2 * x[i] * evens[i / 2]);
    return GPUD_OK;
}

static const gpud_schema schemas[] = {
    {sizeof(gpud_schema), 1, "resize", "Makes a longer and a shorter vector.", inputs,
     (const char *const[]){"longer", "evens"}, attrs, .input_count = 1, .output_count = 2,
     .attr_count = 1},
    {sizeof(gpud_schema), 1, "resize_grad", "Its gradient.", inputs,
     (const char *const[]){"grad_x"}, attrs, .input_count = 3, .output_count = 1, .attr_count = 1}};

static const gpud_op *const ops[] = {
    &(const gpud_op){sizeof(gpud_op), &schemas[0], infer, .reference = run},
    &(const gpud_op){sizeof(gpud_op), &schemas[1], infer_grad, .reference = run_grad}, NULL};

const gpud_pack *gpud_pack_entry(void) {
    static const gpud_pack pack = {sizeof pack, GPUD_PACK_ABI, "two_outputs", ops};
    return &pack;
}
