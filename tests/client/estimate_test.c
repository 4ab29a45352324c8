/* How `auto` uses the daemon's measurements, this CPU's speed and the variables. */
#include <sys/wait.h>

#include "fake_daemon.h"

/* A gelu of this size takes a core some hundreds of microseconds at least. */
enum { LENGTH = 1 << 22, BYTES = LENGTH * sizeof(float) };

/* Microseconds that the client adds to the measurements, as docs/reference/client.md gives them. */
enum { SOCKET_US = 40, STAGING_US = 1953 /* For BYTES. */ };

enum { SLOW_US = 100000000 };

static void set_slow_gpu(void) {
    fake.gpu.latency_ns = UINT64_C(1000) * SLOW_US;
    fake.gpu.link_bytes_per_second = BYTES;
}

static void set_instant_gpu(void) {
    fake.gpu.latency_ns = 1;
    fake.gpu.link_bytes_per_second = UINT64_MAX;
}

enum memory { ORDINARY, BUFFERS, CONSTANT_AND_BUFFER };

static gpud_request *submit_gelu(enum memory memory) {
    static float in[LENGTH], out[LENGTH];
    gpud_tensor input = vector_of(in, GPUD_F32, LENGTH), output = vector_of(out, GPUD_F32, LENGTH);
    if (memory != ORDINARY) {
        assert_ok(gpud_alloc(BYTES, &output.data));
        assert_ok(memory == BUFFERS ? gpud_alloc(BYTES, &input.data)
                                    : gpud_constant(&input, &input));
    }
    gpud_request *request = unary_request("gelu", ON(GPUD_ON_AUTO), &input, &output);
    assert_ok(gpud_submit(&request, 1, NULL));
    if (memory != ORDINARY) {
        gpud_free(input.data);
        gpud_free(output.data);
    }
    return request;
}

static gpud_result finish(gpud_request *request, gpud_reason reason) {
    gpud_result result = {sizeof result};
    assert_ok(gpud_wait(request, FAKE_TIMEOUT_MS / 1e3, &result));
    assert_string_equal(gpud_reason_name(result.reason), gpud_reason_name(reason));
    gpud_request_free(request);
    return result;
}

static long trip_us(gpud_request *request) {
    return number_after(finish(request, GPUD_REASON_SMALL).why, "saves: ");
}

static void assert_goes_to_the_gpu(gpud_request *request) {
    fake_complete(fake_take_run());
    assert_int_equal(finish(request, GPUD_REASON_NONE).device, GPUD_DEVICE_GPU);
}

static void the_trip_is_the_measurements_plus_the_socket_and_staging(void **state) {
    (void)state;
    set_slow_gpu();
    fake_connect();
    const long latency = SLOW_US + SOCKET_US, one_way = 1000000;
    gpud_result result = finish(submit_gelu(CONSTANT_AND_BUFFER), GPUD_REASON_SMALL);
    assert_int_equal(number_after(result.why, "saves: "), latency + one_way);
    assert_int_equal(number_after(result.why, "us with "), BYTES);
    assert_int_equal(trip_us(submit_gelu(BUFFERS)), latency + 2 * one_way);
    assert_int_equal(trip_us(submit_gelu(ORDINARY)), latency + 2 * (one_way + STAGING_US));
}

static void a_daemon_without_measurements_gets_the_defaults(void **state) {
    (void)state;
    fake_connect();
    struct sample sample = sample_submit(ON(GPUD_ON_AUTO), 1 << 13, false);
    gpud_result result = sample_end(sample, GPUD_OK);
    assert_contains(result.why, "saves: 204 us with 16384 bytes to move");
}

static void the_first_call_is_placed_by_the_welcomes_measurements(void **state) {
    (void)state;
    gpud_request *request = submit_gelu(BUFFERS);
    set_instant_gpu();
    fake_welcome();
    assert_goes_to_the_gpu(request);
}

static void a_restarted_daemons_measurements_move_no_call(void **state) {
    (void)state;
    set_instant_gpu();
    fake_connect();
    assert_goes_to_the_gpu(submit_gelu(BUFFERS));
    struct sample lost = sample_submit(ON(GPUD_ON_DAEMON), sizeof(float), false);
    envelope_free(fake_take_run().message);
    set_slow_gpu();
    fake_welcome();
    fake_complete(fake_take_run());
    sample_end(lost, GPUD_OK);
    assert_goes_to_the_gpu(submit_gelu(BUFFERS));
}

/* Without CUDA the test pack has no GPU code, and `auto` keeps its operators local. */
static void require_gpu_code(void) {
#ifndef HAVE_SIMGPU
    skip_for_want_of_cuda();
#endif
}

/* Without measurements, this is far more work than its trip: 2 s for a few kilobytes. */
static gpud_request *submit_sums(void) {
    static int32_t zeros[2000];
    gpud_tensor tensor = vector_of(zeros, GPUD_I32, COUNT_OF(zeros));
    gpud_request *request;
    gpud_value inputs[2], outputs[2];
    assert_ok(gpud_request_new(fixture.client, ON(GPUD_ON_AUTO), &request));
    for (size_t i = 0; i < 2; i++)
        assert_ok(gpud_request_input(request, &tensor, &inputs[i]));
    assert_ok(gpud_request_step(request, "range_sum", inputs, 2, NULL, 0, outputs, 2));
    assert_ok(gpud_request_output(request, outputs[1], NULL));
    assert_ok(gpud_submit(&request, 1, NULL));
    return request;
}

static void a_costly_call_waits_for_a_starting_gpus_measurements(void **state) {
    (void)state;
    require_gpu_code();
    fake.gpu.state = GPUD__GPU_STATE__STATE__STARTING;
    fake_connect();
    gpud_request *request = submit_sums();
    assert_status(gpud_wait(request, 0.05, NULL), GPUD_PENDING);
    fake.gpu.state = GPUD__GPU_STATE__STATE__READY;
    fake.gpu.latency_ns = UINT64_C(1000000) * SLOW_US;
    fake.gpu.link_bytes_per_second = BYTES;
    fake_send(&ENVELOPE(0, GPU, gpu, &fake.gpu));
    finish(request, GPUD_REASON_SMALL);
}

static void a_small_call_says_that_a_gpu_may_not_be_there(void **state) {
    (void)state;
    fake.gpu.state = GPUD__GPU_STATE__STATE__STARTING;
    fake_connect();
    gpud_result result = sample_end(sample_submit(ON(GPUD_ON_AUTO), 64, false), GPUD_OK);
    assert_int_equal(result.reason, GPUD_REASON_SMALL);
    assert_contains(result.why, "us of work; the daemon is still looking for a GPU");
}

static void a_daemon_that_hangs_while_its_gpu_starts_is_given_up(void **state) {
    (void)state;
    require_gpu_code();
    fake.gpu.state = GPUD__GPU_STATE__STATE__STARTING;
    fake_connect();
    assert_contains(finish(submit_sums(), GPUD_REASON_NO_DAEMON).why, "does not answer");
}

/* Variables are read once, so this program runs itself with them, and gives that run's `why`. */
static gpud_result estimate_with(char *first, char *second) {
    int ends[2], status;
    assert_int_equal(pipe(ends), 0);
    pid_t child = fork();
    if (child == 0) {
        putenv("GPUD_THREADS=1");
        putenv(first);
        putenv(second);
        unsetenv("GPUD_ANSWER_TIMEOUT");
        dup2(ends[1], STDOUT_FILENO);
        execl("/proc/self/exe", "estimate_test", fixture.socket, NULL);
        _exit(127);
    }
    close(ends[1]);
    fake_welcome();
    gpud_result result = {0};
    assert_true(read(ends[0], result.why, sizeof result.why - 1) > 0);
    close(ends[0]);
    assert_true(waitpid(child, &status, 0) == child && status == 0);
    return result;
}

static int print_estimate(const char *socket) {
    assert_ok(gpud_client_open(socket, &fixture.client));
    puts(finish(submit_gelu(ORDINARY), GPUD_REASON_SMALL).why);
    gpud_client_close(fixture.client);
    return 0;
}

static void each_variable_replaces_its_part_of_the_trip(void **state) {
    (void)state;
    set_slow_gpu();
    gpud_result result = estimate_with("GPUD_AUTO_LATENCY=50", "GPUD_AUTO_BANDWIDTH=");
    assert_int_equal(number_after(result.why, "saves: "), 50000000 + 2 * (1000000 + STAGING_US));
    result = estimate_with("GPUD_AUTO_LATENCY=", "GPUD_AUTO_BANDWIDTH=4MiB/s");
    assert_int_equal(number_after(result.why, "saves: "), SLOW_US + SOCKET_US + 8000000);
}

/* The factors are at least 8 and 5; each process measures its CPU anew, hence the margin. */
static void the_work_follows_the_instruction_set_and_the_threads(void **state) {
    (void)state;
    set_slow_gpu();
    long usual = number_after(estimate_with("GPUD_ISA=baseline", "GPUD_THREADS=1").why, ", for ");
    long scalar = number_after(estimate_with("GPUD_ISA=scalar", "GPUD_THREADS=1").why, ", for ");
    long wide = number_after(estimate_with("GPUD_ISA=baseline", "GPUD_THREADS=16").why, ", for ");
    assert_true(scalar > 2 * usual && usual > 2 * wide);
}

int main(int argc, char **argv) {
    if (argc == 2)
        return print_estimate(argv[1]);
    const gpud_schema *schema;
    setenv("GPUD_ANSWER_TIMEOUT", "2", 1);
    setenv("GPUD_PACK_PATH", TEST_PACKS, 1);
    use_one_thread();
    assert_ok(gpud_describe(NULL, GPUD_ON_LOCAL, "range_sum", &schema));
    const struct CMUnitTest tests[] = {
        FAKE_TEST(the_trip_is_the_measurements_plus_the_socket_and_staging),
        FAKE_TEST(a_daemon_without_measurements_gets_the_defaults),
        FAKE_TEST(the_first_call_is_placed_by_the_welcomes_measurements),
        FAKE_TEST(a_restarted_daemons_measurements_move_no_call),
        FAKE_TEST(a_costly_call_waits_for_a_starting_gpus_measurements),
        FAKE_TEST(a_small_call_says_that_a_gpu_may_not_be_there),
        FAKE_TEST(a_daemon_that_hangs_while_its_gpu_starts_is_given_up),
        FAKE_TEST(each_variable_replaces_its_part_of_the_trip),
        FAKE_TEST(the_work_follows_the_instruction_set_and_the_threads),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
