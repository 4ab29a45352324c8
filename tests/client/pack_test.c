/* This process lacks the test pack, and reaches its operators in the daemon. */
#include <signal.h>
#include <sys/wait.h>

#include "kernels/fatbins.h"
#include "support/daemon.h"

static int32_t table[] = {1, 2, 3, 4};

static gpud_status range_sum(const gpud_tensor *table_tensor, int32_t last_end, gpud_place place,
                             int64_t *total, gpud_result *result) {
    int32_t ends[] = {0, 2, last_end, last_end};
    int64_t sums[4];
    gpud_tensor inputs[] = {*table_tensor, vector_of(ends, GPUD_I32, 4)};
    gpud_tensor outputs[] = {vector_of(sums, GPUD_I64, 4), {total, GPUD_I64, 0}};
    gpud_attr scale = {"scale", GPUD_ATTR_INT, 0, {.integer = 10}};
    gpud_status status =
        gpud_run(fixture.client, "range_sum", inputs, 2, &scale, 1, outputs, 2, ON(place), result);
    if (!status)
        assert_true(sums[0] == 0 && sums[1] == 30 && sums[1] + 2 * sums[2] == *total);
    return status;
}

static void check_operator(gpud_place place, gpud_device device) {
    gpud_tensor plain = vector_of(table, GPUD_I32, 4);
    gpud_result result = {sizeof result};
    int64_t total;
    assert_status(range_sum(&plain, 5, place, &total, &result), GPUD_INVALID);
    assert_string_equal(gpud_error(), "range_sum: ends[2] is 5; it must be from 0 to 4");
    assert_int_equal(result.device, device);
    assert_ok(range_sum(&plain, 4, place, &total, &result));
    bool is_broken = place == GPUD_ON_AUTO && device != GPUD_DEVICE_GPU;
    assert_int_equal(result.flags, is_broken ? GPUD_RESULT_BROKEN_PROMISE : 0);
    assert_int_equal(total, 230);
    assert_int_equal(result.device, device);

    /* The same address with other bytes must not find the old plan. */
    table[3] = 14;
    gpud_status status = range_sum(&plain, 4, place, &total, NULL);
    table[3] = 4;
    assert_ok(status);
    assert_int_equal(total, 430);
}

static void runs_and_refuses_on_the_daemons_cpu(void **state) {
    (void)state;
    daemon_start(WITHOUT_GPU);
    check_operator(GPUD_ON_DAEMON, GPUD_DEVICE_DAEMON_CPU);
    check_operator(GPUD_ON_AUTO, GPUD_DEVICE_DAEMON_CPU);
    int64_t total;
    assert_status(
        range_sum(&(gpud_tensor){table, GPUD_I32, 1, {4}}, 4, GPUD_ON_LOCAL, &total, NULL),
        GPUD_INVALID);
    assert_contains(gpud_error(), "unknown operator \"range_sum\"");
}

static void runs_and_refuses_on_the_gpu(void **state) {
    (void)state;
    daemon_start(WITH_GPU);
    check_operator(GPUD_ON_GPU, GPUD_DEVICE_GPU);
    check_operator(GPUD_ON_AUTO, GPUD_DEVICE_GPU);
#ifdef HAVE_SIMGPU
    size_t builtin_modules = 0;
    while (builtin_fatbins[builtin_modules])
        builtin_modules++;
    assert_int_equal(simgpu_counter("module_loads"), builtin_modules + 1);
#endif
}

static void a_constant_and_its_plan_stay_on_the_gpu(void **state) {
    (void)state;
    daemon_start(WITH_GPU);
    gpud_tensor plain = vector_of(table, GPUD_I32, 4), constant;
    assert_ok(gpud_constant(&plain, &constant));
    int64_t total;
    long launches = simgpu_counter("launches");
    assert_ok(range_sum(&constant, 4, GPUD_ON_GPU, &total, NULL));
    assert_int_equal(simgpu_counter("launches") - launches, 3);

    long uploaded = simgpu_counter("upload_bytes");
    assert_ok(range_sum(&constant, 3, GPUD_ON_GPU, &total, NULL));
    assert_int_equal(total, 150);
    assert_int_equal(simgpu_counter("launches") - launches, 5);
    assert_int_equal(simgpu_counter("upload_bytes") - uploaded, 4 * sizeof(int32_t));

    assert_ok(range_sum(&plain, 3, GPUD_ON_GPU, &total, NULL)); /* Matched by content. */
    assert_int_equal(simgpu_counter("launches") - launches, 7);
    assert_int_equal(daemon_figure("\"gpu\"", "plan_hits"), 2);
    assert_int_equal(daemon_figure("\"gpu\"", "plan_misses"), 1);

    kill((pid_t)daemon_figure("\"gpu\"", "pid"), SIGKILL);
    assert_ok(range_sum(&constant, 4, GPUD_ON_GPU, &total, NULL));
    assert_int_equal(total, 230);
    gpud_free(constant.data);
}

static void is_listed_and_described(void **state) {
    (void)state;
    daemon_start(WITHOUT_GPU);
    for (gpud_place place = GPUD_ON_AUTO; place <= GPUD_ON_DAEMON; place++) {
        char **names;
        int found = 0;
        assert_ok(gpud_list_ops(fixture.client, place, &names));
        for (char **name = names; *name; name++) {
            found += !strcmp(*name, "range_sum") + !strcmp(*name, "gelu");
            assert_true(name == names || strcmp(name[-1], *name) < 0);
        }
        assert_int_equal(found, place == GPUD_ON_LOCAL ? 1 : 2);
        gpud_free(names);
    }
    const gpud_schema *schema;
    assert_ok(gpud_describe(fixture.client, GPUD_ON_AUTO, "range_sum", &schema));
    assert_true(schema->version == 3 && schema->input_count == 2 && schema->output_count == 2);
    assert_true(schema->inputs[1].dtypes[0] == GPUD_I32 && schema->inputs[1].dtypes[1] == 0);
    assert_string_equal(schema->outputs[1], "total");
    assert_int_equal(schema->attrs[0].default_int, 1);
    assert_status(gpud_describe(fixture.client, GPUD_ON_AUTO, "rangesum", &schema), GPUD_INVALID);
    assert_contains(gpud_error(), "did you mean \"range_sum\"");
}

static void a_request_describes_within_its_place_and_timeout(void **state) {
    (void)state;
    daemon_start(WITHOUT_GPU);
    gpud_request *local, *hurried, *patient;
    gpud_options options = {sizeof options, .timeout = 0.05, .place = GPUD_ON_DAEMON};
    assert_ok(gpud_request_new(fixture.client, ON(GPUD_ON_LOCAL), &local));
    assert_ok(gpud_request_new(fixture.client, &options, &hurried));
    assert_ok(gpud_request_new(fixture.client, ON(GPUD_ON_DAEMON), &patient));
    const gpud_schema *schema;
    assert_status(gpud_request_describe(local, "range_sum", &schema), GPUD_INVALID);

    kill(fixture.daemon, SIGSTOP);
    assert_int_equal(waitpid(fixture.daemon, NULL, WUNTRACED), fixture.daemon);
    assert_status(gpud_request_describe(hurried, "range_sum", &schema), GPUD_DEADLINE);
    assert_null(schema);
    kill(fixture.daemon, SIGCONT);

    assert_ok(gpud_request_describe(patient, "range_sum", &schema));
    gpud_request_free(local);
    gpud_request_free(hurried);
    gpud_request_free(patient);
    assert_string_equal(schema->outputs[1], "total"); /* It lasts as long as the client. */
}

static void the_daemon_checks_attributes_before_the_run(void **state) {
    (void)state;
    daemon_start(WITHOUT_GPU);
    gpud_tensor inputs[] = {vector_of(table, GPUD_I32, 4), vector_of(table, GPUD_I32, 4)};
    gpud_tensor outputs[2] = {0};
    gpud_attr scale = {"scale", GPUD_ATTR_INT, 0, {.integer = 1001}};
    assert_status(
        gpud_run(fixture.client, "range_sum", inputs, 2, &scale, 1, outputs, 2, NULL, NULL),
        GPUD_INVALID);
    assert_string_equal(gpud_error(), "range_sum: scale is 1001; it must be from -1000 to 1000");
}

static void an_operator_without_gpu_code_says_so(void **state) {
    (void)state;
    daemon_start(WITH_GPU);
    gate_open();
    float in = 5, out = 0;
    gpud_tensor x = {&in, GPUD_F32, 0}, y = {&out, GPUD_F32, 0};
    gpud_result result = {sizeof result};
    assert_ok(gpud_run(fixture.client, "gate", &x, 1, NULL, 0, &y, 1, ON(GPUD_ON_DAEMON), &result));
    assert_true(out == 5 && result.device == GPUD_DEVICE_DAEMON_CPU);
    assert_int_equal(result.reason, GPUD_REASON_NO_KERNEL);
    assert_status(gpud_run(fixture.client, "gate", &x, 1, NULL, 0, &y, 1, ON(GPUD_ON_GPU), NULL),
                  GPUD_UNAVAILABLE);
    assert_string_equal(gpud_error(), "gate has no GPU code");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(runs_and_refuses_on_the_daemons_cpu),
        FIXTURE_TEST(runs_and_refuses_on_the_gpu),
        FIXTURE_TEST(a_constant_and_its_plan_stay_on_the_gpu),
        FIXTURE_TEST(is_listed_and_described),
        FIXTURE_TEST(a_request_describes_within_its_place_and_timeout),
        FIXTURE_TEST(the_daemon_checks_attributes_before_the_run),
        FIXTURE_TEST(an_operator_without_gpu_code_says_so),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
