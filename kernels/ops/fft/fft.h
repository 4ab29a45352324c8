/* The unscaled complex FFT, for the operators that are built on it.
 *
 * Describe a grid, call fft_prepare() from run_cpu or run_gpu, and then run it any number of times
 * until the callback returns. Results are the same bits however the work is threaded. */
#ifndef GPUD_FFT_FFT_H
#define GPUD_FFT_FFT_H

#include <gpud/pack.h>
#include <stdbool.h>

enum { FFT_MAX_RANK = 3 };

/* The band of an axis is its first ceil(band / 2) and its last floor(band / 2) indices: the
 * frequencies -floor(band / 2) to ceil(band / 2) - 1. The band of a grid is the cells that are in
 * the band of every axis. */
enum fft_pruning {
    FFT_WHOLE,      /* `band` is ignored. */
    FFT_BAND_INPUT, /* Cells outside the band count as zero, and may be uninitialised. */
    FFT_BAND_OUTPUT /* Cells outside the band are left with unspecified values. */
};

/* Interleaved complex numbers in C order. Axes from `rank` on are ignored. Cells between rows are
 * never touched. Nothing needs alignment beyond an element's, but rows that start on multiples of
 * 64 bytes are fastest, and strides that are multiples of 1024 bytes slowest. */
struct fft_grid {
    gpud_dtype dtype; /* GPUD_C64 or GPUD_C128. */
    int rank;
    int sign; /* Of the exponent: -1 is forward, +1 backward. */
    enum fft_pruning pruning;
    int64_t length[FFT_MAX_RANK]; /* Any, from 1. */
    int64_t stride[FFT_MAX_RANK]; /* In elements; the last axis's is 1. */
    int64_t band[FFT_MAX_RANK];   /* From 1 to the length. */
};

/* The length at or above `least` that is best to transform. It is even, its prime factors are at
 * most 7, and it depends on nothing else, so it may go into a plan's key. */
int64_t fft_fast_length(int64_t least);

/* Roughly the nanoseconds that one grid takes on one core. Strides and sign are ignored. */
double fft_cost(const struct fft_grid *grid);

enum fft_use {
    FFT_ON_CPU,   /* With fft_run(). */
    FFT_IN_TASKS, /* With fft_run_in_task() or fft_run(); long axes take scratch for each thread. */
    FFT_ON_GPU    /* With fft_run_gpu(). */
};

/* A transform that is ready to run. Its members are private. */
struct fft {
    struct fft_grid grid;
    const gpud_call *call;
    gpud_isa isa;
    const void *plans[FFT_MAX_RANK];
    char *scratch;
    size_t tile_bytes, line_bytes;
    int64_t line_count;
};

/* Finds the cached twiddles and takes scratch, so neither a task nor a plan builder may call it.
 * `count` is the most grids that one run will have. */
gpud_status fft_prepare(gpud_call *call, const struct fft_grid *grid, int64_t count,
                        enum fft_use use, struct fft *fft);

/* Transforms `count` grids in place, `distance` elements apart, through host->parallel. */
void fft_run(gpud_call *call, const struct fft *fft, void *data, int64_t count, int64_t distance);

/* Transforms one grid in place on the calling thread. `thread` is the task's own. */
void fft_run_in_task(const struct fft *fft, void *data, uint32_t thread);

/* Has the system provide the pages of large host memory whose contents do not matter, and polls in
 * between. Otherwise the first strided access would wait for all of them, and could not be stopped.
 */
void fft_touch_pages(gpud_call *call, void *memory, size_t bytes);

/* Like fft_run(), but queues kernels, and `data` is a device address. */
gpud_status fft_run_gpu(gpud_call *call, const struct fft *fft, void *data, int64_t count,
                        int64_t distance);

#endif
