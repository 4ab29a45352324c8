/* The short cut for bands in which every pixel is close to a zero, as in most masks. Squares then
 * fit in 16 bits, and each pixel simply looks left and right until no column can do better. */
#include "kernels/common/simd/shorts.h"
#include "kernels/ops/distance/bands.h"

enum {
    GAP_CAP = 128,  /* Stands for larger gaps too. Its square and a step's stay below 2^15. */
    BLOCK_ROWS = 4, /* Searched together. */
    STEPS_PER_CHECK = 4,
    /* A band that averages more steps than this is faster done by dividing its candidates. */
    AFFORDABLE_STEPS = SIMD_BYTES == 64 ? 40 : 64
};

/* The squared gaps of a band, with the channels interleaved. A margin of GAP_CAP squared lies
 * before, between and after the rows. */
struct table {
    int16_t *rows;
    int64_t lines, pitch;
    int64_t channels;
    int64_t reach; /* The most steps to either side. */
};

SIMD_INLINE void narrow_run(const uint16_t *restrict zeros, const int32_t *restrict above,
                            const int32_t *restrict below, int64_t count, int16_t *restrict to,
                            int64_t pitch) {
    for (int64_t i = 0; i < count; i++)
        to[i] = (int16_t)zeros[i];
    for (int64_t i = 0; i < count; i++)
        to[pitch + i] = (int16_t)(above[i] < GAP_CAP ? above[i] : GAP_CAP);
    for (int64_t i = 0; i < count; i++)
        to[2 * pitch + i] = (int16_t)(below[i] < GAP_CAP ? below[i] : GAP_CAP);
}

/* Expands the summaries, which the first three rows of the table hold for now. */
SIMD_INLINE void expand_vector(int16_t *at, int64_t pitch) {
    vi16 zeros = vi16_load(at), up = vi16_load(at + pitch) - 1, ups[BAND_ROWS];
    vi16 gap = vi16_load(at + 2 * pitch) - 1;
#pragma GCC unroll 16
    for (int row = 0; row < BAND_ROWS; row++) {
        up = (up + 1) & ~((vi16)((vu16)zeros << (15 - row)) >> 15);
        ups[row] = up;
    }
#pragma GCC unroll 16
    for (int row = BAND_ROWS - 1; row >= 0; row--) {
        gap = vi16_min(gap + 1, ups[row]);
        vi16 capped = vi16_min(gap, vi16_splat(GAP_CAP));
        vi16_store(at + row * pitch, capped * capped);
    }
}

static void fill_table(const struct table *table, const struct distance_view *view,
                       struct summaries from) {
    int64_t pitch = table->pitch, lines = table->lines;
    int64_t whole = lines / SHORT_LANES * SHORT_LANES;
    /* The spare lanes of the last vector get the summary of a column without a zero. */
    for (int64_t row = -1; row < BAND_ROWS; row++) {
        vi16 filler = vi16_splat(row == 0 && whole < lines ? 0 : GAP_CAP * GAP_CAP);
        for (int64_t i = whole; i < pitch; i += SHORT_LANES) {
            vi16_store(table->rows + row * pitch + i, filler);
            filler = vi16_splat(GAP_CAP * GAP_CAP);
        }
    }
    int64_t run = table->channels == view->channels ? lines : table->channels;
    for (int64_t line = 0, at = 0; line < lines; line += run, at += view->channels)
        narrow_run(from.zeros + at, from.above + at, from.below + at, run, table->rows + line,
                   pitch);
    for (int64_t line = 0; line < lines; line += SHORT_LANES)
        expand_vector(table->rows + line, pitch);
}

/* Tries the columns `offset` entries to the left and to the right, which are `step` pixels away. */
SIMD_INLINE void take_step(const int16_t *at, int64_t pitch, int64_t offset, vi16 step,
                           vi16 least[BLOCK_ROWS]) {
    for (int row = 0; row < BLOCK_ROWS; row++, at += pitch) {
        vi16 nearer = vi16_min(vi16_load(at - offset), vi16_load(at + offset));
        least[row] = vi16_min(least[row], nearer + step * step);
    }
}

SIMD_INLINE vi16 swap_pairs(vi16 v) {
    return (vi16)((vu32)v << 16 | (vu32)v >> 16);
}

/* With vectors as wide as a cache line, unaligned loads limit the search. For one channel, those of
 * an even step can serve the odd steps beside it: each lane also makes an offer to the other pixel
 * of its pair. */
SIMD_INLINE void take_double_step(const int16_t *at, int64_t pitch, int64_t offset, vi16 step,
                                  vi16 least[BLOCK_ROWS], vi16 swapped[BLOCK_ROWS]) {
    vi16 to_other = (vi16)vu32_splat(0xffff0001); /* 1 and -1. */
    vi16 to_left = step + to_other, to_right = step - to_other;
    for (int row = 0; row < BLOCK_ROWS; row++, at += pitch) {
        vi16 left = vi16_load(at - offset), right = vi16_load(at + offset);
#if SIMD_BYTES == 64
        __asm__("" : "+v"(left), "+v"(right)); /* Or the compiler loads them for each use. */
#endif
        least[row] = vi16_min(least[row], vi16_min(left, right) + step * step);
        swapped[row] =
            vi16_min(swapped[row], vi16_min(left + to_left * to_left, right + to_right * to_right));
    }
}

SIMD_INLINE bool any_above(const vi16 rows[BLOCK_ROWS], vi16 limit) {
    vi16 most = rows[0];
    for (int row = 1; row < BLOCK_ROWS; row++)
        most = vi16_max(most, rows[row]);
    return vi16_any_above(most, limit);
}

/* Searches BLOCK_ROWS vectors, of which the lanes in `wanted` count. Returns the steps taken, or -1
 * if some pixel is too far from every zero. */
SIMD_INLINE int search_block(const struct table *table, const int16_t *at, vi16 wanted,
                             bool in_pairs, vi16 least[BLOCK_ROWS]) {
    vi16 swapped[BLOCK_ROWS], step = {0}, uncapped = vi16_splat(GAP_CAP * GAP_CAP - 1);
    for (int row = 0; row < BLOCK_ROWS; row++) {
        least[row] = vi16_load(at + row * table->pitch);
        swapped[row] = least[row] + 1;
        least[row] &= wanted;
    }
    int steps = 0;
    while (any_above(least, (step + 1) * (step + 1))) {
        /* A reach below CLOSE_REACH spans the whole row. */
        if (steps >= table->reach)
            return steps < CLOSE_REACH && !any_above(least, uncapped) ? steps : -1;
        if (in_pairs) {
            for (int i = 2; i <= STEPS_PER_CHECK; i += 2)
                take_double_step(at, table->pitch, steps + i, step + (int16_t)i, least, swapped);
            for (int row = 0; row < BLOCK_ROWS; row++)
                least[row] = vi16_min(least[row], swap_pairs(swapped[row]));
        } else {
            for (int i = 1; i <= STEPS_PER_CHECK; i++)
                take_step(at, table->pitch, (steps + i) * table->channels, step + (int16_t)i,
                          least);
        }
        steps += STEPS_PER_CHECK;
        step += (int16_t)STEPS_PER_CHECK;
    }
    return steps;
}

SIMD_INLINE bool search_rows(const struct table *table, bool in_pairs, int64_t rows,
                             int32_t *squares, int64_t pitch) {
    /* A window on this gives a mask of any number of leading lanes. */
    static const int16_t ramp[64] = {[0 ... 31] = -1};
    int64_t credit = 4 * CLOSE_REACH * table->channels;
    for (int64_t top = 0; top < rows; top += BLOCK_ROWS) {
        for (int64_t line = 0; line < table->lines; line += SHORT_LANES) {
            vi16 wanted = vi16_load(ramp + 32 - lesser(table->lines - line, 32)), least[BLOCK_ROWS];
            int steps = search_block(table, table->rows + top * table->pitch + line, wanted,
                                     in_pairs, least);
            credit += AFFORDABLE_STEPS - steps;
            if (steps < 0 || credit < 0)
                return false;
            for (int row = 0; row < BLOCK_ROWS; row++)
                vi16_store_widened(squares + (top + row) * pitch + line, least[row]);
        }
    }
    return true;
}

/* With few zeros about, the search would be long, while candidates are few and cheap. */
static bool is_promising(struct summaries from, int64_t lines) {
    int32_t close = 0;
    for (int64_t line = 0; line < lines; line++)
        close +=
            (from.zeros[line] != 0) | (from.above[line] < GAP_CAP) | (from.below[line] < GAP_CAP);
    return close > lines / 8;
}

bool distance_search_close(const struct distance_view *view, struct summaries from, int64_t rows,
                           int64_t channels, int32_t *squares, int64_t pitch, void *workspace) {
    struct table table = {.lines = view->columns * channels, .channels = channels};
    if (!is_promising(from, table.lines))
        return false;
    table.reach = lesser(CLOSE_REACH, round_up(view->columns - 1, STEPS_PER_CHECK));
    table.pitch =
        round_up(table.lines, SHORT_LANES) + round_up(table.reach * channels, SHORT_LANES);
    table.rows = (int16_t *)workspace + table.pitch;
    fill_table(&table, view, from);
    if (SIMD_BYTES == 64 && channels == 1)
        return search_rows(&table, true, rows, squares, pitch);
    return search_rows(&table, false, rows, squares, pitch);
}
