/* What launch.c and kernels.cu share. */
#ifndef GPUD_RESAMPLER_GPU_H
#define GPUD_RESAMPLER_GPU_H

#include "kernels/ops/embedding/scatter.h"
#include "kernels/ops/resampler/resampler.h"

enum { RESAMPLER_THREADS = 256 /* In a block. */, RESAMPLER_TILE_CHUNKS = 64 /* Across. */ };

/* The one parameter of every kernel. */
struct resampler_job {
    struct resampler resampler;
    struct scatter scatter; /* For the gradient, with an entry for each tap. */
    int32_t team_bits;
    /* For sampling, the output's chunks form lines, and a block takes a part of `tile_lines`. */
    int64_t chunks, line_chunks, tile_lines;
};

/* Copies [images, channels, pixels] to [images, pixels, channels], or back. A block takes a tile of
 * 2^channel_bits channels, at most 32, by as many pixels as make RESAMPLER_LAYOUT_TILE elements. */
enum { RESAMPLER_LAYOUT_TILE = 1024 };

struct resampler_layout_job {
    const void *from;
    void *to;
    int64_t images, channels, pixels;
    uint32_t to_planes, channel_bits;
};

#endif
