/* Where `auto` runs things, and what it says. Here the process has the test pack too. */
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "fake_daemon.h"
#include "kernels/runtime/program.h"

/* range_sum claims a millisecond for each of its `ends`. */
static gpud_status run_sums(int64_t ends, gpud_place place, gpud_result *result) {
    static int32_t ones[2000] = {1};
    int64_t total = -1;
    gpud_tensor inputs[] = {vector_of(ones, GPUD_I32, 1), vector_of(ones, GPUD_I32, ends)};
    gpud_tensor outputs[2] = {{0}, {&total, GPUD_I64, 0}};
    *result = (gpud_result){sizeof *result};
    gpud_status status =
        gpud_run(fixture.client, "range_sum", inputs, 2, NULL, 0, outputs, 2, ON(place), result);
    gpud_free(outputs[0].data);
    assert_true(status || total == (ends > 0));
    return status;
}

enum { CHEAP = 0, COSTLY = 2000 };

static gpud_result check_auto(int64_t ends, gpud_device device, gpud_reason reason,
                              uint32_t flags) {
    gpud_result result;
    assert_ok(run_sums(ends, GPUD_ON_AUTO, &result));
    assert_string_equal(gpud_reason_name(result.reason), gpud_reason_name(reason));
    assert_int_equal(result.device, device);
    assert_int_equal(result.flags, flags);
    assert_int_equal(result.why[0] != '\0', device != GPUD_DEVICE_GPU);
    return result;
}

static void only_work_that_is_worth_the_trip_goes_to_the_gpu(void **state) {
    (void)state;
    daemon_start(WITH_GPU);
    check_auto(CHEAP, GPUD_DEVICE_LOCAL_CPU, GPUD_REASON_SMALL, 0);
    assert_string_equal(check_auto(COSTLY, GPUD_DEVICE_GPU, GPUD_REASON_NONE, 0).device_name,
                        "gpu 0 (simulated)");
}

static void assert_nufft_goes_to_the_gpu(uint32_t dimensions) {
    enum { POINTS = 1 << 20, MODES_LOG2 = 18 };
    int64_t side = 1 << MODES_LOG2 / dimensions;
    void *grid = calloc(1 << MODES_LOG2, 8), *points = calloc(POINTS, dimensions * sizeof(float));
    gpud_tensor tensors[] = {{grid, GPUD_C64, dimensions, {side, side, side}},
                             {points, GPUD_F32, 2, {POINTS, dimensions}}};
    gpud_request *request;
    gpud_value inputs[2], output;
    assert_ok(gpud_request_new(fixture.client, ON(GPUD_ON_AUTO), &request));
    for (size_t i = 0; i < 2; i++)
        assert_ok(gpud_request_input(request, &tensors[i], &inputs[i]));
    assert_ok(gpud_request_step(request, "nufft", inputs, 2, NULL, 0, &output, 1));
    assert_ok(gpud_request_output(request, output, NULL));
    assert_ok(gpud_submit(&request, 1, NULL));
    envelope *run = fake_expect(GPUD__ENVELOPE__BODY_RUN);
    assert_int_equal(run->run->place, GPUD_ON_GPU);
    envelope_free(run);
    gpud_request_free(request);
    envelope_free(fake_expect(GPUD__ENVELOPE__BODY_CANCEL));
    free(grid);
    free(points);
}

static void a_large_nufft_goes_to_the_gpu(void **state) {
    (void)state;
    fake_connect();
    for (uint32_t dimensions = 1; dimensions <= 3; dimensions++)
        assert_nufft_goes_to_the_gpu(dimensions);
}

/* Its best case: constants in, so that only the output moves, at the 4 GiB/s that is assumed
 * without measurements. Work and trip both grow in proportion, so the figures at one size speak for
 * all. A slower CPU than the one that costs were fitted on may well send it. */
static void a_gelu_of_any_size_costs_less_than_its_default_trip(void **state) {
    (void)state;
    static const gpud_dtype dtypes[] = {GPUD_F16, GPUD_F32, GPUD_F64};
    for (size_t i = 0; i < 2 * COUNT_OF(dtypes); i++) {
        gpud_tensor input = vector_of(NULL, dtypes[i / 2], 1 << 20);
        struct program program;
        struct error error;
        uint32_t inputs[2] = {0};
        struct step_arguments arguments = {inputs, 1 + i % 2, .output_count = 1};
        program_init(&program);
        assert_false(program_add_input(&program, &input, inputs, &error) ||
                     program_add_step(&program, registry_find(i % 2 ? "gelu_grad" : "gelu"),
                                      &arguments, &error));
        assert_true(1e-9 * program_cost(&program) < (double)gpud_tensor_bytes(&input) / 0x1p32);
        program_release(&program);
    }
}

static void a_missing_gpu_is_named(void **state) {
    (void)state;
    daemon_start(WITHOUT_GPU);
    gpud_result result =
        check_auto(COSTLY, GPUD_DEVICE_LOCAL_CPU, GPUD_REASON_NO_GPU, GPUD_RESULT_BROKEN_PROMISE);
    assert_contains(result.why, "the daemon has no GPU: ");
    assert_ok(run_sums(COSTLY, GPUD_ON_DAEMON, &result));
    assert_true(result.device == GPUD_DEVICE_DAEMON_CPU && result.reason == GPUD_REASON_NO_GPU);
    assert_status(run_sums(COSTLY, GPUD_ON_GPU, &result), GPUD_UNAVAILABLE);
    assert_true(result.device == GPUD_DEVICE_NONE && result.reason == GPUD_REASON_NO_GPU);
}

static void a_missing_daemon_is_named_and_a_late_one_is_found(void **state) {
    (void)state;
    gpud_result result =
        check_auto(CHEAP, GPUD_DEVICE_LOCAL_CPU, GPUD_REASON_NO_DAEMON, GPUD_RESULT_BROKEN_PROMISE);
    assert_contains(result.why, fixture.socket);
    assert_status(run_sums(CHEAP, GPUD_ON_DAEMON, &result), GPUD_UNAVAILABLE);
    assert_contains(gpud_error(), "there is no such socket");

    daemon_spawn(WITHOUT_GPU);
    WAIT_UNTIL(!run_sums(CHEAP, GPUD_ON_AUTO, &result) && result.reason == GPUD_REASON_NO_GPU);
}

static void auto_runs_here_when_the_gpu_fails(void **state) {
    (void)state;
    unsetenv("SIMGPU_FAULT_ONCE");
    setenv("SIMGPU_FAULT", "cuMemAlloc@4+=2", 1); /* Start-up takes three. */
    daemon_start(WITH_GPU);
    assert_contains(check_auto(COSTLY, GPUD_DEVICE_LOCAL_CPU, GPUD_REASON_LIMIT, 0).why, "memory");
    gpud_result result;
    assert_ok(run_sums(COSTLY, GPUD_ON_DAEMON, &result));
    assert_true(result.device == GPUD_DEVICE_DAEMON_CPU && result.reason == GPUD_REASON_LIMIT);
    assert_status(run_sums(COSTLY, GPUD_ON_GPU, &result), GPUD_NO_MEMORY);
}

static void auto_runs_here_once_the_daemon_has_gone(void **state) {
    (void)state;
    daemon_start(WITH_GPU);
    check_auto(COSTLY, GPUD_DEVICE_GPU, GPUD_REASON_NONE, 0);
    daemon_stop(SIGKILL);
    check_auto(COSTLY, GPUD_DEVICE_LOCAL_CPU, GPUD_REASON_NO_DAEMON, GPUD_RESULT_BROKEN_PROMISE);
}

static void a_restarted_daemon_breaks_no_promise(void **state) {
    (void)state;
    daemon_start(WITH_GPU);
    check_auto(CHEAP, GPUD_DEVICE_LOCAL_CPU, GPUD_REASON_SMALL, 0);
    gpud_client *idle = fixture.client;
    assert_ok(gpud_client_open(fixture.socket, &fixture.client));
    daemon_stop(SIGTERM);
    daemon_start(WITH_GPU);
    gpud_client_close(fixture.client);
    fixture.client = idle;
    sleep(1); /* Until it is time for the client to look again. */
    check_auto(CHEAP, GPUD_DEVICE_LOCAL_CPU, GPUD_REASON_SMALL, 0);
}

static void an_unknown_name_may_be_the_absent_daemons(void **state) {
    (void)state;
    const gpud_schema *schema;
    assert_status(gpud_describe(fixture.client, GPUD_ON_DAEMON, "gelu2", &schema),
                  GPUD_UNAVAILABLE);
    assert_contains(gpud_error(), "did you mean \"gelu\"");
    assert_status(gpud_describe(fixture.client, GPUD_ON_AUTO, "median", &schema), GPUD_UNAVAILABLE);
    assert_status(gpud_describe(fixture.client, GPUD_ON_AUTO, "gelu2", &schema), GPUD_INVALID);

    char **names;
    assert_ok(gpud_list_ops(fixture.client, GPUD_ON_AUTO, &names));
    gpud_free(names);
    assert_contains(gpud_error(), "gelu2"); /* A success leaves it alone. */
}

/* The library loads its packs once, so that must not be left to a test that may be skipped. */
static int load_the_pack(void **state) {
    (void)state;
    const gpud_schema *schema;
    setenv("GPUD_PACK_PATH", TEST_PACKS, 1);
    return gpud_describe(NULL, GPUD_ON_LOCAL, "range_sum", &schema);
}

int main(void) {
    setenv("GPUD_WAIT", "0.2", 1);
    use_one_thread();
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(only_work_that_is_worth_the_trip_goes_to_the_gpu),
        FAKE_TEST(a_large_nufft_goes_to_the_gpu),
        cmocka_unit_test(a_gelu_of_any_size_costs_less_than_its_default_trip),
        FIXTURE_TEST(a_missing_gpu_is_named),
        FIXTURE_TEST(a_missing_daemon_is_named_and_a_late_one_is_found),
        FIXTURE_TEST(auto_runs_here_when_the_gpu_fails),
        FIXTURE_TEST(auto_runs_here_once_the_daemon_has_gone),
        FIXTURE_TEST(a_restarted_daemon_breaks_no_promise),
        FIXTURE_TEST(an_unknown_name_may_be_the_absent_daemons),
    };
    return cmocka_run_group_tests(tests, load_the_pack, NULL);
}
