/* Copies between a block and the strided places that it has in a tensor. */
#include "base/squares.h"
#include "kernels/common/simd/transpose.h"
#include "kernels/ops/fused/cpu.h"

enum { SHORT_ROW = 8 }; /* Shorter rows are copied column by column. */

SIMD_INLINE void copy_elements(char *to, int64_t to_step, const char *from, int64_t from_step,
                               int64_t count, size_t bytes) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; i++) {
        uint64_t element;
        memcpy(&element, from + i * from_step * (int64_t)bytes, bytes);
        memcpy(to + i * to_step * (int64_t)bytes, &element, bytes);
    }
}

static void copy_scalars(char *to, int64_t to_step, const char *from, int64_t from_step,
                         int64_t count, int bytes) {
    if (bytes == 4)
        copy_elements(to, to_step, from, from_step, count, 4);
    else if (bytes == 8)
        copy_elements(to, to_step, from, from_step, count, 8);
    else if (bytes == 2)
        copy_elements(to, to_step, from, from_step, count, 2);
    else
        copy_elements(to, to_step, from, from_step, count, 1);
}

#if SIMD_BYTES == 64
#define EVEN_LANES 0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30
#define LAST_EVEN_LANES 0, 2, 4, 6, 8, 10, 12, 14, 17, 19, 21, 23, 25, 27, 29, 31
#define REVERSED_LANES 15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0
#elif SIMD_BYTES == 32
#define EVEN_LANES 0, 2, 4, 6, 8, 10, 12, 14
#define LAST_EVEN_LANES 0, 2, 4, 6, 9, 11, 13, 15
#define REVERSED_LANES 7, 6, 5, 4, 3, 2, 1, 0
#else
#define EVEN_LANES 0, 2, 4, 6
#define LAST_EVEN_LANES 0, 2, 5, 7
#define REVERSED_LANES 3, 2, 1, 0
#endif

/* In the next two, `count` is at least LANES, and the last vector overlaps the one before it. */
static void gather_alternate(float *to, const float *from, int64_t count) {
    int64_t last = count - LANES;
    for (int64_t i = 0; i < last; i += LANES) {
        vf32 low = vf32_load(from + 2 * i), high = vf32_load(from + 2 * i + LANES);
        vf32_store(to + i, __builtin_shufflevector(low, high, EVEN_LANES));
    }
    vf32 low = vf32_load(from + 2 * last), high = vf32_load(from + 2 * last + LANES - 1);
    vf32_store(to + last, __builtin_shufflevector(low, high, LAST_EVEN_LANES));
}

static void gather_reversed(float *to, const float *from, int64_t count) {
    for (int64_t i = 0; i < count; i += LANES) {
        int64_t at = lesser(i, count - LANES);
        vf32 v = vf32_load(from - at - (LANES - 1));
        vf32_store(to + at, __builtin_shufflevector(v, v, REVERSED_LANES));
    }
}

#if SIMD_BYTES > 16
/* Each 16 bytes of `to` are picked from `step` times as many. The last element is left out, since
 * the bytes after it may not exist. There are at least 32 bytes before it. */
SIMD_INLINE void gather_bytes(char *to, const char *from, int step, int64_t count, int bytes) {
    typedef uint8_t picks __attribute__((vector_size(16)));
    picks places = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    places += (places & (uint8_t)-bytes) * (uint8_t)(step - 1);
    for (int64_t i = 0, end = (count - 1) * bytes; i < end; i += 32) {
        int64_t at = lesser(i, end - 32);
        const __m128i *pieces = (const void *)(from + at * step);
        __m256i all = {0};
        for (int k = 0; k < step; k++) {
            /* A place outside this piece gets its top bit set, and so picks 0. */
            __m128i own = _mm_adds_epu8((__m128i)(places - (uint8_t)(16 * k)), _mm_set1_epi8(0x70));
            all |= _mm256_shuffle_epi8(_mm256_loadu2_m128i(pieces + step + k, pieces + k),
                                       _mm256_broadcastsi128_si256(own));
        }
        _mm256_storeu_si256((void *)(to + at), all);
    }
}
#endif

static void fill(char *to, const char *from, int64_t count, int bytes) {
    uint64_t bits = 0;
    copy_scalars((char *)&bits, 1, from, 0, 1, bytes);
    for (int filled = bytes; filled < 8; filled *= 2)
        bits |= bits << 8 * filled;
    vi64 v = vi64_splat((int64_t)bits);
    for (int64_t i = 0; i < count * bytes; i += SIMD_BYTES)
        memcpy(to + lesser(i, count * bytes - SIMD_BYTES), &v, sizeof v);
}

static void copy_run(char *to, int64_t to_step, const char *from, int64_t step, int64_t count,
                     int bytes) {
    bool has_vector = to_step == 1 && count * bytes >= SIMD_BYTES;
    if (to_step == 1 && step == 1) {
        memcpy(to, from, (size_t)(count * bytes));
    } else if (has_vector && step == 0) {
        fill(to, from, count, bytes);
    } else if (has_vector && bytes == 4 && step == 2) {
        gather_alternate((float *)to, (const float *)from, count);
    } else if (has_vector && bytes == 4 && step == -1) {
        gather_reversed((float *)to, (const float *)from, count);
#if SIMD_BYTES > 16
    } else if (has_vector && step >= 2 && step <= 4 && (count - 1) * bytes >= 32) {
        if (step == 3)
            gather_bytes(to, from, 3, count, bytes);
        else if (step == 2)
            gather_bytes(to, from, 2, count, bytes);
        else
            gather_bytes(to, from, 4, count, bytes);
        copy_scalars(to + (count - 1) * bytes, 1, from + (count - 1) * step * bytes, 0, 1, bytes);
#endif
    } else {
        copy_scalars(to, to_step, from, step, count, bytes);
    }
}

/* There are at least LANES rows and columns, and the last squares overlap the ones before them. */
static void transpose(float *to, int64_t to_row, const float *from, int64_t from_column,
                      int64_t rows, int64_t columns) {
    for (int64_t j = 0; j < columns; j += LANES) {
        for (int64_t i = 0; i < rows; i += LANES) {
            int64_t row = lesser(i, rows - LANES), column = lesser(j, columns - LANES);
            vf32 square[LANES];
#pragma GCC unroll 16
            for (int k = 0; k < LANES; k++)
                square[k] = vf32_load(from + row + (column + k) * from_column);
            vf32_transpose(square);
#pragma GCC unroll 16
            for (int k = 0; k < LANES; k++)
                vf32_store(to + (row + k) * to_row + column, square[k]);
        }
    }
}

void fused_copy(void *to, struct strides to_strides, const void *from, struct strides from_strides,
                int64_t rows, int64_t columns, int bytes) {
    if (to_strides.row == columns * to_strides.column &&
        from_strides.row == columns * from_strides.column) {
        columns *= rows;
        rows = 1;
    }
    bool transposes = to_strides.column == 1 && from_strides.row == 1 && from_strides.column != 1 &&
                      from_strides.column != 0;
    if (transposes && bytes == 4 && lesser(rows, columns) >= LANES) {
        transpose(to, to_strides.row, from, from_strides.column, rows, columns);
    } else if (transposes && lesser(rows, columns) * bytes >= SQUARE_BYTES) {
        transpose_elements(to, to_strides.row, from, from_strides.column, rows, columns, bytes);
    } else if (columns < SHORT_ROW && rows > columns) {
        for (int64_t j = 0; j < columns; j++)
            copy_run((char *)to + j * to_strides.column * bytes, to_strides.row,
                     (const char *)from + j * from_strides.column * bytes, from_strides.row, rows,
                     bytes);
    } else {
        for (int64_t i = 0; i < rows; i++)
            copy_run((char *)to + i * to_strides.row * bytes, to_strides.column,
                     (const char *)from + i * from_strides.row * bytes, from_strides.column,
                     columns, bytes);
    }
}

void fused_stream(void *to, const void *from, size_t bytes) {
    enum { LINE = 64 };
    size_t at = -(uintptr_t)to % LINE;
    if (at)
        memcpy(to, from, at);
#pragma GCC unroll 4
    for (; at + LINE <= bytes; at += LINE) {
        for (size_t k = at; k < at + LINE; k += SIMD_BYTES) {
            vbits v;
            memcpy(&v, (const char *)from + k, sizeof v);
            vbits_stream((char *)to + k, v);
        }
    }
    if (at < bytes)
        memcpy((char *)to + at, (const char *)from + at, bytes - at);
}
