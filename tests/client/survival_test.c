/* Daemons that close the connection, lose a worker, stop answering or refuse the caller. */
#include <sys/stat.h>

#include "fake_daemon.h"

enum { SMALL = 64, PAGES = 64 << 10, NOBODY = 65534 };

static Gpud__Outcome abandoned(void) {
    Gpud__Outcome outcome = fake_outcome(GPUD_FAILED, "the worker hung");
    outcome.abandoned = true;
    return outcome;
}

/* The first attempt's worker scribbles just before the second is answered, and again after. */
static void check_replay(bool is_buffer, bool disconnects) {
    struct sample sample = sample_submit(ON(GPUD_ON_DAEMON), PAGES, is_buffer);
    struct fake_run first = fake_take_run();
    if (disconnects) {
        envelope_free(first.message);
        fake_welcome();
    } else {
        fake_answer(first, abandoned());
    }
    struct fake_run second = fake_take_run();
    memcpy(second.output, second.input, second.bytes);
    memset(first.output, 0xff, first.bytes);
    second.bytes = 0;
    fake_complete(second);
    assert_ok(gpud_wait(sample.request, -1, NULL));
    memset(first.output, 0xfe, first.bytes);
    sample_end(sample, GPUD_OK);
}

static void a_replay_writes_to_fresh_memory(void **state) {
    (void)state;
    fake_connect();
    for (int i = 0; i < 4; i++)
        check_replay(i % 2, i / 2);
}

static void a_request_that_is_always_abandoned_ends(void **state) {
    (void)state;
    fake_connect();
    struct sample sample = sample_submit(ON(GPUD_ON_GPU), SMALL, false);
    for (int i = 0; i < 3; i++)
        fake_answer(fake_take_run(), abandoned());
    sample_end(sample, GPUD_FAILED);
    assert_contains(gpud_error(), "the worker hung (3 times");

    sample = sample_submit(ON(GPUD_ON_AUTO), SMALL, false);
    for (int i = 0; i < 3; i++)
        fake_answer(fake_take_run(), abandoned());
    assert_int_equal(sample_end(sample, GPUD_OK).reason, GPUD_REASON_GPU_FAILED);
}

static void waiting_requests_survive_a_restart_with_other_limits(void **state) {
    (void)state;
    fake.limits.queued = 2;
    fake_connect();
    struct sample samples[5];
    for (size_t i = 0; i < COUNT_OF(samples); i++)
        samples[i] = sample_submit(ON(GPUD_ON_DAEMON), SMALL, false);
    envelope_free(fake_take_run().message);
    fake.limits.queued = 1;
    fake_welcome();
    for (size_t i = 0; i < COUNT_OF(samples); i++)
        fake_complete(fake_take_run());
    for (size_t i = 0; i < COUNT_OF(samples); i++)
        sample_end(samples[i], GPUD_OK);
}

/* Seven pings take longer than a silent daemon is given. */
static void a_long_request_on_a_live_daemon_is_not_given_up(void **state) {
    (void)state;
    fake_connect();
    struct sample sample = sample_submit(ON(GPUD_ON_DAEMON), SMALL, false);
    struct fake_run run = fake_take_run();
    for (int i = 0; i < 7; i++) {
        envelope *ping = fake_expect(GPUD__ENVELOPE__BODY_PING);
        fake_send(&ENVELOPE(ping->id, GPU, gpu, &fake.gpu));
        envelope_free(ping);
    }
    fake_complete(run);
    sample_end(sample, GPUD_OK);
}

static int count_and_interrupt(void *count) {
    ++*(int *)count;
    return 1;
}

static gpud_status run_blocking(gpud_place place, gpud_result *result) {
    float x = 100, y = 0;
    *result = (gpud_result){sizeof *result};
    return gpud_run(fixture.client, "gelu", &(gpud_tensor){&x, GPUD_F32, 0}, 1, NULL, 0,
                    &(gpud_tensor){&y, GPUD_F32, 0}, 1, ON(place), result);
}

/* A call that waited would be interrupted. */
static void check_that_auto_no_longer_waits(void) {
    int checks = 0;
    gpud_set_interrupt_check(count_and_interrupt, &checks);
    for (int i = 0; i < 100; i++) {
        gpud_result result;
        assert_ok(run_blocking(GPUD_ON_AUTO, &result));
        assert_true(result.reason == GPUD_REASON_NO_DAEMON && result.flags);
    }
    gpud_set_interrupt_check(NULL, NULL);
}

/* There are more of them than the socket holds. */
static void a_daemon_that_stops_reading_costs_one_wait(void **state) {
    (void)state;
    static struct sample samples[3000];
    fake_connect();
    for (size_t i = 0; i < COUNT_OF(samples); i++)
        samples[i] = sample_submit(ON(i % 2 ? GPUD_ON_AUTO : GPUD_ON_DAEMON), SMALL, false);
    gpud_result result;
    assert_ok(run_blocking(GPUD_ON_AUTO, &result));
    assert_contains(result.why, "does not answer");
    for (size_t i = 0; i < COUNT_OF(samples); i++)
        sample_end(samples[i], i % 2 ? GPUD_OK : GPUD_UNAVAILABLE);
    assert_contains(gpud_error(), "does not answer");
    check_that_auto_no_longer_waits();

    struct sample sample = sample_submit(ON(GPUD_ON_DAEMON), SMALL, false);
    fake_welcome();
    fake_complete(fake_take_run());
    sample_end(sample, GPUD_OK);
}

static void a_daemon_that_never_sends_a_welcome_costs_one_wait(void **state) {
    (void)state;
    assert_int_equal(listen(fake.listener, 0), 0); /* One connection fills the backlog. */
    struct sample unwelcomed = sample_submit(ON(GPUD_ON_DAEMON), SMALL, false);
    gpud_client *first = fixture.client;
    assert_ok(gpud_client_open(fixture.socket, &fixture.client));
    sample_end(sample_submit(ON(GPUD_ON_DAEMON), SMALL, false), GPUD_UNAVAILABLE);
    assert_contains(gpud_error(), "not accepting connections");
    check_that_auto_no_longer_waits();
    gpud_client_close(fixture.client);

    fixture.client = first;
    sample_end(unwelcomed, GPUD_UNAVAILABLE);
    assert_contains(gpud_error(), "does not answer");
    check_that_auto_no_longer_waits();
}

static void every_wait_can_be_interrupted(void **state) {
    (void)state;
    fake_connect();
    int checks = 0;
    gpud_set_interrupt_check(count_and_interrupt, &checks);
    gpud_result result;
    assert_status(run_blocking(GPUD_ON_DAEMON, &result), GPUD_CANCELLED);
    const gpud_schema *schema;
    assert_status(gpud_describe(fixture.client, GPUD_ON_DAEMON, "other", &schema), GPUD_CANCELLED);
    gpud_client *absent;
    assert_ok(gpud_client_open("/nonexistent/gpud.sock", &absent));
    assert_status(gpud_ping(absent, GPUD_ON_DAEMON, -1), GPUD_CANCELLED);
    gpud_client_close(absent);
    gpud_set_interrupt_check(NULL, NULL);
    assert_int_equal(checks, 3);
}

static void *stop(void *status) {
    *(gpud_status *)status = gpud_command(fixture.client, "stop", 0);
    return NULL;
}

static void a_command_is_not_repeated_to_the_next_daemon(void **state) {
    (void)state;
    pthread_t thread;
    gpud_status status;
    pthread_create(&thread, NULL, stop, &status);
    fake_welcome();
    envelope_free(fake_expect(GPUD__ENVELOPE__BODY_COMMAND));
    fake_disconnect();
    pthread_join(thread, NULL);
    assert_int_equal(status, GPUD_UNAVAILABLE);
    assert_int_equal(poll(&(struct pollfd){fake.listener, POLLIN}, 1, 0), 0);
}

static void check_advice(const char *path, mode_t mode, const char *advice) {
    gpud_client *client;
    bool is_root = geteuid() == 0;
    assert_int_equal(chmod(path, mode), 0);
    assert_ok(gpud_client_open(fixture.socket, &client));
    assert_true(!is_root || (setegid(NOBODY) == 0 && seteuid(NOBODY) == 0));
    gpud_status status = gpud_ping(client, GPUD_ON_DAEMON, 0);
    assert_true(!is_root || (seteuid(0) == 0 && setegid(0) == 0));
    assert_int_equal(chmod(path, 0777), 0);
    gpud_client_close(client);
    assert_int_equal(status, GPUD_UNAVAILABLE);
    assert_contains(gpud_error(), advice);
}

static void a_forbidden_socket_comes_with_advice(void **state) {
    (void)state;
    assert_true(geteuid() != 0 ||
                (chown(fixture.socket, 0, 4321) == 0 && chown(fixture.folder, 0, 1234) == 0));
    check_advice(fixture.folder, 0070, geteuid() ? "join the group " : "join the group 1234 ");
    check_advice(fixture.socket, 0060, geteuid() ? "join the group " : "join the group 4321 ");
    check_advice(fixture.socket, 0400, "has mode 400");
}

int main(void) {
    make_trips_free();
    setenv("GPUD_WAIT", "0.1", 1);
    setenv("GPUD_ANSWER_TIMEOUT", "1000ms", 1);
    const struct CMUnitTest tests[] = {
        FAKE_TEST(a_replay_writes_to_fresh_memory),
        FAKE_TEST(a_request_that_is_always_abandoned_ends),
        FAKE_TEST(waiting_requests_survive_a_restart_with_other_limits),
        FAKE_TEST(a_long_request_on_a_live_daemon_is_not_given_up),
        FAKE_TEST(a_daemon_that_stops_reading_costs_one_wait),
        FAKE_TEST(a_daemon_that_never_sends_a_welcome_costs_one_wait),
        FAKE_TEST(every_wait_can_be_interrupted),
        FAKE_TEST(a_command_is_not_repeated_to_the_next_daemon),
        FAKE_TEST(a_forbidden_socket_comes_with_advice),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
