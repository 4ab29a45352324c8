/* What the files of the CPU code share. */
#ifndef GPUD_DISTANCE_TRANSFORM_PASSES_H
#define GPUD_DISTANCE_TRANSFORM_PASSES_H

#include "kernels/common/simd/simd.h"
#include "kernels/common/stop.h"
#include "kernels/ops/distance_transform/transform.h"

#define transform_strips ISA_NAME(transform_strips)
#define transform_pass_of ISA_NAME(transform_pass_of)
#define transform_workspace_bytes ISA_NAME(transform_workspace_bytes)
#define transform_roots ISA_NAME(transform_roots)

enum {
    STRIP_LINES = 16, /* Adjacent lines that go through a pass together. */
    ROUND_STEPS = 4,
    REACH = 96 /* The most steps to each side that are tried before taking the envelope. */
};

static inline int64_t lesser(int64_t a, int64_t b) {
    return a < b ? a : b;
}

/* The address may lie outside the array. */
SIMD_INLINE void prefetch(const void *array, int64_t bytes) {
    __builtin_prefetch((const void *)((uintptr_t)array + bytes), 0, 2);
}

/* A pass over all strips of an axis. A block, of `length` times `stride` elements, has one or more
 * strips, and they are numbered in the order of their first elements. */
struct pass {
    const struct transform *job;
    struct transform_axis axis;
    int32_t *winners; /* May be NULL. */
    bool takes_roots; /* Then the results are distances, and not their squares. */
    int64_t ahead;    /* The elements this far on are needed next, and are prefetched. */
    int64_t lines;    /* Of a strip: STRIP_LINES, or all of a block's if it has fewer. */
    int64_t block_strips;
    /* Strips are copied to a workspace, `together` at a time. There each takes `pitch` doubles,
     * which end with a margin of infinities, and a margin comes before the first. */
    int64_t together, margin, pitch;
    double squares[REACH + ROUND_STEPS]; /* Of each number of steps. */
};

struct pass transform_pass_of(const struct transform *job, int32_t axis);

/* A multiple of 64. */
int64_t transform_workspace_bytes(const struct pass *pass);

/* Works in place on the job's distances. Returns false if the call has stopped. */
bool transform_strips(const struct pass *pass, int64_t begin, int64_t end, void *workspace,
                      struct stop_poll *poll);

/* Turns the squares of these elements into distances. */
void transform_roots(const struct transform *job, int64_t begin, int64_t end);

#endif
