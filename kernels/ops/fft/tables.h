/* What CPU and GPU plans are made of: radices, twiddles and chirps. Tables are computed in double
 * and kept, in the transform's dtype, in plan memory on the call's device. */
#ifndef GPUD_FFT_TABLES_H
#define GPUD_FFT_TABLES_H

#include "kernels/ops/fft/fft.h"

enum { FFT_MOST_PASSES = 16 };

/* Joins `radix` forward transforms of length `span`, which lie one after another, in place. At
 * `table` in the twiddles are the radix's own roots of unity, and then radix - 1 factors for each
 * of the `span` butterflies. */
struct fft_pass {
    int32_t radix, span, table;
};

/* Decimation in time: input n is put at position[n], and the passes leave the output in order.
 * They only go forward; a backward transform has input -n where that has n. */
struct fft_passes {
    int32_t length, count, backward;
    const void *twiddles;
    const int32_t *position;
    struct fft_pass pass[FFT_MOST_PASSES];
};

/* Bluestein's identity: multiply by the chirp, pad with zeros, transform forward, multiply by the
 * spectrum, transform backward, and multiply by the chirp. */
struct fft_chirp {
    int64_t padded;
    const void *chirp, *spectrum;
};

#ifndef __CUDACC__

struct fft_complex {
    double re, im;
};

/* Which butterflies there are. */
enum fft_radix_set { FFT_CPU_RADICES, FFT_GPU_RADICES };

/* On the CPU, a prime up to this is a radix. */
enum { FFT_LARGEST_RADIX = 61 };

/* Whether no prime factor is above `largest`. */
bool fft_is_smooth(int64_t length, int64_t largest);

/* The nanoseconds that the passes take for each 64 bytes of a length that the set can do. */
double fft_passes_cost(int64_t length, enum fft_radix_set set);

/* Sets the length, the count and each pass's radix. */
void fft_choose_radices(int32_t length, enum fft_radix_set set, struct fft_passes *passes);

/* exp(2 pi i numerator / denominator), to the last bit or so. */
struct fft_complex fft_root(int64_t numerator, int64_t denominator);

/* The rest are for plan builders, and return NULL or false if memory runs out or the call is
 * stopped. */

/* Uninitialised, and freed when the builder returns. */
struct fft_complex *fft_new_values(gpud_call *call, int64_t count);

/* Entry [row][column] is fft_root(row * column * step, length). */
const void *fft_keep_products(gpud_call *call, gpud_dtype dtype, int64_t rows, int64_t columns,
                              int64_t step, int64_t length);

/* Entry k is fft_root(k * step, length). */
const void *fft_keep_roots(gpud_call *call, gpud_dtype dtype, int64_t count, int64_t step,
                           int64_t length);

/* Copies `values` into the plan, and may overwrite them. */
const void *fft_keep_values(gpud_call *call, gpud_dtype dtype, struct fft_complex *values,
                            int64_t count);

/* The passes have their radices and spans. */
const int32_t *fft_keep_positions(gpud_call *call, int sign, const struct fft_passes *passes);

/* Completes what fft_choose_radices() began, for the CPU. */
bool fft_keep_passes(gpud_call *call, gpud_dtype dtype, int sign, struct fft_passes *passes);

bool fft_keep_chirp(gpud_call *call, gpud_dtype dtype, int sign, int64_t length,
                    struct fft_chirp *chirp);

#endif

#endif
