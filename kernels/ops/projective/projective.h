/* projective_transform.
 *
 * Every path computes u and v in float32, in the order that the reference does, with no fused
 * operation and with a true division. So all of them choose the same taps. */
#ifndef GPUD_PROJECTIVE_H
#define GPUD_PROJECTIVE_H

#include "kernels/common/simd/isa.h"

enum {
    PROJECTIVE_INTERPOLATION,
    PROJECTIVE_FILL_MODE,
    PROJECTIVE_OUTPUT_SHAPE,
    PROJECTIVE_FILL_VALUE,
    PROJECTIVE_DATA_FORMAT,
    PROJECTIVE_ROUNDING,
    PROJECTIVE_ATTRS
};

enum fill_mode { FILL_CONSTANT, FILL_REFLECT, FILL_WRAP, FILL_NEAREST };

/* A call, with its images seen as [N,H,W,C]. With channels first, each channel is an image. */
struct projective_job {
    const char *images;
    const float *transforms;
    char *output;
    int64_t batch, height, width, channels;
    int64_t output_height, output_width;
    int64_t sharing; /* Image n has transform n / sharing. */
    uint64_t fill;   /* The fill value in the images' dtype, repeated to 8 bytes. */
    enum fill_mode mode;
    uint32_t is_bilinear;
    /* Whether a pixel with no tap in the image is just the fill value. An infinite one goes through
     * the blend instead, where a weight of 0 makes it NaN. */
    uint32_t ends_in_fill;
    float fill_fraction; /* At this, four taps of the fill value blend to exactly that value. */
    /* A blend of integers moves this far from zero before it is truncated. It is 0 or 1/2, except
     * that doubles take the one just below 1/2, which leaves the odd numbers above 2^52 alone. */
    float rounding;
    double wide_rounding;
};

enum {
    PROJECTIVE_BLOCK_THREADS = 256,
    PROJECTIVE_TILE_COLUMNS = 64 /* Of the kernels for small pixels. */
};

/* Narrower pixels have taller tiles, which share a thread's preparation among more of them. */
#define PROJECTIVE_TILE_ROWS(pixel_bytes) ((pixel_bytes) <= 3 ? 64 : (pixel_bytes) == 4 ? 32 : 16)

/* The one parameter of every kernel. A unit is what one thread loads from a tap at once. */
struct projective_grid {
    struct projective_job job;
    int64_t units; /* In a pixel. */
    int64_t rows_per_block;
    uint32_t lane_bits; /* 2^lane_bits neighbouring threads share the units of one pixel. */
    /* For small pixels: a first tap below these is clear of the image's edges. */
    float inner_width, inner_height;
    uint32_t fills_outside; /* And one well beyond them, or below 0, gives just the fill value. */
};

#ifndef __CUDACC__
struct projective_job projective_job_of(const gpud_call *call);

gpud_callback projective_reference, projective_gpu;
ISA_DECLARE(projective_cpu);
#endif

#endif
