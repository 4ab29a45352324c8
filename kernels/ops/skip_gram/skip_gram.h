/* skip_gram: the windows, and how many pairs they give. Every backend shares these. */
#ifndef GPUD_SKIP_GRAM_H
#define GPUD_SKIP_GRAM_H

#include <stdbool.h>

#include "kernels/common/host_device.h"
#include "kernels/common/simd/isa.h"

enum {
    SKIP_GRAM_MIN_SKIPS,
    SKIP_GRAM_MAX_SKIPS,
    SKIP_GRAM_START,
    SKIP_GRAM_LIMIT,
    SKIP_GRAM_EMIT_SELF,
    SKIP_GRAM_SEED
};

struct skip_gram {
    int64_t start, count; /* The tokens in use. Positions count from `start`. */
    int64_t min_skips;    /* At most count - 1, which no window can exceed to any effect. */
    uint64_t choices;     /* How many windows there are to draw from, from min_skips up. */
    uint64_t key;
    int64_t self; /* 1 if a token is its own label too, else 0. */
};

HOST_DEVICE int64_t skip_gram_min(int64_t a, int64_t b) {
    return a < b ? a : b;
}

/* This and skip_gram_window() are SplitMix64. Users' results depend on them: they never change. */
HOST_DEVICE uint64_t skip_gram_mix(uint64_t z) {
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return z ^ z >> 31;
}

HOST_DEVICE int64_t skip_gram_window(const struct skip_gram *gram, int64_t position) {
    uint64_t bits = skip_gram_mix(gram->key + (uint64_t)(position + 1) * 0x9e3779b97f4a7c15);
#ifdef __CUDA_ARCH__
    return gram->min_skips + (int64_t)__umul64hi(bits, gram->choices);
#else
    return gram->min_skips + (int64_t)((unsigned __int128)bits * gram->choices >> 64);
#endif
}

/* How many labels a token has on each side. */
struct skip_gram_reach {
    int64_t before, after;
};

HOST_DEVICE struct skip_gram_reach skip_gram_reach_of(const struct skip_gram *gram,
                                                      int64_t position) {
    int64_t window = gram->choices > 1 ? skip_gram_window(gram, position) : gram->min_skips;
    struct skip_gram_reach reach = {skip_gram_min(window, position),
                                    skip_gram_min(window, gram->count - 1 - position)};
    return reach;
}

/* The sum of min(i, window) for i below `count`. */
HOST_DEVICE int64_t skip_gram_ramp(int64_t count, int64_t window) {
    int64_t rising = skip_gram_min(count, window);
    return rising * (rising - 1) / 2 + (count - rising) * window;
}

/* The pairs of the tokens before `position`, if every window is min_skips. */
HOST_DEVICE int64_t skip_gram_fixed_pairs(const struct skip_gram *gram, int64_t position) {
    int64_t window = gram->min_skips;
    return skip_gram_ramp(position, window) + skip_gram_ramp(gram->count, window) -
           skip_gram_ramp(gram->count - position, window) + position * gram->self;
}

#ifndef __CUDACC__
/* For a call whose attributes have been checked. */
struct skip_gram skip_gram_of(const gpud_call *call);

/* The pairs of the tokens from `begin` up to `end`. */
int64_t skip_gram_pairs(const struct skip_gram *gram, int64_t begin, int64_t end);

gpud_callback skip_gram_reference, skip_gram_gpu;
ISA_DECLARE(skip_gram_cpu);
#endif

#endif
