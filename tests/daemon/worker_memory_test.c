/* A GPU worker's memory: the pool and its limit, constants, and pinned regions. */
#include "support/worker_rig.h"

enum { SMALL = 256, LARGE = 64 * KIB /* Floats. */, ARENA_BYTES = 8 * MIB };

/* Picks the first row of a table. That takes much of the device's memory, and little time. */
static struct ask *ask_for_row(struct arena *arena, gpud_tensor table) {
    gpud_tensor index = ARENA_TENSOR(arena, GPUD_I32, 1, 1);
    *(int32_t *)index.data = 0;
    return ask_new(arena, &(struct op_case){"embedding_bag", {index, table}});
}

static gpud_tensor new_table(struct arena *arena, int64_t bytes) {
    gpud_tensor table = ARENA_TENSOR(arena, GPUD_F32, bytes / 16, 4);
    fill_with_fixed_points(table.data, (size_t)bytes / 4, (uint32_t)arena->used);
    return table;
}

static void assert_row(const struct ask *ask) {
    assert_passed(ask);
    assert_memory_equal(ask_last_value(ask)->tensor.data, ask->program.values[1]->tensor.data, 16);
}

static void check_row(struct arena *arena, gpud_tensor table) {
    assert_row(rig_run_one(ask_for_row(arena, table)));
}

static void steady_state_takes_nothing_new(void **state) {
    (void)state;
    rig_start("gpu", NULL);
    struct arena *arena = arena_new((size_t)16 * MIB, false), *constant = arena_new(MIB, true);
    gpud_tensor table = new_table(constant, KIB), huge = new_table(arena, (int64_t)9 * MIB);
    gpud_tensor signal = ARENA_TENSOR(arena, GPUD_C64, 48);
    enum { COUNT = 24 };
    struct ask *asks[COUNT] = {ask_echo(arena, LARGE), ask_for_row(arena, huge)};
    for (size_t i = 2; i < COUNT; i++)
        asks[i] = i % 3 == 0   ? ask_for_row(arena, table)
                  : i % 3 == 1 ? ask_new(arena, &(struct op_case){"fft", {signal}})
                               : ask_then(ask_echo(arena, SMALL), "gelu");
    rig_run(asks, COUNT, 1);

    struct counts before = counts_now();
    for (size_t size = 2; size < COUNT; size += 7)
        rig_run(asks, COUNT, size);
    struct counts used = counts_since(before);
    assert_true(used.allocations == 0 && used.pins == 0 && used.module_loads == 0);
    assert_true(used.launches > 0 && rig.plan_hits > 0);
    for (size_t i = 0; i < COUNT; i++)
        assert_passed(asks[i]);
}

static void idle_memory_goes_back_to_the_driver(void **state) {
    (void)state;
    rig_start("gpu", "GPUD_MAX_DEVICE_MEMORY=16777216", "GPUD_TEST_IDLE_MEMORY_MS=50");
    struct arena *arena = arena_new(ARENA_BYTES, false), *constant = arena_new(ARENA_BYTES, true);
    gpud_tensor table = new_table(constant, (int64_t)4 * MIB);
    check_row(arena, table);
    uint64_t needed = RIG_USAGE->memory_bytes;
    check_row(arena, new_table(arena, (int64_t)3 * MIB));
    RIG_AWAIT(RIG_USAGE->memory_bytes == needed);

    /* The constant has stayed, and so has what small requests use. */
    struct counts before = counts_now();
    check_row(arena, table);
    assert_true(counts_since(before).allocations == 0 && rig.constant_misses == 1);
    arena_drop(constant);
    RIG_AWAIT(RIG_USAGE->memory_bytes == needed - (uint64_t)4 * MIB);
}

static void exact_memory_is_never_reused(void **state) {
    (void)state;
    rig_start("gpu", "GPUD_TEST_EXACT_MEMORY=1");
    struct arena *arena = arena_new(MIB, false);
    struct ask *asks[] = {ask_echo(arena, 3), ask_echo(arena, 5)};
    struct counts before = counts_now();
    rig_run(asks, 2, 2);
    rig_run(asks, 2, 2);
    assert_int_equal(counts_since(before).allocations, 8);
    assert_int_equal(RIG_USAGE->memory_bytes, 0);
}

static void a_constant_is_uploaded_once(void **state) {
    (void)state;
    rig_start("gpu", NULL);
    struct arena *arena = arena_new(MIB, false), *constant = arena_new(ARENA_BYTES, true);
    gpud_tensor table = new_table(constant, MIB);
    struct counts before = counts_now();
    for (int i = 0; i < 3; i++)
        check_row(arena, table);
    assert_int_equal(counts_since(before).upload_bytes, MIB + 3 * sizeof(int32_t));
    assert_true(rig.constant_misses == 1 && rig.constant_hits == 2);
    assert_true(RIG_USAGE->constant_bytes == MIB && RIG_USAGE->pinned_bytes == 0);
    arena_drop(constant);
    assert_int_equal(RIG_USAGE->constant_bytes, 0);
}

static void a_region_is_pinned_once_and_only_where_it_pays(void **state) {
    (void)state;
    rig_start("gpu", NULL);
    struct arena *arena = arena_new(ARENA_BYTES, false),
                 *sparse = arena_new((size_t)512 * MIB, false);
    struct counts before = counts_now();
    assert_echoed(rig_run_one(ask_echo(arena, 0)));
    assert_echoed(rig_run_one(ask_echo(arena, SMALL)));
    assert_echoed(rig_run_one(ask_echo(sparse, LARGE)));
    assert_int_equal(counts_since(before).pins, 0);

    for (int i = 0; i < 2; i++)
        assert_echoed(rig_run_one(ask_echo(arena, LARGE)));
    assert_int_equal(counts_since(before).pins, 1);
    assert_int_equal(RIG_USAGE->pinned_bytes, ARENA_BYTES);
    assert_true(rig.asks[3]->copy_ns > rig.asks[4]->copy_ns); /* Whoever causes it pays. */
    arena_drop(arena);
    assert_int_equal(RIG_USAGE->pinned_bytes, 0);
}

static void past_the_limit_a_region_waits_for_room_to_be_pinned(void **state) {
    (void)state;
    rig_start("gpu", "GPUD_MAX_PINNED=12582912");
    struct arena *first = arena_new(ARENA_BYTES, false), *second = arena_new(ARENA_BYTES, false);
    struct counts before = counts_now();
    check_row(first, new_table(first, MIB));
    assert_echoed(rig_run_one(ask_echo(second, LARGE)));
    assert_int_equal(counts_since(before).pins, 1);
    arena_drop(first);
    check_row(second, new_table(second, MIB));
    assert_int_equal(counts_since(before).pins, 2);
    assert_int_equal(RIG_USAGE->pinned_bytes, ARENA_BYTES);
}

static void copies_are_staged_where_pinning_is_refused(void **state) {
    (void)state;
    /* Were a refused region tried again, the first of these would pin it. */
    char *const refusals[] = {"SIMGPU_FAULT=cuMemHostRegister@1=304",
                              "SIMGPU_FAULT=cuMemHostRegister=1",
                              "SIMGPU_FAULT=cuMemHostRegister=801,cuMemHostAlloc=2"};
    struct arena *arena = arena_new(ARENA_BYTES, false);
    for (size_t i = 0; i < COUNT_OF(refusals); i++) {
        rig_start("gpu", refusals[i]);
        struct ask *asks[] = {ask_echo(arena, LARGE), ask_echo(arena, SMALL)};
        rig_run(asks, 2, 2);
        assert_echoed(asks[0]);
        assert_echoed(asks[1]);
        check_row(arena, new_table(arena, MIB));
        assert_int_equal(RIG_USAGE->pinned_bytes, 0);
        assert_int_equal(rig_stop(), 0);
    }
}

static void a_request_past_the_limit_is_told_so(void **state) {
    (void)state;
    rig_start("gpu", "GPUD_MAX_DEVICE_MEMORY=1048576");
    assert_int_equal(RIG_USAGE->memory_limit, MIB);
    struct arena *arena = arena_new(ARENA_BYTES, false);
    struct ask *asks[] = {ask_echo(arena, MIB / 4 + 1), ask_echo(arena, MIB / 8 + 1),
                          ask_echo(arena, SMALL)};
    check_row(arena, new_table(arena_new(MIB, true), KIB));
    rig_run(asks, 3, 3);
    assert_int_equal(RIG_USAGE->constant_bytes, KIB); /* Nothing made way in vain. */
    for (int i = 0; i < 2; i++) {
        assert_int_equal(asks[i]->outcome.status, GPUD_TOO_LARGE);
        assert_contains(asks[i]->outcome.message,
                        "the limit is 1048576 (--max-device-memory); trying again will not help");
        assert_unwritten(asks[i]);
    }
    assert_echoed(asks[2]);
    /* Only the run shows that there is no room for a plan beside these tensors. */
    gpud_tensor signal = ARENA_TENSOR(arena, GPUD_C64, MIB / 16);
    struct ask *late = rig_run_one(ask_new(arena, &(struct op_case){"fft", {signal}}));
    assert_int_equal(late->outcome.status, GPUD_TOO_LARGE);
    assert_unwritten(late);
    /* All of the limit can be had, whatever was cached. */
    assert_echoed(rig_run_one(ask_echo(arena, MIB / 8)));
}

/* By the limit, and then by a driver that refuses each of the pool's three attempts. */
static void a_batch_that_does_not_fit_runs_one_by_one(void **state) {
    (void)state;
    char *const settings[] = {"GPUD_MAX_DEVICE_MEMORY=1048576",
                              "SIMGPU_FAULT=cuMemAlloc@3=2,cuMemAlloc@4=2,cuMemAlloc@5=2"};
    struct arena *arena = arena_new(ARENA_BYTES, false);
    for (size_t s = 0; s < COUNT_OF(settings); s++) {
        rig_start("gpu", settings[s]);
        enum { COUNT = 5 };
        struct ask *asks[COUNT];
        for (size_t i = 0; i < COUNT; i++)
            asks[i] = ask_echo(arena, LARGE / 2);
        struct counts before = counts_now();
        rig_run(asks, COUNT, COUNT);
        assert_int_equal(counts_since(before).launches, COUNT);
        for (size_t i = 0; i < COUNT; i++)
            assert_echoed(asks[i]);
        assert_int_equal(rig_stop(), 0);
    }
}

static void overlapping_batches_take_turns_at_scarce_memory(void **state) {
    (void)state;
    rig_start("gpu", "GPUD_MAX_DEVICE_MEMORY=3145728", "SIMGPU_SEED=2");
    struct arena *arena = arena_new((size_t)32 * MIB, false);
    enum { COUNT = 8 };
    struct ask *asks[COUNT];
    for (size_t i = 0; i < COUNT; i++)
        asks[i] = ask_for_row(arena, new_table(arena, (int64_t)2 * MIB));
    assert_true(rig_run(asks, COUNT, 1) > 1);
    for (size_t i = 0; i < COUNT; i++)
        assert_row(asks[i]);
}

static void pressure_takes_idle_memory_first_and_then_the_caches(void **state) {
    (void)state;
    rig_start("gpu", "GPUD_MAX_DEVICE_MEMORY=4194304");
    struct arena *arena = arena_new((size_t)16 * MIB, false),
                 *constant = arena_new(ARENA_BYTES, true);
    gpud_tensor table = new_table(constant, MIB);
    check_row(arena, table);
    gpud_tensor signal = ARENA_TENSOR(arena, GPUD_C64, 48);
    assert_passed(rig_run_one(ask_new(arena, &(struct op_case){"fft", {signal}})));
    check_row(arena, new_table(arena, (int64_t)3 * MIB / 2));
    check_row(arena, new_table(arena, (int64_t)2 * MIB));
    assert_true(RIG_USAGE->constant_bytes == MIB && RIG_USAGE->plan_bytes > 0);

    check_row(arena, new_table(arena, (int64_t)13 * MIB / 4));
    assert_true(RIG_USAGE->constant_bytes == 0 && RIG_USAGE->plan_bytes == 0);
    check_row(arena, table);
    assert_int_equal(rig.constant_misses, 2);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        RIG_TEST(steady_state_takes_nothing_new),
        RIG_TEST(idle_memory_goes_back_to_the_driver),
        RIG_TEST(exact_memory_is_never_reused),
        RIG_TEST(a_constant_is_uploaded_once),
        RIG_TEST(a_region_is_pinned_once_and_only_where_it_pays),
        RIG_TEST(past_the_limit_a_region_waits_for_room_to_be_pinned),
        RIG_TEST(copies_are_staged_where_pinning_is_refused),
        RIG_TEST(a_request_past_the_limit_is_told_so),
        RIG_TEST(a_batch_that_does_not_fit_runs_one_by_one),
        RIG_TEST(overlapping_batches_take_turns_at_scarce_memory),
        RIG_TEST(pressure_takes_idle_memory_first_and_then_the_caches)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
