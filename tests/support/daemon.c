#include "support/daemon.h"

#include <fcntl.h>
#include <ftw.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "daemon/cuda/gpu.h"

struct fixture fixture;

struct path {
    char text[128];
};

static struct path path_of(const char *name) {
    struct path path;
    snprintf(path.text, sizeof path.text, "%s/%s", fixture.folder, name);
    return path;
}

/* The library reads these once, so they are the same for every test of a program. */
static void isolate_settings(void) {
    static const char *const names[] = {"GPUD_ON", "GPUD_PACK_PATH", "GPUD_ISA", "GPUD_THREADS"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        unsetenv(names[i]);
    setenv("GPUD_SOCKET", "/nonexistent/gpud.sock", 1);
    setenv("GPUD_WAIT", "20", 0);
}

int fixture_setup(void **state) {
    (void)state;
    isolate_settings();
    fixture = (struct fixture){"/tmp/gpud-test-XXXXXX"};
    assert_non_null(mkdtemp(fixture.folder));
    snprintf(fixture.socket, sizeof fixture.socket, "%s/gpud.sock", fixture.folder);
    setenv("TEST_GATE", fixture.folder, 1);
    setenv("SIMGPU_STATS", path_of("simgpu.json").text, 1);
    setenv("SIMGPU_FAULT_ONCE", path_of("faulted").text, 1);
    unsetenv("SIMGPU_FAULT");
    assert_ok(gpud_client_open(fixture.socket, &fixture.client));
    return 0;
}

static int remove_entry(const char *path, const struct stat *file, int kind, struct FTW *walk) {
    (void)file, (void)kind, (void)walk;
    return remove(path);
}

int fixture_teardown(void **state) {
    (void)state;
    gate_open();
    gpud_client_close(fixture.client);
    if (fixture.daemon)
        daemon_stop(SIGTERM);
    return nftw(fixture.folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

void daemon_spawn(enum with_gpu gpu) {
    if (gpu == WITH_GPU && !gpu_coverage)
        skip_for_want_of_cuda();
    struct path no_driver = path_of("no-driver.so");
    fixture.daemon = fork();
    assert_true(fixture.daemon >= 0);
    if (fixture.daemon > 0)
        return;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    execl(GPUD_PATH, "gpud", "--socket", fixture.socket, "--pack-path", TEST_PACKS, "--cuda-driver",
          gpu == WITH_GPU ? SIMGPU_PATH : no_driver.text, NULL);
    _exit(127);
}

void daemon_start(enum with_gpu gpu) {
    daemon_spawn(gpu);
    assert_ok(gpud_ping(fixture.client, GPUD_ON_DAEMON, 30));
    assert_status(gpud_ping(fixture.client, GPUD_ON_GPU, 0), gpu ? GPUD_OK : GPUD_UNAVAILABLE);
}

void daemon_stop(int signal) {
    pid_t daemon = fixture.daemon;
    fixture.daemon = 0;
    int status;
    kill(daemon, SIGCONT); /* First, since it would hang LeakSanitizer's check at exit. */
    kill(daemon, signal);
    assert_int_equal(waitpid(daemon, &status, 0), daemon);
    if (signal == SIGTERM)
        assert_int_equal(status, 0);
}

static long figure_in(const char *json, const char *name) {
    char key[64];
    snprintf(key, sizeof key, "\"%s\":", name);
    const char *found = json ? strstr(json, key) : NULL;
    if (!found)
        fail_msg("there is no %s in %s", key, json ? json : "the section");
    return strtol(found + strlen(key), NULL, 10);
}

long daemon_figure(const char *section, const char *name) {
    char *json;
    assert_ok(gpud_report(fixture.client, "status.json", &json));
    long figure = figure_in(strstr(json, section), name);
    gpud_free(json);
    return figure;
}

long simgpu_counter(const char *name) {
    char json[4096] = "";
    int file = open(path_of("simgpu.json").text, O_RDONLY);
    assert_true(file >= 0 && read(file, json, sizeof json - 1) > 0);
    close(file);
    return figure_in(json, name);
}

long gate_entries(void) {
    struct stat file;
    return stat(path_of("entered").text, &file) == 0 ? file.st_size : 0;
}

void gate_await_entries(long count) {
    WAIT_UNTIL(gate_entries() >= count);
}

void gate_open(void) {
    close(creat(path_of("open").text, 0600));
}

void sleep_briefly(void) {
    usleep(1000);
}

void check_status(gpud_status got, gpud_status want, const char *call, const char *file, int line) {
    if (got == want)
        return;
    print_error("%s gave %s, not %s: %s\n", call, gpud_status_name(got), gpud_status_name(want),
                got ? gpud_error() : "");
    test_abandon(file, line);
}

gpud_request *unary_request(const char *op, const gpud_options *options, const gpud_tensor *input,
                            const gpud_tensor *output) {
    gpud_request *request;
    gpud_value in, out;
    assert_ok(gpud_request_new(fixture.client, options, &request));
    assert_ok(gpud_request_input(request, input, &in));
    assert_ok(gpud_request_step(request, op, &in, 1, NULL, 0, &out, 1));
    assert_ok(gpud_request_output(request, out, output));
    return request;
}

void fill_with_fixed_points(float *values, size_t count, uint32_t seed) {
    for (size_t i = 0; i < count; i++)
        values[i] = (float)(100 + (seed * 7919 + i) % 1000003);
}
