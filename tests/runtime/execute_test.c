/* A run on the CPU keeps to the limit on host memory, and stops when it is told to. */
#include <stdatomic.h>

#include "support/op_check.h"

#include "kernels/runtime/backend.h"

enum { MIB = 1 << 20, LIMIT = 8 * MIB, ITEMS = 1000, STOP_AT = 100 };

static size_t scratch_bytes, plan_bytes;
static atomic_long items_done;
static bool has_gone_on;

static void count_items(void *context, int64_t begin, int64_t end, uint32_t thread) {
    (void)context, (void)thread;
    items_done += end - begin;
}

static gpud_status build(gpud_call *call, const void *key, void **plan) {
    if (!(*plan = call->host->plan_memory(call, *(const size_t *)key, 0)))
        return GPUD_NO_MEMORY;
    call->host->parallel(call, ITEMS, 1, count_items, NULL);
    return GPUD_OK;
}

static gpud_status run(gpud_call *call) {
    const void *plan;
    for (int use = 0; plan_bytes && use < 2; use++) {
        if (call->host->plan(call, build, &plan_bytes, sizeof plan_bytes, 0, &plan))
            return GPUD_FAILED;
    }
    if (!call->host->scratch(call, scratch_bytes))
        return GPUD_NO_MEMORY;
    call->host->parallel(call, ITEMS, 1, count_items, NULL);
    has_gone_on = true;
    return GPUD_OK;
}

static double an_hour(const gpud_call *call) {
    (void)call;
    return 3.6e12;
}

static gpud_status stop_after_some_items(void *context, struct error *error) {
    (void)context;
    return items_done < STOP_AT ? GPUD_OK : fail(error, GPUD_CANCELLED, "it was cancelled");
}

/* A chain of `steps` stand-ins for gelu, on a tensor of `value_bytes`. */
static gpud_status execute(size_t value_bytes, int steps, stop_check *stop, struct error *error) {
    struct op_entry entry = *registry_find("gelu");
    entry.op.run_cpu = run;
    entry.op.cost = an_hour;
    struct program program;
    program_init(&program);
    gpud_tensor x = TENSOR(GPUD_F32, (int64_t)value_bytes / 4);
    uint32_t last;
    assert_int_equal(program_add_input(&program, &x, &last, error), GPUD_OK);
    for (int s = 0; s < steps; s++, last++)
        assert_int_equal(program_add_step(&program, &entry,
                                          &(struct step_arguments){&last, 1, NULL, 0, 1}, error),
                         GPUD_OK);
    program.values[last]->role = VALUE_OUTPUT;
    program.values[last]->tensor.data = TENSOR(GPUD_F32, (int64_t)value_bytes / 4).data;
    struct backend cpu = cpu_with(GPUD_ISA_BASELINE, 3);
    items_done = 0;
    has_gone_on = false;
    gpud_status status = program_check_memory(&program, error);
    if (!status)
        status = program_execute(&program, &cpu, stop, NULL, error);
    program_release(&program);
    return status;
}

static gpud_status use(size_t scratch_mib, size_t plan_mib, struct error *error) {
    scratch_bytes = scratch_mib * MIB;
    plan_bytes = plan_mib * MIB;
    return execute(16, 1, NULL, error);
}

static void what_can_never_fit_is_refused_by_name(void **state) {
    (void)state;
    struct error error;
    assert_int_equal(use(7, 0, &error), GPUD_OK);
    assert_int_equal(use(9, 0, &error), GPUD_TOO_LARGE);
    assert_contains(error.message, "the limit is 8388608 (--max-memory)");
    assert_int_equal(use(4, 3, &error), GPUD_OK); /* A plan that is held twice counts once. */
    assert_int_equal(use(6, 3, &error), GPUD_TOO_LARGE);

    scratch_bytes = plan_bytes = 0;
    assert_int_equal(execute((size_t)3 * MIB, 5, NULL, &error), GPUD_OK);
    assert_int_equal(execute((size_t)5 * MIB, 3, NULL, &error), GPUD_TOO_LARGE);
    assert_int_equal(items_done, 0);
    scratch_bytes = (size_t)3 * MIB;
    assert_int_equal(execute((size_t)3 * MIB, 5, NULL, &error), GPUD_TOO_LARGE);
}

static void idle_plans_make_way_and_other_runs_do_not(void **state) {
    (void)state;
    struct error error;
    assert_int_equal(use(0, 6, &error), GPUD_OK);
    assert_int_equal(use(7, 0, &error), GPUD_OK);
    void *other = host_alloc((size_t)4 * MIB, &error);
    assert_int_equal(use(7, 0, &error), GPUD_BUSY);
    assert_int_equal(use(9, 0, &error), GPUD_TOO_LARGE);
    host_free(other);
    assert_int_equal(host_memory_in_use(), 0);
}

/* In the operator itself, and in a builder, whose half-built plan must not be kept. */
static void a_stopped_run_goes_no_further_and_keeps_nothing(void **state) {
    (void)state;
    struct error error;
    scratch_bytes = MIB;
    for (plan_bytes = 0; plan_bytes <= MIB; plan_bytes += MIB) {
        uint64_t in_use = host_memory_in_use();
        assert_int_equal(execute(16, 2, stop_after_some_items, &error), GPUD_CANCELLED);
        assert_string_equal(error.message, "it was cancelled");
        assert_in_range(items_done, STOP_AT, STOP_AT + 2);
        assert_false(has_gone_on);
        assert_int_equal(host_memory_in_use(), in_use);
    }
}

int main(void) {
    host_memory_set_limit(LIMIT);
    const struct CMUnitTest tests[] = {OP_TEST(what_can_never_fit_is_refused_by_name),
                                       OP_TEST(idle_plans_make_way_and_other_runs_do_not),
                                       OP_TEST(a_stopped_run_goes_no_further_and_keeps_nothing)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
