/* Building requests, and the one-call form: chains, shapes, outputs and refusals. */
#include <math.h>
#include <stdlib.h>

#include "support/daemon.h"

static float three[] = {-1, 0, 1};
static const gpud_tensor x = {three, GPUD_F32, 1, {3}};

static gpud_status run_gelu(const gpud_tensor *input, gpud_tensor *output,
                            const gpud_options *options) {
    return gpud_run(fixture.client, "gelu", input, 1, NULL, 0, output, 1, options, NULL);
}

#define assert_refused(call, part) \
    (assert_status(call, GPUD_INVALID), assert_contains(gpud_error(), part))

static void one_call_allocates_or_fills_the_output(void **state) {
    (void)state;
    gpud_tensor allocated = {0};
    gpud_result result = {sizeof result};
    assert_ok(gpud_run(NULL, "gelu", &x, 1, NULL, 0, &allocated, 1, ON(GPUD_ON_LOCAL), &result));
    assert_true(allocated.dtype == GPUD_F32 && allocated.rank == 1 && allocated.shape[0] == 3);
    assert_true(fabsf(((float *)allocated.data)[2] - 0.841192f) < 1e-5f);
    assert_int_equal(result.device, GPUD_DEVICE_LOCAL_CPU);
    assert_string_equal(gpud_reason_name(result.reason), "asked");

    float mine[3];
    gpud_tensor given = vector_of(mine, GPUD_F32, 3);
    assert_ok(run_gelu(&x, &given, ON(GPUD_ON_LOCAL)));
    assert_memory_equal(mine, allocated.data, sizeof mine);
    gpud_free(allocated.data);
}

static void bad_tensors_are_refused_by_value_and_rule(void **state) {
    (void)state;
    const gpud_options *local = ON(GPUD_ON_LOCAL);
    gpud_tensor out = {0};
    assert_refused(run_gelu(&(gpud_tensor){three, 77, 1, {3}}, &out, local), "dtype 0x4d");
    assert_refused(run_gelu(&(gpud_tensor){three, GPUD_F32, 33}, &out, local), "rank 33");
    assert_refused(run_gelu(&(gpud_tensor){three, GPUD_F32, 1, {-3}}, &out, local), "[-3]");
    assert_refused(run_gelu(&(gpud_tensor){NULL, GPUD_F32, 1, {3}}, &out, local), "NULL");
    assert_refused(run_gelu(&(gpud_tensor){(char *)three + 1, GPUD_F32, 0}, &out, local),
                   "aligned");
    gpud_tensor overflowing = {three, GPUD_F32, 3, {0, INT64_C(1) << 40, INT64_C(1) << 40}};
    assert_refused(run_gelu(&overflowing, &out, local), "2^56");
    assert_null(out.data);

    float four[4];
    gpud_tensor wrong = vector_of(four, GPUD_F32, 4), same = x;
    assert_refused(run_gelu(&x, &wrong, local), "float32 [4]; the operator gives float32 [3]");
    assert_refused(run_gelu(&x, &same, local), "overlap");
    assert_refused(gpud_run(NULL, "gelu", &x, 1, NULL, 0, &out, 99, local, NULL), "99 outputs");
    assert_refused(gpud_run(NULL, NULL, &x, 1, NULL, 0, &out, 1, local, NULL), "op is NULL");
    assert_refused(gpud_run(NULL, "gleu", &x, 1, NULL, 0, &out, 1, local, NULL), "mean \"gelu\"");
}

static void an_output_beyond_the_machine_is_refused_at_once(void **state) {
    (void)state;
    float identity[8] = {1, 0, 0, 0, 1};
    gpud_tensor inputs[] = {{three, GPUD_F32, 2, {1, 3}}, vector_of(identity, GPUD_F32, 8)};
    gpud_attr shape = {"output_shape", GPUD_ATTR_INTS, 2, {.ints = (int64_t[]){1 << 24, 1 << 24}}};
    gpud_tensor out = {0};
    assert_status(gpud_run(fixture.client, "projective_transform", inputs, 2, &shape, 1, &out, 1,
                           ON(GPUD_ON_DAEMON), NULL),
                  GPUD_TOO_LARGE);
    assert_contains(gpud_error(), "1125899906842624 bytes");
}

static void an_unset_size_is_refused(void **state) {
    (void)state;
    gpud_tensor out = {0};
    assert_refused(
        gpud_run(NULL, "gelu", &x, 1, NULL, 0, &out, 1, NULL, &(gpud_result){0xdeadbeef}), "size");
}

static void structs_of_other_versions_are_read_with_care(void **state) {
    (void)state;
    struct {
        gpud_options known;
        uint64_t newer;
    } options = {{sizeof options, .place = GPUD_ON_LOCAL}};
    struct {
        gpud_result known;
        uint64_t newer;
    } result = {{sizeof result}, 7};
    float values[3];
    gpud_tensor out = vector_of(values, GPUD_F32, 3);
    assert_ok(gpud_run(NULL, "gelu", &x, 1, NULL, 0, &out, 1, &options.known, &result.known));
    assert_int_equal(result.newer, 0);

    options.newer = 1;
    assert_refused(run_gelu(&x, &out, &options.known), "this version of gpud lacks");
    assert_refused(run_gelu(&x, &out, &(gpud_options){0}), "size is 0");
    assert_refused(run_gelu(&x, &out, &(gpud_options){sizeof(gpud_options), 4}), "flags 0x4");
    assert_refused(run_gelu(&x, &out, &(gpud_options){sizeof(gpud_options), 0, NAN}), "timeout");
    assert_refused(run_gelu(&x, &out, ON(9)), "place is 9");
    assert_refused(gpud_run(NULL, "gelu", &x, 1, NULL, 0, &out, 1, NULL, &(gpud_result){8}),
                   "size");
}

/* Shifts a mask, takes its distances, and then gelu of those. An input comes after a step. */
static gpud_device run_chain(gpud_place place, gpud_tensor *distances, gpud_tensor *last) {
    uint8_t mask[4][5];
    memset(mask, 1, sizeof mask);
    mask[0][1] = 0;
    float shift[8] = {1, 0, 1, 0, 1}, twos[20];
    for (int i = 0; i < 20; i++)
        twos[i] = 2;
    gpud_attr fill = {"fill_value", GPUD_ATTR_INT, 0, {.integer = 1}};

    gpud_request *request;
    gpud_value warp[2], moved, grad[2], end;
    assert_ok(gpud_request_new(fixture.client, ON(place), &request));
    assert_ok(gpud_request_input(request, &(gpud_tensor){mask, GPUD_U8, 2, {4, 5}}, &warp[0]));
    assert_ok(gpud_request_input(request, &(gpud_tensor){shift, GPUD_F32, 1, {8}}, &warp[1]));
    assert_ok(gpud_request_step(request, "projective_transform", warp, 2, &fill, 1, &moved, 1));
    assert_ok(gpud_request_step(request, "euclidean_distance_transform", &moved, 1, NULL, 0,
                                &grad[1], 1));
    assert_ok(gpud_request_input(request, &(gpud_tensor){twos, GPUD_F32, 2, {4, 5}}, &grad[0]));
    assert_ok(gpud_request_step(request, "gelu_grad", grad, 2, NULL, 0, &end, 1));
    assert_ok(gpud_request_output(request, end, NULL));
    assert_ok(gpud_request_output(request, grad[1], NULL));
    assert_ok(gpud_request_run(request));

    gpud_result result = {sizeof result};
    assert_ok(gpud_wait(request, 0, &result));
    assert_ok(gpud_request_take(request, grad[1], distances));
    assert_ok(gpud_request_take(request, end, last));
    assert_refused(gpud_request_take(request, end, last), "still has");
    assert_refused(gpud_request_take(request, moved, last), "not an output");
    assert_refused(gpud_request_run(request), "already been started");
    gpud_request_free(request);
    return result.device;
}

static void check_chain(gpud_place place, gpud_device device) {
    gpud_tensor distances, last;
    assert_int_equal(run_chain(place, &distances, &last), device);
    const float *d = distances.data, *g = last.data;
    assert_true(d[0] == 0 && d[4] == 4 && d[19] == 5);
    assert_true(fabsf(g[0] - 1) < 1e-4f && fabsf(g[19] - 2) < 1e-4f);
    gpud_free(distances.data);
    gpud_free(last.data);
}

static void a_chain_runs_here_and_in_the_daemon(void **state) {
    (void)state;
    daemon_start(WITHOUT_GPU);
    check_chain(GPUD_ON_LOCAL, GPUD_DEVICE_LOCAL_CPU);
    check_chain(GPUD_ON_DAEMON, GPUD_DEVICE_DAEMON_CPU);
}

static void only_what_is_asked_for_leaves_the_gpu(void **state) {
    (void)state;
    daemon_start(WITH_GPU);
    long up = simgpu_counter("upload_bytes"), down = simgpu_counter("download_bytes");
    check_chain(GPUD_ON_GPU, GPUD_DEVICE_GPU);
    assert_int_equal(simgpu_counter("upload_bytes") - up, 32 + 8 * 4 + 20 * 4); /* Padded to 16. */
    assert_int_equal(simgpu_counter("download_bytes") - down, 2 * 20 * 4);
}

static void shapes_are_known_before_the_run(void **state) {
    (void)state;
    gpud_request *request;
    gpud_value image, distances, bad = 9;
    gpud_attr half = {"dtype", GPUD_ATTR_CHOICE, 0, {.choice = "float16"}};
    const char *op = "euclidean_distance_transform";
    assert_ok(gpud_request_new(NULL, ON(GPUD_ON_LOCAL), &request));
    assert_ok(gpud_request_input(request, &(gpud_tensor){NULL, GPUD_U8, 2, {7, 9}}, &image));
    assert_refused(gpud_request_step(request, op, &bad, 1, NULL, 0, &distances, 1), "value 9");
    assert_ok(gpud_request_step(request, op, &image, 1, &half, 1, &distances, 1));

    gpud_tensor shape;
    assert_ok(gpud_request_shape(request, distances, &shape));
    assert_true(shape.dtype == GPUD_F16 && shape.rank == 2 && shape.shape[1] == 9 && !shape.data);
    assert_refused(gpud_request_output(request, image, NULL), "an input");
    assert_refused(gpud_wait(request, 0, NULL), "not been started");
    assert_ok(gpud_request_output(request, distances, NULL));
    assert_refused(gpud_request_output(request, distances, NULL), "already asked for");
    assert_refused(gpud_request_run(request), "data is NULL");
    gpud_request_free(request);
}

static void the_longest_chain_runs_and_a_longer_one_is_refused(void **state) {
    (void)state;
    daemon_start(WITHOUT_GPU);
    float in[5], out[5];
    fill_with_fixed_points(in, 5, 1);
    gpud_request *request;
    gpud_value value, next;
    assert_ok(gpud_request_new(fixture.client, ON(GPUD_ON_DAEMON), &request));
    assert_ok(gpud_request_input(request, &(gpud_tensor){in, GPUD_F32, 1, {5}}, &value));
    assert_refused(gpud_request_run(request), "no output");
    for (int i = 0; i < GPUD_MAX_STEPS; i++, value = next)
        assert_ok(gpud_request_step(request, "gelu", &value, 1, NULL, 0, &next, 1));
    assert_status(gpud_request_step(request, "gelu", &value, 1, NULL, 0, &next, 1), GPUD_TOO_LARGE);
    assert_ok(gpud_request_output(request, value, &(gpud_tensor){out, GPUD_F32, 1, {5}}));
    assert_ok(gpud_request_run(request));
    assert_memory_equal(in, out, sizeof in);
    gpud_request_free(request);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(one_call_allocates_or_fills_the_output),
        FIXTURE_TEST(bad_tensors_are_refused_by_value_and_rule),
        FIXTURE_TEST(an_output_beyond_the_machine_is_refused_at_once),
        FIXTURE_TEST(an_unset_size_is_refused),
        FIXTURE_TEST(structs_of_other_versions_are_read_with_care),
        FIXTURE_TEST(a_chain_runs_here_and_in_the_daemon),
        FIXTURE_TEST(only_what_is_asked_for_leaves_the_gpu),
        FIXTURE_TEST(shapes_are_known_before_the_run),
        FIXTURE_TEST(the_longest_chain_runs_and_a_longer_one_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
