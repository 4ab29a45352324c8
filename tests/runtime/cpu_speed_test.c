/* The scale of costs is one number for the whole process. tests/bench/costs.py checks its size. */
#include <math.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include "kernels/runtime/cpu_speed.h"
#include "support/test.h"

static void *measure(void *scale) {
    *(double *)scale = cpu_cost_scale();
    return NULL;
}

static void threads_and_children_get_the_same_scale(void **state) {
    (void)state;
    pthread_t threads[8];
    double scales[COUNT_OF(threads)];
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, measure, &scales[i]), 0);
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        pthread_join(threads[i], NULL);
        assert_true(scales[i] == scales[0]);
    }
    assert_true(isfinite(scales[0]) && scales[0] > 0);

    pid_t child = fork();
    if (child == 0)
        _exit(cpu_cost_scale() != scales[0]);
    int status = -1;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(threads_and_children_get_the_same_scale)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
