/* Usage: sweep_test [SWEEP [CALL]]
 *
 * Fails the first call of a kind in one process, then the second, and so on through all that a
 * session makes, once and lastingly. session.c checks the results. Here: no process crashes, and
 * none is left with more heap blocks, descriptors or mappings than after a session without a fault.
 *
 * Where each fault costs the start of a daemon or a GPU, a sample of the calls is tried unless
 * GPUD_SWEEP=all is set. With CALL, only that one is tried, and its stack is printed. */
#include <fnmatch.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "support/daemon.h"

#include "faults/injection.h"

enum { SETTLING_TRIES = 300, REPEATS = 4, COLD_SAMPLES = 16, SPARE_CALLS = 3 };

#ifdef SANITIZED
enum {
    MOST_SAMPLES = 8,
    MOST_GPU_SAMPLES = 1,
    COUNTS_BLOCKS = false
}; /* The sanitizer finds leaked blocks itself. */
#else
enum { MOST_SAMPLES = 1000, MOST_GPU_SAMPLES = 3, COUNTS_BLOCKS = true };
#endif

static const struct sweep {
    const char *name;
    enum party party;
    enum call_kind kind;
    enum with_gpu gpu;
    /* Each fault meets a new daemon: its caches are empty, and its workers' start counts too. */
    bool is_cold;
    const char *driver_fault;
} sweeps[] = {{"client_allocations", CLIENT, ALLOCATION, WITHOUT_GPU},
              {"client_socket_calls", CLIENT, SOCKET_CALL, WITHOUT_GPU},
              {"client_transfers", CLIENT, TRANSFER, WITHOUT_GPU},
              {"server_allocations", SERVER, ALLOCATION, WITHOUT_GPU},
              {"server_allocations_cold", SERVER, ALLOCATION, WITHOUT_GPU, true},
              {"server_socket_calls", SERVER, SOCKET_CALL, WITHOUT_GPU},
              {"server_transfers", SERVER, TRANSFER, WITHOUT_GPU},
              {"cpu_worker_allocations", CPU_WORKER, ALLOCATION, WITHOUT_GPU},
              {"cpu_worker_allocations_cold", CPU_WORKER, ALLOCATION, WITHOUT_GPU, true},
              {"cpu_worker_socket_calls", CPU_WORKER, SOCKET_CALL, WITHOUT_GPU},
              {"cpu_worker_transfers", CPU_WORKER, TRANSFER, WITHOUT_GPU},
              {"server_allocations_with_gpu", SERVER, ALLOCATION, WITH_GPU},
              {"server_socket_calls_with_gpu", SERVER, SOCKET_CALL, WITH_GPU},
              {"gpu_worker_allocations", GPU_WORKER, ALLOCATION, WITH_GPU},
              {"gpu_worker_allocations_cold", GPU_WORKER, ALLOCATION, WITH_GPU, true},
              {"gpu_worker_socket_calls", GPU_WORKER, SOCKET_CALL, WITH_GPU},
              {"driver_out_of_memory", GPU_WORKER, DRIVER_CALL, WITH_GPU, false, "*=2"},
              {"driver_out_of_memory_cold", GPU_WORKER, DRIVER_CALL, WITH_GPU, true, "*=2"},
              {"driver_sticky_errors_cold", GPU_WORKER, DRIVER_CALL, WITH_GPU, true, "*=700"}};

static const struct sweep *sweep;
static struct injection *injection;
static long only_call;

enum { DAEMON_RESOURCES = 3, RESOURCES = 6 };
static const char *const resource_names[RESOURCES] = {
    "the daemon's heap blocks", "the daemon's descriptors", "the daemon's mappings",
    "the client's heap blocks", "the client's descriptors", "the client's mappings"};
static long usual[RESOURCES];

static void measure(long resources[RESOURCES]) {
    struct footprint daemon = family_footprint(fixture.daemon),
                     client = injection->client_footprint;
    long blocks =
        injection->blocks[SERVER] + injection->blocks[sweep->gpu ? GPU_WORKER : CPU_WORKER];
    const long now[RESOURCES] = {
        COUNTS_BLOCKS * !sweep->is_cold * blocks, daemon.descriptors, daemon.regions,
        COUNTS_BLOCKS * injection->client_blocks, client.descriptors, client.regions};
    memcpy(resources, now, sizeof now);
}

static const char *fault_text(void) {
    static char text[64];
    snprintf(text, sizeof text, "after call %ld failed%s", injection->first,
             injection->is_lasting ? ", and those that followed it" : "");
    return text;
}

static void run_session(long first, bool is_lasting) {
    injection->first = first;
    injection->is_lasting = is_lasting;
    injection->calls = injection->faults = 0;
    if (!fixture.daemon) {
        injection->is_armed = sweep->is_cold && sweep->party != SERVER;
        (injection->is_armed ? daemon_spawn : daemon_start)(sweep->gpu);
    }
    pid_t session = fork();
    assert_true(session >= 0);
    if (session == 0) {
        setenv("GPUD_SOCKET", fixture.socket, 1);
        execl(SESSION_PATH, SESSION_PATH, sweep->gpu ? "gpu" : "daemon", NULL);
        _exit(127);
    }
    int status;
    assert_int_equal(waitpid(session, &status, 0), session);
    if (status != 0)
        fail_msg("the session ended with status %#x %s", status, fault_text());
    WAIT_UNTIL(daemon_figure("", "clients") == 1 && daemon_figure("", "regions") == 0);
}

static void learn_the_usual(void) {
    run_session(0, false);
    WAIT_UNTIL(family_footprint(fixture.daemon).regions == 0);
    measure(usual);
}

static bool has_lost_a_worker(void) {
    return daemon_figure("\"cpu\"", "restarts") || daemon_figure("\"gpu\"", "restarts");
}

/* The first that stays above the usual, or -1. Workers let go a moment after the server. */
static int find_excess(long now[RESOURCES]) {
    for (int tries = 0;; tries++) {
        measure(now);
        int i = 0;
        while (i < RESOURCES && now[i] <= usual[i])
            i++;
        if (i == RESOURCES)
            return -1;
        if (i >= DAEMON_RESOURCES || tries == SETTLING_TRIES)
            return i;
        sleep_briefly();
    }
}

/* A cache may fill differently after a fault, and a slow process may not have let go yet. Only a
 * leak shows again each time that the fault is repeated. */
static void check_for_leaks(void) {
    long now[RESOURCES];
    for (int repeat = 0, excess; (excess = find_excess(now)) >= 0; repeat++) {
        if (repeat == REPEATS)
            fail_msg("%s are %ld, not %ld, %s", resource_names[excess], now[excess], usual[excess],
                     fault_text());
        if (excess == 0)
            usual[0] = now[0];
        run_session(injection->first, injection->is_lasting);
    }
}

static void prepare(void) {
    char path[128];
    snprintf(path, sizeof path, "%s/injection", fixture.folder);
    setenv("FAULT_INJECTION", path, 1);
    unsetenv("SIMGPU_STATS");
    if (!sweep->gpu) /* The simulated driver allocates much that it never touches. */
        setenv("MALLOC_PERTURB_", "165", 1);
    if (!sweep->gpu) /* Or a process that looks for one would come and go. */
        setenv("GPUD_GPUS", "none", 1);
    if (sweep->driver_fault)
        setenv("SIMGPU_FAULT", sweep->driver_fault, 1);
    injection = injection_map();
    injection->party = sweep->party;
    injection->kind = sweep->kind;
}

static long stride_for(long calls) {
    const char *extent = getenv("GPUD_SWEEP");
    long samples = sweep->gpu ? MOST_GPU_SAMPLES : sweep->is_cold ? COLD_SAMPLES : MOST_SAMPLES;
    samples = samples < MOST_SAMPLES ? samples : MOST_SAMPLES;
    return extent && strcmp(extent, "all") == 0 ? 1 : 1 + calls / samples;
}

/* How many calls a session makes varies a little with timing, so the last may not be reached. */
static void every_fault_is_survived(void **state) {
    (void)state;
    prepare();
    learn_the_usual();
    if (!sweep->is_cold)
        run_session(0, false);
    long calls = injection->calls, stride = stride_for(calls), injected = 0, errors = 0;
    long last = only_call ? only_call : stride == 1 ? calls + SPARE_CALLS : calls;
    for (long first = only_call ? only_call : random_int(1, (stride + 1) / 2); first <= last;
         first += stride) {
        for (int is_lasting = 0; is_lasting < 2; is_lasting++) {
            /* Each further loss would be met with a longer pause. */
            if (sweep->is_cold || has_lost_a_worker()) {
                assert_true(sweep->kind != TRANSFER);
                daemon_stop(SIGTERM);
                if (!sweep->is_cold)
                    learn_the_usual();
            }
            run_session(first, is_lasting);
            injected += injection->faults > 0;
            errors += injection->had_error;
            check_for_leaks();
        }
    }
    print_message("%s: %ld calls; %ld sessions met a fault, and %ld saw an error\n", sweep->name,
                  calls, injected, errors);
    assert_true(injected > 0 && (only_call || injected >= calls / stride));
}

static int run_sweep(void) {
    const struct CMUnitTest tests[] = {
        {sweep->name, every_fault_is_survived, fixture_setup, fixture_teardown}};
    random_seed((uint64_t)(sweep - sweeps));
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* A worker that crashes is replaced, and only the log tells. The log is shown if it is needed. */
static bool review(FILE *log, int status) {
    static const char *const alarms[] = {"crashed", "Sanitizer", "runtime error",
                                         "simgpu: finding"};
    char line[2048];
    bool has_failed = status != 0;
    for (rewind(log); fgets(line, sizeof line, log);) {
        for (size_t i = 0; i < COUNT_OF(alarms); i++)
            has_failed |= strstr(line, alarms[i]) != NULL;
    }
    for (rewind(log); fgets(line, sizeof line, log);) {
        if (has_failed || only_call || (line[0] != '[' && strncmp(line, "gpud:", 5) != 0))
            fputs(line, stdout);
    }
    fflush(stdout);
    fclose(log);
    return has_failed;
}

/* The sweeps run side by side, since much of their time is the daemon's pauses. */
int main(int count, char **arguments) {
    setenv("LD_PRELOAD", INJECTOR_PATH, 1);
    setenv("GPUD_PROBE_TIMEOUT", "200", 1); /* So many daemons may start at once. */
    setenv("ASAN_OPTIONS", "verify_asan_link_order=0", 1);
    setenv("LSAN_OPTIONS", count > 2 ? "print_suppressions=0" : "print_suppressions=0:symbolize=0",
           1);
    if (count > 2 && (only_call = strtol(arguments[2], NULL, 10)))
        setenv("FAULT_TRACE", "1", 1);
    pid_t children[COUNT_OF(sweeps)] = {0};
    FILE *logs[COUNT_OF(sweeps)] = {0};
    for (size_t i = 0; i < COUNT_OF(sweeps); i++) {
        sweep = &sweeps[i];
        if (count > 1 && fnmatch(arguments[1], sweep->name, 0) != 0)
            continue;
        if (!(logs[i] = tmpfile()) || (children[i] = fork()) < 0)
            return 1;
        if (children[i] == 0) {
            prctl(PR_SET_PDEATHSIG, SIGKILL);
            dup2(dup2(fileno(logs[i]), STDOUT_FILENO), STDERR_FILENO);
            return run_sweep();
        }
    }
    int ran = 0, failures = 0;
    for (size_t i = 0; i < COUNT_OF(sweeps); i++) {
        int status = -1;
        if (!logs[i])
            continue;
        waitpid(children[i], &status, 0);
        failures += review(logs[i], status);
        ran++;
    }
    return !ran || failures;
}
