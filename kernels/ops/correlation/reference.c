/* The definition, one cost at a time and in double precision. */
#include <string.h>

#include "kernels/common/stop.h"
#include "kernels/ops/correlation/correlation.h"

enum { PADDING = -1 }; /* As the offset of a pixel. */

/* The two windows that one cost compares, by their first pixels, without the padding. */
struct windows {
    __int128 a[2], b[2];
    int64_t image, cost; /* Offsets in the features and in the costs. */
};

static int64_t cost_count(const struct correlation_shape *shape) {
    return shape->batch * shape->costs.image;
}

/* Roughly; it is at least 1, and at most the elements of an image. */
static int64_t products_per_cost(const struct correlation_shape *shape) {
    int64_t products = shape->channels;
    for (int axis = ALONG_Y; axis <= ALONG_X; axis++)
        products *= shape->kernel_size < shape->size[axis] ? shape->kernel_size : shape->size[axis];
    return products;
}

static struct windows windows_of(const struct correlation_shape *shape, int64_t index) {
    int64_t displacements = shape->shifts * shape->shifts, q = index % displacements;
    int64_t shift[2] = {q / shape->shifts, q % shape->shifts};
    struct windows windows = {.cost = q * shape->costs.channel};
    index /= displacements;
    for (int axis = ALONG_X; axis >= ALONG_Y; axis--) {
        int64_t output = index % shape->outputs[axis];
        index /= shape->outputs[axis];
        windows.a[axis] = (__int128)output * shape->stride_1 + shape->max_displacement - shape->pad;
        windows.b[axis] = windows.a[axis] + (shift[axis] - shape->shifts / 2) * shape->stride_2;
        windows.cost += output * shape->costs.axis[axis];
    }
    windows.image = index * shape->features.image;
    windows.cost += index * shape->costs.image;
    return windows;
}

/* The first tap from `tap` on at which either window is within the image, or else kernel_size.
 * The others multiply padding by padding, and there may be no end to them. */
static int64_t next_tap(const struct correlation_shape *shape, const struct windows *windows,
                        int axis, int64_t tap) {
    __int128 next = shape->kernel_size, starts[2] = {windows->a[axis], windows->b[axis]};
    for (int i = 0; i < 2; i++) {
        __int128 entry = starts[i] + tap < 0 ? -starts[i] : tap;
        if (starts[i] + entry < shape->size[axis] && entry < next)
            next = entry;
    }
    return (int64_t)next;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): `tap` is a name. */
#define FOR_EACH_TAP(tap, shape, windows, axis)                                       \
    for (int64_t tap = next_tap(shape, windows, axis, 0); tap < (shape)->kernel_size; \
         tap = next_tap(shape, windows, axis, tap + 1))
/* NOLINTEND(bugprone-macro-parentheses) */

static int64_t pixel_at(const struct correlation_shape *shape, int64_t image,
                        const __int128 start[2], int64_t j, int64_t i) {
    __int128 y = start[ALONG_Y] + j, x = start[ALONG_X] + i;
    if (y < 0 || y >= shape->size[ALONG_Y] || x < 0 || x >= shape->size[ALONG_X])
        return PADDING;
    return image + (int64_t)y * shape->features.axis[ALONG_Y] +
           (int64_t)x * shape->features.axis[ALONG_X];
}

static double feature(const gpud_tensor *input, int64_t pixel, int64_t channel_offset) {
    return pixel == PADDING ? 0 : ((const float *)input->data)[pixel + channel_offset];
}

static double divisor(const struct correlation_shape *shape) {
    return (double)shape->kernel_size * (double)shape->kernel_size * (double)shape->channels;
}

static double sum_products(const gpud_call *call, const struct correlation_shape *shape,
                           const struct windows *windows) {
    double sum = 0;
    FOR_EACH_TAP(j, shape, windows, ALONG_Y) {
        FOR_EACH_TAP(i, shape, windows, ALONG_X) {
            int64_t a = pixel_at(shape, windows->image, windows->a, j, i);
            int64_t b = pixel_at(shape, windows->image, windows->b, j, i);
            for (int64_t c = 0; c < shape->channels; c++) {
                int64_t offset = c * shape->features.channel;
                sum += feature(&call->inputs[0], a, offset) * feature(&call->inputs[1], b, offset);
            }
        }
    }
    return sum;
}

gpud_status correlation_reference(gpud_call *call) {
    if (correlation_fill_if_empty(call))
        return GPUD_OK;
    struct correlation_shape shape = correlation_shape_of(call);
    float *costs = call->outputs[0].data;
    struct stop_poll poll = {call};
    for (int64_t index = 0; index < cost_count(&shape); index++) {
        if (should_stop_after(&poll, products_per_cost(&shape)))
            return GPUD_CANCELLED;
        struct windows windows = windows_of(&shape, index);
        costs[windows.cost] = (float)(sum_products(call, &shape, &windows) / divisor(&shape));
    }
    return GPUD_OK;
}

static void add_gradients(const gpud_call *call, const struct correlation_shape *shape,
                          const struct windows *windows, double *grad_a, double *grad_b) {
    double incoming = ((const float *)call->inputs[2].data)[windows->cost];
    FOR_EACH_TAP(j, shape, windows, ALONG_Y) {
        FOR_EACH_TAP(i, shape, windows, ALONG_X) {
            int64_t a = pixel_at(shape, windows->image, windows->a, j, i);
            int64_t b = pixel_at(shape, windows->image, windows->b, j, i);
            for (int64_t c = 0; c < shape->channels; c++) {
                int64_t offset = c * shape->features.channel;
                if (a != PADDING)
                    grad_a[a + offset] += incoming * feature(&call->inputs[1], b, offset);
                if (b != PADDING)
                    grad_b[b + offset] += incoming * feature(&call->inputs[0], a, offset);
            }
        }
    }
}

gpud_status correlation_grad_reference(gpud_call *call) {
    if (correlation_fill_if_empty(call))
        return GPUD_OK;
    struct correlation_shape shape = correlation_shape_of(call);
    size_t count = (size_t)gpud_tensor_elements(&call->inputs[0]);
    double *sums = call->host->scratch(call, 2 * count * sizeof *sums);
    if (!sums)
        return GPUD_NO_MEMORY;
    memset(sums, 0, 2 * count * sizeof *sums);
    struct stop_poll poll = {call};
    for (int64_t index = 0; index < cost_count(&shape); index++) {
        if (should_stop_after(&poll, products_per_cost(&shape)))
            return GPUD_CANCELLED;
        struct windows windows = windows_of(&shape, index);
        add_gradients(call, &shape, &windows, sums, sums + count);
    }
    for (size_t i = 0; i < 2 * count; i++)
        ((float *)call->outputs[i / count].data)[i % count] = (float)(sums[i] / divisor(&shape));
    return GPUD_OK;
}
