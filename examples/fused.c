/* Standardises each row of a matrix: NumPy's (x - x.mean(1)) / x.std(1), in one request of two
 * steps. The means and deviations never leave the device.
 *
 * cc fused.c $(pkg-config --cflags --libs gpud-client) */
#include <gpud/gpud.h>
#include <stdio.h>

static gpud_status add_step(gpud_request *request, const char *text, const gpud_value *inputs,
                            size_t input_count, gpud_value *outputs, size_t output_count) {
    gpud_attr program = {"program", GPUD_ATTR_TEXT, .value.text = text};
    return gpud_request_step(request, "gpud.fused", inputs, input_count, &program, 1, outputs,
                             output_count);
}

int main(void) {
    float x[2][3] = {{1, 2, 3}, {10, 20, 60}}, y[2][3];
    gpud_tensor in = {x, GPUD_F32, 2, {2, 3}}, out = {y, GPUD_F32, 2, {2, 3}};
    gpud_request *request = NULL;
    gpud_value values[3], result; /* x, and the mean and the deviation of its rows. */
    if (gpud_request_new(NULL, NULL, &request) || gpud_request_input(request, &in, &values[0]) ||
        add_step(request, "x: mean(x, 1, keepdims=True), std(x, 1, keepdims=True)", values, 1,
                 &values[1], 2) ||
        add_step(request, "x, m, s: (x - m) / s", values, 3, &result, 1) ||
        gpud_request_output(request, result, &out) || gpud_request_run(request)) {
        fprintf(stderr, "%s\n", gpud_error());
        gpud_request_free(request);
        return 1;
    }
    gpud_request_free(request);
    printf("%.3f %.3f %.3f\n", y[1][0], y[1][1], y[1][2]);
    return 0;
}
