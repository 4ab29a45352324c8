/* The pixels that one coordinate selects on one axis, for the GPU and for the CPU's rare cases. */
#ifndef GPUD_PROJECTIVE_TAPS_H
#define GPUD_PROJECTIVE_TAPS_H

#include <math.h>
#include <stdbool.h>

#include "kernels/common/host_device.h"
#include "kernels/ops/projective/projective.h"

/* For u > -1/2, truncating u plus this rounds halves up. Adding 1/2 would round 0.49999997 up. */
#define JUST_BELOW_HALF 0x1.fffffep-2f

/* Stands for a tap that takes the fill value. */
enum { TAP_FILL = -1 };

/* The pixels that stand at floor(u) and at floor(u) + 1. */
struct taps {
    int64_t low, high;
};

/* Exact for any whole `cell`. Each round of the loop removes some 50 bits. */
HOST_DEVICE int64_t cell_modulo(float cell, int64_t period) {
    if (fabsf(cell) < 0x1p31f && period <= INT32_MAX) {
        int32_t rest = (int32_t)cell % (int32_t)period;
        return rest < 0 ? rest + period : rest;
    }
    double rest = cell;
    while (fabs(rest) >= (double)period)
        rest = fma(-trunc(rest / (double)period), (double)period, rest);
    return rest < 0 ? (int64_t)rest + period : (int64_t)rest;
}

HOST_DEVICE int64_t tap_bounded(int64_t cell, int64_t length, enum fill_mode mode) {
    if (cell >= 0 && cell < length)
        return cell;
    if (mode == FILL_CONSTANT)
        return TAP_FILL;
    return cell < 0 ? 0 : length - 1;
}

/* `u` is finite, and `length` at least 1. */
HOST_DEVICE struct taps taps_at(float u, int64_t length, enum fill_mode mode) {
    struct taps taps;
    if (mode == FILL_CONSTANT || mode == FILL_NEAREST) {
        int64_t cell = (int64_t)fminf(fmaxf(floorf(u), -2), 0x1p62f);
        taps.low = tap_bounded(cell, length, mode);
        taps.high = tap_bounded(cell + 1, length, mode);
        return taps;
    }
    int64_t period = mode == FILL_REFLECT ? 2 * length : length;
    int64_t cell = cell_modulo(floorf(u), period), next = cell + 1 < period ? cell + 1 : 0;
    taps.low = cell < length ? cell : period - 1 - cell;
    taps.high = next < length ? next : period - 1 - next;
    return taps;
}

/* A tie goes up, except in a mirrored copy of the image and at -1/2, which rounds away from it. */
HOST_DEVICE int64_t nearest_tap(float u, int64_t length, enum fill_mode mode) {
    struct taps taps = taps_at(u, length, mode);
    float fraction = u - floorf(u);
    bool tie_goes_down =
        (mode == FILL_REFLECT && taps.high < taps.low) || (mode == FILL_CONSTANT && u == -0.5f);
    return fraction > 0.5f || (fraction == 0.5f && !tie_goes_down) ? taps.high : taps.low;
}

#endif
