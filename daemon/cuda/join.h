/* Which programs can share launches, and the steps that they then share. On the device, each value
 * of such a group is its members' values end to end, or one constant that all of them use. */
#ifndef GPUD_CUDA_JOIN_H
#define GPUD_CUDA_JOIN_H

#include "kernels/runtime/program.h"

/* Whether it can be joined with the programs that match it. */
bool join_is_possible(const struct program *program);

/* Whether two differ in nothing but the contents of the inputs that are not constants. */
bool join_matches(const struct program *a, const struct program *b);

/* Fills an empty program with the one step that stands for `step` in a group of `count`. The
 * group's values are where those of `first` are resident. */
gpud_status join_step(const struct program *first, const struct step *step, size_t count,
                      struct program *joined, struct error *error);

#endif
