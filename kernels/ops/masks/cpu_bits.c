/* Packs masks into words, and unpacks them. */
#include "kernels/ops/masks/bits.h"

SIMD_INLINE void write_bytes(uint8_t *to, uint64_t bits) {
#if SIMD_BYTES == 64
    vu8_store(to, (vu8)_mm512_maskz_set1_epi8(bits, 1));
#else
#pragma GCC unroll 4
    for (int at = 0; at < WORD_BITS; at += SIMD_BYTES, bits >>= SIMD_BYTES) {
        /* Eight bytes get a copy of each byte of bits, and each tests its own bit. */
        const uint64_t ones = 0x0101010101010101;
#if SIMD_BYTES == 32
        vu64 copies = (vu64)_mm256_shuffle_epi8((vbits)vu32_splat((uint32_t)bits),
                                                (vbits)(vu64){0, ones, 2 * ones, 3 * ones});
#else
        vu64 copies = {(bits & 0xff) * ones, (bits >> 8 & 0xff) * ones};
#endif
        vu8_store(to + at, (vu8)((vu8)(copies & 0x8040201008040201) != 0) & 1);
    }
#endif
}

struct transfer {
    struct mask_layout layout;
    struct packing packing;
    const uint64_t *bits;
    uint8_t *output;
};

static void pack_words(void *context, int64_t begin, int64_t end, uint32_t thread) {
    (void)thread;
    const struct mask_layout layout = ((const struct transfer *)context)->layout;
    const struct packing packing = ((const struct transfer *)context)->packing;
    if (!packing.source.data && packing.flip == packing.padding) {
        memset(packing.bits + begin, (int)(packing.flip & 0xff), (end - begin) * sizeof(uint64_t));
        return;
    }
    int64_t size = layout.rows * layout.width;
    struct cursor at = cursor_at(&layout, begin);
    uint8_t copy[NONZERO_BLOCK];
    for (int64_t word = begin; word < end; word++, advance(&layout, &at)) {
        /* A row's last word reads on into the next row, which is quicker than stopping short. */
        int64_t first = at.row_start + at.column * WORD_BITS;
        uint64_t used = element_bits(layout.width, at.column), bits = 0;
        if (used && packing.source.data)
            bits = bits_of(nonzero_block(packing.source, first, size - first, copy));
        packing.bits[word] = ((bits ^ packing.flip) & used) | (packing.padding & ~used);
    }
}

bool masks_pack(gpud_call *call, const struct mask_layout *layout, struct packing *packing) {
    /* Code that works on whole vectors may read one more. */
    packing->bits = call->host->scratch(call, layout->words * sizeof(uint64_t) + SIMD_BYTES);
    if (!packing->bits)
        return false;
    memset(packing->bits + layout->words, 0, SIMD_BYTES);
    call->host->parallel(call, layout->words, 2 * GRAIN_WORDS, pack_words,
                         &(struct transfer){*layout, *packing});
    return !should_stop(call);
}

static void unpack_words(void *context, int64_t begin, int64_t end, uint32_t thread) {
    (void)thread;
    const struct transfer job = *(const struct transfer *)context;
    int64_t width = job.layout.width;
    struct cursor at = cursor_at(&job.layout, begin), last = cursor_at(&job.layout, end);
    int64_t limit =
        last.row_start + (last.column * WORD_BITS < width ? last.column * WORD_BITS : width);
    for (int64_t word = begin; word < end; word++, advance(&job.layout, &at)) {
        int64_t first = at.row_start + at.column * WORD_BITS;
        if (at.column * WORD_BITS >= width)
            continue;
        /* A row's last word writes on into the next row, if that is this task's to write later. */
        uint8_t copy[WORD_BITS];
        bool fits = first + WORD_BITS <= limit;
        write_bytes(fits ? job.output + first : copy, job.bits[word] ^ job.packing.flip);
        if (!fits)
            memcpy(job.output + first, copy, limit - first);
    }
}

void masks_unpack(gpud_call *call, const struct mask_layout *layout, const uint64_t *bits,
                  uint64_t flip) {
    call->host->parallel(call, layout->words, 2 * GRAIN_WORDS, unpack_words,
                         &(struct transfer){*layout, {.flip = flip}, bits, call->outputs[0].data});
}
