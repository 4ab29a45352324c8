/* What the passes of the CPU code share.
 *
 * A run is a stretch of equal foreground pixels in one row; runs are numbered from 1 through the
 * whole batch. A word holds one bit for each of 64 consecutive pixels, whatever rows they are in,
 * so the shape of the images does not affect the speed. Only the first pass reads the input. */
#ifndef GPUD_COMPONENTS_RUNS_H
#define GPUD_COMPONENTS_RUNS_H

#include "kernels/common/simd/simd.h"
#include "kernels/ops/components/components.h"

enum { WORD_PIXELS = 64 };

struct runs {
    struct components_view view;
    const char *images;
    int32_t *output;
    int64_t words;

    /* By word. `starts` and `before` also have an entry -1, which is 0. */
    uint64_t *foreground;
    uint64_t *starts; /* The first pixel of each run. */
    uint64_t *links;  /* A pixel for each run of the row above that a run joins. */
    uint32_t *before; /* How many runs start in earlier words. Entry `words` counts them all. */

    /* By run, with space to overrun by a word's worth. Until labels replace them, it holds the
     * parents of a forest in which each tree's root is its first run. */
    uint32_t *labels;
};

/* Tasks over words. The first leaves each word's own count of runs in before[word + 1]. */
gpud_task ISA_NAME(components_find_runs), ISA_NAME(components_paint);

/* Fills in `labels`. */
gpud_status ISA_NAME(components_label_runs)(gpud_call *call, const struct runs *runs);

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

#endif
