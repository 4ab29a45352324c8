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

#endif
