/* Runs one operator on three floats, and says where it ran and why.
 *
 * cc gelu.c $(pkg-config --cflags --libs gpud-client) */
#include <gpud/gpud.h>
#include <stdio.h>

int main(void) {
    float x[] = {-1, 0, 1}, y[3];
    gpud_tensor in = {x, GPUD_F32, 1, {3}}, out = {y, GPUD_F32, 1, {3}};
    gpud_result result = {sizeof result};
    if (gpud_run(NULL, "gelu", &in, 1, NULL, 0, &out, 1, NULL, &result) != GPUD_OK) {
        fprintf(stderr, "%s\n", gpud_error());
        return 1;
    }
    printf("gelu(1) = %.4f on %s\n%s\n", y[2], result.device_name, result.why);
    return 0;
}
