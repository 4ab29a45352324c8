/* The search along the rows of a band, a strip of LANES rows at a time.
 *
 * Candidate i offers (x - column(i))^2 + gap(i)^2 to pixel x, and the best candidate never moves
 * left as x moves right. So the winners at one column, found for all rows at once, divide the
 * candidates between the two sides. Halving ends at tiles, whose pixels try all that remain. */
#include "kernels/common/simd/simd.h"
#include "kernels/ops/distance/bands.h"

/* Trying so few candidates everywhere is faster than dividing them. */
enum { FEW_CANDIDATES = 4 };

struct strip {
    const struct candidate *candidates;
    const vi32 *gaps_squared; /* For each candidate, a lane per row. */
    int32_t *squares;
    int64_t pitch;
};

/* The first and the last of some candidates, or of some tiles. */
struct range {
    int32_t first, last;
};

SIMD_INLINE vi32 highest_bits(vi32 bits) {
    return ((vi32)vf32_from_i32(bits) >> 23) - 127;
}

#if defined(SIMD_X86) && SIMD_BYTES == 16
/* SSE2 can neither multiply nor take the lesser of 32-bit lanes. But the factors fit in 16 bits,
 * and with a bias, offers have the bits of normal floats, which are in the same order. */
enum { BIAS = 1 << 23 };

SIMD_INLINE vi32 square(vi32 v) {
    return (vi32)_mm_madd_epi16((vbits)(v & 0xffff), (vbits)v);
}

SIMD_INLINE vi32 better_offer(vi32 a, vi32 b) {
    return (vi32)vf32_min((vf32)a, (vf32)b);
}
#else
enum { BIAS = 0 };

SIMD_INLINE vi32 square(vi32 v) {
    return v * v;
}

#define better_offer vi32_min
#endif

enum { NO_OFFER = 2 * NEAR_LIMIT * NEAR_LIMIT + BIAS };

static void find_gaps(const struct band *band, int32_t top, vi32 *gaps_squared) {
    vi32 rows = vi32_lane_numbers() + top, limit = vi32_splat(NO_ZERO - BAND_ROWS);
    vi32 own_bit = vi32_splat(1) << rows, up_to_row = own_bit + own_bit - 1, from_row = -own_bit;
    for (int32_t i = 0, count = band->count; i < count; i++) {
        const struct candidate *candidate = &band->candidates[i];
        /* The limit keeps NO_ZERO from overflowing. */
        vi32 up = vi32_min(vi32_splat(candidate->above), limit) + rows;
        vi32 down = vi32_min(vi32_splat(candidate->below), limit) + (BAND_ROWS - 1 - rows);
        if (candidate->zeros) {
            vi32 before = up_to_row & candidate->zeros, after = from_row & candidate->zeros;
            up = vi32_select(before == 0, up, rows - highest_bits(before));
            down = vi32_select(after == 0, down, highest_bits(after & -after) - rows);
        }
        gaps_squared[i] = square(vi32_min(up, down)) + BIAS;
    }
}

/* The range that holds a best candidate for column x of every row. */
SIMD_INLINE struct range find_winners(const struct strip *strip, struct range range, int32_t x) {
    vi32 least = vi32_splat(NO_OFFER), winners = {0}, index = vi32_splat(range.first);
    for (int32_t i = range.first; i <= range.last; i++, index += 1) {
        vi32 offer = square(vi32_splat(x) - strip->candidates[i].column) + strip->gaps_squared[i];
        /* Indices only grow, and a maximum has less latency than a selection. */
        winners = vi32_max(winners, (offer < least) & index);
        least = better_offer(least, offer);
    }
#if SIMD_BYTES == 64
    return (struct range){_mm512_reduce_min_epi32((vbits)winners),
                          _mm512_reduce_max_epi32((vbits)winners)};
#else
    range = (struct range){winners[0], winners[0]};
    for (int lane = 1; lane < LANES; lane++) {
        range.first = winners[lane] < range.first ? winners[lane] : range.first;
        range.last = winners[lane] > range.last ? winners[lane] : range.last;
    }
    return range;
#endif
}

/* Here the lanes are columns, from x on. */
SIMD_INLINE void try_all(const struct strip *strip, struct range range, int32_t x) {
    vi32 columns = vi32_lane_numbers() + x, least[LANES];
    const int32_t *gaps_squared = (const int32_t *)strip->gaps_squared;
#pragma GCC unroll 16
    for (int row = 0; row < LANES; row++)
        least[row] = vi32_splat(NO_OFFER);
    for (int64_t i = range.first; i <= range.last; i++) {
        vi32 across = square(columns - strip->candidates[i].column);
#pragma GCC unroll 16
        for (int row = 0; row < LANES; row++)
            least[row] = better_offer(least[row], across + gaps_squared[i * LANES + row]);
    }
    int32_t *squares = strip->squares + x;
    int64_t pitch = strip->pitch;
#pragma GCC unroll 16
    for (int row = 0; row < LANES; row++)
        vi32_store(squares + row * pitch, least[row] - BIAS);
}

static void search(const struct strip *strip, struct range tiles, struct range range) {
    while (tiles.first < tiles.last && range.last - range.first >= FEW_CANDIDATES) {
        int32_t middle = (tiles.first + tiles.last + 1) / 2;
        struct range winners = find_winners(strip, range, middle * TILE_COLUMNS);
        search(strip, (struct range){tiles.first, middle - 1},
               (struct range){range.first, winners.last});
        tiles.first = middle;
        range.first = winners.first;
    }
    for (int32_t x = tiles.first * TILE_COLUMNS; x < (tiles.last + 1) * TILE_COLUMNS; x += LANES)
        try_all(strip, range, x);
}

void distance_search_near(const struct band *band, int32_t *squares, int64_t pitch,
                          void *workspace) {
    for (int32_t top = 0; top < band->rows; top += LANES) {
        find_gaps(band, top, workspace);
        search(&(struct strip){band->candidates, workspace, squares + top * pitch, pitch},
               (struct range){0, (band->columns - 1) / TILE_COLUMNS},
               (struct range){0, band->count - 1});
    }
}
