/* How a worker takes batches: their caps, their answers, and on a GPU their copies and overlap. */
#include <signal.h>
#include <stdio.h>

#include "support/worker_rig.h"

enum { CLIENTS = 8, SMALL = 256, LARGE = 80 * KIB /* Floats. */ };

/* Requests of some 150 microseconds on a GPU, by the estimate, and with little to simulate. */
static struct ask *ask_to_overlap(struct arena *arena) {
    gpud_tensor images = ARENA_TENSOR(arena, GPUD_F32, 1, 600, 600, 1);
    gpud_tensor warp = ARENA_TENSOR(arena, GPUD_F32, 1, 600, 2);
    fill_with_fixed_points(images.data, (size_t)600 * 600, (uint32_t)rig.ask_count);
    for (int64_t i = 0; i < 600; i++) {
        ((float *)warp.data)[2 * i] = (float)i;
        ((float *)warp.data)[2 * i + 1] = 0;
    }
    return ask_then(ask_new(arena, &(struct op_case){"resampler", {images, warp}}), "gelu");
}

static void assert_first_row(const struct ask *ask) {
    assert_passed(ask);
    const struct value *row = ask_last_value(ask);
    assert_memory_equal(row->tensor.data, ask->program.values[0]->tensor.data, row->bytes);
}

static void make_small_requests(struct ask **asks, size_t count) {
    struct arena *arenas[CLIENTS];
    for (size_t i = 0; i < count; i++) {
        if (i < CLIENTS)
            arenas[i] = arena_new(MIB, false);
        asks[i] = ask_echo(arenas[i % CLIENTS], SMALL);
    }
}

static void a_cheap_batch_is_answered_at_once(void **state) {
    (void)state;
    rig_start("cpu", NULL);
    struct ask *asks[MAX_BATCH];
    make_small_requests(asks, MAX_BATCH);
    asks[5]->program.values[0]->tensor.shape[0] = MIB; /* Past its region. */
    assert_int_equal(rig_run(asks, MAX_BATCH, MAX_BATCH), MAX_BATCH);
    assert_int_equal(rig.progress_count, 0);
    for (size_t i = 0; i < MAX_BATCH; i++) {
        if (i != 5)
            assert_echoed(asks[i]);
    }
    assert_int_equal(asks[5]->outcome.status, GPUD_INVALID);
    assert_contains(asks[5]->outcome.message, "does not fit its region");
    assert_true(asks[0]->compute_ns > 0 && asks[5]->compute_ns == 0);
}

static void check_hand_back(int64_t length, size_t count, size_t kept) {
    struct arena *arena = arena_new((size_t)128 * MIB, false);
    struct ask *asks[8];
    for (size_t i = 0; i < count; i++)
        asks[i] = ask_echo(arena, i < count - 1 ? length : 1);
    rig_send(asks, count);
    RIG_AWAIT(asks_in_state(asks, count, ASK_OPEN) == 0);
    for (size_t i = 0; i < count; i++) {
        assert_int_equal(asks[i]->cost, (uint64_t)program_cost(&asks[i]->program));
        assert_int_equal(asks[i]->state, i < kept ? ASK_ANSWERED : ASK_UNSENT);
        if (i < kept)
            assert_echoed(asks[i]);
    }
    assert_unwritten(asks[count - 1]);
}

static void what_would_make_a_batch_long_is_handed_back(void **state) {
    (void)state;
    rig_start("cpu", NULL);
    double each = program_cost(&ask_echo(arena_new(MIB, false), 1000)->program) / 1000;
    check_hand_back((int64_t)(0.4e6 / each), 4, 2);
    check_hand_back((int64_t)(1.1e6 / each), 2, 1);
}

static void a_gpu_hands_back_by_its_own_estimate(void **state) {
    (void)state;
    rig_start("gpu", NULL);
    struct arena *arena = arena_new((size_t)32 * MIB, false);
    enum { COUNT = 12 };
    struct ask *asks[COUNT];
    for (size_t i = 0; i < COUNT; i++)
        asks[i] = ask_to_overlap(arena);
    rig_send(asks, COUNT);
    RIG_AWAIT(asks_in_state(asks, COUNT, ASK_OPEN) == 0);
    assert_in_range(asks_in_state(asks, COUNT, ASK_ANSWERED), 4, 7);
    assert_first_row(asks[3]);
}

static void queued_requests_share_their_launch_and_copies(void **state) {
    (void)state;
    rig_start("gpu", NULL);
    struct ask *asks[MAX_BATCH];
    make_small_requests(asks, MAX_BATCH);
    struct counts before = counts_now();
    rig_run(asks, MAX_BATCH, 1);
    struct counts apart = counts_since(before);
    assert_true(apart.launches == 64 && apart.uploads == 64 && apart.downloads == 64);
    assert_true(apart.memsets == 0 && rig.progress_count == 0);

    before = counts_now();
    long usages = rig.usage_count;
    rig_run(asks, MAX_BATCH, MAX_BATCH);
    struct counts joined = counts_since(before);
    assert_true(joined.launches == 1 && joined.uploads == 1 && joined.downloads == 1);
    assert_int_equal(joined.memsets, 0);
    assert_int_equal(rig.usage_count - usages, 1);
    assert_int_equal(rig.launches, 65);
    assert_int_equal(RIG_USAGE->uploaded_bytes, joined.upload_bytes);
    assert_int_equal(RIG_USAGE->downloaded_bytes, joined.download_bytes);
    for (size_t i = 0; i < MAX_BATCH; i++) {
        assert_echoed(asks[i]);
        /* The simulator takes a microsecond for each piece of work. */
        assert_int_equal(asks[i]->copy_ns, 2000 / 64);
        assert_int_equal(asks[i]->compute_ns, 1000 / 64);
    }
    assert_int_equal(simgpu_counter("spinning_waits"), 0);
}

static void unlike_requests_share_their_copies(void **state) {
    (void)state;
    rig_start("gpu", NULL);
    struct arena *arena = arena_new(MIB, false);
    struct ask *asks[MAX_BATCH];
    for (int64_t i = 0; i < MAX_BATCH; i++)
        asks[i] = ask_echo(arena, i % 16); /* Empty ones too. */
    struct counts before = counts_now();
    rig_run(asks, MAX_BATCH, MAX_BATCH);
    struct counts used = counts_since(before);
    assert_true(used.launches == 15 && used.uploads == 1 && used.downloads == 1);
    for (size_t i = 0; i < MAX_BATCH; i++)
        assert_echoed(asks[i]);
}

static void check_chains(int64_t length, size_t count) {
    struct arena *arena = arena_new((size_t)8 * MIB, false);
    struct ask *asks[MAX_BATCH];
    for (size_t i = 0; i < count; i++)
        asks[i] = ask_then(ask_then(ask_echo(arena, length), "gelu"), "gelu");
    struct counts before = counts_now();
    rig_run(asks, count, count);
    struct counts used = counts_since(before);
    assert_true(used.launches == 3 && used.uploads == 1 && used.downloads == 1);
    assert_int_equal(used.upload_bytes, (size_t)length * count * sizeof(float));
    assert_int_equal(used.download_bytes, used.upload_bytes);
    for (size_t i = 0; i < count; i++)
        assert_echoed(asks[i]);
}

static void a_chain_makes_one_upload_and_one_download(void **state) {
    (void)state;
    rig_start("gpu", NULL);
    check_chains(SMALL, 1);
    check_chains(LARGE, 1);
    check_chains(SMALL, 20);
}

/* Its verdict comes back with the outputs. Until then the next step reads cleared memory. */
static void a_step_that_may_refuse_adds_no_copy(void **state) {
    (void)state;
    rig_start("gpu", NULL);
    struct arena *arena = arena_new(MIB, false);
    gpud_tensor index = ARENA_TENSOR(arena, GPUD_I32, 1, 1);
    gpud_tensor table = ARENA_TENSOR(arena, GPUD_F32, 1, SMALL);
    *(int32_t *)index.data = 0;
    fill_with_fixed_points(table.data, SMALL, 1);
    struct ask *ask =
        ask_then(ask_new(arena, &(struct op_case){"embedding_bag", {index, table}}), "gelu");
    struct counts before = counts_now();
    assert_passed(rig_run_one(ask));
    struct counts used = counts_since(before);
    assert_true(used.uploads == 1 && used.downloads == 1 && used.memsets == 2);
    assert_memory_equal(ask_last_value(ask)->tensor.data, table.data, SMALL * sizeof(float));
}

/* Each way through a batch, in an order that changes what the pool reuses. */
static void check_overlap(char *seed) {
    rig_start("gpu", seed);
    struct arena *arena = arena_new((size_t)32 * MIB, false);
    enum { COUNT = 18 };
    struct ask *asks[COUNT];
    for (size_t i = 0; i < COUNT; i++)
        asks[i] = i % 2 == 0   ? ask_to_overlap(arena)
                  : i % 6 == 1 ? ask_echo(arena, LARGE)
                               : ask_then(ask_echo(arena, SMALL), "gelu");
    assert_true(rig_run(asks, COUNT, 2) > 2);
    for (size_t i = 0; i < COUNT; i++)
        (i % 2 ? assert_echoed : assert_first_row)(asks[i]);
    assert_int_equal(simgpu_counter("spinning_waits"), 0);
    assert_int_equal(rig_stop(), 0);
}

static void batches_overlap_in_any_order_of_the_streams(void **state) {
    (void)state;
    for (int seed = 1; seed <= 4; seed++) {
        char setting[32];
        snprintf(setting, sizeof setting, "SIMGPU_SEED=%d", seed);
        check_overlap(setting);
    }
}

static void a_batch_is_taken_while_the_gpu_is_busy(void **state) {
    (void)state;
    rig_start("gpu", "SIMGPU_FAULT=cuEventSynchronize=hang");
    struct arena *arena = arena_new((size_t)8 * MIB, false);
    for (long batch = 1; batch < 3; batch++) {
        rig_send((struct ask *[]){ask_to_overlap(arena)}, 1);
        RIG_AWAIT(rig.progress_count == batch);
        assert_true(rig.wants_more);
    }
    kill(rig.worker, SIGKILL);
    rig_stop();
}

static void hanging_up_on_open_batches_leaks_nothing(void **state) {
    (void)state;
    rig_start("gpu", NULL);
    rig_send((struct ask *[]){ask_to_overlap(arena_new((size_t)8 * MIB, false))}, 1);
    assert_int_equal(rig_stop(), 0);
    assert_int_equal(simgpu_counter("findings"), 0);
}

/* Start-up makes the first launch. Only the second batch's is a fault. */
static void a_fault_leaves_its_batch_unanswered(void **state) {
    (void)state;
    rig_start("gpu", "SIMGPU_FAULT=cuLaunchKernel@4=700");
    struct arena *arena = arena_new((size_t)8 * MIB, false);
    assert_echoed(rig_run_one(ask_echo(arena, SMALL)));
    enum { COUNT = 2 };
    struct ask *asks[COUNT] = {ask_echo(arena, LARGE), ask_echo(arena, SMALL)};
    rig_send(asks, COUNT);
    while (rig_receive()) {
    }
    assert_contains(rig.failure, "ILLEGAL_ADDRESS");
    for (size_t i = 0; i < COUNT; i++) {
        assert_int_equal(asks[i]->state, ASK_OPEN);
        assert_unwritten(asks[i]);
    }
    assert_int_not_equal(rig_stop(), 0);
}

/* Fails the Nth call of one kind, with a code that does not ruin the context. Each request must
 * then be right or untouched. Returns how many failed. */
static int run_with_failure(const char *call, int n) {
    char setting[64];
    snprintf(setting, sizeof setting, "SIMGPU_FAULT=%s@%d=1", call, n);
    rig_start("gpu", setting);
    struct arena *arena = rig.arena_count ? rig.arenas : arena_new((size_t)4 * MIB, false);
    arena->used = 0;
    enum { COUNT = 5 };
    struct ask *asks[COUNT] = {ask_echo(arena, SMALL), ask_echo(arena, SMALL), ask_echo(arena, 7),
                               ask_echo(arena, LARGE), ask_to_overlap(arena)};
    rig_run(asks, COUNT, COUNT);
    int failed = 0;
    for (size_t i = 0; i < COUNT; i++) {
        failed += asks[i]->outcome.status != GPUD_OK;
        if (asks[i]->outcome.status)
            assert_unwritten(asks[i]);
        else
            (i < 4 ? assert_echoed : assert_first_row)(asks[i]);
    }
    assert_int_equal(rig_stop(), 0);
    return failed;
}

static void a_call_that_fails_costs_at_most_its_own_request(void **state) {
    (void)state;
    static const struct {
        const char *call;
        int n, failures;
    } cases[] = {
        {"cuLaunchKernel", 2, 0},    {"cuLaunchKernel", 3, 1},    {"cuLaunchKernel", 4, 1},
        {"cuMemcpyHtoDAsync", 2, 0}, {"cuMemcpyHtoDAsync", 3, 1}, {"cuMemcpyDtoHAsync", 2, 0},
        {"cuMemcpyDtoHAsync", 3, 1}, {"cuMemsetD8Async", 1, 0},   {"cuMemAlloc", 3, 0},
        {"cuStreamWaitEvent", 1, 0}, {"cuEventRecord", 4, 0},     {"cuEventRecord", 8, 0},
        {"cuEventElapsedTime", 1, 0}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        if (run_with_failure(cases[i].call, cases[i].n) != cases[i].failures)
            fail_msg("the wrong number failed with %s@%d", cases[i].call, cases[i].n);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {RIG_TEST(a_cheap_batch_is_answered_at_once),
                                       RIG_TEST(what_would_make_a_batch_long_is_handed_back),
                                       RIG_TEST(a_gpu_hands_back_by_its_own_estimate),
                                       RIG_TEST(queued_requests_share_their_launch_and_copies),
                                       RIG_TEST(unlike_requests_share_their_copies),
                                       RIG_TEST(a_chain_makes_one_upload_and_one_download),
                                       RIG_TEST(a_step_that_may_refuse_adds_no_copy),
                                       RIG_TEST(batches_overlap_in_any_order_of_the_streams),
                                       RIG_TEST(a_batch_is_taken_while_the_gpu_is_busy),
                                       RIG_TEST(hanging_up_on_open_batches_leaks_nothing),
                                       RIG_TEST(a_fault_leaves_its_batch_unanswered),
                                       RIG_TEST(a_call_that_fails_costs_at_most_its_own_request)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
