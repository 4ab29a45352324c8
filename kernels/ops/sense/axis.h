/* How the CPU transforms one padded axis of a convolution.
 *
 * The axis has 4 `quarter` cells, and the image fits in the first two quarters. The FFT decimates
 * in frequency. Its first pass has radix 4 and only two inputs that are not zero, and is done as
 * the image is loaded. Further passes transform each quarter, and leave the outputs out of order.
 * The way back decimates in time and takes them in that order, so only the spectrum is permuted. */
#ifndef GPUD_SENSE_AXIS_H
#define GPUD_SENSE_AXIS_H

#include "kernels/ops/fft/tables.h"

/* The last pass has this radix. A vector holds no more elements, so it divides `quarter`. */
enum { SENSE_LAST_RADIX = 8 };

/* Index 0 of a pair of tables is for the way forward, and index 1 is its conjugate. */
struct sense_axis {
    int64_t length, quarter;
    int pass_count; /* Without the first and the last. */
    struct sense_pass {
        int64_t radix, span;
        const void *roots, *twiddles[2]; /* [radix], and [span][radix]. */
    } passes[FFT_MOST_PASSES];
    const void *turns[2];       /* The twiddles of the first pass: [quarter][4]. */
    const int32_t *frequencies; /* The one that ends up in each cell. */
};

/* The padded length that is quickest for an axis of the image. */
int64_t sense_axis_pad(int64_t length);

/* For a plan builder, with a length from sense_axis_pad(). Returns false on failure. */
bool sense_axis_build(gpud_call *call, gpud_dtype dtype, int64_t length, int64_t padded,
                      struct sense_axis *axis);

#endif
