/* What the files of the CPU code share. They cut each plane into bands of rows. One pass over the
 * input sums up every column of every band, after which the bands are independent. */
#ifndef GPUD_DISTANCE_BANDS_H
#define GPUD_DISTANCE_BANDS_H

#include <stdbool.h>

#include "kernels/ops/distance/distance.h"

enum {
    BAND_ROWS = 16,
    TILE_COLUMNS = 16,
    /* A band is close, near or far, by how its distances along each axis compare with these.
     * Its squares then take 16, 32 or 64 bits. */
    CLOSE_REACH = 124,
    NEAR_LIMIT = 32000
};

/* As a distance or a square: there is no zero. */
#define NO_ZERO INT32_MAX

/* Each array is indexed by image, band and line. */
struct summaries {
    uint16_t *zeros; /* Bit r is set if row r of the band is zero. */
    int32_t *above;  /* From the band's first row to the nearest zero above the band. */
    int32_t *below;  /* From row BAND_ROWS - 1 to the nearest zero below the band. */
};

/* The summary of a column that has a zero, inside the band or outside. */
struct candidate {
    int32_t column, zeros, above, below;
};

/* One band of one plane. */
struct band {
    int32_t rows, columns;
    int32_t count;
    struct candidate *candidates; /* From left to right. */
};

static inline int64_t divide_up(int64_t count, int64_t size) {
    return (count + size - 1) / size;
}

static inline int64_t round_up(int64_t count, int64_t size) {
    return divide_up(count, size) * size;
}

static inline int64_t lesser(int64_t a, int64_t b) {
    return a < b ? a : b;
}

/* What a candidate offers to the pixels of a row. From `start` on, no earlier one offers less. */
struct parabola {
    int64_t column, gap_squared, start;
};

/* Writes the distances of a band, however large they are. `first` is the output's index for the
 * band's first pixel, and `stack` has space for a parabola per candidate. */
void distance_write_far_band(const struct band *band, const struct distance_view *view,
                             const gpud_tensor *output, int64_t first, struct parabola *stack);

#ifdef ISA_SUFFIX
#define distance_summarize ISA_NAME(distance_summarize)
#define distance_search_close ISA_NAME(distance_search_close)
#define distance_search_near ISA_NAME(distance_search_near)

/* Fills in `summaries`, with scratch memory of the call. */
gpud_status distance_summarize(gpud_call *call, const struct distance_view *view,
                               struct summaries *summaries);

/* Tries to find the squared distances of some channels of a band, and writes them interleaved, in
 * whole vectors. It gives up if they reach CLOSE_REACH squared, or take long to find. `workspace`
 * has space for BAND_ROWS + 1 rows of int16_t, each of twice `pitch` and a vector more. */
bool distance_search_close(const struct distance_view *view, struct summaries from, int64_t rows,
                           int64_t channels, int32_t *squares, int64_t pitch, void *workspace);

/* Finds the squared distances of a near band with candidates. It writes whole tiles to `squares`,
 * whose rows are `pitch` apart. `workspace` has space for a vector per candidate. */
void distance_search_near(const struct band *band, int32_t *squares, int64_t pitch,
                          void *workspace);
#endif

#endif
