#include "support/op_check.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/machine.h"
#include "daemon/cuda/gpu.h"
#include "kernels/common/element.h"
#include "kernels/common/tensor.h"

enum { MANY_THREADS = 3 };

char op_check_cpu, op_check_gpu;

struct outcome {
    struct error error;
    uint32_t count;
    gpud_tensor outputs[CASE_OPERANDS];
};

static struct executor *gpu;

static void close_gpu(void) {
    gpu_close(gpu);
}

struct backend *simulated_gpu(void) {
    if (gpu)
        return &gpu->backend;
    if (!gpu_coverage)
        skip_for_want_of_cuda();
    /* GPUD_TEST_DRIVER=libcuda.so.1 runs the same tests on real hardware. */
    const char *driver = getenv("GPUD_TEST_DRIVER");
    struct gpu_startup startup = {driver ? driver : SIMGPU_PATH};
    if (!(gpu = gpu_open(&startup)))
        fail_msg("no GPU: %s", startup.cause);
    atexit(close_gpu);
    return &gpu->backend;
}

/* Two runs in a row must give the same bits. So every other one is as in production, with small
 * tensors gathered, and half of those are split into chunks wherever the operator allows it. */
static struct gpu_limits next_gpu_limits(void) {
    static unsigned runs;
    runs++;
    return (struct gpu_limits){.is_pooled = runs % 2 == 0, .least_chunk_bytes = runs % 4 ? 0 : 256};
}

gpud_status run_program(struct program *program, struct backend *backend, struct error *error) {
    if (!backend->is_gpu)
        return program_execute(program, backend, NULL, NULL, error);
    struct gpu_limits limits = next_gpu_limits();
    gpu->set_limits(gpu, &limits);
    return gpu_execute(gpu, program, error);
}

struct backend cpu_with(gpud_isa isa, uint32_t threads) {
    struct error error;
    const struct backend *cpu = cpu_backend(&error);
    if (!cpu)
        fail_msg("%s", error.message);
    struct backend backend = *cpu;
    backend.isa = isa;
    backend.threads = threads;
    return backend;
}

static gpud_status build(struct program *program, const struct op_case *test, struct error *error) {
    const struct op_entry *entry = registry_find(test->op);
    if (!entry)
        fail_msg("there is no operator %s", test->op);
    static struct op_entry variant;
    if (test->run_gpu) {
        variant = *entry;
        variant.op.run_gpu = test->run_gpu;
        variant.op.batch = NULL;
        entry = &variant;
    }
    uint32_t inputs[CASE_OPERANDS];
    struct step_arguments arguments = {inputs, 0, test->attrs, 0, entry->schema.output_count};
    for (size_t i = 0; i < CASE_OPERANDS && test->inputs[i].dtype; i++) {
        if (program_add_input(program, &test->inputs[i], &inputs[arguments.input_count++], error))
            return error->status;
    }
    while (arguments.attr_count < CASE_ATTRS && test->attrs[arguments.attr_count].name)
        arguments.attr_count++;
    return program_add_step(program, entry, &arguments, error);
}

static void run(const struct op_case *test, struct backend *backend, struct outcome *outcome) {
    static uint8_t garbage; /* Differs between runs, so that an unwritten output cannot pass. */
    garbage += 0x35;
    struct program program;
    program_init(&program);
    outcome->count = 0;
    gpud_status status = build(&program, test, &outcome->error);
    for (uint32_t i = 0; !status && i < program.value_count; i++) {
        struct value *value = program.values[i];
        if (value->role == VALUE_INPUT)
            continue;
        gpud_tensor *output = &outcome->outputs[outcome->count++];
        *output = tensor_new(value->tensor.dtype, value->tensor.rank, value->tensor.shape);
        value->tensor.data = memset(output->data, garbage, value->bytes);
        value->role = VALUE_OUTPUT;
    }
    if (!status)
        status = run_program(&program, backend, &outcome->error);
    outcome->error.status = status;
    program_release(&program);
}

void op_case_print(const struct op_case *test, const char *path) {
    print_error("%s on %s, with", test->op, path);
    for (size_t i = 0; i < CASE_OPERANDS && test->inputs[i].dtype; i++)
        print_error(" %s%s", dtype_name(test->inputs[i].dtype), shape_text(&test->inputs[i]).text);
    for (const gpud_attr *attr = test->attrs; attr < test->attrs + CASE_ATTRS && attr->name;
         attr++) {
        print_error(" %s=", attr->name);
        if (attr->type == GPUD_ATTR_CHOICE)
            print_error("%s", attr->value.choice);
        else if (attr->type == GPUD_ATTR_TEXT)
            print_error("%s", attr->value.text);
        else if (attr->type == GPUD_ATTR_FLOAT)
            print_error("%g", attr->value.real);
        else if (attr->type != GPUD_ATTR_INTS)
            print_error("%" PRId64, attr->value.integer);
        for (uint32_t i = 0; attr->type == GPUD_ATTR_INTS && i < attr->count; i++)
            print_error("%s%" PRId64, i ? "," : "", attr->value.ints[i]);
    }
    print_error(":\n");
}

#define fail_case(test, path, ...) (op_case_print(test, path), fail_msg(__VA_ARGS__))

static void run_or_fail(const struct op_case *test, struct backend *backend, const char *path,
                        struct outcome *outcome) {
    run(test, backend, outcome);
    if (outcome->error.status)
        fail_case(test, path, "%s", outcome->error.message);
}

static bool is_close(const struct op_case *test, double got, double want) {
    if (got == want || (isnan(got) && isnan(want)))
        return true;
    return isfinite(want) && fabs(got - want) <= test->atol + test->rtol * fabs(want);
}

gpud_tensor tensor_real_parts(const gpud_tensor *tensor) {
    if (tensor->dtype != GPUD_C64 && tensor->dtype != GPUD_C128)
        return *tensor;
    return (gpud_tensor){tensor->data,
                         tensor->dtype == GPUD_C64 ? GPUD_F32 : GPUD_F64,
                         1,
                         {2 * gpud_tensor_elements(tensor)}};
}

static void compare(const struct op_case *test, const char *path, uint32_t index,
                    const gpud_tensor *got_output, const gpud_tensor *want_output) {
    gpud_tensor got = tensor_real_parts(got_output), want = tensor_real_parts(want_output);
    bool exact_i64 = (got.dtype == GPUD_I64 || got.dtype == GPUD_U64) && want.dtype == got.dtype &&
                     !test->rtol && !test->atol;
    double error = 0, size = 0;
    for (int64_t i = 0, count = gpud_tensor_elements(&got); i < count; i++) {
        double g = element_get(&got, i), w = element_get(&want, i);
        error += (g - w) * (g - w);
        size += w * w;
        if (exact_i64 ? ((int64_t *)got.data)[i] != ((int64_t *)want.data)[i]
                      : !test->rel_l2 && !is_close(test, g, w))
            fail_case(test, path, "output %u has %.17g at %" PRId64 ", not %.17g", index, g, i, w);
    }
    if (test->rel_l2 && !(sqrt(error) <= test->rel_l2 * sqrt(size)))
        fail_case(test, path, "output %u has a relative error of %g", index, sqrt(error / size));
}

bool op_accepts(const struct op_case *test) {
    struct backend scalar = cpu_with(GPUD_ISA_SCALAR, 1);
    struct outcome outcome;
    run(test, &scalar, &outcome);
    return outcome.error.status != GPUD_INVALID;
}

uint32_t op_reference(const struct op_case *test, gpud_tensor *outputs) {
    struct backend scalar = cpu_with(GPUD_ISA_SCALAR, 1);
    struct outcome outcome;
    run_or_fail(test, &scalar, "scalar", &outcome);
    memcpy(outputs, outcome.outputs, outcome.count * sizeof *outputs);
    return outcome.count;
}

/* Runs on two backends that must give the same bits, and compares the first with the reference. */
static void check_pair(const struct op_case *test, struct backend *first, struct backend *second,
                       const char *path, const gpud_tensor *want) {
    struct outcome a, b;
    run_or_fail(test, first, path, &a);
    run_or_fail(test, second, path, &b);
    for (uint32_t i = 0; i < a.count; i++) {
        compare(test, path, i, &a.outputs[i], &want[i]);
        if (first->is_gpu && registry_find(test->op)->schema.flags & GPUD_OP_VARIES)
            compare(test, path, i, &b.outputs[i], &want[i]);
        else if (memcmp(a.outputs[i].data, b.outputs[i].data, gpud_tensor_bytes(&want[i])) != 0)
            fail_case(test, path, "output %u differs between two runs", i);
    }
}

void op_check(void **state, const struct op_case *test) {
    struct backend *device = *state == &op_check_gpu ? simulated_gpu() : NULL;
    gpud_tensor want[CASE_OPERANDS];
    op_reference(test, want);
    if (device) {
        check_pair(test, device, device, "the GPU", want);
        return;
    }
    for (gpud_isa isa = GPUD_ISA_BASELINE; isa <= machine_isa(); isa++) {
        struct backend alone = cpu_with(isa, 1), threaded = cpu_with(isa, MANY_THREADS);
        check_pair(test, &alone, &threaded, isa_names[isa], want);
    }
}

void op_check_values(const struct op_case *test, uint32_t index, const double *want) {
    gpud_tensor got[CASE_OPERANDS];
    assert_true(index < op_reference(test, got));
    compare(test, "scalar", index, &got[index], &(gpud_tensor){(void *)want, GPUD_F64});
}

static void check_same_refusal(const struct op_case *test, struct backend *backend,
                               const char *path, const char *message) {
    struct outcome outcome;
    run(test, backend, &outcome);
    if (outcome.error.status != GPUD_INVALID)
        fail_case(test, path, "status %d, not a refusal", outcome.error.status);
    if (strcmp(outcome.error.message, message) != 0)
        fail_case(test, path, "\"%s\", not \"%s\"", outcome.error.message, message);
}

void op_check_refused(void **state, const struct op_case *test, const char *part) {
    struct backend scalar = cpu_with(GPUD_ISA_SCALAR, 1);
    struct outcome want;
    run(test, &scalar, &want);
    if (want.error.status != GPUD_INVALID)
        fail_case(test, "scalar", "status %d, not a refusal", want.error.status);
    assert_contains(want.error.message, part);
    if (*state == &op_check_gpu) {
        for (int run = 0; run < 2; run++) /* With small tensors gathered, and not. */
            check_same_refusal(test, simulated_gpu(), "the GPU", want.error.message);
        return;
    }
    for (gpud_isa isa = GPUD_ISA_BASELINE; isa <= machine_isa(); isa++) {
        struct backend threaded = cpu_with(isa, MANY_THREADS);
        check_same_refusal(test, &threaded, isa_names[isa], want.error.message);
    }
}

int op_check_teardown(void **state) {
    (void)state;
    tensors_free();
    return 0;
}
