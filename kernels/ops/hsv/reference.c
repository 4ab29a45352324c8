#include "kernels/common/element.h"
#include "kernels/common/stop.h"
#include "kernels/ops/hsv/hsv.h"

static void multiply(const double matrix[3][3], const double from[3], double to[3]) {
    for (int row = 0; row < 3; row++)
        to[row] = matrix[row][0] * from[0] + matrix[row][1] * from[1] + matrix[row][2] * from[2];
}

gpud_status hsv_reference(gpud_call *call) {
    const gpud_tensor *image = &call->inputs[0];
    double white = hsv_white(image->dtype);
    double hue = call->args[HSV_DELTA_HUE].real, value = call->args[HSV_SCALE_VALUE].real;
    double cosine = call->args[HSV_SCALE_SATURATION].real * cos(hue);
    double sine = call->args[HSV_SCALE_SATURATION].real * sin(hue);
    for (int64_t at = 0, count = gpud_tensor_elements(image);
         at < count && !should_stop_at(call, at); at += 3) {
        double rgb[3], yiq[3];
        for (int c = 0; c < 3; c++)
            rgb[c] = element_get(image, at + c) / white;
        multiply(hsv_yiq_from_rgb, rgb, yiq);
        double turned[3] = {yiq[0], cosine * yiq[1] - sine * yiq[2],
                            sine * yiq[1] + cosine * yiq[2]};
        multiply(hsv_rgb_from_yiq, turned, rgb);
        for (int c = 0; c < 3; c++)
            element_set(&call->outputs[0], at + c, value * rgb[c] * (white > 1 ? white + 0.5 : 1));
    }
    return GPUD_OK;
}
