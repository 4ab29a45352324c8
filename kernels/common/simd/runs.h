/* For labelling by runs, which are stretches of foreground pixels in a row: counting them in words
 * of one bit a pixel, joining them with a union-find, and writing their labels. In the union-find,
 * each tree's root is its least node. */
#ifndef GPUD_SIMD_RUNS_H
#define GPUD_SIMD_RUNS_H

#include "kernels/common/simd/simd.h"

enum { WORD_PIXELS = 64 };

SIMD_INLINE uint32_t count_bits(uint64_t bits) {
#if defined(__x86_64__) && !defined(__POPCNT__)
    /* The builtin would be a call. */
    bits -= bits >> 1 & 0x5555555555555555;
    bits = (bits & 0x3333333333333333) + (bits >> 2 & 0x3333333333333333);
    return ((bits + (bits >> 4)) & 0x0f0f0f0f0f0f0f0f) * 0x0101010101010101 >> 56;
#else
    return __builtin_popcountll(bits);
#endif
}

#if SIMD_BYTES == 64
/* Byte i counts the bits up to bit i, starting again at every 16th. */
SIMD_INLINE vbits count_bits_so_far(uint64_t bits) {
    vbits counts = _mm512_maskz_set1_epi8(bits, 1);
    counts = _mm512_add_epi8(counts, _mm512_bslli_epi128(counts, 1));
    counts = _mm512_add_epi8(counts, _mm512_bslli_epi128(counts, 2));
    counts = _mm512_add_epi8(counts, _mm512_bslli_epi128(counts, 4));
    return _mm512_add_epi8(counts, _mm512_bslli_epi128(counts, 8));
}

/* Widens the first 16 bytes, and moves the others down. */
SIMD_INLINE vu32 take_16_bytes(vbits *bytes) {
    vu32 taken = (vu32)_mm512_cvtepu8_epi32(_mm512_castsi512_si128(*bytes));
    *bytes = _mm512_alignr_epi32(*bytes, *bytes, 4);
    return taken;
}
#endif

SIMD_INLINE uint32_t find_root(uint32_t *parents, uint32_t node) {
    /* Most paths are short, and two blind steps cost less than a branch that is hard to predict. */
    uint32_t root = parents[parents[node]];
    while (__builtin_expect(parents[root] != root, 0)) {
        parents[root] = parents[parents[root]];
        root = parents[root];
    }
    return root;
}

SIMD_INLINE void unite(uint32_t *parents, uint32_t a, uint32_t b) {
    uint32_t root_a = find_root(parents, a), root_b = find_root(parents, b);
    uint32_t root = root_a < root_b ? root_a : root_b;
    parents[parents[a]] = root;
    parents[parents[b]] = root;
    parents[root_a] = parents[root_b] = root;
}

/* Makes a root of each node after `last_before` up to `last`, and of no other. */
static inline void plant(uint32_t *parents, int64_t last_before, int64_t last) {
    int64_t node = last_before + 1;
    for (; node + LANES <= last + 1; node += LANES)
        vu32_store(parents + node, (vu32)vi32_lane_numbers() + (uint32_t)node);
    for (; node <= last; node++)
        parents[node] = (uint32_t)node;
}

/* A root reads its new number back, and any other node its parent's, without a branch. */
SIMD_INLINE void number_node(uint32_t *parents, int64_t node, uint32_t *count) {
    uint32_t parent = parents[node];
    *count += parent == node;
    parents[node] = *count;
    parents[node] = parents[parent];
}

/* Replaces the same nodes' parents with their trees' numbers, which go on from `count`, and
 * returns the last. */
static inline uint32_t number_trees(uint32_t *parents, int64_t last_before, int64_t last,
                                    uint32_t count) {
    vu32 lanes = (vu32)vi32_lane_numbers();
    int64_t node = last_before + 1;
    for (; node + LANES <= last + 1; node += LANES) {
        /* Roots come in rows on a checkerboard, and wherever strips are merged. */
        if (!vi32_mask_bits(vu32_load(parents + node) != lanes + (uint32_t)node)) {
            vu32_store(parents + node, lanes + count + 1);
            count += LANES;
            continue;
        }
#pragma GCC unroll 16
        for (int lane = 0; lane < LANES; lane++)
            number_node(parents, node + lane, &count);
    }
    for (; node <= last; node++)
        number_node(parents, node, &count);
    return count;
}

/* Gives each pixel of a word its run's label, with no branch on where the runs are. labels[0]
 * belongs to the last run that starts before the word, and a word's worth more may be read. */
#if SIMD_BYTES == 64
SIMD_INLINE void paint_word(uint32_t *to, const uint32_t *labels, uint64_t starts,
                            uint64_t foreground) {
    /* A vector's labels are loaded from its first pixel's on, so that pixel's start is left out. */
    vbits counts = count_bits_so_far(starts & 0xfffefffefffefffe);
#pragma GCC unroll 4
    for (int at = 0; at < WORD_PIXELS; at += LANES) {
        vbits near = (vbits)vu32_load(labels + count_bits(starts << (63 - at)));
        vbits indices = (vbits)take_16_bytes(&counts);
        vu32_store(to + at, (vu32)_mm512_maskz_permutexvar_epi32(foreground >> at, indices, near));
    }
}
#elif SIMD_BYTES == 32
SIMD_INLINE void paint_word(uint32_t *to, const uint32_t *labels, uint64_t starts,
                            uint64_t foreground) {
    vi32 lanes = vi32_lane_numbers();
#pragma GCC unroll 8
    for (int at = 0; at < WORD_PIXELS; at += LANES) {
        /* The first product moves bits 1 to 7 to bytes of their own, and the second sums them. */
        uint64_t spread = (starts >> at & 0xfe) * 0x0002040810204081 & 0x0101010101010101;
        vbits indices = _mm256_cvtepu8_epi32(_mm_cvtsi64_si128(spread * 0x0101010101010101));
        vbits near = (vbits)vu32_load(labels + count_bits(starts << (63 - at)));
        vu32 half = vu32_splat(foreground >> (at & 32));
        vi32 is_foreground = (vi32)(half << (vu32)(31 - at % 32 - lanes)) >> 31;
        vu32_store(to + at,
                   (vu32)(is_foreground & (vi32)_mm256_permutevar8x32_epi32(near, indices)));
    }
}
#else
SIMD_INLINE void paint_word(uint32_t *to, const uint32_t *labels, uint64_t starts,
                            uint64_t foreground) {
    for (int at = 0; at < WORD_PIXELS; at += LANES, starts >>= LANES, foreground >>= LANES) {
        const uint32_t *a = labels + (starts & 1), *b = a + (starts >> 1 & 1),
                       *c = b + (starts >> 2 & 1);
        labels = c + (starts >> 3 & 1);
        vi32 is_background = (vu32_splat(foreground) & (vu32){1, 2, 4, 8}) == 0;
        vu32_store(to + at, (vu32){*a, *b, *c, *labels} & ~(vu32)is_background);
    }
}
#endif

#endif
