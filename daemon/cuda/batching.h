/* Programs as batches of independent items. That lets small requests be joined to share launches,
 * and a large one be split into chunks whose copies and kernels overlap. What an item is, each
 * operator's descriptor says. */
#ifndef GPUD_CUDA_BATCHING_H
#define GPUD_CUDA_BATCHING_H

#include "kernels/runtime/program.h"

/* Part of a program: items `first` to `first` + `count` - 1 of `total`. */
struct chunk {
    int64_t first, count, total;
    const bool *is_shared; /* For each value: every chunk needs all of it. NULL if total is 1. */
};

#define WHOLE_PROGRAM ((struct chunk){0, 1, 1, NULL})

/* The part of a value that a chunk covers. */
size_t chunk_offset(const struct chunk *chunk, const struct program *program, uint32_t value);
size_t chunk_bytes(const struct chunk *chunk, const struct program *program, uint32_t value);

/* The chunks of a program that are still to be started. */
struct split {
    int64_t next, chunk_items, total;
    bool is_shared[PROGRAM_MAX_VALUES];
};

/* Returns false unless the program can be split into several chunks that each copy at least
 * `least_bytes` of its `copied_bytes`. */
bool split_plan(struct split *split, const struct program *program, double copied_bytes,
                uint64_t least_bytes);
struct chunk split_next(struct split *split);

static inline bool split_has_more(const struct split *split) {
    return split->next < split->total;
}

/* Whether it can be joined with the programs that match it. On the device, each value of such a
 * group is its members' values end to end, or one constant that all of them use. */
bool join_is_possible(const struct program *program);

/* Whether two differ in nothing but the contents of the inputs that are not constants. */
bool join_matches(const struct program *a, const struct program *b);

/* Fills an empty program with one step: `step`, for `times` / `parts` of its items. Its values are
 * where those of `program` are resident. */
gpud_status step_rescale(const struct program *program, const struct step *step, int64_t times,
                         int64_t parts, struct program *rescaled, struct error *error);

#endif
