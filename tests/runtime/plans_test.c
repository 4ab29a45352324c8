/* The plan cache, through an operator whose plan is its input's first byte. */
#include "support/test.h"

#include "kernels/runtime/backend.h"

enum { PLAN_BYTES = 1000, REFUSED = 99 };

static int builds;
static uint64_t constant_id; /* Of the next runs' input. */
static struct plan_cache cache;
static struct backend backend;
static struct error error;

static gpud_status build(gpud_call *call, const void *key, void **plan) {
    builds++;
    uint8_t *memory = *plan = call->host->plan_memory(call, *(const size_t *)key, 1);
    if (!memory)
        return GPUD_NO_MEMORY;
    if ((memory[0] = *(const uint8_t *)call->inputs[0].data) == REFUSED)
        gpud_raise(call, 0);
    return GPUD_OK;
}

static gpud_status infer(gpud_call *call) {
    call->outputs[0] = (gpud_tensor){NULL, GPUD_U8, 0};
    return GPUD_OK;
}

static gpud_status run(gpud_call *call) {
    size_t bytes = (size_t)call->args[0].integer;
    const void *plan;
    gpud_status status = call->host->plan(call, build, &bytes, sizeof bytes, 1, &plan);
    return status ? status : call->host->write(call, call->outputs[0].data, plan, 1);
}

static gpud_status explain(gpud_call *call, uint64_t refusal) {
    return call->host->refuse(call, "refusal %d", (int)refusal);
}

static const struct op_entry entry = {
    {.infer = infer, .run_cpu = run, .explain = explain},
    {.name = "first",
     .inputs = &(const gpud_input_schema){"x", (const gpud_dtype[]){GPUD_U8, 0}, 1, 2},
     .input_count = 1,
     .outputs = (const char *const[]){"y"},
     .output_count = 1,
     .attrs = &(const gpud_attr_schema){"bytes", "", GPUD_ATTR_INT},
     .attr_count = 1}};

/* Returns whether the plan had to be built. */
static bool run_with(const gpud_tensor *x, int64_t plan_bytes, gpud_status want) {
    int before = builds;
    struct program program;
    program_init(&program);
    uint32_t input;
    uint8_t y = 0;
    gpud_attr bytes = {"bytes", GPUD_ATTR_INT, 0, {plan_bytes}};
    assert_false(program_add_input(&program, x, &input, &error) ||
                 program_add_step(&program, &entry,
                                  &(struct step_arguments){&input, 1, &bytes, 1, 1}, &error));
    program.values[0]->constant_id = constant_id;
    program.values[1]->role = VALUE_OUTPUT;
    program.values[1]->tensor.data = &y;
    assert_int_equal(program_execute(&program, &backend, NULL, NULL, &error), want);
    assert_int_equal(y, want ? 0 : *(uint8_t *)x->data);
    program_release(&program);
    return builds > before;
}

static bool builds_for(uint8_t first, uint8_t second, int64_t plan_bytes) {
    return run_with(&(gpud_tensor){(uint8_t[]){first, second}, GPUD_U8, 1, {2}}, plan_bytes,
                    GPUD_OK);
}

static int setup(void **state) {
    (void)state;
    backend = *cpu_backend(&error);
    backend.plans = &cache;
    constant_id = 0;
    plan_cache_init(&cache, &backend, 5 * PLAN_BYTES / 2);
    return 0;
}

static int teardown(void **state) {
    (void)state;
    plan_cache_clear(&cache);
    return cache.count != 0 || cache.bytes != 0;
}

static void plans_match_on_key_shape_and_every_byte(void **state) {
    (void)state;
    assert_true(builds_for(1, 2, 10));
    assert_false(builds_for(1, 2, 10));
    assert_true(builds_for(1, 3, 10));
    assert_true(builds_for(1, 2, 11));
    assert_true(run_with(&(gpud_tensor){(uint8_t[]){1, 2}, GPUD_U8, 2, {1, 2}}, 10, GPUD_OK));
    assert_true(cache.hits == 1 && cache.misses == 4);
}

static void the_least_recently_used_is_evicted(void **state) {
    (void)state;
    assert_true(builds_for(1, 0, PLAN_BYTES) && builds_for(2, 0, PLAN_BYTES));
    assert_false(builds_for(1, 0, PLAN_BYTES));
    assert_true(builds_for(3, 0, PLAN_BYTES));
    assert_true(builds_for(4, 0, 10 * PLAN_BYTES)); /* Too big to keep, and flushes nothing. */
    assert_false(builds_for(1, 0, PLAN_BYTES) || builds_for(3, 0, PLAN_BYTES));
    assert_true(builds_for(2, 0, PLAN_BYTES));
    assert_true(cache.bytes <= cache.max_bytes);
}

static void inputs_that_never_repeat_do_not_fill_the_cache(void **state) {
    (void)state;
    enum { LARGE = 2 << 20 };
    cache.max_bytes = 100 * LARGE;
    for (uint8_t i = 0; i < 10; i++) {
        assert_true(builds_for(i, 0, LARGE));
        assert_int_equal(cache.count, 1);
    }
    for (int round = 0; round < 2; round++) {
        for (uint8_t i = 0; i < 10; i++)
            assert_int_equal(builds_for(i, 0, LARGE), round == 0 && i != 9);
    }
}

static void a_constant_is_borrowed_until_it_goes(void **state) {
    (void)state;
    for (int keep = 0; keep < 2; keep++) {
        uint8_t bytes[] = {1, 2};
        constant_id = 7;
        assert_true(run_with(&(gpud_tensor){bytes, GPUD_U8, 1, {2}}, 10, GPUD_OK));
        size_t without_copy = cache.bytes;
        constant_id = 8;
        assert_false(builds_for(1, 2, 10));
        plan_cache_release_constant(&cache, 8, keep);
        assert_int_equal(cache.bytes, without_copy);
        plan_cache_release_constant(&cache, 7, keep);
        assert_int_equal(cache.bytes, keep ? without_copy + sizeof bytes : 0);
        memset(bytes, 0, sizeof bytes);
    }
    constant_id = 0;
    assert_false(builds_for(1, 2, 10));
}

static void a_plan_that_fails_is_not_kept(void **state) {
    (void)state;
    gpud_tensor refused = {(uint8_t[]){REFUSED}, GPUD_U8, 1, {1}};
    for (int i = 0; i < 2; i++) {
        assert_true(run_with(&refused, 10, GPUD_INVALID));
        assert_string_equal(error.message, "first: refusal 0");
    }
    assert_true(run_with(&refused, INT64_MAX, GPUD_TOO_LARGE));
    assert_int_equal(cache.count, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(plans_match_on_key_shape_and_every_byte, setup, teardown),
        cmocka_unit_test_setup_teardown(the_least_recently_used_is_evicted, setup, teardown),
        cmocka_unit_test_setup_teardown(inputs_that_never_repeat_do_not_fill_the_cache, setup,
                                        teardown),
        cmocka_unit_test_setup_teardown(a_constant_is_borrowed_until_it_goes, setup, teardown),
        cmocka_unit_test_setup_teardown(a_plan_that_fails_is_not_kept, setup, teardown),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
