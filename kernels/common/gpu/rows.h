/* The host's side of rows.cuh: which of a kernel's forms suits a row, and how many threads. */
#ifndef GPUD_GPU_ROWS_H
#define GPUD_GPU_ROWS_H

#include <gpud/types.h>

/* The names that GPU_ROW_KERNELS defines, and then those for bf16, which an operator may add with
 * GPU_ROW_KERNELS_OF. They are an array for row_kernel(). */
#define ROW_KERNELS(name)                                                                    \
    ((const char *const[]){name "_f16", name "_f16_packed", name "_f32", name "_f32_packed", \
                           name "_f64", name "_f64_packed", name "_bf16", name "_bf16_packed"})

/* Rows are taken in 16-byte chunks if each starts at one, and otherwise an element at a time. */
static inline int64_t row_chunks(int64_t width, gpud_dtype dtype) {
    int64_t bytes = width * (int64_t)gpud_dtype_bytes(dtype);
    return bytes % 16 == 0 ? bytes / 16 : width;
}

static inline const char *row_kernel(const char *const *names, int64_t width, gpud_dtype dtype) {
    size_t type = dtype == GPUD_BF16 ? 3 : gpud_dtype_bytes(dtype) / 4;
    return names[2 * type + (row_chunks(width, dtype) != width)];
}

/* A team of 2^bits threads of a warp shares a row, with up to `each` chunks for a thread unless a
 * warp is too few. A row of several chunks gets two threads at least, to read whole sectors. */
static inline int32_t row_team_bits(int64_t width, gpud_dtype dtype, int64_t each) {
    int32_t bits = row_chunks(width, dtype) > 1;
    while (bits < 5 && row_chunks(width, dtype) > each << bits)
        bits++;
    return bits;
}

#endif
