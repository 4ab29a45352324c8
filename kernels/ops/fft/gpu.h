/* The one kind of kernel: it transforms lines that fit shared memory, several to a block. */
#ifndef GPUD_FFT_GPU_H
#define GPUD_FFT_GPU_H

#include "kernels/ops/fft/tables.h"

enum {
    FFT_BLOCK_THREADS = 256,
    FFT_BLOCK_LINES = 256, /* At most. */
    FFT_BLOCK_BYTES = 32 << 10,
    FFT_DIGITS = 5
};

/* One digit of a line's number, which counts along another axis, the batch, or the lines that a
 * long axis is cut into. Its values from `gap` on are `gap_size` further. */
struct fft_digit {
    int64_t count, gap, gap_size;
    int64_t from_stride, to_stride;
    int64_t index_stride; /* On the axis that is being transformed. */
};

/* Element r of the line whose digits give `index` has the index `index` + r fft_job.parts. It is
 * not read or written if that is in the gap or from `limit` on. */
struct fft_port {
    void *data;
    int64_t step;
    int64_t gap, gap_end, limit;
    const void *factors; /* Optional: each element is multiplied by that of its index. */
    bool is_whole;       /* It has no factors, and every element is present. */
};

struct fft_job {
    struct fft_port from, to;
    struct fft_digit digits[FFT_DIGITS]; /* The fastest first. */
    int64_t lines;
    int64_t parts; /* The axis's length over that of a line. */
    /* The product of the lengths that earlier launches did. If it is above 1, input r is multiplied
     * by the axis's root of unity number r (index % done) root_step, a product from two tables. */
    int64_t done, root_step;
    const void *coarse_roots, *fine_roots;
    int32_t fine_bits;
    int32_t line_bits; /* A block has 2^line_bits lines. */
    /* Even where a line's elements are adjacent, neighbouring threads take 2^abreast_bits lines.
     * That spares bank conflicts at lengths that are no power of two. */
    int32_t abreast_bits;
    int32_t backward;
    struct fft_passes passes;
};

#endif
