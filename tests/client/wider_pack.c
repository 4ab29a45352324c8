/* The test pack as a later release might have it. Its range_sum also takes a table of int64, ends
 * of rank 2 and an `offset`, under the same version, and it has one more operator. */
#include <gpud/pack.h>

enum { TABLE, ENDS };
enum { SCALE, OFFSET };

static gpud_status infer(gpud_call *call) {
    call->outputs[0] = call->inputs[ENDS];
    call->outputs[0].dtype = call->outputs[1].dtype = GPUD_I64;
    call->outputs[1].rank = 0;
    return GPUD_OK;
}

/* So much that `auto` always prefers a GPU. */
static double cost(const gpud_call *call) {
    (void)call;
    return 1e12;
}

static gpud_status run_cpu(gpud_call *call) {
    const gpud_tensor *table = &call->inputs[TABLE];
    const int32_t *ends = call->inputs[ENDS].data;
    int64_t *sums = call->outputs[0].data, *total = call->outputs[1].data;
    *total = 0;
    for (int64_t i = 0; i < gpud_tensor_elements(&call->inputs[ENDS]); i++) {
        int64_t sum = 0;
        for (int64_t k = 0; k < ends[i] && k < table->shape[0]; k++)
            sum += table->dtype == GPUD_I32 ? ((const int32_t *)table->data)[k]
                                            : ((const int64_t *)table->data)[k];
        *total += sums[i] = sum * call->args[SCALE].integer + call->args[OFFSET].integer;
    }
    return GPUD_OK;
}

/* A client only looks at whether there is GPU code, and never loads it. */
static const uint64_t fatbin[2];

static gpud_status run_gpu(gpud_call *call) {
    return call->host->refuse(call, "this pack is for clients only");
}

static const gpud_input_schema inputs[] = {
    {"table", (const gpud_dtype[]){GPUD_I32, GPUD_I64, 0}, 1, 1},
    {"ends", (const gpud_dtype[]){GPUD_I32, 0}, 1, 2}};
static const char *const outputs[] = {"sums", "total"};
static const gpud_attr_schema attrs[] = {{"scale", "A factor.", GPUD_ATTR_INT, .default_int = 1},
                                         {"offset", "Added to each sum.", GPUD_ATTR_INT}};

#define OPERATOR(name)                                             \
    &(const gpud_op) {                                             \
        sizeof(gpud_op), &(const gpud_schema){sizeof(gpud_schema), \
                                              3,                   \
                                              name,                \
                                              "Sums.",             \
                                              inputs,              \
                                              outputs,             \
                                              attrs,               \
                                              .input_count = 2,    \
                                              .output_count = 2,   \
                                              .attr_count = 2},    \
            infer, cost, .run_cpu = run_cpu, .run_gpu = run_gpu    \
    }

static const gpud_op *const ops[] = {OPERATOR("range_sum"), OPERATOR("newer_sum"), NULL};

const gpud_pack *gpud_pack_entry(void) {
    static const gpud_pack pack = {sizeof pack, GPUD_PACK_ABI, "test", ops, fatbin};
    return &pack;
}
