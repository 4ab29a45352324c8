/* How the CPU divides its work. Every row of the output is a weighted sum of rows of an input. A
 * long sum is cut into pieces, counted from its start, which threads add up separately. So the
 * result does not depend on the threads, and rounding errors do not grow with the length. */
#ifndef GPUD_EMBEDDING_PIECES_H
#define GPUD_EMBEDDING_PIECES_H

#include "kernels/ops/embedding/embedding.h"

enum { PIECE_ENTRIES = 256 };

struct piece {
    int64_t row, begin, end;
};

/* The entries, sorted by row and then by position. */
struct grouping {
    const uint64_t *entries; /* Each is bag << slot_bits | its place in the bag. */
    int slot_bits;
    const int64_t *ends;        /* Of each row's entries. ends[-1] is 0. */
    const struct piece *pieces; /* Of the rows that have more than one, in order. */
    int64_t piece_count;
};

/* There are entries and rows. If an index is bad it is raised, and `entries` is NULL. */
gpud_status embedding_group(gpud_call *call, const struct embedding *e, struct grouping *grouping);

/* Sets a row of the output from the sums of its `count` pieces, which start with number `first`.
 * Those are rows of doubles for f64, and of floats otherwise. */
void embedding_join(const struct embedding *e, int64_t row, void *piece_sums, int64_t first,
                    int64_t count);

/* All that either operator does if there are no entries, or params has no elements. */
gpud_status embedding_without_terms(gpud_call *call, const struct embedding *e);

/* How many items, each of which reads or writes so many rows, are worth a task. */
static inline int64_t embedding_grain(const struct embedding *e, int64_t rows) {
    return 200000 / rows / (e->width + 16) + 1;
}

#endif
