/* What the files of the CPU code share. */
#ifndef GPUD_DISTANCE_TRANSFORM_PASSES_H
#define GPUD_DISTANCE_TRANSFORM_PASSES_H

#include "kernels/common/simd/simd.h"
#include "kernels/common/stop.h"
#include "kernels/ops/distance_transform/transform.h"

#define transform_strips ISA_NAME(transform_strips)
#define transform_roots ISA_NAME(transform_roots)

enum {
    STRIP_LINES = 16, /* Adjacent lines that go through a pass together. */
    REACH = 96        /* The most steps to each side that are tried before taking the envelope. */
};

/* A pass over all strips of an axis. They are numbered in the order of their first elements. */
struct pass {
    const struct transform *job;
    struct transform_axis axis;
    int32_t *winners;          /* May be NULL. */
    bool takes_roots;          /* Then the results are distances, and not their squares. */
    int64_t strip_lines;       /* STRIP_LINES, or all lines of a block if there are fewer. */
    int64_t block_strips;      /* A block has `length` times `stride` elements. */
    double squares[REACH + 2]; /* Of each number of steps. */
};

/* A thread's workspace has the strip, with REACH rows around it, and then the stack. */
static inline int64_t strip_doubles(const struct pass *pass) {
    return (pass->axis.length + 2 * REACH) * pass->strip_lines + 2 * STRIP_LINES;
}

/* Works in place on the job's distances. Returns false if the call has stopped. */
bool transform_strips(const struct pass *pass, int64_t begin, int64_t end, double *workspace,
                      struct stop_poll *poll);

/* Turns the squares of these elements into distances. */
void transform_roots(const struct transform *job, int64_t begin, int64_t end);

#endif
