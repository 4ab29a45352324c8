/* Buffers, constants and the pool. */
#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>

#include "support/daemon.h"

static int open_descriptors(void) {
    DIR *folder = opendir("/proc/self/fd");
    int count = 0;
    while (folder && readdir(folder))
        count++;
    assert_true(folder && closedir(folder) == 0);
    return count;
}

static size_t mapped_arena_bytes(void) {
    FILE *maps = fopen("/proc/self/maps", "r");
    size_t total = 0;
    for (char line[512], *end; maps && fgets(line, sizeof line, maps);) {
        size_t start = strtoull(line, &end, 16);
        total += strstr(line, "gpud-arena") ? strtoull(end + 1, NULL, 16) - start : 0;
    }
    assert_true(maps && fclose(maps) == 0);
    return total;
}

static void run_gelu(const gpud_tensor *input, void *output) {
    gpud_tensor out = vector_of(output, GPUD_F32, input->shape[0]);
    assert_ok(
        gpud_run(fixture.client, "gelu", input, 1, NULL, 0, &out, 1, ON(GPUD_ON_DAEMON), NULL));
    assert_memory_equal(input->data, output, gpud_tensor_bytes(input));
}

/* The worker reads the input only once the gate opens, so it sees a late change only in place. */
static void buffers_are_used_in_place(void **state) {
    (void)state;
    daemon_start(WITHOUT_GPU);
    float *buffer;
    assert_ok(gpud_alloc((1 << 20) + sizeof(float), (void **)&buffer));
    buffer[1001] = 1;
    gpud_request *request = unary_request("gate", NULL, &(gpud_tensor){buffer + 1001, GPUD_F32, 0},
                                          &(gpud_tensor){buffer + (1 << 18), GPUD_F32, 0});
    assert_ok(gpud_submit(&request, 1, NULL));
    gate_await_entries(1);
    buffer[1001] = 2;
    gate_open();
    assert_ok(gpud_wait(request, -1, NULL));
    assert_true(buffer[1 << 18] == 2);
    assert_int_equal(daemon_figure("", "regions"), 1); /* Nothing was staged. */
    gpud_request_free(request);
    gpud_free(buffer);
}

static void buffers_never_overlap_and_their_memory_is_reused(void **state) {
    (void)state;
    struct {
        uint8_t *data;
        size_t bytes;
    } live[64] = {0};
    int before = open_descriptors();
    random_seed(1);
    for (int round = 0; round < 3000 + 64; round++) {
        int slot = round < 3000 ? (int)random_int(0, 63) : round - 3000;
        for (size_t at = 0; at < live[slot].bytes; at += 4096)
            assert_int_equal(live[slot].data[at], slot);
        gpud_free(live[slot].data);
        if (round >= 3000)
            continue;
        live[slot].bytes = (size_t)random_int(0, 1 << random_int(0, 20));
        assert_ok(gpud_alloc(live[slot].bytes, (void **)&live[slot].data));
        for (size_t at = 0; at < live[slot].bytes; at += 4096)
            live[slot].data[at] = (uint8_t)slot;
    }
    assert_in_range(open_descriptors() - before, 0, 4);
    void *huge;
    assert_status(gpud_alloc(SIZE_MAX, &huge), GPUD_TOO_LARGE);
    assert_null(huge);
}

static void staging_is_reused_and_trimmed_when_idle(void **state) {
    (void)state;
    enum { LENGTH = 5 << 20 };
    daemon_start(WITHOUT_GPU);
    float *in = malloc(2 * sizeof(float) * LENGTH);
    for (uint32_t i = 0; i < 3; i++) {
        fill_with_fixed_points(in, LENGTH, i);
        run_gelu(&(gpud_tensor){in, GPUD_F32, 1, {LENGTH}}, in + LENGTH);
        assert_in_range(daemon_figure("", "regions"), 0, 1);
    }
    /* Small calls go on meanwhile, in an arena of their own. */
    gpud_tensor small = vector_of(in, GPUD_F32, 4);
    run_gelu(&small, in + LENGTH);
    WAIT_UNTIL((run_gelu(&small, in + LENGTH), mapped_arena_bytes() < sizeof(float) * LENGTH));
    assert_int_equal(daemon_figure("", "regions"), 1);
    run_gelu(&(gpud_tensor){in, GPUD_F32, 1, {LENGTH}}, in + LENGTH);
    free(in);
}

static void a_constant_is_a_read_only_copy(void **state) {
    (void)state;
    daemon_start(WITHOUT_GPU);
    float values[8], out[8];
    fill_with_fixed_points(values, 8, 1);
    gpud_tensor source = vector_of(values, GPUD_F32, 8), constant, empty;
    assert_ok(gpud_constant(&source, &constant));
    values[0] = -1;
    run_gelu(&constant, out);
    run_gelu(&(gpud_tensor){(float *)constant.data + 3, GPUD_F32, 1, {5}}, out);
    assert_status(
        gpud_run(NULL, "gelu", &source, 1, NULL, 0, &constant, 1, ON(GPUD_ON_LOCAL), NULL),
        GPUD_INVALID);
    assert_contains(gpud_error(), "read-only");

    long regions = daemon_figure("", "regions");
    gpud_free(constant.data);
    assert_int_equal(daemon_figure("", "regions"), regions - 1);
    assert_ok(gpud_constant(&(gpud_tensor){NULL, GPUD_F32, 1, {0}}, &empty));
    run_gelu(&empty, out);
    gpud_free(empty.data);
}

static void thousands_of_constants_need_few_descriptors(void **state) {
    (void)state;
    static gpud_tensor constants[2000];
    daemon_start(WITHOUT_GPU);
    int before = open_descriptors();
    for (uint32_t i = 0; i < COUNT_OF(constants); i++) {
        float values[4];
        fill_with_fixed_points(values, 4, i);
        assert_ok(gpud_constant(&(gpud_tensor){values, GPUD_F32, 1, {4}}, &constants[i]));
        run_gelu(&constants[i], values);
    }
    assert_in_range(open_descriptors() - before, 200, 300);
    for (size_t i = 0; i < COUNT_OF(constants); i++)
        gpud_free(constants[i].data);
    assert_true(open_descriptors() <= before + 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(buffers_are_used_in_place),
        FIXTURE_TEST(buffers_never_overlap_and_their_memory_is_reused),
        FIXTURE_TEST(staging_is_reused_and_trimmed_when_idle),
        FIXTURE_TEST(a_constant_is_a_read_only_copy),
        FIXTURE_TEST(thousands_of_constants_need_few_descriptors),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
