#include <stdbool.h>

#include "kernels/common/element.h"
#include "kernels/common/stop.h"
#include "kernels/common/tensor.h"
#include "kernels/ops/projective/projective.h"

enum { OUTSIDE = -1 };

struct image {
    const gpud_tensor *tensor;
    int64_t first; /* The index of its first element. */
    int64_t height, width, channels;
    enum fill_mode mode;
    double fill;
    bool rounds; /* To the nearest integer. */
};

/* In [0, period], and exact for a whole `value`. Only a tiny negative one rounds up to `period`. */
static double modulo(double value, int64_t period) {
    double rest = fmod(value, period);
    return rest < 0 ? rest + period : rest;
}

static double clamp(double value, int64_t length) {
    return fmin(fmax(value, 0), length - 1);
}

static int64_t nearest_index(double u, int64_t length, enum fill_mode mode) {
    switch (mode) {
    case FILL_CONSTANT:
        return round(u) >= 0 && round(u) < length ? (int64_t)round(u) : OUTSIDE;
    case FILL_REFLECT:
        u = modulo(u, 2 * length);
        return (int64_t)round(clamp(u < length ? u : 2 * length - 1 - u, length));
    case FILL_WRAP:
        return (int64_t)floor(modulo(u, length) + 0.5) % length;
    default:
        return (int64_t)round(clamp(u, length));
    }
}

/* The pixel that stands at floor(u) + step. The step is added last, as a huge u would absorb it. */
static int64_t tap_index(float u, int step, int64_t length, enum fill_mode mode) {
    double cell = floorf(u);
    if (mode == FILL_REFLECT || mode == FILL_WRAP)
        cell = modulo(cell, 2 * length);
    return nearest_index(cell + step, length, mode);
}

static int64_t pixel_at(const struct image *image, int64_t row, int64_t column) {
    if (row == OUTSIDE || column == OUTSIDE)
        return OUTSIDE;
    return image->first + (row * image->width + column) * image->channels;
}

/* Integers take a form that is exact for equal taps, and floats one that keeps an infinity. */
static double mix(double a, double b, double fraction, gpud_dtype dtype) {
    if (!dtype_is_float(dtype))
        return a + fraction * (b - a);
    return (1 - fraction) * a + fraction * b;
}

static void fill(const struct image *image, const gpud_tensor *pixel) {
    for (int64_t channel = 0; channel < image->channels; channel++)
        element_set(pixel, channel, image->fill);
}

static void blend(const struct image *image, float u, float v, const gpud_tensor *pixel) {
    int64_t taps[4], taps_outside = 0;
    for (int tap = 0; tap < 4; tap++) {
        taps[tap] = pixel_at(image, tap_index(v, tap / 2, image->height, image->mode),
                             tap_index(u, tap % 2, image->width, image->mode));
        taps_outside += taps[tap] == OUTSIDE;
    }
    if (taps_outside == 4 && isfinite(image->fill)) { /* Spares it the blend's rounding. */
        fill(image, pixel);
        return;
    }
    for (int64_t channel = 0; channel < image->channels; channel++) {
        double values[4];
        for (int tap = 0; tap < 4; tap++)
            values[tap] = taps[tap] == OUTSIDE ? image->fill
                                               : element_get(image->tensor, taps[tap] + channel);
        double top = mix(values[0], values[1], u - floorf(u), pixel->dtype);
        double bottom = mix(values[2], values[3], u - floorf(u), pixel->dtype);
        double value = mix(top, bottom, v - floorf(v), pixel->dtype);
        element_set(pixel, channel, image->rounds ? round(value) : value);
    }
}

static void copy_nearest(const struct image *image, float u, float v, const gpud_tensor *pixel) {
    int64_t source = pixel_at(image, nearest_index(v, image->height, image->mode),
                              nearest_index(u, image->width, image->mode));
    size_t size = gpud_dtype_bytes(pixel->dtype);
    if (source == OUTSIDE)
        fill(image, pixel);
    else
        memcpy(pixel->data, (char *)image->tensor->data + source * size, image->channels * size);
}

static void sample(const struct image *image, const float *t, float x, float y, bool is_bilinear,
                   const gpud_tensor *pixel) {
    float k = t[6] * x + t[7] * y + 1;
    float u = (t[0] * x + t[1] * y + t[2]) / k, v = (t[3] * x + t[4] * y + t[5]) / k;
    if (!isfinite(u) || !isfinite(v) || image->height == 0 || image->width == 0)
        fill(image, pixel);
    else if (is_bilinear)
        blend(image, u, v, pixel);
    else
        copy_nearest(image, u, v, pixel);
}

gpud_status projective_reference(gpud_call *call) {
    if (gpud_tensor_elements(&call->outputs[0]) == 0)
        return GPUD_OK;
    struct projective_job job = projective_job_of(call);
    struct image image = {&call->inputs[0], 0, job.height, job.width, job.channels, job.mode};
    image.rounds = job.rounding > 0 && !dtype_is_float(image.tensor->dtype);

    /* The fill value is rounded to the dtype before it is blended. */
    gpud_tensor pixel = {job.output, image.tensor->dtype};
    element_set(&pixel, 0, call->args[PROJECTIVE_FILL_VALUE].real);
    image.fill = element_get(&pixel, 0);

    struct stop_poll poll = {call};
    for (int64_t n = 0; n < job.batch; n++) {
        const volatile float *shared = job.transforms + n / job.sharing * 8;
        float transform[8];
        for (int i = 0; i < 8; i++)
            transform[i] = shared[i];
        image.first = n * job.height * job.width * job.channels;
        for (int64_t y = 0; y < job.output_height; y++) {
            for (int64_t x = 0; x < job.output_width; x++) {
                if (should_stop_after(&poll, job.channels))
                    return GPUD_CANCELLED;
                sample(&image, transform, (float)x, (float)y, job.is_bilinear, &pixel);
                pixel.data = (char *)pixel.data + job.channels * gpud_dtype_bytes(pixel.dtype);
            }
        }
    }
    return GPUD_OK;
}
