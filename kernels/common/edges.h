/* What lies beyond the ends of an axis, in the modes of scipy.ndimage. For the axis a b c d:
 *
 *     reflect                    d c b a | a b c d | d c b a
 *     constant, grid-constant    k k k k | a b c d | k k k k
 *     nearest                    a a a a | a b c d | d d d d
 *     mirror                       d c b | a b c d | c b a
 *     wrap, grid-wrap            a b c d | a b c d | a b c d
 *
 * The two modes of a line differ only where an operator interpolates between elements. */
#ifndef GPUD_COMMON_EDGES_H
#define GPUD_COMMON_EDGES_H

#include <stdbool.h>
#include <stdint.h>

#include "kernels/common/host_device.h"

/* Callers send these numbers, so they never change. */
enum edge_mode {
    EDGE_REFLECT,
    EDGE_CONSTANT,
    EDGE_NEAREST,
    EDGE_MIRROR,
    EDGE_WRAP,
    EDGE_GRID_CONSTANT,
    EDGE_GRID_WRAP,
    EDGE_MODE_COUNT
};

/* The modes' names in that order, for an attribute's choices: {EDGE_MODE_NAMES, NULL}. */
#define EDGE_MODE_NAMES \
    "reflect", "constant", "nearest", "mirror", "wrap", "grid-constant", "grid-wrap"

/* What edge_index() gives where the constant applies. */
enum { EDGE_OUTSIDE = -1 };

HOST_DEVICE bool edge_is_constant(enum edge_mode mode) {
    return mode == EDGE_CONSTANT || mode == EDGE_GRID_CONSTANT;
}

/* The element that stands at `index`, which may be any value: from 0 to length - 1, or
 * EDGE_OUTSIDE. `length` is at least 1. */
HOST_DEVICE int64_t edge_index(enum edge_mode mode, int64_t index, int64_t length) {
    uint64_t count = (uint64_t)length;
    if ((uint64_t)index < count)
        return index;
    if (edge_is_constant(mode))
        return EDGE_OUTSIDE;
    if (mode == EDGE_NEAREST || length <= 1)
        return index < 0 ? 0 : length - 1;

    /* The other modes are periodic. A negative index is first reflected about -0.5, or mirrored
     * about 0. Unsigned numbers hold both that and twice the length. */
    bool wraps = mode == EDGE_WRAP || mode == EDGE_GRID_WRAP;
    uint64_t is_mirror = mode == EDGE_MIRROR;
    uint64_t period = wraps ? count : 2 * (count - is_mirror);
    uint64_t place = index < 0 ? ~(uint64_t)index + is_mirror : (uint64_t)index;
    if (place >= period) /* Most indices are near the axis, and need no division. */
        place = place - period < period ? place - period : place % period;
    if (wraps)
        return (int64_t)(index < 0 ? count - 1 - place : place);
    return (int64_t)(place < count ? place : period - 1 + is_mirror - place);
}

#endif
