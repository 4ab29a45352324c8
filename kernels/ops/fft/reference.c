/* Each line by itself, in double: radix 2 for powers of two, and a convolution for other lengths.
 */
#include <complex.h>
#include <math.h>

#include "kernels/common/stop.h"
#include "kernels/ops/fft/plan.h"

struct tables {
    struct stop_poll *poll;
    int64_t length, power; /* `power` of two is the length, or at least twice it. */
    double complex *roots, *chirp, *filter, *line;
};

/* roots[k] is exp(sign 2 pi i k / power). */
static void radix_2(const struct tables *tables, double complex *x) {
    int64_t power = tables->power;
    for (int64_t i = 0, reversed = 0; i < power && !should_stop_after(tables->poll, 1); i++) {
        if (i < reversed) {
            double complex kept = x[i];
            x[i] = x[reversed];
            x[reversed] = kept;
        }
        int64_t bit = power / 2;
        for (; reversed & bit; bit /= 2)
            reversed ^= bit;
        reversed |= bit;
    }
    for (int64_t half = 1, step = power / 2; half < power; half *= 2, step /= 2) {
        for (int64_t start = 0; start < power; start += 2 * half) {
            if (should_stop_after(tables->poll, half))
                return;
            for (int64_t k = 0; k < half; k++) {
                double complex odd = x[start + half + k];
                odd = k ? odd * tables->roots[k * step] : odd;
                x[start + half + k] = x[start + k] - odd;
                x[start + k] += odd;
            }
        }
    }
}

/* n k = (n^2 + k^2 - (k - n)^2) / 2 turns the sum over n into a convolution with a chirp. */
static void transform_line(const struct tables *tables) {
    double complex *x = tables->line;
    if (tables->power == tables->length) {
        radix_2(tables, x);
        return;
    }
    for (int64_t n = 0; n < tables->power && !should_stop_after(tables->poll, 1); n++)
        x[n] = n < tables->length ? x[n] * tables->chirp[n] : 0;
    radix_2(tables, x);
    for (int64_t k = 0; k < tables->power; k++)
        x[k] = conj(x[k] * tables->filter[k]);
    radix_2(tables, x);
    for (int64_t k = 0; k < tables->length; k++)
        x[k] = conj(x[k]) * tables->chirp[k] / (double)tables->power;
}

static double complex half_turns(double count) {
    return cos(M_PI * count) + sin(M_PI * count) * I;
}

static bool make_tables(gpud_call *call, int64_t length, double sign, struct tables *tables) {
    int64_t power = 1;
    while (power != length && power < 2 * length)
        power *= 2;
    double complex *memory = call->host->scratch(call, 4 * (size_t)power * sizeof *memory);
    if (!memory)
        return false;
    *tables = (struct tables){
        tables->poll,      length, power, memory, memory + power, memory + 2 * power,
        memory + 3 * power};
    for (int64_t k = 0; k < power / 2 && !should_stop_after(tables->poll, 1); k++)
        tables->roots[k] = half_turns(sign * 2 * (double)k / (double)power);
    if (power == length)
        return true;
    for (int64_t n = 0; n < power && !should_stop_after(tables->poll, 1); n++)
        tables->filter[n] = 0;
    for (int64_t n = 0; n < length && !should_stop_after(tables->poll, 1); n++) {
        int64_t square = (int64_t)(((__int128)n * n + length) % ((__int128)2 * length)) - length;
        tables->chirp[n] = half_turns(sign * (double)square / (double)length);
        tables->filter[n] = tables->filter[(power - n) % power] = conj(tables->chirp[n]);
    }
    radix_2(tables, tables->filter);
    return true;
}

static double complex get(const gpud_tensor *tensor, int64_t index) {
    if (tensor->dtype == GPUD_C64)
        return ((const float complex *)tensor->data)[index];
    return ((const double complex *)tensor->data)[index];
}

static void set(const gpud_tensor *tensor, int64_t index, double complex value) {
    if (tensor->dtype == GPUD_C64)
        ((float complex *)tensor->data)[index] = (float complex)value;
    else
        ((double complex *)tensor->data)[index] = value;
}

gpud_status fft_reference_axis(gpud_call *call, const gpud_tensor *from, const gpud_tensor *to,
                               uint32_t axis, int sign) {
    int64_t length = to->shape[axis], lines = gpud_tensor_elements(to) / length, stride = 1;
    for (uint32_t later = axis + 1; later < to->rank; later++)
        stride *= to->shape[later];
    struct tables tables = {&(struct stop_poll){call}};
    if (!make_tables(call, length, sign, &tables))
        return GPUD_NO_MEMORY;
    for (int64_t line = 0; line < lines; line++) {
        int64_t first = line / stride * stride * length + line % stride;
        if (should_stop_after(tables.poll, length))
            return GPUD_CANCELLED;
        for (int64_t n = 0; n < length; n++)
            tables.line[n] = get(from, first + n * stride);
        transform_line(&tables);
        for (int64_t k = 0; k < length; k++)
            set(to, first + k * stride, tables.line[k]);
    }
    return GPUD_OK;
}

gpud_status fft_reference(gpud_call *call) {
    const gpud_tensor *from = &call->inputs[0], *to = &call->outputs[0];
    uint32_t axes = gpud_tensor_elements(to) ? (uint32_t)call->args[FFT_RANK].integer : 0;
    int sign = call->args[FFT_DIRECTION].integer ? 1 : -1;
    gpud_status status = GPUD_OK;
    for (uint32_t done = 0; done < axes && status == GPUD_OK; done++)
        status = fft_reference_axis(call, done ? to : from, to, to->rank - 1 - done, sign);
    return status;
}
