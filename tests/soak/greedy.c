/* What the soak's greedy clients ask for besides: work that they abandon, and much memory. */
#include <unistd.h>

#include "soak.h"

enum { SIDE = 512, SMALL_SIDE = 4, ROW_FLOATS = 1024, ROWS_PER_MIB = 256 };

#define INT_ATTR(name, number) ((gpud_attr){name, GPUD_ATTR_INT, .value.integer = (number)})

static void require(gpud_status status) {
    if (status)
        soak_fail("a greedy request cannot be built: %s", gpud_error());
}

static void require_status(gpud_status status, gpud_status wanted) {
    if (status != wanted && !soak_is_from_a_kill(status))
        soak_fail("a greedy request ended as %s: %s", gpud_status_name(status), gpud_error());
}

void greedy_abandon(gpud_client *client, uint64_t *random) {
    static float image[SIDE * SIDE];
    const gpud_attr attrs[] = {INT_ATTR("kernel_size", 1023), INT_ATTR("max_displacement", 1),
                               INT_ATTR("stride_1", 1), INT_ATTR("stride_2", 1),
                               INT_ATTR("pad", 512)};
    uint32_t ms = 1 + soak_random(random, 50);
    bool cancels = soak_random(random, 2);
    gpud_options options = {sizeof options, .place = GPUD_ON_DAEMON};
    options.timeout = cancels ? 0 : ms / 1e3;
    gpud_request *request;
    gpud_value inputs[2], output;
    require(gpud_request_new(client, &options, &request));
    require(gpud_request_input(request, &(gpud_tensor){image, GPUD_F32, 4, {1, SIDE, SIDE, 1}},
                               &inputs[0]));
    inputs[1] = inputs[0];
    require(gpud_request_step(request, "correlation_cost", inputs, 2, attrs, 5, &output, 1));
    require(gpud_request_output(request, output, NULL));
    require(gpud_submit(&request, 1, NULL));
    if (cancels) {
        usleep(1000 * ms);
        gpud_cancel(request);
    }
    require_status(gpud_wait(request, -1, NULL), cancels ? GPUD_CANCELLED : GPUD_DEADLINE);
    gpud_request_free(request);
    shared->abandoned++;
}

static void add_resize(gpud_request *request, gpud_value values[2], int64_t rows, int64_t columns) {
    const int64_t shape[] = {rows, columns};
    gpud_attr attr = {"output_shape", GPUD_ATTR_INTS, .count = 2, .value.ints = shape};
    gpud_value output;
    require(gpud_request_step(request, "projective_transform", values, 2, &attr, 1, &output, 1));
    values[0] = output;
}

/* Pads a small image to a huge one and crops it again. Two such values seldom fit together. */
void greedy_take_memory(gpud_client *client, uint64_t *random) {
    static float identity[] = {1, 0, 0, 0, 1, 0, 0, 0};
    float in[SMALL_SIDE * SMALL_SIDE], out[SMALL_SIDE * SMALL_SIDE] = {0};
    for (size_t i = 0; i < sizeof in / sizeof *in; i++)
        in[i] = (float)soak_random(random, 1000);
    bool is_too_large = soak_random(random, 4) == 0;
    int64_t mib = is_too_large ? MAX_MEMORY_MIB + 1 + soak_random(random, 4000)
                               : MAX_MEMORY_MIB / 4 + soak_random(random, MAX_MEMORY_MIB / 2);
    gpud_tensor small = {in, GPUD_F32, 4, {1, SMALL_SIDE, SMALL_SIDE, 1}};
    gpud_request *request;
    gpud_value values[2];
    require(gpud_request_new(client, &(gpud_options){sizeof(gpud_options), .place = GPUD_ON_DAEMON},
                             &request));
    require(gpud_request_input(request, &small, &values[0]));
    require(gpud_request_input(request, &(gpud_tensor){identity, GPUD_F32, 2, {1, 8}}, &values[1]));
    add_resize(request, values, mib * ROWS_PER_MIB, ROW_FLOATS);
    add_resize(request, values, SMALL_SIDE, SMALL_SIDE);
    small.data = out;
    require(gpud_request_output(request, values[0], &small));
    gpud_status status = gpud_request_run(request);
    require_status(status, is_too_large ? GPUD_TOO_LARGE : GPUD_OK);
    for (size_t i = 0; status == GPUD_OK && i < sizeof in / sizeof *in; i++) {
        if (in[i] != out[i])
            soak_fail("a wrong result, from a chain of %ld MiB", (long)mib);
    }
    gpud_request_free(request);
    shared->large_chains++;
}
