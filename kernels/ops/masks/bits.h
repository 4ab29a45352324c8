/* What the files of the CPU code share. */
#ifndef GPUD_MASKS_BITS_H
#define GPUD_MASKS_BITS_H

#include "kernels/common/simd/runs.h"
#include "kernels/common/stop.h"
#include "kernels/ops/masks/masks.h"

#define masks_pack ISA_NAME(masks_pack)
#define masks_unpack ISA_NAME(masks_unpack)
#define masks_propagate ISA_NAME(masks_propagate)

enum { GRAIN_WORDS = 1 << 13 };

/* Fills in packing->bits, from scratch memory. Returns false if that runs out or the call stops. */
bool masks_pack(gpud_call *call, const struct mask_layout *layout, struct packing *packing);

/* Writes the call's output. */
void masks_unpack(gpud_call *call, const struct mask_layout *layout, const uint64_t *bits,
                  uint64_t flip);

/* Dilates the packed state until nothing changes. It overwrites the changeable bits. */
gpud_status masks_propagate(gpud_call *call, const struct mask_plan *plan,
                            const struct morphology *morphology);

/* One bit for each of a word's worth of bytes that is not zero. */
SIMD_INLINE uint64_t bits_of(const uint8_t *bytes) {
#if SIMD_BYTES == 64
    vbits all = (vbits)vu8_load(bytes);
    return _mm512_test_epi8_mask(all, all);
#else
    uint64_t zeros = 0;
#pragma GCC unroll 4
    for (int at = 0; at < WORD_BITS; at += SIMD_BYTES) {
        vu8 is_zero = (vu8)(vu8_load(bytes + at) == 0);
#ifdef SIMD_X86
        zeros |= (uint64_t)(uint32_t)SIMD_X86(movemask_epi8)((vbits)is_zero) << at;
#else
        vu8 weighed = is_zero & (vu8)((vu64){0} + 0x8040201008040201);
        zeros |= (vaddv_u8(vget_low_u8(weighed)) | (uint64_t)vaddv_u8(vget_high_u8(weighed)) << 8)
                 << at;
#endif
    }
    return ~zeros;
#endif
}

/* Walks over words, and knows which elements each holds. */
struct cursor {
    int64_t column, row_start;
};

SIMD_INLINE struct cursor cursor_at(const struct mask_layout *layout, int64_t word) {
    return (struct cursor){word % layout->pitch, word / layout->pitch * layout->width};
}

SIMD_INLINE void advance(const struct mask_layout *layout, struct cursor *cursor) {
    if (++cursor->column == layout->pitch)
        *cursor = (struct cursor){0, cursor->row_start + layout->width};
}

#endif
