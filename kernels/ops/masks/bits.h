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
