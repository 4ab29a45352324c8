/* How a worker takes batches: their caps, their answers, and on a GPU their copies and overlap. */
#include <signal.h>
#include <stdio.h>

#include "support/worker_fixture.h"

enum { CLIENTS = 8, SMALL = 256, LARGE = 80 * KIB /* Floats. */ };

/* Requests of some 150 microseconds on a GPU, by the estimate, and with little to simulate. */
static struct request *request_to_overlap(struct region *region) {
    gpud_tensor images = REGION_TENSOR(region, GPUD_F32, 1, 600, 600, 1);
    gpud_tensor warp = REGION_TENSOR(region, GPUD_F32, 1, 600, 2);
    fill_with_fixed_points(images.data, (size_t)600 * 600, (uint32_t)worker.request_count);
    for (int64_t i = 0; i < 600; i++) {
        ((float *)warp.data)[2 * i] = (float)i;
        ((float *)warp.data)[2 * i + 1] = 0;
    }
    return request_then(request_new(region, &(struct op_case){"resampler", {images, warp}}),
                        "gelu");
}

static void assert_first_row(const struct request *request) {
    assert_passed(request);
    const struct value *row = request_last_value(request);
    assert_memory_equal(row->tensor.data, request->program.values[0]->tensor.data, row->bytes);
}

static void make_small_requests(struct request **requests, size_t count) {
    struct region *regions[CLIENTS];
    for (size_t i = 0; i < count; i++) {
        if (i < CLIENTS)
            regions[i] = region_new(MIB, false);
        requests[i] = request_echo(regions[i % CLIENTS], SMALL);
    }
}

static void a_cheap_batch_is_answered_at_once(void **state) {
    (void)state;
    worker_start("cpu", NULL);
    struct request *requests[MAX_BATCH];
    make_small_requests(requests, MAX_BATCH);
    requests[5]->program.values[0]->tensor.shape[0] = MIB; /* Past its region. */
    assert_int_equal(worker_run(requests, MAX_BATCH, MAX_BATCH), MAX_BATCH);
    assert_int_equal(worker.progress_count, 0);
    for (size_t i = 0; i < MAX_BATCH; i++) {
        if (i != 5)
            assert_echoed(requests[i]);
    }
    assert_int_equal(requests[5]->outcome.status, GPUD_INVALID);
    assert_contains(requests[5]->outcome.message, "does not fit its region");
    assert_true(requests[0]->compute_ns > 0 && requests[5]->compute_ns == 0);
}

static void check_hand_back(int64_t length, size_t count, size_t kept) {
    struct region *region = region_new((size_t)128 * MIB, false);
    struct request *requests[8];
    for (size_t i = 0; i < count; i++)
        requests[i] = request_echo(region, i < count - 1 ? length : 1);
    worker_send(requests, count);
    WORKER_AWAIT(requests_in_state(requests, count, REQUEST_OPEN) == 0);
    for (size_t i = 0; i < count; i++) {
        assert_int_equal(requests[i]->cost, (uint64_t)program_cost(&requests[i]->program));
        assert_int_equal(requests[i]->state, i < kept ? REQUEST_ANSWERED : REQUEST_UNSENT);
        if (i < kept)
            assert_echoed(requests[i]);
    }
    assert_unwritten(requests[count - 1]);
}

static void what_would_make_a_batch_long_is_handed_back(void **state) {
    (void)state;
    worker_start("cpu", "GPUD_TEST_IGNORE_CLOCK=1");
    double each = program_cost(&request_echo(region_new(MIB, false), 1000)->program) / 1000;
    check_hand_back((int64_t)(0.4e6 / each), 4, 2);
}

static void a_lane_takes_one_long_request_and_short_ones_pass(void **state) {
    (void)state;
    worker_start("cpu", "GPUD_TEST_IGNORE_CLOCK=1");
    struct region *region = region_new((size_t)128 * MIB, false);
    double each = program_cost(&request_echo(region, 1000)->program) / 1000;
    int64_t length = (int64_t)(1.1e6 / each);
    struct request *requests[] = {request_echo(region, length), request_echo(region, length),
                                  request_echo(region, 1)};
    size_t count = COUNT_OF(requests); /* NOLINT(bugprone-sizeof-expression) */
    worker_send(requests, count);
    WORKER_AWAIT(requests_in_state(requests, count, REQUEST_OPEN) == 0);
    assert_echoed(requests[0]);
    assert_int_equal(requests[1]->state, REQUEST_UNSENT);
    assert_unwritten(requests[1]);
    assert_echoed(requests[2]);
}

/* The Cancel is in the socket before the worker has read the batch. */
static void a_cancelled_request_loses_its_unstarted_chunks(void **state) {
    (void)state;
    worker_start("gpu", NULL);
    struct region *region = region_new((size_t)65 * MIB, false);
    struct request *request = request_echo(region, (int64_t)8 * MIB);
    kill(worker.pid, SIGSTOP);
    worker_send(&request, 1);
    Gpud__Empty empty = GPUD__EMPTY__INIT;
    worker_queue(&ENVELOPE(request->id, CANCEL, cancel, &empty), -1);
    worker_flush();
    kill(worker.pid, SIGCONT);
    WORKER_AWAIT(request->state == REQUEST_ANSWERED);
    assert_int_equal(request->outcome.status, GPUD_CANCELLED);
    assert_in_range(worker.launches, 1, MAX_OPEN_BATCHES + 1);
    assert_echoed(worker_run_one(request_echo(region, SMALL)));
}

static void a_gpu_hands_back_by_its_own_estimate(void **state) {
    (void)state;
    worker_start("gpu", NULL);
    struct region *region = region_new((size_t)32 * MIB, false);
    enum { COUNT = 12 };
    struct request *requests[COUNT];
    for (size_t i = 0; i < COUNT; i++)
        requests[i] = request_to_overlap(region);
    worker_send(requests, COUNT);
    WORKER_AWAIT(requests_in_state(requests, COUNT, REQUEST_OPEN) == 0);
    assert_in_range(requests_in_state(requests, COUNT, REQUEST_ANSWERED), 4, 7);
    assert_first_row(requests[3]);
}

static void queued_requests_share_their_launch_and_copies(void **state) {
    (void)state;
    worker_start("gpu", NULL);
    struct request *requests[MAX_BATCH];
    make_small_requests(requests, MAX_BATCH);
    struct counts before = counts_now();
    worker_run(requests, MAX_BATCH, 1);
    struct counts apart = counts_since(before);
    assert_true(apart.launches == 64 && apart.uploads == 64 && apart.downloads == 64);
    assert_true(apart.memsets == 0 && worker.progress_count == 0);

    before = counts_now();
    long usages = worker.usage_count;
    worker_run(requests, MAX_BATCH, MAX_BATCH);
    struct counts joined = counts_since(before);
    assert_true(joined.launches == 1 && joined.uploads == 1 && joined.downloads == 1);
    assert_int_equal(joined.memsets, 0);
    assert_int_equal(worker.usage_count - usages, 1);
    assert_int_equal(worker.launches, 65);
    assert_int_equal(WORKER_USAGE->uploaded_bytes, joined.upload_bytes);
    assert_int_equal(WORKER_USAGE->downloaded_bytes, joined.download_bytes);
    for (size_t i = 0; i < MAX_BATCH; i++) {
        assert_echoed(requests[i]);
        /* The simulator takes a microsecond for each piece of work. */
        assert_int_equal(requests[i]->copy_ns, 2000 / 64);
        assert_int_equal(requests[i]->compute_ns, 1000 / 64);
    }
    assert_int_equal(simgpu_counter("spinning_waits"), 0);
}

static void unlike_requests_share_their_copies(void **state) {
    (void)state;
    worker_start("gpu", NULL);
    struct region *region = region_new(MIB, false);
    struct request *requests[MAX_BATCH];
    for (int64_t i = 0; i < MAX_BATCH; i++)
        requests[i] = request_echo(region, i % 16); /* Empty ones too. */
    struct counts before = counts_now();
    worker_run(requests, MAX_BATCH, MAX_BATCH);
    struct counts used = counts_since(before);
    assert_true(used.launches == 15 && used.uploads == 1 && used.downloads == 1);
    for (size_t i = 0; i < MAX_BATCH; i++)
        assert_echoed(requests[i]);
}

static void check_chains(int64_t length, size_t count) {
    struct region *region = region_new((size_t)8 * MIB, false);
    struct request *requests[MAX_BATCH];
    for (size_t i = 0; i < count; i++)
        requests[i] = request_then(request_then(request_echo(region, length), "gelu"), "gelu");
    struct counts before = counts_now();
    worker_run(requests, count, count);
    struct counts used = counts_since(before);
    assert_true(used.launches == 3 && used.uploads == 1 && used.downloads == 1);
    assert_int_equal(used.upload_bytes, (size_t)length * count * sizeof(float));
    assert_int_equal(used.download_bytes, used.upload_bytes);
    for (size_t i = 0; i < count; i++)
        assert_echoed(requests[i]);
}

static void a_chain_makes_one_upload_and_one_download(void **state) {
    (void)state;
    worker_start("gpu", NULL);
    check_chains(SMALL, 1);
    check_chains(LARGE, 1);
    check_chains(SMALL, 20);
}

/* Its verdict comes back with the outputs. Until then the next step reads cleared memory. */
static void a_step_that_may_refuse_adds_no_copy(void **state) {
    (void)state;
    worker_start("gpu", NULL);
    struct region *region = region_new(MIB, false);
    gpud_tensor index = REGION_TENSOR(region, GPUD_I32, 1, 1);
    gpud_tensor table = REGION_TENSOR(region, GPUD_F32, 1, SMALL);
    *(int32_t *)index.data = 0;
    fill_with_fixed_points(table.data, SMALL, 1);
    struct request *request = request_then(
        request_new(region, &(struct op_case){"embedding_bag", {index, table}}), "gelu");
    struct counts before = counts_now();
    assert_passed(worker_run_one(request));
    struct counts used = counts_since(before);
    assert_true(used.uploads == 1 && used.downloads == 1 && used.memsets == 2);
    assert_memory_equal(request_last_value(request)->tensor.data, table.data,
                        SMALL * sizeof(float));
}

/* Each way through a batch, in an order that changes what the pool reuses. */
static void check_overlap(char *seed) {
    worker_start("gpu", seed);
    struct region *region = region_new((size_t)32 * MIB, false);
    enum { COUNT = 18 };
    struct request *requests[COUNT];
    for (size_t i = 0; i < COUNT; i++)
        requests[i] = i % 2 == 0   ? request_to_overlap(region)
                      : i % 6 == 1 ? request_echo(region, LARGE)
                                   : request_then(request_echo(region, SMALL), "gelu");
    assert_true(worker_run(requests, COUNT, 2) > 2);
    for (size_t i = 0; i < COUNT; i++)
        (i % 2 ? assert_echoed : assert_first_row)(requests[i]);
    assert_int_equal(simgpu_counter("spinning_waits"), 0);
    assert_int_equal(worker_stop(), 0);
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
    worker_start("gpu", "SIMGPU_FAULT=cuEventSynchronize=hang");
    struct region *region = region_new((size_t)8 * MIB, false);
    for (long batch = 1; batch < 3; batch++) {
        worker_send((struct request *[]){request_to_overlap(region)}, 1);
        WORKER_AWAIT(worker.progress_count == batch);
        assert_true(worker.wants_more);
    }
    kill(worker.pid, SIGKILL);
    worker_stop();
}

static void disconnecting_with_open_batches_leaks_nothing(void **state) {
    (void)state;
    worker_start("gpu", NULL);
    worker_send((struct request *[]){request_to_overlap(region_new((size_t)8 * MIB, false))}, 1);
    assert_int_equal(worker_stop(), 0);
    assert_int_equal(simgpu_counter("findings"), 0);
}

/* Start-up makes the first launch. Only the second batch's is a fault. */
static void a_fault_leaves_its_batch_unanswered(void **state) {
    (void)state;
    worker_start("gpu", "SIMGPU_FAULT=cuLaunchKernel@4=700");
    struct region *region = region_new((size_t)8 * MIB, false);
    assert_echoed(worker_run_one(request_echo(region, SMALL)));
    enum { COUNT = 2 };
    struct request *requests[COUNT] = {request_echo(region, LARGE), request_echo(region, SMALL)};
    worker_send(requests, COUNT);
    while (worker_receive()) {
    }
    assert_contains(worker.failure, "ILLEGAL_ADDRESS");
    for (size_t i = 0; i < COUNT; i++) {
        assert_int_equal(requests[i]->state, REQUEST_OPEN);
        assert_unwritten(requests[i]);
    }
    assert_int_not_equal(worker_stop(), 0);
}

/* Fails the Nth call of one kind, with a code that does not ruin the context. Each request must
 * then be right or untouched. Returns how many failed. */
static int run_with_failure(const char *call, int n) {
    char setting[64];
    snprintf(setting, sizeof setting, "SIMGPU_FAULT=%s@%d=1", call, n);
    worker_start("gpu", setting);
    struct region *region =
        worker.region_count ? worker.regions : region_new((size_t)4 * MIB, false);
    region->used = 0;
    enum { COUNT = 5 };
    struct request *requests[COUNT] = {request_echo(region, SMALL), request_echo(region, SMALL),
                                       request_echo(region, 7), request_echo(region, LARGE),
                                       request_to_overlap(region)};
    worker_run(requests, COUNT, COUNT);
    int failed = 0;
    for (size_t i = 0; i < COUNT; i++) {
        failed += requests[i]->outcome.status != GPUD_OK;
        if (requests[i]->outcome.status)
            assert_unwritten(requests[i]);
        else
            (i < 4 ? assert_echoed : assert_first_row)(requests[i]);
    }
    assert_int_equal(worker_stop(), 0);
    return failed;
}

static void a_call_that_fails_costs_at_most_its_own_request(void **state) {
    (void)state;
    /* The calls that start-up makes, with its known answer and its measurements. */
    enum { LAUNCHES = 1, COPIES = 10, FILLS = 5, ALLOCATIONS = 3, RECORDS = 17, TIMINGS = 6 };
    static const struct {
        const char *call;
        int n, failures;
    } cases[] = {{"cuLaunchKernel", LAUNCHES + 1, 0},  {"cuLaunchKernel", LAUNCHES + 2, 1},
                 {"cuLaunchKernel", LAUNCHES + 3, 1},  {"cuMemcpyHtoDAsync", COPIES + 1, 0},
                 {"cuMemcpyHtoDAsync", COPIES + 2, 1}, {"cuMemcpyDtoHAsync", COPIES + 1, 0},
                 {"cuMemcpyDtoHAsync", COPIES + 2, 1}, {"cuMemsetD8Async", FILLS + 1, 0},
                 {"cuMemAlloc", ALLOCATIONS + 1, 0},   {"cuStreamWaitEvent", 1, 0},
                 {"cuEventRecord", RECORDS + 1, 0},    {"cuEventRecord", RECORDS + 2, 1},
                 {"cuEventRecord", RECORDS + 6, 0},    {"cuEventRecord", RECORDS + 10, 1},
                 {"cuEventRecord", RECORDS + 11, 0},   {"cuEventElapsedTime", TIMINGS + 1, 0}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        if (run_with_failure(cases[i].call, cases[i].n) != cases[i].failures)
            fail_msg("the wrong number failed with %s@%d", cases[i].call, cases[i].n);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        WORKER_TEST(a_cheap_batch_is_answered_at_once),
        WORKER_TEST(what_would_make_a_batch_long_is_handed_back),
        WORKER_TEST(a_lane_takes_one_long_request_and_short_ones_pass),
        WORKER_TEST(a_cancelled_request_loses_its_unstarted_chunks),
        WORKER_TEST(a_gpu_hands_back_by_its_own_estimate),
        WORKER_TEST(queued_requests_share_their_launch_and_copies),
        WORKER_TEST(unlike_requests_share_their_copies),
        WORKER_TEST(a_chain_makes_one_upload_and_one_download),
        WORKER_TEST(a_step_that_may_refuse_adds_no_copy),
        WORKER_TEST(batches_overlap_in_any_order_of_the_streams),
        WORKER_TEST(a_batch_is_taken_while_the_gpu_is_busy),
        WORKER_TEST(disconnecting_with_open_batches_leaks_nothing),
        WORKER_TEST(a_fault_leaves_its_batch_unanswered),
        WORKER_TEST(a_call_that_fails_costs_at_most_its_own_request)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
