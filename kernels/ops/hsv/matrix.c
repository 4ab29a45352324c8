#include <math.h>

#include "kernels/ops/hsv/hsv.h"

const double hsv_yiq_from_rgb[3][3] = {
    {0.299, 0.587, 0.114}, {0.596, -0.274, -0.322}, {0.211, -0.523, 0.312}};

const double hsv_rgb_from_yiq[3][3] = {
    {1, 0.95617069, 0.62143257}, {1, -0.2726886, -0.64681324}, {1, -1.103744, 1.70062309}};

/* Integers saturate long before a weight reaches `limit`, so a larger row can shrink to that. */
static long double integer_scale(const long double row[3], double white) {
    double limit = white == UINT8_MAX ? 0x1p20 : 0x1p40;
    long double largest = fmaxl(fabsl(row[0]), fmaxl(fabsl(row[1]), fabsl(row[2])));
    return largest > limit ? limit / largest : (white + 0.5) / white;
}

/* A long double holds the product of any two attributes. */
struct hsv_matrix hsv_matrix_for(const gpud_call *call) {
    double hue = call->args[HSV_DELTA_HUE].real, white = hsv_white(call->inputs[0].dtype);
    long double saturation = call->args[HSV_SCALE_SATURATION].real;
    long double cosine = saturation * cos(hue), sine = saturation * sin(hue);
    const double *y = hsv_yiq_from_rgb[0], *i = hsv_yiq_from_rgb[1], *q = hsv_yiq_from_rgb[2];
    struct hsv_matrix matrix;
    for (int to = 0; to < 3; to++) {
        const double *back = hsv_rgb_from_yiq[to];
        long double row[3];
        for (int from = 0; from < 3; from++)
            row[from] = call->args[HSV_SCALE_VALUE].real *
                        (back[0] * y[from] + back[1] * (cosine * i[from] - sine * q[from]) +
                         back[2] * (sine * i[from] + cosine * q[from]));
        long double scale = white > 1 ? integer_scale(row, white) : 1;
        for (int from = 0; from < 3; from++)
            matrix.weights[to][from] = (double)(scale * row[from]);
    }
    return matrix;
}
