/* first_scale: y = factor * x, refusing negative elements. It uses much of the host's table. */
#include <gpud/pack.h>

struct job {
    const gpud_call *call;
    int64_t factor;
};

static gpud_status infer(gpud_call *call) {
    call->outputs[0].dtype = GPUD_I64;
    call->outputs[0].rank = 1;
    call->outputs[0].shape[0] = call->inputs[0].shape[0];
    return GPUD_OK;
}

static void scale(void *context, int64_t begin, int64_t end, uint32_t thread) {
    (void)thread;
    const struct job *job = context;
    const int32_t *x = job->call->inputs[0].data;
    int64_t *y = job->call->outputs[0].data;
    for (int64_t i = begin; i < end; i++) {
        if (x[i] < 0)
            gpud_raise(job->call, (uint64_t)i);
        y[i] = job->factor * x[i];
    }
}

static gpud_status keep_factor(gpud_call *call, const void *key, void **plan) {
    *plan = call->host->plan_memory(call, sizeof(int64_t), 0);
    return *plan ? call->host->write(call, *plan, key, sizeof(int64_t)) : GPUD_NO_MEMORY;
}

static gpud_status run_cpu(gpud_call *call) {
    const void *plan;
    gpud_status status =
        call->host->plan(call, keep_factor, &call->args[0].integer, sizeof(int64_t), 0, &plan);
    if (status)
        return status;
    struct job *job = call->host->scratch(call, sizeof *job);
    if (!job)
        return GPUD_NO_MEMORY;
    *job = (struct job){call, *(const int64_t *)plan};
    call->host->parallel(call, call->inputs[0].shape[0], 1, scale, job);
    return GPUD_OK;
}

static gpud_status explain(gpud_call *call, uint64_t position) {
    int32_t value = 0;
    call->host->read(call, &value, (const int32_t *)call->inputs[0].data + position, sizeof value);
    return call->host->refuse(call, "x has %d; it must not be negative", value);
}

const gpud_pack *gpud_pack_entry(void) {
    static const gpud_dtype dtypes[] = {GPUD_I32, 0};
    static const gpud_input_schema x = {"x", dtypes, 1, 1};
    static const gpud_attr_schema factor = {"factor", "What to multiply by.", GPUD_ATTR_INT, 0, 1};
    static const char *const y = "y";
    static const gpud_schema schema = {
        sizeof schema, 1, "first_scale", "Multiplies.", &x, &y, &factor, 1, 0, 1, 1};
    static const gpud_op op = {sizeof op, &schema, infer, .run_cpu = run_cpu, .explain = explain};
    static const gpud_op *const ops[] = {&op, NULL};
    static const gpud_pack pack = {sizeof pack, GPUD_PACK_ABI, "first", ops};
    return &pack;
}
