/* What a request costs on a GPU besides its kernels: driver calls, waits, uploads and pinning; and
 * how a large one is split so that its copies and kernels overlap. */
#include <signal.h>
#include <stdio.h>

#include "kernels/common/element.h"
#include "support/worker_fixture.h"

#define KNOWN_ANSWER_KERNEL "gelu_tanh_f32" /* Start-up needs its result. */

enum { SMALL = 256, SPLIT = 2 * MIB + 77 /* Floats: 16 MiB to copy, and an uneven end. */ };

static void a_tiny_request_makes_few_driver_calls(void **state) {
    (void)state;
    worker_start("gpu", NULL);
    struct region *region = region_new(MIB, false);
    gpud_tensor index = REGION_TENSOR(region, GPUD_I32, 1, 1);
    gpud_tensor table = REGION_TENSOR(region, GPUD_F32, 1, 4);
    *(int32_t *)index.data = 0;
    struct request *requests[] = {
        request_echo(region, SMALL),
        request_new(region, &(struct op_case){"embedding_bag", {index, table}})};
    for (size_t i = 0; i < COUNT_OF(requests); i++) { /* NOLINT(bugprone-sizeof-expression) */
        worker_run_one(requests[i]); /* The first finds the kernel, and fills the pool. */
        struct counts before = counts_now();
        assert_passed(worker_run_one(requests[i]));
        struct counts used = counts_since(before);
        assert_in_range(used.calls - used.polls, 4, 6);
        assert_true(used.polls > 0 && used.waits == 1 && requests[i]->compute_ns > 0);
    }
}

static gpud_tensor draw(struct region *region, gpud_tensor layout, double least, double bound) {
    gpud_tensor tensor = region_tensor(region, layout), parts = tensor_real_parts(&tensor);
    tensor_randomize(&parts, least, bound);
    return tensor;
}

/* Returns what the request used. */
static struct counts check_uploads(struct request *request, size_t needed_bytes) {
    struct counts before = counts_now();
    assert_passed(worker_run_one(request));
    struct counts used = counts_since(before);
    assert_in_range(used.upload_bytes, needed_bytes, needed_bytes * 11 / 10);
    return used;
}

static void points_are_uploaded_only_to_build_their_plan(void **state) {
    (void)state;
    enum { POINTS = 6000 };
    const size_t point_bytes = sizeof(float[POINTS][2]), value_bytes = sizeof(float[POINTS][2]);
    const gpud_attr shape = ATTR_INTS("grid_shape", 2, ((const int64_t[]){16, 16}));
    const gpud_attr type_1 = ATTR_CHOICE("transform_type", "type_1");
    worker_start("gpu", NULL);
    struct region *region = region_new((size_t)4 * MIB, false);
    gpud_tensor values = draw(region, (gpud_tensor){NULL, GPUD_C64, 1, {POINTS}}, -1, 1);
    gpud_tensor points = draw(region, (gpud_tensor){NULL, GPUD_F32, 2, {POINTS, 2}}, -3, 3);
    gpud_tensor grid = draw(region, (gpud_tensor){NULL, GPUD_C64, 2, {16, 16}}, -1, 1);
    struct request *request =
        request_new(region, &(struct op_case){"nufft", {values, points}, {shape, type_1}});
    check_uploads(request, value_bytes + point_bytes);
    assert_int_equal(check_uploads(request, value_bytes).waits, 1);

    /* New points add two reads, for the index's size and for the verdict, with one wait each. */
    tensor_randomize(&points, -3, 3);
    assert_int_equal(check_uploads(request, value_bytes + point_bytes).waits, 3);

    /* The gradient's two transforms have one upload of the points between them. */
    tensor_randomize(&points, -3, 3);
    request = request_new(region, &(struct op_case){"nufft_grad", {grid, points, values}});
    check_uploads(request, gpud_tensor_bytes(&grid) + value_bytes + point_bytes);
    check_uploads(request, gpud_tensor_bytes(&grid) + value_bytes);
}

/* The kernels are left out, so the size costs only its copies. */
static void one_huge_request_pins_nothing(void **state) {
    (void)state;
    worker_start("gpu", "SIMGPU_RUN_ONLY=" KNOWN_ANSWER_KERNEL);
    const int64_t bytes = (int64_t)128 * MIB;
    struct region *region = region_new((size_t)(2 * bytes) + KIB, false);
    gpud_tensor x = REGION_TENSOR(region, GPUD_F64, bytes / 8);
    struct counts before = counts_now();
    assert_passed(worker_run_one(request_new(region, &(struct op_case){"gelu", {x}})));
    struct counts used = counts_since(before);
    assert_true(used.pins == 0 && used.pageable_copies == 0);
    assert_true(used.upload_bytes == bytes && used.download_bytes == bytes);
    assert_true(WORKER_USAGE->pinned_bytes == 0 && WORKER_USAGE->memory_bytes < (uint64_t)bytes);
}

/* Through the ring at first, and then from the pinned region. */
static void a_large_request_overlaps_its_copies_and_kernels(void **state) {
    (void)state;
    struct region *region = region_new((size_t)17 * MIB, false);
    struct request *request = request_echo(region, SPLIT);
    for (int seed = 1; seed <= 2; seed++) {
        char setting[32];
        snprintf(setting, sizeof setting, "SIMGPU_SEED=%d", seed);
        worker_start("gpu", setting);
        for (int run = 0; run < (seed == 1 ? 1 : 6); run++) {
            struct counts before = counts_now();
            assert_echoed(worker_run_one(request));
            struct counts used = counts_since(before);
            assert_true(used.launches >= 4 && used.overlapping_copies > 0);
            assert_int_equal(used.upload_bytes, SPLIT * sizeof(float));
            assert_int_equal(used.download_bytes, SPLIT * sizeof(float));
        }
        assert_int_equal(WORKER_USAGE->pinned_bytes, seed == 1 ? 0 : 17 * MIB);
        assert_int_equal(worker_stop(), 0);
    }
}

static void a_chunk_that_fails_has_its_request_rerun_whole(void **state) {
    (void)state;
    worker_start("gpu", "SIMGPU_FAULT=cuLaunchKernel@3=1");
    assert_echoed(worker_run_one(request_echo(region_new((size_t)17 * MIB, false), SPLIT)));
}

/* The message counts from the start of the request, and not from that of its chunk. */
static void a_late_chunks_refusal_names_its_place_in_the_request(void **state) {
    (void)state;
    enum { BAGS = 1100, WIDTH = 4096 };
    worker_start("gpu", NULL);
    struct region *region = region_new((size_t)40 * MIB, false), *constant = region_new(MIB, true);
    gpud_tensor table = draw(constant, (gpud_tensor){NULL, GPUD_F32, 2, {2, WIDTH}}, -1, 1);
    gpud_tensor indices = draw(region, (gpud_tensor){NULL, GPUD_I32, 2, {BAGS, 1}}, 0, 2);
    element_set(&indices, BAGS - 1, 2);
    struct request *request =
        worker_run_one(request_new(region, &(struct op_case){"embedding_bag", {indices, table}}));
    assert_true(worker.launches > 2);
    assert_int_equal(request->outcome.status, GPUD_INVALID);
    assert_contains(request->outcome.message, "indices[1099, 0] is 2");
}

static void a_short_request_passes_the_chunks_of_a_long_one(void **state) {
    (void)state;
    worker_start("gpu", "SIMGPU_RUN_ONLY=" KNOWN_ANSWER_KERNEL);
    struct region *region = region_new((size_t)130 * MIB, false);
    gpud_tensor x = REGION_TENSOR(region, GPUD_F64, (int64_t)8 * MIB);
    struct request *slow = request_new(region, &(struct op_case){"gelu", {x}});
    struct request *quick = request_echo(region, SMALL);
    /* Both are there before the worker starts, as they would be had it asked for the second. */
    kill(worker.pid, SIGSTOP);
    worker_send(&slow, 1);
    worker_send(&quick, 1);
    kill(worker.pid, SIGCONT);
    WORKER_AWAIT(quick->state == REQUEST_ANSWERED);
    assert_echoed(quick);
    assert_int_equal(slow->state, REQUEST_OPEN);
    WORKER_AWAIT(slow->state == REQUEST_ANSWERED);
    assert_passed(slow);
}

static void the_link_is_measured_at_start_up(void **state) {
    (void)state;
    worker_start("gpu", "SIMGPU_LINK_RATE=6000000000");
    assert_in_range(worker.link_rate, 5900000000, 6100000000);
    assert_true(worker.latency_ns > 0);
    assert_int_equal(worker_stop(), 0);

    /* A GPU that cannot be measured still serves. */
    worker_start("gpu", "SIMGPU_FAULT=cuEventElapsedTime=801");
    assert_true(worker.link_rate == 0 && worker.latency_ns == 0);
    assert_echoed(worker_run_one(request_echo(region_new(MIB, false), SMALL)));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        WORKER_TEST(a_tiny_request_makes_few_driver_calls),
        WORKER_TEST(points_are_uploaded_only_to_build_their_plan),
        WORKER_TEST(one_huge_request_pins_nothing),
        WORKER_TEST(a_large_request_overlaps_its_copies_and_kernels),
        WORKER_TEST(a_chunk_that_fails_has_its_request_rerun_whole),
        WORKER_TEST(a_late_chunks_refusal_names_its_place_in_the_request),
        WORKER_TEST(a_short_request_passes_the_chunks_of_a_long_one),
        WORKER_TEST(the_link_is_measured_at_start_up)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
