/* The method of Meijster, Roerdink and Hesselink. A pixel's gap is its distance to the nearest zero
 * of its column. Within a row, column i then offers the squared distance (x - i)^2 + gap(i)^2 to
 * pixel x, and the answer is the lower envelope of these parabolas. */
#include "kernels/common/element.h"
#include "kernels/common/stop.h"
#include "kernels/ops/distance/distance.h"

#define NO_ZERO INT32_MAX

struct plane {
    int64_t height, width;
    int64_t first, stride; /* Pixel p is element first + p stride of the tensors. */
};

/* A column, and the first pixel from which it is the nearest so far. */
struct piece {
    int32_t column, start;
};

static int32_t one_further(int32_t gap) {
    return gap == NO_ZERO ? NO_ZERO : gap + 1;
}

/* Returns false if the call is stopped. */
static bool find_gaps(const gpud_call *call, const struct plane *plane, int32_t *gaps) {
    const uint8_t *images = call->inputs[0].data;
    int64_t width = plane->width, pixels = plane->height * width;
    for (int64_t p = 0; p < pixels; p++) {
        int32_t above = p < width ? NO_ZERO : gaps[p - width];
        gaps[p] = images[plane->first + p * plane->stride] ? one_further(above) : 0;
        if (should_stop_at(call, p))
            return false;
    }
    for (int64_t p = pixels - width - 1; p >= 0; p--) {
        if (gaps[p + width] < gaps[p])
            gaps[p] = gaps[p + width] + 1;
        if (should_stop_at(call, p))
            return false;
    }
    return true;
}

static int64_t offer(const int32_t *gaps, int64_t column, int64_t x) {
    return (x - column) * (x - column) + (int64_t)gaps[column] * gaps[column];
}

/* Returns the number of pieces, which is 0 if the plane has no zero. */
static int64_t find_envelope(const int32_t *gaps, int64_t width, struct piece *pieces) {
    int64_t count = 0;
    for (int64_t column = 0; column < width; column++) {
        if (gaps[column] == NO_ZERO)
            continue;
        int64_t start = 0;
        for (; count > 0; count--) {
            struct piece last = pieces[count - 1];
            int64_t excess = offer(gaps, column, last.start) - offer(gaps, last.column, last.start);
            if (excess >= 0) { /* It shrinks by the same amount with each step to the right. */
                start = last.start + excess / (2 * (column - last.column)) + 1;
                break;
            }
        }
        if (start < width)
            pieces[count++] = (struct piece){(int32_t)column, (int32_t)start};
    }
    return count;
}

static void write_row(const struct plane *plane, int64_t y, const int32_t *gaps,
                      struct piece *pieces, const gpud_tensor *output) {
    int64_t last = find_envelope(gaps, plane->width, pieces) - 1;
    for (int64_t x = plane->width - 1; x >= 0; x--) {
        double distance = INFINITY;
        if (last >= 0) {
            distance =
                distance_root(offer(gaps, pieces[last].column, x), output->dtype == GPUD_F64);
            last -= pieces[last].start == x;
        }
        element_set(output, plane->first + (y * plane->width + x) * plane->stride, distance);
    }
}

gpud_status distance_reference(gpud_call *call) {
    if (gpud_tensor_elements(&call->inputs[0]) == 0)
        return GPUD_OK;
    struct distance_shape shape = distance_shape_of(&call->inputs[0]);
    int64_t pixels = shape.height * shape.width;
    int32_t *gaps = call->host->scratch(call, pixels * sizeof *gaps);
    struct piece *pieces = call->host->scratch(call, shape.width * sizeof *pieces);
    if (!gaps || !pieces)
        return GPUD_NO_MEMORY;

    struct stop_poll poll = {call};
    for (int64_t image = 0; image < shape.images; image++) {
        for (int64_t channel = 0; channel < shape.channels; channel++) {
            struct plane plane = {shape.height, shape.width,
                                  image * pixels * shape.channels + channel, shape.channels};
            if (!find_gaps(call, &plane, gaps))
                return GPUD_OK;
            for (int64_t y = 0; y < shape.height; y++) {
                if (should_stop_after(&poll, shape.width))
                    return GPUD_CANCELLED;
                write_row(&plane, y, gaps + y * shape.width, pieces, &call->outputs[0]);
            }
        }
    }
    return GPUD_OK;
}
