/* Workers and daemons that die with requests in progress. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "support/daemon.h"

static float in[64], out[64];
static const gpud_tensor x = {in, GPUD_F32, 1, {64}}, y = {out, GPUD_F32, 1, {64}};

static gpud_request *submit(const char *op, gpud_place place, const gpud_tensor *input,
                            const gpud_tensor *output) {
    fill_with_fixed_points(in, 64, 1);
    memset(output->data, 0, sizeof out);
    gpud_request *request = unary_request(op, ON(place), input, output);
    assert_ok(gpud_submit(&request, 1, NULL));
    return request;
}

static void assert_completes(gpud_request *request, gpud_device device, const gpud_tensor *output) {
    gpud_result result = {sizeof result};
    assert_ok(gpud_wait(request, -1, &result));
    assert_int_equal(result.device, device);
    assert_memory_equal(in, output->data, sizeof in);
    gpud_request_free(request);
}

static void a_killed_cpu_worker_loses_no_request(void **state) {
    (void)state;
    daemon_start(WITHOUT_GPU);
    gpud_request *request = submit("gate", GPUD_ON_DAEMON, &x, &y);
    for (long kills = 1; kills <= 2; kills++) {
        gate_await_entries(kills);
        kill((pid_t)daemon_figure("\"cpu\"", "pid"), SIGKILL);
    }
    gate_await_entries(3);
    gate_open();
    assert_completes(request, GPUD_DEVICE_DAEMON_CPU, &y);
    assert_int_equal(daemon_figure("\"cpu\"", "restarts"), 2);
}

static void a_killed_gpu_worker_loses_no_request(void **state) {
    (void)state;
    setenv("SIMGPU_FAULT", "cuLaunchKernel@2=hang", 1);
    daemon_start(WITH_GPU);
    gpud_request *request = submit("gelu", GPUD_ON_GPU, &x, &y);
    const char *marker = getenv("SIMGPU_FAULT_ONCE");
    WAIT_UNTIL(marker && access(marker, F_OK) == 0);
    kill((pid_t)daemon_figure("\"gpu\"", "pid"), SIGKILL);
    assert_completes(request, GPUD_DEVICE_GPU, &y);
}

static void a_sticky_fault_costs_one_worker(void **state) {
    (void)state;
    setenv("SIMGPU_FAULT", "cuLaunchKernel@2=700", 1);
    daemon_start(WITH_GPU);
    assert_completes(submit("gelu", GPUD_ON_GPU, &x, &y), GPUD_DEVICE_GPU, &y);
    assert_int_equal(daemon_figure("\"gpu\"", "restarts"), 1);
}

static void a_request_that_kills_workers_fails_alone(void **state) {
    (void)state;
    daemon_start(WITHOUT_GPU);
    gpud_request *fatal = unary_request("crash", NULL, &x, NULL);
    assert_ok(gpud_submit(&fatal, 1, NULL));
    gpud_request *bystander = submit("gelu", GPUD_ON_DAEMON, &x, &y);
    assert_status(gpud_wait(fatal, -1, NULL), GPUD_FAILED);
    assert_contains(gpud_error(), "died on this request; the last crashed (Illegal instruction)");
    gpud_request_free(fatal);
    assert_completes(bystander, GPUD_DEVICE_DAEMON_CPU, &y);
}

static bool has_ended(long process) {
    char path[32], state = 'Z';
    snprintf(path, sizeof path, "/proc/%ld/stat", process);
    FILE *file = fopen(path, "r");
    if (file && (fscanf(file, "%*s %*s %c", &state) != 1) + fclose(file))
        return true;
    return state == 'Z';
}

static void a_request_outlives_its_daemon(void **state) {
    (void)state;
    daemon_start(WITHOUT_GPU);
    gpud_tensor constant, buffer = y;
    fill_with_fixed_points(in, 64, 1);
    assert_ok(gpud_constant(&x, &constant));
    assert_ok(gpud_alloc(sizeof out, &buffer.data));
    gpud_request *request = submit("gate", GPUD_ON_DAEMON, &constant, &buffer);
    gate_await_entries(1);
    long worker = daemon_figure("\"cpu\"", "pid");
    daemon_stop(SIGKILL);
    WAIT_UNTIL(has_ended(worker));

    daemon_spawn(WITHOUT_GPU);
    gate_open();
    assert_completes(request, GPUD_DEVICE_DAEMON_CPU, &buffer);
    gpud_free(constant.data);
    gpud_free(buffer.data);
}

static void the_first_request_waits_for_a_promised_daemon_and_its_gpu(void **state) {
    (void)state;
    gpud_request *request = submit("gelu", GPUD_ON_DAEMON, &x, &y);
    assert_status(gpud_wait(request, 0.05, NULL), GPUD_PENDING);
    bool has_gpu = access(SIMGPU_PATH, F_OK) == 0;
    daemon_spawn(has_gpu ? WITH_GPU : WITHOUT_GPU);
    assert_completes(request, has_gpu ? GPUD_DEVICE_GPU : GPUD_DEVICE_DAEMON_CPU, &y);
}

static void sigterm_lets_running_work_finish(void **state) {
    (void)state;
    daemon_start(WITHOUT_GPU);
    gpud_request *request = submit("gate", GPUD_ON_DAEMON, &x, &y);
    gate_await_entries(1);
    kill(fixture.daemon, SIGTERM);
    WAIT_UNTIL(access(fixture.socket, F_OK) != 0);
    gate_open();
    assert_completes(request, GPUD_DEVICE_DAEMON_CPU, &y);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(a_killed_cpu_worker_loses_no_request),
        FIXTURE_TEST(a_killed_gpu_worker_loses_no_request),
        FIXTURE_TEST(a_sticky_fault_costs_one_worker),
        FIXTURE_TEST(a_request_that_kills_workers_fails_alone),
        FIXTURE_TEST(a_request_outlives_its_daemon),
        FIXTURE_TEST(the_first_request_waits_for_a_promised_daemon_and_its_gpu),
        FIXTURE_TEST(sigterm_lets_running_work_finish),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
