/* Chooses the padded length and the radices of an axis, and makes its tables. */
#include "kernels/ops/sense/axis.h"

#include <math.h>

/* With what a pass costs for each cell, beside the work that does not depend on the passes. */
static const struct {
    int64_t radix;
    double cost;
} radices[] = {{8, 0.7}, {4, 0.38}, {6, 0.6}, {5, 0.55}, {7, 0.75}, {3, 0.38}, {2, 0.33}};
enum { RADIX_COUNT = sizeof radices / sizeof *radices };
static const double OTHER_WORK = 3;

/* The least cost of `length` from radices[first] on, and the radix that it begins with. */
static double cheapest(int64_t length, int first, int *choice) {
    double least = length == 1 ? 0 : INFINITY;
    for (int r = first, next; r < RADIX_COUNT && length > 1; r++) {
        if (length % radices[r].radix)
            continue;
        double cost = radices[r].cost + cheapest(length / radices[r].radix, r, &next);
        if (cost < least) {
            least = cost;
            *choice = r;
        }
    }
    return least;
}

int64_t sense_axis_pad(int64_t length) {
    int64_t least = (length - 1) / (2 * SENSE_LAST_RADIX) + 1, best = 0;
    double lowest = INFINITY;
    for (int64_t rest = least; !best || rest <= least + least / 8; rest++) {
        int choice;
        if (!fft_is_smooth(rest, 7))
            continue;
        double cost = (double)rest * (OTHER_WORK + cheapest(rest, 0, &choice));
        if (cost < lowest) {
            lowest = cost;
            best = rest;
        }
    }
    return 4 * SENSE_LAST_RADIX * best;
}

static const int32_t *keep_frequencies(gpud_call *call, const struct sense_axis *axis) {
    int32_t *frequencies =
        call->host->plan_memory(call, 4 * axis->quarter * sizeof *frequencies, 0);
    for (int64_t cell = 0; frequencies && cell < 4 * axis->quarter; cell++) {
        int64_t frequency = cell / axis->quarter, step = 4;
        for (int p = 0; p < axis->pass_count; p++) {
            frequency += cell / axis->passes[p].span % axis->passes[p].radix * step;
            step *= axis->passes[p].radix;
        }
        frequencies[cell] = (int32_t)(frequency + cell % SENSE_LAST_RADIX * step);
    }
    return frequencies;
}

bool sense_axis_build(gpud_call *call, gpud_dtype dtype, int64_t length, int64_t padded,
                      struct sense_axis *axis) {
    *axis = (struct sense_axis){.length = length, .quarter = padded / 4};
    int choice = 0;
    for (int64_t block = axis->quarter; block > SENSE_LAST_RADIX; block /= radices[choice].radix) {
        cheapest(block / SENSE_LAST_RADIX, choice, &choice);
        int64_t radix = radices[choice].radix, span = block / radix;
        struct sense_pass *pass = &axis->passes[axis->pass_count++];
        *pass = (struct sense_pass){radix,
                                    span,
                                    fft_keep_roots(call, dtype, radix, -1, radix),
                                    {fft_keep_products(call, dtype, span, radix, -1, block),
                                     fft_keep_products(call, dtype, span, radix, 1, block)}};
        if (!pass->roots || !pass->twiddles[0] || !pass->twiddles[1])
            return false;
    }
    axis->turns[0] = fft_keep_products(call, dtype, axis->quarter, 4, -1, padded);
    axis->turns[1] = fft_keep_products(call, dtype, axis->quarter, 4, 1, padded);
    axis->frequencies = keep_frequencies(call, axis);
    return axis->turns[0] && axis->turns[1] && axis->frequencies;
}
