/* Operators that give back what they were given, to show what gpudctl and Python pass on. */
#include <gpud/pack.h>
#include <string.h>

static const gpud_dtype any_dtype[] = {
    GPUD_BOOL, GPUD_U8,   GPUD_I16, GPUD_I32, GPUD_I64, GPUD_F16, GPUD_F32,  GPUD_F64,
    GPUD_C64,  GPUD_C128, GPUD_I8,  GPUD_U16, GPUD_U32, GPUD_U64, GPUD_BF16, 0};

static const gpud_input_schema inputs[] = {{"x", any_dtype, 0, GPUD_MAX_RANK},
                                           {"y", any_dtype, 0, GPUD_MAX_RANK}};

/* ---- mirror(x) -> first, and mirror_pair(x[, y]) -> first, second ---- */

static const char *const copy_names[] = {"first", "second"};

static void lay_out_like(gpud_tensor *output, const gpud_tensor *input) {
    output->dtype = input->dtype;
    output->rank = input->rank;
    memcpy(output->shape, input->shape, input->rank * sizeof *input->shape);
}

static void copy(const gpud_tensor *output, const gpud_tensor *input) {
    if (gpud_tensor_bytes(input))
        memcpy(output->data, input->data, gpud_tensor_bytes(input));
}

static gpud_status infer_one(gpud_call *call) {
    lay_out_like(&call->outputs[0], &call->inputs[0]);
    return GPUD_OK;
}

static gpud_status run_one(gpud_call *call) {
    copy(&call->outputs[0], &call->inputs[0]);
    return GPUD_OK;
}

static gpud_status infer_pair(gpud_call *call) {
    lay_out_like(&call->outputs[1], &call->inputs[call->input_count - 1]);
    return infer_one(call);
}

static gpud_status run_pair(gpud_call *call) {
    copy(&call->outputs[1], &call->inputs[call->input_count - 1]);
    return run_one(call);
}

static const gpud_schema one_schema = {sizeof(gpud_schema),    .version = 1,     .name = "mirror",
                                       .summary = "Copies x.", .inputs = inputs, .input_count = 1,
                                       .outputs = copy_names,  .output_count = 1};

static const gpud_schema pair_schema = {
    sizeof(gpud_schema),   .version = 1,
    .name = "mirror_pair", .summary = "Copies x, and y or else x again.",
    .inputs = inputs,      .input_count = 2,
    .optional_inputs = 1,  .outputs = copy_names,
    .output_count = 2};

/* ---- mirror_attrs() -> integers (flag, count, dtype, sizes...), real (lambda) ---- */

enum { FLAG, COUNT, DTYPE, SIZES, LAMBDA, ATTR_COUNT };

static const gpud_attr_schema attrs[] = {
    [FLAG] = {"flag", "A bool.", GPUD_ATTR_BOOL, .default_int = 1},
    [COUNT] = {"count", "An integer.", GPUD_ATTR_INT, GPUD_ATTR_REQUIRED},
    [DTYPE] = {"dtype", "A choice.", GPUD_ATTR_CHOICE,
               .choices = (const char *const[]){"float32", "float16", "float64", NULL}},
    [SIZES] = {"sizes", "A list.", GPUD_ATTR_INTS},
    [LAMBDA] = {"lambda", "A float, named by a Python keyword.", GPUD_ATTR_FLOAT,
                GPUD_ATTR_NONFINITE, .default_float = 0.25}};

static gpud_status infer_attrs(gpud_call *call) {
    lay_out_like(&call->outputs[0],
                 &(gpud_tensor){NULL, GPUD_I64, 1, {SIZES + call->args[SIZES].count}});
    lay_out_like(&call->outputs[1], &(gpud_tensor){NULL, GPUD_F64});
    return GPUD_OK;
}

static gpud_status run_attrs(gpud_call *call) {
    int64_t *integers = call->outputs[0].data;
    for (int attr = 0; attr < SIZES; attr++)
        integers[attr] = call->args[attr].integer;
    for (uint32_t i = 0; i < call->args[SIZES].count; i++)
        integers[SIZES + i] = call->args[SIZES].ints[i];
    *(double *)call->outputs[1].data = call->args[LAMBDA].real;
    return GPUD_OK;
}

static const gpud_schema attrs_schema = {sizeof(gpud_schema),
                                         .version = 1,
                                         .name = "mirror_attrs",
                                         .summary = "Gives its attributes.",
                                         .outputs = (const char *const[]){"integers", "real"},
                                         .output_count = 2,
                                         .attrs = attrs,
                                         .attr_count = ATTR_COUNT};

static const gpud_op *const ops[] = {
    &(const gpud_op){sizeof(gpud_op), &one_schema, infer_one, .reference = run_one},
    &(const gpud_op){sizeof(gpud_op), &pair_schema, infer_pair, .reference = run_pair},
    &(const gpud_op){sizeof(gpud_op), &attrs_schema, infer_attrs, .reference = run_attrs}, NULL};

const gpud_pack *gpud_pack_entry(void) {
    static const gpud_pack pack = {sizeof(gpud_pack), GPUD_PACK_ABI, "mirror", ops};
    return &pack;
}
