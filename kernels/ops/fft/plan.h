/* How the CPU transforms one axis, and the vector code's interface. */
#ifndef GPUD_FFT_PLAN_H
#define GPUD_FFT_PLAN_H

#include "kernels/common/simd/isa.h"
#include "kernels/ops/fft/tables.h"

enum {
    FFT_VECTOR_BYTES = 64, /* The widest of any instruction set. */
    FFT_WIDEST_TILE = 256, /* In bytes. */
    FFT_FINE_LINES = 8     /* The most lines that a vector holds. */
};

/* A transform of several lines at once, one in each lane, in a buffer that stays in cache. */
struct fft_tile {
    int64_t length;
    int64_t width;            /* The bytes of neighbouring lines that are fetched together. */
    struct fft_passes passes; /* Of chirp.padded, if that is not 0. */
    struct fft_chirp chirp;
};

enum fft_method {
    FFT_TILED, /* tiles[0] does it. */
    /* The line is a matrix of tiles[0].length rows. Its columns are transformed and multiplied by
     * twiddles, and become the rows of another, whose columns tiles[1] transforms. */
    FFT_SPLIT,
    FFT_CHIRPED /* By the two split plans in `padded`, forward and backward. */
};

struct fft_plan {
    enum fft_method method;
    int64_t length;
    struct fft_tile tiles[2];
    /* The twiddle for output k of column c is coarse[c / FFT_FINE_LINES][k] times
     * fine[k][c % FFT_FINE_LINES]. */
    const void *coarse, *fine;
    int64_t pitch; /* Of the second matrix. */
    struct fft_chirp chirp;
    const struct fft_plan *padded;
    size_t tile_bytes, line_bytes; /* Scratch for a thread, and for a line in progress. */
};

/* Where lines are read or written, in elements. Those from `gap` to `gap_end` - 1 of each line are
 * not: they count as zero, or are not wanted. */
struct fft_side {
    char *data;
    int64_t step, pitch; /* From one element to the next, and from one line to the next. */
    int64_t gap, gap_end;
};

/* The two sides are the same memory or do not overlap. */
struct fft_lines {
    const struct fft_tile *tile;
    struct fft_side from, to;
    const struct fft_plan *twiddled; /* If these are the columns of its first matrix. */
};

struct fft_kernels {
    /* Lines `begin` to `end` - 1. With twiddles, `begin` is a multiple of FFT_FINE_LINES. */
    void (*transform)(const struct fft_lines *lines, int64_t begin, int64_t end, void *buffer);
    /* Elements `begin` to `end` - 1 of one line, each times its factor. Gaps are ignored. */
    void (*multiply)(const struct fft_side *from, const struct fft_side *to, const void *factors,
                     int64_t begin, int64_t end);
};

extern const struct fft_kernels fft_c64_baseline, fft_c64_avx2, fft_c64_avx512;
extern const struct fft_kernels fft_c128_baseline, fft_c128_avx2, fft_c128_avx512;

/* The vectors from one tile's buffer to the next, an odd number so that they share no cache set. */
static inline int64_t fft_tile_pitch(const struct fft_tile *tile) {
    return tile->passes.length | 1;
}

/* Once fft->grid is set, these find the GPU's plan for one axis, or prepare all of the axes. */
gpud_status fft_plan_gpu(gpud_call *call, int axis, struct fft *fft);
gpud_status fft_prepare_gpu(gpud_call *call, int64_t count, struct fft *fft);

/* fft_run() and fft_run_gpu() from one array to another of the same layout, without pruning. */
void fft_run_from(gpud_call *call, const struct fft *fft, const void *from, void *to, int64_t count,
                  int64_t distance);
gpud_status fft_run_gpu_from(gpud_call *call, const struct fft *fft, const void *from, void *to,
                             int64_t count, int64_t distance);

gpud_callback fft_reference;

/* The reference's transform of one axis, between complex tensors of one shape that has elements.
 * They may be the same tensor. */
gpud_status fft_reference_axis(gpud_call *call, const gpud_tensor *from, const gpud_tensor *to,
                               uint32_t axis, int sign);

enum { FFT_RANK, FFT_DIRECTION }; /* The operator's attributes. */

#endif
