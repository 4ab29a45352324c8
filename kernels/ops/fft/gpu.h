/* What the FFT's kernels take. A launch transforms lines that fit shared memory. A block's x is the
 * line, and its y the threads that share the line's butterflies. */
#ifndef GPUD_FFT_GPU_H
#define GPUD_FFT_GPU_H

#include "kernels/ops/fft/tables.h"

enum {
    FFT_BLOCK_THREADS = 256,    /* At most. */
    FFT_BLOCK_BYTES = 32 << 10, /* At most, so that two blocks fit the 64 KiB of a T4. */
    FFT_DIGITS = 5,
    FFT_GPU_PASSES = 7,     /* At most; 3^7 has as many. */
    FFT_RADIX_BITS_C64 = 4, /* The largest radix for powers of two takes 32 registers. */
    FFT_RADIX_BITS_C128 = 3,
    FFT_TWIDDLE_COLUMNS = 16
};

/* A divisor, and floor((2^64 - 1) / value). */
struct fft_divisor {
    uint64_t value, inverse;
};

/* One digit of a line's number, which counts along another axis, the batch, or the lines that a
 * long axis is cut into. Its values from `gap` on are `gap_size` further. */
struct fft_digit {
    struct fft_divisor count;
    int64_t gap, gap_size;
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

/* A pass as in tables.h. Butterfly b has the twiddles of column b % span. */
struct fft_gpu_pass {
    /* Blocks of FFT_TWIDDLE_COLUMNS columns and radix - 1 rows. So neighbouring threads read
     * neighbouring entries, and a thread's entries are a constant apart. */
    const void *twiddles;
    uint32_t radix, butterflies, span;
    uint32_t span_inverse; /* ceil(2^32 / span), if the span is above 1. */
    /* The bytes in shared memory from a butterfly's element 0 to its elements 1, 2, 4 and 8. They
     * combine by exclusive or if the length is a power of two. Other lengths use only the first. */
    uint32_t strides[FFT_RADIX_BITS_C64];
};

/* Lines are interleaved in shared memory. In the first pass, neighbouring threads write to
 * different segments, which are the transforms that the last pass joins. To keep them in different
 * banks, element e of segment s is at e ^ (s & skew) if the length is a power of two, and otherwise
 * at e + s skew. */
struct fft_cells {
    uint32_t skew;
    uint32_t segment_inverse; /* ceil(2^32 / the length of a segment). */
    uint32_t element_bytes;   /* From one element of a line to the next. */
};

struct fft_job {
    struct fft_port from, to;
    struct fft_digit digits[FFT_DIGITS]; /* The fastest first. */
    int32_t digit_count;
    int32_t backward;
    int64_t lines;
    int64_t parts; /* The axis's length over that of a line. */
    /* The product of the lengths that earlier launches did. If it is above 1, input r is multiplied
     * by the axis's root of unity number r (index % done) root_step, a product from two tables. */
    struct fft_divisor done;
    int64_t root_step;
    const void *coarse_roots, *fine_roots;
    int32_t fine_bits;
    struct fft_cells cells;
    const int32_t *position; /* As in tables.h. */
    int32_t pass_count;
    struct fft_gpu_pass passes[FFT_GPU_PASSES];
};

#ifndef __CUDACC__

enum {
    FFT_SECTOR_BYTES = 32
}; /* Neighbouring lines must fill this, or strided accesses waste it. */

/* The passes over a line. Their strides are left to each launch. */
struct fft_line_plan {
    int32_t length, pass_count;
    const int32_t *position;
    struct fft_gpu_pass passes[FFT_GPU_PASSES];
};

/* For a plan builder. The length has no prime factor above 7. Returns false if memory runs out. */
bool fft_plan_line(gpud_call *call, gpud_dtype dtype, int32_t length, struct fft_line_plan *plan);

/* Completes a job with its `cells` and what follows them, and launches it. */
gpud_status fft_launch_lines(gpud_call *call, gpud_dtype dtype, const struct fft_line_plan *plan,
                             struct fft_job *job);

#endif

#endif
