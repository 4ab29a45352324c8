#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/daemon.h"
#include "support/process.h"

enum { LENGTH = 300000 }; /* Enough for the thread pool. */

/* In a child, where a failed cmocka assertion would carry on with the other tests. */
#define REQUIRE(condition) \
    ((condition) ? (void)0 \
                 : (fprintf(stderr, "child: not %s (%s)\n", #condition, gpud_error()), _exit(1)))

static pid_t fork_child(void) {
    pid_t child = fork_beside_threads();
    assert_true(child >= 0);
    if (child == 0)
        alarm(120);
    return child;
}

static void assert_child_succeeds(pid_t child) {
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

static bool gelu_is_right(gpud_place place, uint32_t seed, float *in, float *out) {
    fill_with_fixed_points(in, LENGTH, seed);
    gpud_tensor input = vector_of(in, GPUD_F32, LENGTH), output = vector_of(out, GPUD_F32, LENGTH);
    return !gpud_run(fixture.client, "gelu", &input, 1, NULL, 0, &output, 1, ON(place), NULL) &&
           !memcmp((void *)in, (void *)out, LENGTH * sizeof *in);
}

static float in[LENGTH], out[LENGTH];

static void requests_in_progress_fail_in_the_child_and_finish_in_the_parent(void **state) {
    (void)state;
    daemon_start(WITHOUT_GPU);
    assert_true(gelu_is_right(GPUD_ON_LOCAL, 1, in, out));
    float five = 5, results[2] = {0};
    gpud_tensor x = {&five, GPUD_F32, 0};
    gpud_request *requests[2], *unstarted = unary_request("gelu", ON(GPUD_ON_DAEMON), &x, NULL);
    for (int i = 0; i < 2; i++)
        requests[i] = unary_request("gate", NULL, &x, &(gpud_tensor){&results[i], GPUD_F32, 0});
    gpud_queue *queue;
    assert_ok(gpud_queue_new(&queue));
    assert_ok(gpud_submit(requests, 2, queue));
    gate_await_entries(1);

    pid_t child = fork_child();
    if (child == 0) {
        for (int i = 0; i < 2; i++) {
            REQUIRE(poll(&(struct pollfd){gpud_queue_fd(queue), POLLIN}, 1, 0) == 1);
            REQUIRE(gpud_queue_next(queue, 0) == requests[i]);
            REQUIRE(gpud_wait(requests[i], -1, NULL) == GPUD_FORKED);
            gpud_request_free(requests[i]);
        }
        REQUIRE(gpud_submit(&unstarted, 1, queue) == GPUD_OK);
        gate_open();
        REQUIRE(gpud_queue_next(queue, -1) == unstarted &&
                gpud_wait(unstarted, 0, NULL) == GPUD_OK);
        REQUIRE(gelu_is_right(GPUD_ON_DAEMON, 2, in, out) &&
                gelu_is_right(GPUD_ON_LOCAL, 3, in, out));
        REQUIRE(results[0] == 0 && daemon_figure("", "clients") == 2);
        _exit(0);
    }
    assert_child_succeeds(child);
    for (int i = 0; i < 2; i++) {
        gpud_request *request = gpud_queue_next(queue, -1); /* They may end in either order. */
        assert_true(request == requests[0] || request == requests[1]);
        assert_ok(gpud_wait(request, 0, NULL));
        requests[request == requests[1]] = NULL;
        gpud_request_free(request);
    }
    assert_true(results[0] == 5 && results[1] == 5);
    gpud_request_free(unstarted);
    gpud_queue_free(queue);
}

static void buffers_stay_shared_and_are_never_recycled(void **state) {
    (void)state;
    daemon_start(WITHOUT_GPU);
    void *shared, *freed, *later;
    assert_ok(gpud_alloc(sizeof out, &shared));
    assert_ok(gpud_alloc(4096, &freed));
    memset(freed, 7, 4096);
    int go[2];
    assert_int_equal(pipe(go), 0);

    pid_t child = fork_child();
    if (child == 0) {
        REQUIRE(read(go[0], &(char){0}, 1) == 1 && ((char *)freed)[100] == 7);
        REQUIRE(gpud_alloc(4096, &later) == GPUD_OK);
        memset(later, 9, 4096);
        REQUIRE(gelu_is_right(GPUD_ON_DAEMON, 4, in, shared));
        _exit(0);
    }
    gpud_free(freed);
    assert_ok(gpud_alloc(4096, &later));
    memset(later, 8, 4096);
    assert_int_equal(write(go[1], "", 1), 1);
    assert_child_succeeds(child);
    fill_with_fixed_points(in, LENGTH, 4);
    assert_memory_equal(shared, in, sizeof in);
    assert_int_equal(((char *)later)[100], 8);
    gpud_free(shared);
    gpud_free(later);
    close(go[0]);
    close(go[1]);
}

static atomic_bool is_stopping;

static void *keep_calling(void *place) {
    float *memory = malloc(2 * sizeof in);
    bool is_right = true;
    for (uint32_t i = 0; is_right && !is_stopping; i++)
        is_right = gelu_is_right(*(gpud_place *)place, i, memory, memory + LENGTH);
    free(memory);
    return is_right ? NULL : place;
}

static void forking_while_other_threads_call_is_safe(void **state) {
    (void)state;
#ifdef SANITIZED
    print_message("skipped: a sanitizer's allocator can deadlock in such a child\n");
    skip();
#endif
    daemon_start(WITHOUT_GPU);
    gpud_place places[] = {GPUD_ON_LOCAL, GPUD_ON_DAEMON, GPUD_ON_DAEMON};
    pthread_t threads[3];
    for (int i = 0; i < 3; i++)
        pthread_create(&threads[i], NULL, keep_calling, &places[i]);
    for (uint32_t i = 0; i < 30; i++) {
        pid_t child = fork_child();
        if (child == 0)
            _exit(!gelu_is_right(GPUD_ON_DAEMON, i, in, out) ||
                  !gelu_is_right(GPUD_ON_AUTO, i + 1, in, out));
        assert_child_succeeds(child);
    }
    is_stopping = true;
    for (int i = 0; i < 3; i++) {
        void *failure;
        pthread_join(threads[i], &failure);
        assert_null(failure);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(requests_in_progress_fail_in_the_child_and_finish_in_the_parent),
        FIXTURE_TEST(buffers_stay_shared_and_are_never_recycled),
        FIXTURE_TEST(forking_while_other_threads_call_is_safe),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
