/* The thread pool, and how many threads it may have. */
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/test.h"

#include "base/machine.h"
#include "kernels/runtime/threads.h"

enum { ITEMS = 5000 };

struct tally {
    int64_t grain;
    uint32_t threads;
    atomic_int visits[ITEMS], occupants[8], breaches;
};

static void visit(void *context, int64_t begin, int64_t end, uint32_t thread) {
    struct tally *tally = context;
    tally->breaches += begin % tally->grain != 0 || thread >= tally->threads;
    tally->breaches += tally->occupants[thread % 8]++;
    for (int64_t i = begin; i < end; i++)
        tally->visits[i]++;
    tally->occupants[thread % 8]--;
}

static void every_item_is_visited_once(void **state) {
    (void)state;
    random_seed(1);
    for (int round = 0; round < 500; round++) {
        struct tally tally = {random_int(1, 700), (uint32_t)random_int(1, 8)};
        int64_t count = random_int(0, ITEMS);
        threads_run(tally.threads, count, tally.grain, visit, &tally);
        assert_int_equal(tally.breaches, 0);
        for (int64_t i = 0; i < ITEMS; i++)
            assert_int_equal(tally.visits[i], i < count);
    }
}

static void meet(void *context, int64_t begin, int64_t end, uint32_t thread) {
    (void)begin, (void)end, (void)thread;
    atomic_int *arrived = context;
    for (++*arrived; *arrived < 3;)
        usleep(100);
}

/* It could never return if the three did not run at the same time. */
static void helpers_really_help(void **state) {
    (void)state;
    atomic_int arrived = 0;
    threads_run(3, 3, 1, meet, &arrived);
    assert_int_equal(arrived, 3);
}

static atomic_int holders;
static atomic_bool may_release;

static void hold(void *context, int64_t begin, int64_t end, uint32_t thread) {
    (void)context, (void)begin, (void)end, (void)thread;
    for (holders++; !may_release;)
        usleep(100);
}

static void *hold_the_helpers(void *unused) {
    threads_run(3, 3, 1, hold, NULL);
    return unused;
}

static void release_then_meet(void *context, int64_t begin, int64_t end, uint32_t thread) {
    static atomic_int arrived;
    if (begin > 0) {
        meet(&arrived, begin, end, thread);
        return;
    }
    may_release = true;
    pthread_join(*(pthread_t *)context, NULL);
}

/* Its last three items could never return on one thread. */
static void a_run_takes_the_helpers_once_another_has_left_them(void **state) {
    (void)state;
    pthread_t holder;
    assert_int_equal(pthread_create(&holder, NULL, hold_the_helpers, NULL), 0);
    while (holders < 3)
        usleep(100);
    alarm(60);
    threads_run(3, 4, 1, release_then_meet, &holder);
    assert_true(alarm(0) > 0);
}

static void the_tightest_cgroup_quota_counts(void **state) {
    (void)state;
    static const char *const files[][2] = {
        {"a", NULL},
        {"a/b", NULL},
        {"a/cpu.max", "250000 100000\n"},
        {"a/b/cpu.max", "max 100000\n"},
        {"cpu,cpuacct", NULL},
        {"cpu,cpuacct/cpu.cfs_quota_us", "50000\n"},
        {"cpu,cpuacct/cpu.cfs_period_us", "100000\n"},
        {"v2", "0::/a/b\n"},
        {"v1", "5:memory:/a\n4:cpu,cpuacct:/not/mounted\n"},
        {"a/memory.max", "3000\n"},
        {"a/b/memory.max", "max\n"},
        {"memory", NULL},
        {"memory/a", NULL},
        {"memory/memory.limit_in_bytes", "9223372036854771712\n"},
        {"memory/a/memory.limit_in_bytes", "5000\n"},
        {"free", "0::/\n"}};
    char root[] = "/tmp/gpud-test-XXXXXX";
    assert_true(mkdtemp(root) && chdir(root) == 0);
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        FILE *file = files[i][1] ? fopen(files[i][0], "w") : NULL;
        assert_true(file ? fputs(files[i][1], file) >= 0 && !fclose(file)
                         : !mkdir(files[i][0], 0700));
    }
    assert_int_equal(machine_cpu_quota("v2", root), 3);
    assert_int_equal(machine_cpu_quota("v1", root), 1);
    assert_int_equal(machine_cpu_quota("free", root), MAX_THREADS);
    assert_int_equal(machine_memory_quota("v2", root), 3000);
    assert_int_equal(machine_memory_quota("v1", root), 5000);
    assert_int_equal(machine_memory_quota("free", root), UINT64_MAX);
    assert_int_equal(machine_cpu_quota("missing", root), MAX_THREADS);
    for (size_t i = COUNT_OF(files); i-- > 0;)
        assert_int_equal(remove(files[i][0]), 0);
    assert_true(chdir("/") == 0 && rmdir(root) == 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_item_is_visited_once),
        cmocka_unit_test(helpers_really_help),
        cmocka_unit_test(a_run_takes_the_helpers_once_another_has_left_them),
        cmocka_unit_test(the_tightest_cgroup_quota_counts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
