/* A GPU worker's memory: the pool and its limit, constants, and pinned regions. */
#include "support/worker_fixture.h"

enum { SMALL = 256, LARGE = 64 * KIB /* Floats. */, REGION_BYTES = 8 * MIB };

/* Picks the first row of a table. That takes much of the device's memory, and little time. */
static struct request *request_for_row(struct region *region, gpud_tensor table) {
    gpud_tensor index = REGION_TENSOR(region, GPUD_I32, 1, 1);
    *(int32_t *)index.data = 0;
    return request_new(region, &(struct op_case){"embedding_bag", {index, table}});
}

static gpud_tensor new_table(struct region *region, int64_t bytes) {
    gpud_tensor table = REGION_TENSOR(region, GPUD_F32, bytes / 16, 4);
    fill_with_fixed_points(table.data, (size_t)bytes / 4, (uint32_t)region->used);
    return table;
}

static void assert_row(const struct request *request) {
    assert_passed(request);
    assert_memory_equal(request_last_value(request)->tensor.data,
                        request->program.values[1]->tensor.data, 16);
}

static void check_row(struct region *region, gpud_tensor table) {
    assert_row(worker_run_one(request_for_row(region, table)));
}

static void steady_state_takes_nothing_new(void **state) {
    (void)state;
    worker_start("gpu", NULL);
    struct region *region = region_new((size_t)16 * MIB, false), *constant = region_new(MIB, true);
    gpud_tensor table = new_table(constant, KIB), huge = new_table(region, (int64_t)9 * MIB);
    gpud_tensor signal = REGION_TENSOR(region, GPUD_C64, 48);
    enum { COUNT = 24 };
    struct request *requests[COUNT] = {request_echo(region, LARGE), request_for_row(region, huge)};
    for (size_t i = 2; i < COUNT; i++)
        requests[i] = i % 3 == 0   ? request_for_row(region, table)
                      : i % 3 == 1 ? request_new(region, &(struct op_case){"fft", {signal}})
                                   : request_then(request_echo(region, SMALL), "gelu");
    worker_run(requests, COUNT, 1);

    struct counts before = counts_now();
    for (size_t size = 2; size < COUNT; size += 7)
        worker_run(requests, COUNT, size);
    struct counts used = counts_since(before);
    assert_true(used.allocations == 0 && used.pins == 0 && used.module_loads == 0);
    assert_true(used.launches > 0 && worker.plan_hits > 0);
    for (size_t i = 0; i < COUNT; i++)
        assert_passed(requests[i]);
}

static void idle_memory_goes_back_to_the_driver(void **state) {
    (void)state;
    worker_start("gpu", "GPUD_MAX_DEVICE_MEMORY=16777216", "GPUD_TEST_IDLE_MEMORY_MS=50");
    struct region *region = region_new(REGION_BYTES, false),
                  *constant = region_new(REGION_BYTES, true);
    gpud_tensor table = new_table(constant, (int64_t)4 * MIB);
    check_row(region, table);
    uint64_t needed = WORKER_USAGE->memory_bytes;
    check_row(region, new_table(region, (int64_t)3 * MIB));
    WORKER_AWAIT(WORKER_USAGE->memory_bytes == needed);

    /* The constant has stayed, and so has what small requests use. */
    struct counts before = counts_now();
    check_row(region, table);
    assert_true(counts_since(before).allocations == 0 && worker.constant_misses == 1);
    region_drop(constant);
    WORKER_AWAIT(WORKER_USAGE->memory_bytes == needed - (uint64_t)4 * MIB);
}

static void exact_memory_is_never_reused(void **state) {
    (void)state;
    worker_start("gpu", "GPUD_TEST_EXACT_MEMORY=1");
    struct region *region = region_new(MIB, false);
    struct request *requests[] = {request_echo(region, 3), request_echo(region, 5)};
    struct counts before = counts_now();
    worker_run(requests, 2, 2);
    worker_run(requests, 2, 2);
    assert_int_equal(counts_since(before).allocations, 8);
    assert_int_equal(WORKER_USAGE->memory_bytes, 0);
}

static void a_constant_is_uploaded_once(void **state) {
    (void)state;
    worker_start("gpu", NULL);
    struct region *region = region_new(MIB, false), *constant = region_new(REGION_BYTES, true);
    gpud_tensor table = new_table(constant, MIB);
    struct counts before = counts_now();
    for (int i = 0; i < 3; i++)
        check_row(region, table);
    assert_int_equal(counts_since(before).upload_bytes, MIB + 3 * sizeof(int32_t));
    assert_true(worker.constant_misses == 1 && worker.constant_hits == 2);
    assert_true(WORKER_USAGE->constant_bytes == MIB && WORKER_USAGE->pinned_bytes == 0);
    region_drop(constant);
    assert_int_equal(WORKER_USAGE->constant_bytes, 0);
}

/* Moves a table of a quarter of the region, as often as makes up that many passes over the region.
 */
static void move_passes(struct region *region, gpud_tensor table, int passes) {
    for (int i = 0; i < 4 * passes; i++)
        check_row(region, table);
}

static void a_region_is_pinned_once_and_only_where_it_pays(void **state) {
    (void)state;
    worker_start("gpu", NULL);
    struct region *region = region_new(REGION_BYTES, false);
    gpud_tensor table = new_table(region, REGION_BYTES / 4);
    struct counts before = counts_now();
    assert_echoed(worker_run_one(request_echo(region, 0)));
    assert_echoed(worker_run_one(request_echo(region, SMALL)));
    move_passes(region, table, 4);
    assert_int_equal(counts_since(before).pins, 0);

    struct request *first = worker_run_one(request_echo(region, LARGE));
    struct request *second = worker_run_one(request_echo(region, LARGE));
    assert_echoed(first);
    assert_echoed(second);
    assert_int_equal(counts_since(before).pins, 1);
    assert_int_equal(WORKER_USAGE->pinned_bytes, REGION_BYTES);
    assert_true(first->copy_ns > second->copy_ns); /* Whoever causes it pays. */
    region_drop(region);
    assert_int_equal(WORKER_USAGE->pinned_bytes, 0);
}

static void past_the_limit_a_region_waits_to_be_pinned(void **state) {
    (void)state;
    worker_start("gpu", "GPUD_MAX_PINNED=12582912");
    struct region *first = region_new(REGION_BYTES, false),
                  *second = region_new(REGION_BYTES, false);
    struct counts before = counts_now();
    move_passes(first, new_table(first, REGION_BYTES / 4), 5);
    move_passes(second, new_table(second, REGION_BYTES / 4), 5);
    assert_int_equal(counts_since(before).pins, 1);
    region_drop(first);
    check_row(second, new_table(second, MIB));
    assert_int_equal(counts_since(before).pins, 2);
    assert_int_equal(WORKER_USAGE->pinned_bytes, REGION_BYTES);
}

static void copies_are_staged_where_pinning_is_refused(void **state) {
    (void)state;
    /* Were a refused region tried again, the first of these would pin it. */
    char *const refusals[] = {"SIMGPU_FAULT=cuMemHostRegister@1=304",
                              "SIMGPU_FAULT=cuMemHostRegister=1",
                              "SIMGPU_FAULT=cuMemHostRegister=801,cuMemHostAlloc=2"};
    struct region *region = region_new(REGION_BYTES, false);
    gpud_tensor table = new_table(region, REGION_BYTES / 4);
    for (size_t i = 0; i < COUNT_OF(refusals); i++) {
        worker_start("gpu", refusals[i]);
        move_passes(region, table, 4);
        struct request *requests[] = {request_echo(region, LARGE), request_echo(region, SMALL)};
        worker_run(requests, 2, 2);
        assert_echoed(requests[0]);
        assert_echoed(requests[1]);
        check_row(region, new_table(region, MIB));
        assert_int_equal(WORKER_USAGE->pinned_bytes, 0);
        assert_int_equal(worker_stop(), 0);
    }
}

static void a_request_past_the_limit_is_told_so(void **state) {
    (void)state;
    worker_start("gpu", "GPUD_MAX_DEVICE_MEMORY=1048576");
    assert_int_equal(WORKER_USAGE->memory_limit, MIB);
    struct region *region = region_new(REGION_BYTES, false);
    struct request *requests[] = {request_echo(region, MIB / 4 + 1),
                                  request_echo(region, MIB / 8 + 1), request_echo(region, SMALL)};
    check_row(region, new_table(region_new(MIB, true), KIB));
    worker_run(requests, 3, 3);
    assert_int_equal(WORKER_USAGE->constant_bytes, KIB); /* Nothing made way in vain. */
    for (int i = 0; i < 2; i++) {
        assert_int_equal(requests[i]->outcome.status, GPUD_TOO_LARGE);
        assert_contains(requests[i]->outcome.message,
                        "the limit is 1048576 (--max-device-memory); trying again will not help");
        assert_unwritten(requests[i]);
    }
    assert_echoed(requests[2]);
    /* Only the run shows that there is no space for a plan beside these tensors. */
    gpud_tensor signal = REGION_TENSOR(region, GPUD_C64, MIB / 16);
    struct request *late = worker_run_one(request_new(region, &(struct op_case){"fft", {signal}}));
    assert_int_equal(late->outcome.status, GPUD_TOO_LARGE);
    assert_unwritten(late);
    /* All of the limit can be had, whatever was cached. */
    assert_echoed(worker_run_one(request_echo(region, MIB / 8)));
}

/* By the limit, and then by a driver that refuses each of the pool's three attempts, which come
 * after start-up's three allocations. */
static void a_batch_that_does_not_fit_runs_one_by_one(void **state) {
    (void)state;
    char *const settings[] = {"GPUD_MAX_DEVICE_MEMORY=1048576",
                              "SIMGPU_FAULT=cuMemAlloc@4=2,cuMemAlloc@5=2,cuMemAlloc@6=2"};
    struct region *region = region_new(REGION_BYTES, false);
    for (size_t s = 0; s < COUNT_OF(settings); s++) {
        worker_start("gpu", settings[s]);
        enum { COUNT = 5 };
        struct request *requests[COUNT];
        for (size_t i = 0; i < COUNT; i++)
            requests[i] = request_echo(region, LARGE / 2);
        struct counts before = counts_now();
        worker_run(requests, COUNT, COUNT);
        assert_int_equal(counts_since(before).launches, COUNT);
        for (size_t i = 0; i < COUNT; i++)
            assert_echoed(requests[i]);
        assert_int_equal(worker_stop(), 0);
    }
}

static void overlapping_batches_take_turns_at_scarce_memory(void **state) {
    (void)state;
    worker_start("gpu", "GPUD_MAX_DEVICE_MEMORY=3145728", "SIMGPU_SEED=2");
    struct region *region = region_new((size_t)32 * MIB, false);
    enum { COUNT = 8 };
    struct request *requests[COUNT];
    for (size_t i = 0; i < COUNT; i++)
        requests[i] = request_for_row(region, new_table(region, (int64_t)2 * MIB));
    assert_true(worker_run(requests, COUNT, 1) > 1);
    for (size_t i = 0; i < COUNT; i++)
        assert_row(requests[i]);
}

static void pressure_takes_idle_memory_first_and_then_the_caches(void **state) {
    (void)state;
    worker_start("gpu", "GPUD_MAX_DEVICE_MEMORY=4194304");
    struct region *region = region_new((size_t)16 * MIB, false),
                  *constant = region_new(REGION_BYTES, true);
    gpud_tensor table = new_table(constant, MIB);
    check_row(region, table);
    gpud_tensor signal = REGION_TENSOR(region, GPUD_C64, 48);
    assert_passed(worker_run_one(request_new(region, &(struct op_case){"fft", {signal}})));
    check_row(region, new_table(region, (int64_t)3 * MIB / 2));
    check_row(region, new_table(region, (int64_t)2 * MIB));
    assert_true(WORKER_USAGE->constant_bytes == MIB && WORKER_USAGE->plan_bytes > 0);

    check_row(region, new_table(region, (int64_t)13 * MIB / 4));
    assert_true(WORKER_USAGE->constant_bytes == 0 && WORKER_USAGE->plan_bytes == 0);
    check_row(region, table);
    assert_int_equal(worker.constant_misses, 2);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        WORKER_TEST(steady_state_takes_nothing_new),
        WORKER_TEST(idle_memory_goes_back_to_the_driver),
        WORKER_TEST(exact_memory_is_never_reused),
        WORKER_TEST(a_constant_is_uploaded_once),
        WORKER_TEST(a_region_is_pinned_once_and_only_where_it_pays),
        WORKER_TEST(past_the_limit_a_region_waits_to_be_pinned),
        WORKER_TEST(copies_are_staged_where_pinning_is_refused),
        WORKER_TEST(a_request_past_the_limit_is_told_so),
        WORKER_TEST(a_batch_that_does_not_fit_runs_one_by_one),
        WORKER_TEST(overlapping_batches_take_turns_at_scarce_memory),
        WORKER_TEST(pressure_takes_idle_memory_first_and_then_the_caches)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
