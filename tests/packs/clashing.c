/* A pack whose names gpud has too. `negate` shows whether it is loaded, and has a gradient. */
#include <gpud/pack.h>

static const gpud_dtype dtypes[] = {GPUD_F32, 0};
static const gpud_input_schema inputs[] = {{"x", dtypes, 1, 1}, {"grad_output", dtypes, 1, 1}};

static gpud_status infer(gpud_call *call) {
    call->outputs[0] =
        (gpud_tensor){NULL, GPUD_F32, 1, {call->inputs[call->input_count - 1].shape[0]}};
    return GPUD_OK;
}

/* Negates the last input. */
static gpud_status run(gpud_call *call) {
    const float *input = call->inputs[call->input_count - 1].data;
    float *output = call->outputs[0].data;
    for (int64_t i = 0; i < call->outputs[0].shape[0]; i++)
        output[i] = -input[i];
    return GPUD_OK;
}

#define NEGATION(op, count, output)                                                               \
    (&(const gpud_op){sizeof(gpud_op),                                                            \
                      &(const gpud_schema){sizeof(gpud_schema), 1, op, "Negates.", inputs,        \
                                           (const char *const[]){output}, .input_count = (count), \
                                           .output_count = 1},                                    \
                      infer, .reference = run})

static const gpud_op *const ops[] = {NEGATION("gelu", 1, "output"), NEGATION("negate", 1, "output"),
                                     NEGATION("negate_grad", 2, "grad_x"), NULL};

const gpud_pack *gpud_pack_entry(void) {
    static const gpud_pack pack = {sizeof pack, GPUD_PACK_ABI, "clashing", ops};
    return &pack;
}
