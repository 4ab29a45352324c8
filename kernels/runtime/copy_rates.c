#include "kernels/runtime/copy_rates.h"

#include <inttypes.h>

#include "kernels/runtime/call.h"

static gpud_status infer(gpud_call *call) {
    int64_t bytes = call->args[COPY_RATES_BYTES].integer;
    if (bytes < 1 || bytes > COPY_RATES_MOST_BYTES)
        return call->host->refuse(call, "bytes is %" PRId64 "; it must be from 1 to %d", bytes,
                                  COPY_RATES_MOST_BYTES);
    call->outputs[0] =
        (gpud_tensor){NULL, GPUD_F64, 1, {sizeof(struct copy_rates) / sizeof(double)}};
    return GPUD_OK;
}

/* The GPU is busy for about as long as with an operator of this cost. */
static double cost(const gpud_call *call) {
    return 100 * (double)call->args[COPY_RATES_BYTES].integer;
}

static gpud_status run_gpu(gpud_call *call) {
    return ((struct call *)call)->backend->measure_copy_rates(call);
}

static const gpud_attr_schema attrs[] = {
    [COPY_RATES_BYTES] = {"bytes", "The length of each copy.", GPUD_ATTR_INT, GPUD_ATTR_REQUIRED},
    [COPY_RATES_DUPLEX] = {"duplex", "Upload and download at the same time.", GPUD_ATTR_BOOL}};

const struct op_entry copy_rates_entry = {
    .op = {sizeof(gpud_op), &copy_rates_entry.schema, infer, cost, .run_gpu = run_gpu},
    .schema = {.size = sizeof(gpud_schema),
               .version = 1,
               .name = COPY_RATES_OP,
               .summary = "Times plain copies, for gpudctl bench.",
               .outputs = (const char *const[]){"rates"},
               .output_count = 1,
               .attrs = attrs,
               .attr_count = sizeof attrs / sizeof *attrs},
    .wire_name = COPY_RATES_OP,
    .is_builtin = true};
