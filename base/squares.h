/* Transposing matrices of elements of 1, 2, 4 or 8 bytes, with any CPU's vectors of 16 bytes. */
#ifndef GPUD_BASE_SQUARES_H
#define GPUD_BASE_SQUARES_H

#include <stdint.h>
#include <string.h>

enum { SQUARE_BYTES = 16 }; /* Of one row of a square. */

typedef uint8_t square_row __attribute__((vector_size(SQUARE_BYTES)));

static inline __attribute__((always_inline)) void
interleave_square_rows(square_row a, square_row b, int bytes, square_row both[2]) {
#define PICK(...) __builtin_shufflevector(a, b, __VA_ARGS__)
    if (bytes == 1) {
        both[0] = PICK(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
        both[1] = PICK(8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31);
    } else if (bytes == 2) {
        both[0] = PICK(0, 1, 16, 17, 2, 3, 18, 19, 4, 5, 20, 21, 6, 7, 22, 23);
        both[1] = PICK(8, 9, 24, 25, 10, 11, 26, 27, 12, 13, 28, 29, 14, 15, 30, 31);
    } else if (bytes == 4) {
        both[0] = PICK(0, 1, 2, 3, 16, 17, 18, 19, 4, 5, 6, 7, 20, 21, 22, 23);
        both[1] = PICK(8, 9, 10, 11, 24, 25, 26, 27, 12, 13, 14, 15, 28, 29, 30, 31);
    } else {
        both[0] = PICK(0, 1, 2, 3, 4, 5, 6, 7, 16, 17, 18, 19, 20, 21, 22, 23);
        both[1] = PICK(8, 9, 10, 11, 12, 13, 14, 15, 24, 25, 26, 27, 28, 29, 30, 31);
    }
#undef PICK
}

/* Interleaving the first half of the rows with the second, once for each bit of a row's index,
 * transposes a square. The last squares overlap the ones before them. */
static inline __attribute__((always_inline)) void
transpose_squares(char *to, int64_t to_row, const char *from, int64_t from_column, int64_t rows,
                  int64_t columns, int bytes) {
    const int side = SQUARE_BYTES / bytes;
    for (int64_t j = 0; j < columns; j += side) {
        for (int64_t i = 0; i < rows; i += side) {
            int64_t row = i < rows - side ? i : rows - side;
            int64_t column = j < columns - side ? j : columns - side;
            square_row square[SQUARE_BYTES], next[SQUARE_BYTES];
#pragma GCC unroll 16
            for (int k = 0; k < side; k++)
                memcpy(&square[k], from + (row + (column + k) * from_column) * bytes, SQUARE_BYTES);
#pragma GCC unroll 4
            for (int bit = 1; bit < side; bit *= 2) {
#pragma GCC unroll 8
                for (int k = 0; k < side; k += 2)
                    interleave_square_rows(square[k / 2], square[(k + side) / 2], bytes, &next[k]);
#pragma GCC unroll 16
                for (int k = 0; k < side; k++)
                    square[k] = next[k];
            }
#pragma GCC unroll 16
            for (int k = 0; k < side; k++)
                memcpy(to + ((row + k) * to_row + column) * bytes, &square[k], SQUARE_BYTES);
        }
    }
}

/* Sets to[i * to_row + j] = from[i + j * from_column] for all rows i and columns j. There must be
 * at least SQUARE_BYTES / bytes of each. */
static inline void transpose_elements(void *to, int64_t to_row, const void *from,
                                      int64_t from_column, int64_t rows, int64_t columns,
                                      int bytes) {
    if (bytes == 1)
        transpose_squares(to, to_row, from, from_column, rows, columns, 1);
    else if (bytes == 2)
        transpose_squares(to, to_row, from, from_column, rows, columns, 2);
    else if (bytes == 4)
        transpose_squares(to, to_row, from, from_column, rows, columns, 4);
    else
        transpose_squares(to, to_row, from, from_column, rows, columns, 8);
}

#endif
