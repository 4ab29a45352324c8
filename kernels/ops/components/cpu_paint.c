/* Gives each pixel its run's label, with no branch on where the runs are. */
#include "kernels/ops/components/runs.h"

enum { PREFETCH_BYTES = 2048 };

/* In each version, labels[0] belongs to the last run that starts before the word. */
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

void ISA_NAME(components_paint)(void *context, int64_t begin, int64_t end, uint32_t thread) {
    (void)thread;
    struct runs runs = *(const struct runs *)context;
    int64_t whole_words = runs.view.pixels / WORD_PIXELS;
    uint32_t *output = (uint32_t *)runs.output, last[WORD_PIXELS];
    for (int64_t word = begin; word < end; word++) {
        uint32_t *to = word < whole_words ? output + word * WORD_PIXELS : last;
        const uint32_t *labels = runs.labels + runs.before[word];
        uint64_t starts = runs.starts[word], foreground = runs.foreground[word];
        for (int at = 0; at < WORD_PIXELS * 4; at += 64)
            __builtin_prefetch((const void *)((uintptr_t)to + at + PREFETCH_BYTES), 1);
        /* Narrow vectors cannot keep up with memory, so words of one label take a short cut. */
        if (SIMD_BYTES < 64 && !starts && (foreground == 0 || foreground == UINT64_MAX)) {
            vu32 label = vu32_splat(*labels & foreground);
            for (int at = 0; at < WORD_PIXELS; at += LANES)
                vu32_store(to + at, label);
        } else {
            paint_word(to, labels, starts, foreground);
        }
    }
    if (end > whole_words)
        memcpy(output + whole_words * WORD_PIXELS, last,
               runs.view.pixels % WORD_PIXELS * sizeof *last);
}
