/* A client whose operators accept more than the daemon's: this process has wider_pack.c. */
#include "fake_daemon.h"

#define OLDER "the daemon's operators are older than this client's"

struct sum_case {
    const char *op;
    gpud_dtype table_dtype;
    uint32_t ends_rank;
    int64_t offset; /* Left out if 0. */
    int32_t end;
    const char *refusal;
};

static const struct sum_case common = {"range_sum", GPUD_I32, 1, 0, 2};
static const struct sum_case newer[] = {
    {"range_sum", GPUD_I64, 1, 0, 2, "table is int64"},
    {"range_sum", GPUD_I32, 2, 0, 2, "of rank 2"},
    {"range_sum", GPUD_I32, 1, 100, 2, "unknown attribute \"offset\""},
    {"newer_sum", GPUD_I32, 1, 0, 2, "the daemon has no operator \"newer_sum\""},
};

static gpud_status run_sum(struct sum_case call, gpud_place place, gpud_result *result) {
    int32_t narrow[] = {3, 4};
    int64_t wide[] = {3, 4}, total = 0;
    gpud_tensor inputs[] = {
        vector_of(call.table_dtype == GPUD_I32 ? (void *)narrow : wide, call.table_dtype, 2),
        {&call.end, GPUD_I32, call.ends_rank, {1, 1}}};
    gpud_tensor outputs[2] = {{0}, {&total, GPUD_I64, 0}};
    gpud_attr offset = {"offset", GPUD_ATTR_INT, 0, {.integer = call.offset}};
    *result = (gpud_result){sizeof *result};
    gpud_status status = gpud_run(fixture.client, call.op, inputs, 2, &offset, call.offset != 0,
                                  outputs, 2, ON(place), result);
    gpud_free(outputs[0].data);
    assert_true(status || total == 7 + call.offset);
    return status;
}

static void auto_runs_locally_only_what_the_daemon_lacks(void **state) {
    (void)state;
    daemon_start(WITH_GPU);
    gpud_result result;
    for (size_t i = 0; i < COUNT_OF(newer); i++) {
        assert_ok(run_sum(newer[i], GPUD_ON_AUTO, &result));
        assert_int_equal(result.device, GPUD_DEVICE_LOCAL_CPU);
        assert_int_equal(result.reason, GPUD_REASON_NO_KERNEL);
        assert_contains(result.why, newer[i].refusal);
        assert_ok(run_sum(common, GPUD_ON_AUTO, &result));
        assert_int_equal(result.device, GPUD_DEVICE_GPU);
    }
}

static void another_place_says_what_the_daemon_lacks(void **state) {
    (void)state;
    daemon_start(WITHOUT_GPU);
    gpud_result result;
    for (size_t i = 0; i < COUNT_OF(newer); i++) {
        assert_status(run_sum(newer[i], GPUD_ON_DAEMON, &result), GPUD_UNAVAILABLE);
        assert_contains(gpud_error(), newer[i].refusal);
    }
    struct sum_case bad_data = common;
    bad_data.end = 3;
    assert_status(run_sum(bad_data, GPUD_ON_DAEMON, &result), GPUD_INVALID);
    assert_string_equal(gpud_error(), "range_sum: ends[0] is 3; it must be from 0 to 2");
}

/* Has a daemon without capabilities refuse a chain of two steps, and accept the first by itself.
 * Returns the id of the question about the second. */
static uint64_t refuse_a_chain(gpud_place place, gpud_request **request) {
    static float in[] = {8};
    gpud_value values[3];
    assert_ok(gpud_request_new(fixture.client, ON(place), request));
    assert_ok(gpud_request_input(*request, &(gpud_tensor){in, GPUD_F32, 1, {1}}, &values[0]));
    assert_ok(gpud_request_step(*request, "gelu", values, 1, NULL, 0, &values[1], 1));
    assert_ok(gpud_request_step(*request, "gelu_grad", values, 2, NULL, 0, &values[2], 1));
    assert_ok(gpud_request_output(*request, values[2], NULL));
    assert_ok(gpud_submit(request, 1, NULL));
    fake_answer(fake_take_run(), fake_outcome(GPUD_INVALID, "the refusal of the Run"));

    envelope *first = fake_expect(GPUD__ENVELOPE__BODY_INFER);
    assert_string_equal(first->infer->step->op, "gelu");
    fake_send(&ENVELOPE(first->id, LAYOUTS, layouts, &(Gpud__Layouts)GPUD__LAYOUTS__INIT));
    envelope_free(first);
    envelope *second = fake_expect(GPUD__ENVELOPE__BODY_INFER);
    assert_string_equal(second->infer->step->op, "gelu_grad");
    uint64_t id = second->id;
    envelope_free(second);
    return id;
}

static gpud_result finish(gpud_request *request, gpud_status status) {
    gpud_result result = {sizeof result};
    assert_status(gpud_wait(request, FAKE_TIMEOUT_MS / 1e3, &result), status);
    gpud_request_free(request);
    return result;
}

static void a_daemon_without_capabilities_is_asked_about_each_step(void **state) {
    (void)state;
    fake.capabilities = 0;
    fake_connect();
    gpud_request *request;
    Gpud__Outcome refusal = fake_outcome(GPUD_INVALID, "the refusal of the step");
    fake_send(&ENVELOPE(refuse_a_chain(GPUD_ON_AUTO, &request), OUTCOME, outcome, &refusal));
    gpud_result result = finish(request, GPUD_OK);
    assert_true(result.device == GPUD_DEVICE_LOCAL_CPU && result.reason == GPUD_REASON_NO_KERNEL);
    assert_contains(result.why, OLDER);
    assert_contains(result.why, "the refusal of the step");

    fake_send(&ENVELOPE(refuse_a_chain(GPUD_ON_GPU, &request), OUTCOME, outcome, &refusal));
    assert_int_equal(finish(request, GPUD_UNAVAILABLE).device, GPUD_DEVICE_NONE);
    assert_contains(gpud_error(), OLDER);

    Gpud__Layouts accepted = GPUD__LAYOUTS__INIT;
    fake_send(&ENVELOPE(refuse_a_chain(GPUD_ON_AUTO, &request), LAYOUTS, layouts, &accepted));
    finish(request, GPUD_INVALID);
    assert_string_equal(gpud_error(), "the refusal of the Run");
}

static void asking_about_steps_survives_a_restart_and_can_be_cancelled(void **state) {
    (void)state;
    fake.capabilities = 0;
    fake_connect();
    gpud_request *request;
    refuse_a_chain(GPUD_ON_DAEMON, &request);
    fake_welcome();
    fake_complete(fake_take_run());
    finish(request, GPUD_OK);

    refuse_a_chain(GPUD_ON_DAEMON, &request);
    gpud_cancel(request);
    finish(request, GPUD_CANCELLED);
}

/* The library loads its packs once, and the fixture clears the variable. */
static int load_the_pack(void **state) {
    (void)state;
    const gpud_schema *schema;
    setenv("GPUD_PACK_PATH", WIDER_PACKS, 1);
    return gpud_describe(NULL, GPUD_ON_LOCAL, "newer_sum", &schema);
}

int main(void) {
    make_trips_free();
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(auto_runs_locally_only_what_the_daemon_lacks),
        FIXTURE_TEST(another_place_says_what_the_daemon_lacks),
        FAKE_TEST(a_daemon_without_capabilities_is_asked_about_each_step),
        FAKE_TEST(asking_about_steps_survives_a_restart_and_can_be_cancelled),
    };
    return cmocka_run_group_tests(tests, load_the_pack, NULL);
}
