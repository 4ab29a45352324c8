/* The call that the suites of tiny and large calls time. */
#include <math.h>
#include <string.h>

#include "client/cli/bench/bench.h"

enum { PERIOD = 251 };

static float input_at(size_t index) {
    return (float)(index % PERIOD) / 32 - 4;
}

struct gelu gelu_new(gpud_client *client, gpud_place place, float *input, float *output,
                     size_t length) {
    for (size_t i = 0; i < length; i++)
        input[i] = input_at(i);
    return (struct gelu){client,
                         {sizeof(gpud_options), .place = place},
                         {input, GPUD_F32, 1, {(int64_t)length}},
                         {output, GPUD_F32, 1, {(int64_t)length}},
                         {sizeof(gpud_result)}};
}

enum outcome gelu_run(void *context) {
    struct gelu *gelu = context;
    return outcome_of(gpud_run(gelu->client, "gelu", &gelu->input, 1, NULL, 0, &gelu->output, 1,
                               &gelu->options, &gelu->result));
}

enum outcome gelu_check(const struct gelu *gelu) {
    double wanted[PERIOD];
    for (size_t i = 0; i < PERIOD; i++) {
        double x = input_at(i);
        wanted[i] = x / 2 * (1 + tanh(sqrt(M_2_PI) * (x + 0.044715 * x * x * x)));
    }
    float *output = gelu->output.data;
    size_t length = (size_t)gelu->output.shape[0];
    for (size_t i = 0; i < length; i++) {
        if (!(fabs(output[i] - wanted[i % PERIOD]) < 1e-5))
            return complain(FAILED, "gelu(%g) on %s gave %g, not %g", input_at(i),
                            gelu->result.device_name, output[i], wanted[i % PERIOD]);
    }
    memset(output, 0xff, length * sizeof *output);
    return DONE;
}
