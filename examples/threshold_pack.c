/* A small kernel pack: one operator, threshold(x, level=0.5) -> mask, with only its plain C code.
 *
 * cc -shared -fPIC -O2 threshold_pack.c $(pkg-config --cflags gpud-client) -o threshold.so */
#include <gpud/pack.h>

static const gpud_dtype dtypes[] = {GPUD_F32, 0};
static const gpud_input_schema inputs[] = {{"x", dtypes, .min_rank = 0, .max_rank = 8}};
static const char *const outputs[] = {"mask"};
static const gpud_attr_schema attrs[] = {
    {"level", "The value to exceed.", GPUD_ATTR_FLOAT, .default_float = 0.5}};

/* gpud checks each call against the schema, so the functions below can rely on it. */
static const gpud_schema schema = {.size = sizeof schema,
                                   .version = 1,
                                   .name = "threshold",
                                   .summary = "Marks the elements that are above a level.",
                                   .inputs = inputs,
                                   .input_count = 1,
                                   .outputs = outputs,
                                   .output_count = 1,
                                   .attrs = attrs,
                                   .attr_count = 1};

/* Sets the output's shape and dtype, so that gpud can allocate it. */
static gpud_status infer(gpud_call *call) {
    call->outputs[0] = call->inputs[0];
    call->outputs[0].dtype = GPUD_BOOL;
    return GPUD_OK;
}

static gpud_status reference(gpud_call *call) {
    const float *x = call->inputs[0].data;
    uint8_t *mask = call->outputs[0].data;
    int64_t count = gpud_tensor_elements(&call->inputs[0]);
    double level = call->args[0].real;
    for (int64_t i = 0; i < count; i++)
        mask[i] = x[i] > level;
    return GPUD_OK;
}

const gpud_pack *gpud_pack_entry(void) {
    static const gpud_op op = {sizeof op, &schema, .infer = infer, .reference = reference};
    static const gpud_op *const ops[] = {&op, NULL};
    static const gpud_pack pack = {sizeof pack, GPUD_PACK_ABI, "threshold", ops};
    return &pack;
}
