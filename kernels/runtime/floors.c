#include "kernels/runtime/floors.h"

#include <inttypes.h>

#include "kernels/runtime/call.h"

static gpud_status infer(gpud_call *call) {
    int64_t bytes = call->args[0].integer;
    if (bytes < 1 || bytes > FLOORS_MOST_BYTES)
        return call->host->refuse(call, "bytes is %" PRId64 "; it must be from 1 to %d", bytes,
                                  FLOORS_MOST_BYTES);
    call->outputs[0] = (gpud_tensor){NULL, GPUD_F64, 1, {sizeof(struct floors) / sizeof(double)}};
    return GPUD_OK;
}

/* The GPU is busy for about as long as with an operator of this cost. */
static double cost(const gpud_call *call) {
    return 100 * (double)call->args[0].integer;
}

static gpud_status run_gpu(gpud_call *call) {
    return ((struct call *)call)->backend->time_floors(call);
}

static const gpud_attr_schema attr = {"bytes", "The length of each copy.", GPUD_ATTR_INT,
                                      GPUD_ATTR_REQUIRED};

const struct op_entry floors_entry = {
    .op = {sizeof(gpud_op), &floors_entry.schema, infer, cost, .run_gpu = run_gpu},
    .schema = {.size = sizeof(gpud_schema),
               .version = 1,
               .name = FLOORS_OP,
               .summary = "Times plain copies, for gpudctl bench.",
               .outputs = (const char *const[]){"rates"},
               .output_count = 1,
               .attrs = &attr,
               .attr_count = 1},
    .is_builtin = true};
