/* A pack with one flaw, which the name of its file chooses. The pack has that name too, and its
 * operator is NAME_op(x) -> output, which should double x. */
#include <dlfcn.h>
#include <gpud/pack.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "broken.h"

enum { BLOCK = 64 };

static char flaw[48], op_name[64];

static bool has(const char *name) {
    return strcmp(flaw, name) == 0;
}

static void crash_if(const char *name) {
    if (has(name)) {
        signal(SIGILL, SIG_DFL);
        raise(SIGILL);
    }
}

__attribute__((constructor)) static void construct(void) {
    Dl_info self;
    if (!dladdr(flaw, &self) || sscanf(strrchr(self.dli_fname, '/'), "/%47[a-z_]", flaw) != 1)
        abort();
    snprintf(op_name, sizeof op_name, "%s_op", flaw);
    crash_if("constructor_crash");
    if (has("constructor_exit"))
        _exit(0);
    while (has("constructor_hang"))
        pause();
}

static gpud_status infer(gpud_call *call) {
    crash_if("infer_crash");
    if (has("picky") && call->inputs[0].shape[0] != 1234567)
        return call->host->refuse(call, "x must have 1234567 elements");
    call->outputs[0] = call->inputs[0];
    return GPUD_OK;
}

static double cost(const gpud_call *call) {
    crash_if("cost_crash");
    return (double)call->inputs[0].shape[0];
}

static gpud_status reference(gpud_call *call) {
    for (int64_t i = 0; i < call->inputs[0].shape[0]; i++)
        ((float *)call->outputs[0].data)[i] = 2 * ((const float *)call->inputs[0].data)[i];
    return GPUD_OK;
}

static gpud_status run_cpu(gpud_call *call) {
    static int calls;
    crash_if("cpu_crash");
    while (has("cpu_hang"))
        pause();
    int64_t count = call->inputs[0].shape[0];
    float *output = call->outputs[0].data, untouched = output[count - 1];
    reference(call);
    if (has("cpu_slightly_off") || (has("unexampled_off") && count > 100))
        output[count - 1] += has("cpu_slightly_off") ? 1e-5f : 1;
    if (has("cpu_unwritten"))
        output[count - 1] = untouched;
    if (has("cpu_nan"))
        output[count / 2] = __builtin_nanf("");
    if (has("cpu_unsteady") && __atomic_add_fetch(&calls, 1, __ATOMIC_RELAXED) % 3 == 0)
        output[0] *= 1 + 0x1p-23f;
    return GPUD_OK;
}

static gpud_status run_gpu(gpud_call *call) {
    struct broken_job job = {call->inputs[0].data, call->outputs[0].data, call->inputs[0].shape[0]};
    const char *kernel = has("gpu_off") ? "twice_but_last" : has("gpu_crash") ? "trap" : "twice";
    uint32_t blocks = (uint32_t)(job.count + BLOCK - 1) / BLOCK;
    return call->host->launch(call, &(gpud_launch){kernel, {blocks}, {BLOCK}, 0, sizeof job, &job});
}

static const gpud_dtype f32[] = {GPUD_F32, 0};
static const gpud_input_schema inputs[] = {{"x", f32, 1, 1}};
static const char *const outputs[] = {"output"};
static const char *examples[] = {"x=float32[N] ~abs=1e-6", NULL};

static gpud_schema schema = {sizeof schema,
                             1,
                             op_name,
                             "For tests.",
                             inputs,
                             outputs,
                             .input_count = 1,
                             .output_count = 1,
                             .examples = examples};
static gpud_op op = {sizeof op, &schema, infer, cost, reference, run_cpu, run_gpu};
static const gpud_op *const ops[] = {&op, NULL};
static gpud_pack pack = {sizeof pack, GPUD_PACK_ABI, flaw, ops, GPUD_PACK_FATBIN};

const gpud_pack *gpud_pack_entry(void) {
    static const uint64_t no_fatbin[8] = {7};
    const void *nowhere = (const void *)16;
    crash_if("entry_crash");
    pack.abi += has("wrong_abi");
    schema.name = has("clash") ? "gelu" : schema.name;
    schema.summary = has("bad_summary") ? nowhere : schema.summary;
    schema.examples = has("picky") || strstr(flaw, "unexampled") ? NULL : schema.examples;
    examples[0] = has("bad_example") ? getenv("TEST_EXAMPLE") : examples[0];
    op.schema = has("bad_schema") ? nowhere : op.schema;
    op.reference = has("gpu_only") || has("no_reference") ? NULL : op.reference;
    op.run_cpu = has("gpu_only") ? NULL : op.run_cpu;
    pack.fatbin = has("bad_fatbin") ? no_fatbin : has("lost_fatbin") ? nowhere : pack.fatbin;
    return &pack;
}
