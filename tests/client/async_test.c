/* Asynchronous requests, queues, cancellation, timeouts and threads. */
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "support/daemon.h"

enum { WIDTH = 16 };

static float fives[WIDTH] = {5, 5, 5, 5};
static const gpud_tensor x = {fives, GPUD_F32, 1, {WIDTH}};

static bool is_readable(int descriptor, int milliseconds) {
    return poll(&(struct pollfd){descriptor, POLLIN}, 1, milliseconds) == 1;
}

/* More than the daemon reads ahead and than the socket holds, at places that take turns. */
static void thousands_complete_exactly_once_through_a_queue(void **state) {
    (void)state;
    enum { COUNT = 6000 };
    static float in[COUNT][WIDTH], out[COUNT][WIDTH];
    static gpud_request *requests[COUNT];
    daemon_start(WITHOUT_GPU);
    for (uint32_t i = 0; i < COUNT; i++) {
        fill_with_fixed_points(in[i], WIDTH, i);
        gpud_options options = {sizeof options, .user = &requests[i],
                                .place = i % 5 ? GPUD_ON_DAEMON : GPUD_ON_AUTO + i % 2};
        requests[i] = unary_request("gelu", &options, &(gpud_tensor){in[i], GPUD_F32, 1, {WIDTH}},
                                    &(gpud_tensor){out[i], GPUD_F32, 1, {WIDTH}});
    }
    gpud_queue *queue;
    assert_ok(gpud_queue_new(&queue));
    assert_false(is_readable(gpud_queue_fd(queue), 0));
    assert_ok(gpud_submit(requests, COUNT, queue));
    for (int i = 0; i < COUNT; i++) {
        assert_true(is_readable(gpud_queue_fd(queue), 60000));
        gpud_request *request = gpud_queue_next(queue, 0);
        gpud_result result = {sizeof result};
        assert_ok(gpud_wait(request, 0, &result));
        assert_ptr_equal(*(gpud_request **)result.user, request);
        *(gpud_request **)result.user = NULL;
        gpud_request_free(request);
    }
    assert_memory_equal(in, out, sizeof in);
    assert_false(is_readable(gpud_queue_fd(queue), 0));
    assert_null(gpud_queue_next(queue, 0.01));
    gpud_queue_free(queue);
}

static void a_batch_is_accepted_whole_or_not_at_all(void **state) {
    (void)state;
    gpud_request *good = unary_request("gelu", ON(GPUD_ON_LOCAL), &x, NULL), *empty;
    assert_ok(gpud_request_new(NULL, ON(GPUD_ON_LOCAL), &empty));
    assert_status(gpud_submit((gpud_request *[]){good, empty}, 2, NULL), GPUD_INVALID);
    assert_status(gpud_submit((gpud_request *[]){good, good}, 2, NULL), GPUD_INVALID);
    assert_status(gpud_wait(good, 0, NULL), GPUD_INVALID);
    assert_ok(gpud_submit(&good, 1, NULL));
    assert_ok(gpud_wait(good, -1, NULL));
    gpud_request_free(good);
    gpud_request_free(empty);
}

static gpud_request *hold_at_gate(const gpud_options *options, const gpud_tensor *output) {
    gpud_request *request = unary_request("gate", options, &x, output);
    assert_ok(gpud_submit(&request, 1, NULL));
    gate_await_entries(1);
    return request;
}

/* Returns once the worker has finished everything before it. */
static void let_the_worker_finish(void) {
    gate_open();
    gpud_request *request = unary_request("gelu", ON(GPUD_ON_DAEMON), &x, NULL);
    assert_ok(gpud_request_run(request));
    gpud_request_free(request);
}

static void cancelling_a_queued_request_keeps_it_from_running(void **state) {
    (void)state;
    setenv("GPUD_TEST_IGNORE_CLOCK", "1", 1); /* Or the first would soon leave it the lane. */
    daemon_start(WITHOUT_GPU);
    unsetenv("GPUD_TEST_IGNORE_CLOCK");
    gpud_request *second = unary_request("gate", ON(GPUD_ON_DAEMON), &x, NULL);
    gpud_request *first = hold_at_gate(ON(GPUD_ON_DAEMON), NULL);
    assert_ok(gpud_submit(&second, 1, NULL));
    assert_status(gpud_wait(second, 0.01, NULL), GPUD_PENDING);
    WAIT_UNTIL(daemon_figure("\"cpu\"", "queued") == 1);
    gpud_cancel(second);
    assert_status(gpud_wait(second, -1, NULL), GPUD_CANCELLED);
    assert_int_equal(daemon_figure("\"cpu\"", "queued"), 0);
    assert_status(gpud_request_take(second, 1, &(gpud_tensor){0}), GPUD_INVALID);

    let_the_worker_finish();
    assert_ok(gpud_wait(first, -1, NULL));
    gpud_cancel(first);
    assert_ok(gpud_wait(first, 0, NULL));
    assert_int_equal(gate_entries(), 1);
    gpud_request_free(first);
    gpud_request_free(second);
}

static void check_that_a_late_worker_cannot_write(float *out) {
    daemon_start(WITHOUT_GPU);
    gpud_request *request =
        hold_at_gate(ON(GPUD_ON_DAEMON), &(gpud_tensor){out, GPUD_F32, 1, {WIDTH}});
    gpud_cancel(request);
    assert_status(gpud_wait(request, -1, NULL), GPUD_CANCELLED);
    gpud_request_free(request);
    out[1] = -1;
    let_the_worker_finish();
    assert_true(out[1] == -1);

    request =
        unary_request("gate", ON(GPUD_ON_DAEMON), &x, &(gpud_tensor){out, GPUD_F32, 1, {WIDTH}});
    assert_ok(gpud_request_run(request));
    assert_memory_equal(out, fives, sizeof fives);
    gpud_request_free(request);
}

static void after_cancelling_nothing_touches_ordinary_memory(void **state) {
    (void)state;
    float out[WIDTH];
    check_that_a_late_worker_cannot_write(out);
}

static void after_cancelling_nothing_touches_a_library_buffer(void **state) {
    (void)state;
    void *out;
    assert_ok(gpud_alloc(sizeof fives, &out));
    check_that_a_late_worker_cannot_write(out);
    gpud_free(out);
}

static void check_the_neighbour_of_a_cancelled_output(size_t offset) {
    daemon_start(WITHOUT_GPU);
    float *out;
    assert_ok(gpud_alloc(offset * sizeof *out + sizeof fives, (void **)&out));
    gpud_request *neighbour = unary_request("gate", ON(GPUD_ON_DAEMON), &x,
                                            &(gpud_tensor){out + offset, GPUD_F32, 1, {WIDTH}});
    float *in = calloc(offset, sizeof *in);
    gpud_request *held = unary_request("gate", ON(GPUD_ON_DAEMON),
                                       &(gpud_tensor){in, GPUD_F32, 1, {(int64_t)offset}},
                                       &(gpud_tensor){out, GPUD_F32, 1, {(int64_t)offset}});
    assert_ok(gpud_submit((gpud_request *[]){held, neighbour}, 2, NULL));
    gate_await_entries(1);
    gpud_request_free(held);
    out[offset - 1] = -1;
    gate_open();
    assert_ok(gpud_wait(neighbour, -1, NULL));
    assert_true(out[offset - 1] == -1);
    assert_memory_equal(out + offset, fives, sizeof fives);
    gpud_request_free(neighbour);
    gpud_free(out);
    free(in);
}

static void a_neighbour_on_the_same_page_keeps_its_output(void **state) {
    (void)state;
    check_the_neighbour_of_a_cancelled_output(WIDTH);
}

static void a_neighbour_on_the_next_page_keeps_its_output(void **state) {
    (void)state;
    check_the_neighbour_of_a_cancelled_output((size_t)getpagesize() / sizeof(float));
}

static void a_cancellation_before_the_start_counts(void **state) {
    (void)state;
    gpud_request *request = unary_request("gelu", ON(GPUD_ON_LOCAL), &x, NULL);
    gpud_cancel(request);
    assert_status(gpud_request_run(request), GPUD_CANCELLED);
    gpud_request_free(request);
}

static void a_stopped_daemon_costs_a_timeout(void **state) {
    (void)state;
    daemon_start(WITHOUT_GPU);
    kill(fixture.daemon, SIGSTOP);
    gpud_options options = {sizeof options, .timeout = 0.05, .place = GPUD_ON_DAEMON};
    gpud_request *blocking = unary_request("gelu", &options, &x, NULL);
    gpud_request *submitted = unary_request("gelu", &options, &x, NULL);
    assert_ok(gpud_submit(&submitted, 1, NULL));
    assert_status(gpud_request_run(blocking), GPUD_DEADLINE);
    assert_contains(gpud_error(), "0.05 s");
    assert_status(gpud_wait(submitted, -1, NULL), GPUD_DEADLINE);
    gpud_request_free(blocking);
    gpud_request_free(submitted);
    kill(fixture.daemon, SIGCONT);
    let_the_worker_finish();
}

static void *cancel_when_at_the_gate(void *request) {
    while (gate_entries() == 0)
        sleep_briefly();
    gpud_cancel(request);
    return NULL;
}

static void another_thread_can_cancel_a_blocking_run(void **state) {
    (void)state;
    daemon_start(WITHOUT_GPU);
    gpud_request *request = unary_request("gate", ON(GPUD_ON_DAEMON), &x, NULL);
    pthread_t thread;
    pthread_create(&thread, NULL, cancel_when_at_the_gate, request);
    assert_status(gpud_request_run(request), GPUD_CANCELLED);
    pthread_join(thread, NULL);
    gpud_request_free(request);
}

static void handles_can_be_freed_in_any_order(void **state) {
    (void)state;
    daemon_start(WITHOUT_GPU);
    gpud_queue *queue;
    gpud_tensor constant, out;
    assert_ok(gpud_queue_new(&queue));
    assert_ok(gpud_constant(&x, &constant));
    gpud_request *request = unary_request("gate", ON(GPUD_ON_DAEMON), &constant, NULL);
    gpud_free(constant.data);
    assert_ok(gpud_submit(&request, 1, queue));
    gpud_queue_free(queue);
    gpud_client_close(fixture.client);
    fixture.client = NULL;
    gate_open();
    assert_ok(gpud_wait(request, -1, NULL));
    assert_ok(gpud_request_take(request, 1, &out));
    gpud_request_free(request);
    assert_memory_equal(out.data, fives, sizeof fives);
    gpud_free(out.data);
}

/* Returns NULL if every result was right. cmocka's assertions are for the main thread only. */
static void *call_in_every_way(void *seed) {
    enum { LONGEST = 40000 };
    float *in = malloc(2 * sizeof(float) * LONGEST), *out = in + LONGEST;
    bool is_right = true;
    for (uint32_t i = 0; is_right && i < 150; i++) {
        int64_t length = i % 10 ? 1 + i : LONGEST;
        fill_with_fixed_points(in, (size_t)length, 1000 * *(uint32_t *)seed + i);
        gpud_tensor input = vector_of(in, GPUD_F32, length),
                    output = vector_of(out, GPUD_F32, length);
        gpud_request *request =
            unary_request("gelu", ON(i % 4 ? GPUD_ON_DAEMON : GPUD_ON_AUTO), &input, &output);
        gpud_status status = i % 3 ? gpud_request_run(request) : gpud_submit(&request, 1, NULL);
        is_right = !status && !gpud_wait(request, -1, NULL) && !memcmp(in, out, 4 * (size_t)length);
        gpud_request_free(request);
    }
    free(in);
    return is_right ? NULL : seed;
}

static void check_threads(void) {
    pthread_t threads[8];
    uint32_t seeds[8];
    for (uint32_t i = 0; i < 8; i++) {
        seeds[i] = i;
        pthread_create(&threads[i], NULL, call_in_every_way, &seeds[i]);
    }
    int failures = 0;
    for (int i = 0; i < 8; i++) {
        void *failure;
        pthread_join(threads[i], &failure);
        failures += failure != NULL;
    }
    assert_int_equal(failures, 0);
    assert_int_equal(daemon_figure("", "clients"), 1);
}

static void threads_share_one_connection(void **state) {
    (void)state;
    daemon_spawn(WITHOUT_GPU);
    check_threads();
}

static void threads_share_the_tightest_limits(void **state) {
    (void)state;
    static const char *const limits[][2] = {{"GPUD_MAX_CONNECTIONS", "1"},
                                            {"GPUD_MAX_QUEUED", "3"},
                                            {"GPUD_MAX_REGIONS", "2"},
                                            {"GPUD_MAX_MAPPED", "1M"}};
    for (size_t i = 0; i < COUNT_OF(limits); i++)
        setenv(limits[i][0], limits[i][1], 1);
    daemon_spawn(WITHOUT_GPU);
    for (size_t i = 0; i < COUNT_OF(limits); i++)
        unsetenv(limits[i][0]);
    check_threads();
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(thousands_complete_exactly_once_through_a_queue),
        FIXTURE_TEST(a_batch_is_accepted_whole_or_not_at_all),
        FIXTURE_TEST(cancelling_a_queued_request_keeps_it_from_running),
        FIXTURE_TEST(after_cancelling_nothing_touches_ordinary_memory),
        FIXTURE_TEST(after_cancelling_nothing_touches_a_library_buffer),
        FIXTURE_TEST(a_neighbour_on_the_same_page_keeps_its_output),
        FIXTURE_TEST(a_neighbour_on_the_next_page_keeps_its_output),
        FIXTURE_TEST(a_cancellation_before_the_start_counts),
        FIXTURE_TEST(a_stopped_daemon_costs_a_timeout),
        FIXTURE_TEST(another_thread_can_cancel_a_blocking_run),
        FIXTURE_TEST(handles_can_be_freed_in_any_order),
        FIXTURE_TEST(threads_share_one_connection),
        FIXTURE_TEST(threads_share_the_tightest_limits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
