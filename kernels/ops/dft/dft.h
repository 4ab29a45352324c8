/* What the files of dft share: a call's arguments, and the conversions that go with the FFT. */
#ifndef GPUD_DFT_H
#define GPUD_DFT_H

#include "kernels/common/simd/isa.h"

enum { DFT_AXES, DFT_KIND, DFT_DIRECTION, DFT_NORM, DFT_LENGTH }; /* The attributes' positions. */
enum dft_kind { DFT_C2C, DFT_R2C, DFT_C2R };

/* The conversions between a real transform of length n and a complex one. If n is even, that has
 * the length h = n / 2 and the input z[m] = x[2 m] + i x[2 m + 1]. Otherwise it has the length n.
 */
enum dft_conversion_kind {
    DFT_WIDEN,     /* to[k] = from[k] + 0 i. */
    DFT_REAL_PART, /* The reverse. */
    DFT_PACK,      /* to[k] = from[2 k] + i from[2 k + 1]. */
    DFT_UNPACK,    /* The reverse. */
    DFT_SCALE,     /* to[k] = scale from[k]. */
    DFT_MIRROR,    /* Likewise, and to[n - k] is its conjugate. to[0] is made real. */
    /* From the transform of z to half of that of x, and back. With a = from[k] + conj(from[h - k])
     * and b = twiddles[k] (from[k] - conj(from[h - k])), to[k] = scale (a + b) and
     * to[h - k] = scale conj(a - b). For k = 0, only the side of x has an element h. */
    DFT_SPLIT,
    DFT_MERGE
};

/* A conversion of `count` matrices with `inner` columns, for each row k below `rows`. DFT_SCALE and
 * DFT_SPLIT may work in place. */
struct dft_conversion {
    enum dft_conversion_kind kind;
    const void *from;
    void *to;
    int64_t from_distance, to_distance; /* In real numbers, from one matrix to the next. */
    int64_t count, rows, inner;
    int64_t mirror; /* The row k is paired with the row mirror - k. */
    const void *twiddles;
    double scale;
};

#ifndef __CUDACC__

#include <stdbool.h>

struct dft_problem {
    enum dft_kind kind;
    gpud_dtype dtype; /* The complex dtype of the call's precision. */
    int sign;
    double scale;
    uint32_t axes;      /* A bit for each that is transformed. */
    uint32_t real_axis; /* The one that is listed last. */
    int64_t length;     /* Of the whole transform along that axis. */
};

/* For a call that `infer` has accepted. */
struct dft_problem dft_problem_of(const gpud_call *call);

static inline bool dft_is_real(gpud_dtype dtype) {
    return dtype == GPUD_F32 || dtype == GPUD_F64;
}

gpud_callback dft_reference, dft_cpu, dft_gpu;

/* The CPU converts each matrix in pieces of this many elements. The pieces are the same on any
 * number of threads, and so is the rounding. */
enum { DFT_PIECE = 4096 };

static inline int64_t dft_pieces_per_matrix(const struct dft_conversion *conversion) {
    return (conversion->rows * conversion->inner + DFT_PIECE - 1) / DFT_PIECE;
}

/* Their context is a struct dft_conversion, and their items are its pieces. */
gpud_task dft_convert_c64_baseline, dft_convert_c64_avx2, dft_convert_c64_avx512;
gpud_task dft_convert_c128_baseline, dft_convert_c128_avx2, dft_convert_c128_avx512;

#endif

#endif
