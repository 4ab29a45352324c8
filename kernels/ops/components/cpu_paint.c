/* Gives each pixel its run's label, with no branch on where the runs are. */
#include "kernels/ops/components/runs.h"

enum { PREFETCH_BYTES = 2048 };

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
