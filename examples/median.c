/* Calls the operator of examples/pack. Only the daemon needs to have that pack.
 *
 * cc median.c $(pkg-config --cflags --libs gpud-client) */
#include <gpud/gpud.h>
#include <stdio.h>

int main(void) {
    uint8_t image[3][3] = {{1, 2, 3}, {4, 255, 6}, {7, 8, 9}}, clean[3][3];
    gpud_tensor in = {image, GPUD_U8, 2, {3, 3}}, out = {clean, GPUD_U8, 2, {3, 3}};
    gpud_result result = {sizeof result};
    if (gpud_run(NULL, "median_filter", &in, 1, NULL, 0, &out, 1, NULL, &result) != GPUD_OK) {
        fprintf(stderr, "%s\n", gpud_error());
        return 1;
    }
    printf("255 became %d on %s\n", clean[1][1], result.device_name);
    return 0;
}
