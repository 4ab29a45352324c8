/* The daemon's limits, and its rarer answers. */
#include <semaphore.h>
#include <signal.h>
#include <sys/wait.h>

#include "fake_daemon.h"
#include "support/process.h"

enum { SMALL = 64, MIB = 1 << 20 };

#define WITHIN(seconds, where) \
    (&(gpud_options){sizeof(gpud_options), .timeout = (seconds), .place = (where)})

static void requests_past_the_window_wait_in_order_and_cancels_get_through(void **state) {
    (void)state;
    fake.limits.queued = 2;
    fake_connect();
    struct sample samples[6];
    for (size_t i = 0; i < COUNT_OF(samples); i++)
        samples[i] = sample_submit(ON(i % 2 ? GPUD_ON_AUTO : GPUD_ON_GPU), SMALL * (i + 1), false);
    struct fake_run first = fake_take_run(), second = fake_take_run();

    /* On a busy machine a short timeout may pass before the request has come to wait. */
    gpud_reason reason = GPUD_REASON_NONE;
    for (int ms = 10; ms < FAKE_TIMEOUT_MS && reason == GPUD_REASON_NONE; ms *= 4) {
        struct sample late = sample_new(WITHIN(ms / 1e3, GPUD_ON_DAEMON), SMALL, false);
        assert_status(gpud_request_run(late.request), GPUD_DEADLINE);
        reason = sample_end(late, GPUD_DEADLINE).reason;
    }
    assert_int_equal(reason, GPUD_REASON_LIMIT);
    assert_contains(gpud_error(), "--max-queued");

    gpud_cancel(samples[2].request); /* The first in line. */
    sample_end(samples[2], GPUD_CANCELLED);
    gpud_cancel(samples[0].request);
    sample_end(samples[0], GPUD_CANCELLED);
    envelope *cancel = fake_expect(GPUD__ENVELOPE__BODY_CANCEL);
    assert_int_equal(cancel->id, first.message->id);
    envelope_free(cancel);
    fake_answer(first, fake_outcome(GPUD_CANCELLED, ""));
    for (size_t i = 3; i < COUNT_OF(samples); i++) {
        struct fake_run run = fake_take_run();
        assert_int_equal(run.bytes, samples[i].bytes);
        fake_complete(run);
        assert_int_equal(sample_end(samples[i], GPUD_OK).device, GPUD_DEVICE_GPU);
    }
    fake_complete(second);
    sample_end(samples[1], GPUD_OK);
}

static void a_forked_child_starts_with_no_requests_waiting(void **state) {
    (void)state;
    fake.limits.queued = 1;
    fake_connect();
    struct sample sent = sample_submit(ON(GPUD_ON_DAEMON), SMALL, false);
    struct sample waiting = sample_submit(ON(GPUD_ON_DAEMON), SMALL, false);
    struct sample unstarted = sample_new(WITHIN(30, GPUD_ON_DAEMON), SMALL, false);
    pid_t child = fork_beside_threads();
    if (child == 0) {
        bool is_right = gpud_wait(waiting.request, 0, NULL) == GPUD_FORKED;
        gpud_request_free(waiting.request);
        _exit(!is_right || gpud_request_run(unstarted.request) != GPUD_OK);
    }
    fake_complete(fake_take_run());
    fake_complete(fake_take_run());
    sample_end(sent, GPUD_OK);
    sample_end(waiting, GPUD_OK);
    sample_end(unstarted, GPUD_INVALID);

    fake_welcome();
    fake_complete(fake_take_run());
    int status;
    assert_true(waitpid(child, &status, 0) == child && status == 0);
}

static void a_passed_deadline_reaches_the_daemon(void **state) {
    (void)state;
    fake_connect();
    struct sample sample = sample_submit(WITHIN(1, GPUD_ON_DAEMON), SMALL, false);
    struct fake_run run = fake_take_run();
    envelope_free(fake_expect(GPUD__ENVELOPE__BODY_CANCEL));
    sample_end(sample, GPUD_DEADLINE);
    fake_answer(run, fake_outcome(GPUD_CANCELLED, ""));
}

static void any_mix_keeps_within_small_limits(void **state) {
    (void)state;
    random_seed(5);
    for (int round = 0; round < 6; round++) {
        fake.limits.regions = (uint32_t)random_int(1, 4);
        fake.limits.mapped_bytes = (uint64_t)random_int(MIB, 2 * (int64_t)MIB);
        fake.limits.queued = (uint32_t)random_int(1, 8);
        fake_disconnect();
        fake_connect();
        struct sample samples[12];
        for (size_t i = 0; i < COUNT_OF(samples); i++) {
            size_t bytes = 4 * (size_t)random_int(1, 1 << random_int(10, 17));
            samples[i] = sample_submit(ON(GPUD_ON_DAEMON), bytes, random_int(0, 1));
        }
        for (size_t i = 0; i < COUNT_OF(samples); i++)
            fake_complete(fake_take_run());
        for (size_t i = 0; i < COUNT_OF(samples); i++)
            sample_end(samples[i], GPUD_OK);
    }
}

static void idle_constants_make_way_and_come_back(void **state) {
    (void)state;
    fake.limits.regions = 3;
    fake_connect();
    gpud_tensor constants[4];
    float values[4], out[4];
    for (uint32_t i = 0; i < 8; i++) {
        gpud_tensor source = vector_of(values, GPUD_F32, 4), output = vector_of(out, GPUD_F32, 4);
        fill_with_fixed_points(values, 4, i % 4);
        if (i < 4)
            assert_ok(gpud_constant(&source, &constants[i]));
        gpud_request *request = unary_request("gelu", ON(GPUD_ON_GPU), &constants[i % 4], &output);
        assert_ok(gpud_submit(&request, 1, NULL));
        struct fake_run run = fake_take_run();
        assert_int_equal(run.regions[0]->bytes, sizeof values);
        fake_complete(run);
        assert_ok(gpud_wait(request, -1, NULL));
        assert_memory_equal(out, values, sizeof values);
        gpud_request_free(request);
    }
    assert_int_equal(fake.region_count, 1 + 8); /* The arena, always in use, was sent once. */
    for (size_t i = 0; i < COUNT_OF(constants); i++)
        gpud_free(constants[i].data);
}

static void check_too_large(const char *flag) {
    fake_connect();
    gpud_result result = sample_end(sample_submit(ON(GPUD_ON_DAEMON), MIB, false), GPUD_TOO_LARGE);
    assert_contains(gpud_error(), flag);
    assert_contains(gpud_error(), "2097152 bytes");
    assert_int_equal(result.reason, GPUD_REASON_LIMIT);
    result = sample_end(sample_submit(ON(GPUD_ON_AUTO), MIB, false), GPUD_OK);
    assert_true(result.device == GPUD_DEVICE_LOCAL_CPU && result.flags == 0);
    assert_string_equal(gpud_reason_name(result.reason), "limit");
    assert_contains(result.why, flag);

    struct sample just_fits = sample_submit(ON(GPUD_ON_DAEMON), MIB / 2, false);
    fake_complete(fake_take_run());
    sample_end(just_fits, GPUD_OK);
}

static void a_request_past_max_request_is_not_sent(void **state) {
    (void)state;
    fake.limits.request_bytes = MIB;
    check_too_large("--max-request is 1048576");
}

static void a_request_past_max_mapped_is_not_sent(void **state) {
    (void)state;
    fake.limits.mapped_bytes = MIB;
    check_too_large("--max-mapped is 1048576");
}

static void busy_is_retried_with_the_refused_region_sent_again(void **state) {
    (void)state;
    fake_connect();
    struct sample sample = sample_submit(ON(GPUD_ON_DAEMON), SMALL, false);
    for (size_t i = 1; i <= 5; i++) {
        struct fake_run run = fake_take_run();
        assert_int_equal(fake.region_count, i);
        Gpud__Outcome outcome = fake_outcome(GPUD_BUSY, "no descriptors");
        outcome.refused_region = run.regions[0]->id;
        fake_answer(run, outcome);
    }
    fake_complete(fake_take_run());
    assert_int_equal(sample_end(sample, GPUD_OK).reason, GPUD_REASON_NONE);

    sample = sample_submit(ON(GPUD_ON_AUTO), SMALL, false);
    fake_answer(fake_take_run(), fake_outcome(GPUD_BUSY, "no descriptors"));
    gpud_result result = sample_end(sample, GPUD_OK);
    assert_true(result.device == GPUD_DEVICE_LOCAL_CPU && result.reason == GPUD_REASON_LIMIT);
    assert_string_equal(result.why, "no descriptors");
}

static sem_t is_copying, may_copy;

static void hold_the_copy(int signal) {
    (void)signal;
    sem_post(&is_copying);
    sem_wait(&may_copy); /* NOLINT(bugprone-signal-handler,cert-sig30-c): the copy holds no lock. */
}

static void *run_request(void *request) {
    gpud_request_run(request);
    return NULL;
}

/* A large input is copied without the library's lock. An unreadable page stops the copy there. */
static void a_region_refused_while_a_request_is_staged_is_sent_again(void **state) {
    (void)state;
    enum { LARGE = 128 << 10 };
    fake_connect();
    struct sample refused = sample_submit(ON(GPUD_ON_DAEMON), LARGE, false);
    struct fake_run run = fake_take_run();
    gpud_cancel(refused.request); /* So that it does not send the region again itself. */
    sample_end(refused, GPUD_CANCELLED);
    envelope_free(fake_expect(GPUD__ENVELOPE__BODY_CANCEL));

    struct sample staged = sample_new(ON(GPUD_ON_DAEMON), LARGE, false);
    char *page = (char *)staged.in + (-(uintptr_t)staged.in & (uintptr_t)(getpagesize() - 1));
    struct sigaction before;
    pthread_t thread;
    assert_false(sem_init(&is_copying, 0, 0) || sem_init(&may_copy, 0, 0) ||
                 sigaction(SIGSEGV, &(struct sigaction){.sa_handler = hold_the_copy}, &before) ||
                 mprotect(page, 1, PROT_NONE));
    assert_int_equal(pthread_create(&thread, NULL, run_request, staged.request), 0);
    assert_int_equal(sem_wait(&is_copying), 0);
    Gpud__Outcome outcome = fake_outcome(GPUD_BUSY, "no descriptors");
    outcome.refused_region = run.regions[0]->id;
    fake_answer(run, outcome);
    envelope_free(fake_expect(GPUD__ENVELOPE__BODY_DROP_REGION));
    fake_region(outcome.refused_region)->is_dropped = true;
    assert_false(mprotect(page, 1, PROT_READ | PROT_WRITE) || sigaction(SIGSEGV, &before, NULL) ||
                 sem_post(&may_copy));

    /* It is staged anew, in any region. Taking it fails if that is one that the daemon lacks. */
    fake_complete(fake_take_run());
    assert_int_equal(pthread_join(thread, NULL), 0);
    sample_end(staged, GPUD_OK);
}

static void refuse_a_connection(void) {
    fake_accept();
    Gpud__Outcome outcome = fake_outcome(GPUD_BUSY, "past --max-connections");
    fake_send(&ENVELOPE(0, OUTCOME, outcome, &outcome));
    fake_disconnect();
}

/* GPUD_WAIT is 0 here, so only the daemon's being full explains the wait. */
static void a_full_daemon_is_waited_for_except_by_auto(void **state) {
    (void)state;
    struct sample sample = sample_submit(ON(GPUD_ON_AUTO), SMALL, false);
    refuse_a_connection();
    gpud_result result = sample_end(sample, GPUD_OK);
    assert_true(result.reason == GPUD_REASON_LIMIT && result.flags == 0);
    assert_contains(result.why, "past --max-connections");

    sample = sample_submit(ON(GPUD_ON_DAEMON), SMALL, false);
    for (int i = 0; i < 4; i++)
        refuse_a_connection();
    fake_welcome();
    fake_complete(fake_take_run());
    sample_end(sample, GPUD_OK);
}

/* It takes longer than any pause between attempts to connect. A second would get no answer. */
static void check_a_slow_refusal(gpud_place place, gpud_status refusal, gpud_status result) {
    gpud_client_close(fixture.client);
    assert_ok(gpud_client_open(fixture.socket, &fixture.client));
    struct sample sample = sample_submit(ON(place), SMALL, false);
    fake_accept();
    usleep(1100000);
    Gpud__Outcome outcome = fake_outcome(refusal, "refused");
    if (refusal)
        fake_send(&ENVELOPE(0, OUTCOME, outcome, &outcome));
    fake_disconnect();
    sample_end(sample, result);
}

static void a_daemon_that_is_slow_to_refuse_is_not_asked_again(void **state) {
    (void)state;
    check_a_slow_refusal(GPUD_ON_AUTO, GPUD_BUSY, GPUD_OK);
    check_a_slow_refusal(GPUD_ON_DAEMON, GPUD_UNAVAILABLE, GPUD_UNAVAILABLE);
    check_a_slow_refusal(GPUD_ON_DAEMON, GPUD_OK, GPUD_UNAVAILABLE); /* It only hangs up. */
}

static void an_idle_connection_of_the_same_process_is_closed_for_another(void **state) {
    (void)state;
    fake_connect();
    int held = dup(fake.channel.socket);
    gpud_client *idle = fixture.client;
    assert_ok(gpud_client_open(fixture.socket, &fixture.client));
    struct sample sample = sample_submit(ON(GPUD_ON_DAEMON), SMALL, false);
    refuse_a_connection();
    assert_int_equal(poll(&(struct pollfd){held, POLLRDHUP}, 1, FAKE_TIMEOUT_MS), 1);
    fake_welcome();
    fake_complete(fake_take_run());
    sample_end(sample, GPUD_OK);
    gpud_client_close(idle);
    close(held);
}

static void *report(void *unused) {
    (void)unused;
    char *text;
    gpud_report(fixture.client, "metrics", &text);
    return text;
}

static void a_report_may_come_in_parts(void **state) {
    (void)state;
    pthread_t thread;
    pthread_create(&thread, NULL, report, NULL);
    fake_welcome();
    envelope *question = fake_expect(GPUD__ENVELOPE__BODY_REPORT);
    Gpud__Text part = GPUD__TEXT__INIT;
    part.text = "one ";
    fake_send(&ENVELOPE(question->id, TEXT_PART, text_part, &part));
    part.text = "two ";
    fake_send(&ENVELOPE(question->id, TEXT_PART, text_part, &part));
    part.text = "three";
    fake_send(&ENVELOPE(question->id, TEXT, text, &part));
    envelope_free(question);
    void *text;
    pthread_join(thread, &text);
    assert_non_null(text);
    assert_string_equal(text, "one two three");
    gpud_free(text);
}

int main(void) {
    make_trips_free();
    setenv("GPUD_WAIT", "0", 1);
    setenv("GPUD_ANSWER_TIMEOUT", "60", 1);
    const struct CMUnitTest tests[] = {
        FAKE_TEST(requests_past_the_window_wait_in_order_and_cancels_get_through),
        FAKE_TEST(a_forked_child_starts_with_no_requests_waiting),
        FAKE_TEST(a_passed_deadline_reaches_the_daemon),
        FAKE_TEST(any_mix_keeps_within_small_limits),
        FAKE_TEST(idle_constants_make_way_and_come_back),
        FAKE_TEST(a_request_past_max_request_is_not_sent),
        FAKE_TEST(a_request_past_max_mapped_is_not_sent),
        FAKE_TEST(busy_is_retried_with_the_refused_region_sent_again),
        FAKE_TEST(a_region_refused_while_a_request_is_staged_is_sent_again),
        FAKE_TEST(a_full_daemon_is_waited_for_except_by_auto),
        FAKE_TEST(a_daemon_that_is_slow_to_refuse_is_not_asked_again),
        FAKE_TEST(an_idle_connection_of_the_same_process_is_closed_for_another),
        FAKE_TEST(a_report_may_come_in_parts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
