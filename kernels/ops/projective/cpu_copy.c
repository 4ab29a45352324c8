/* The samplers of nearest interpolation, which know only a pixel's size. */
#include "kernels/ops/projective/segment.h"

/* One move of a power of two bytes for each pixel; the next pixel overwrites the excess. */
SIMD_INLINE void copy_narrow(const struct segment *segment, int64_t begin, int64_t end, char *to,
                             bool is_inside, size_t move_bytes) {
    struct addresses taps = taps_of(segment, TOP_LEFT, is_inside);
    int64_t pixel_bytes = move_bytes <= 2 ? (int64_t)move_bytes : segment->source->pixel_bytes;
    int64_t i = begin;
    for (; i + 4 <= end; i += 4, to += 4 * pixel_bytes) {
        for (int j = 0; j < 4; j++)
            memcpy(to + j * pixel_bytes, address_at(taps, i + j), move_bytes);
    }
    for (; i < end; i++, to += pixel_bytes)
        memcpy(to, address_at(taps, i), move_bytes);
}

/* Whole vectors, of which the last overlaps the one before. */
SIMD_INLINE void copy_wide(const struct segment *segment, int64_t begin, int64_t end, char *to,
                           bool is_inside, int64_t move_bytes) {
    struct addresses taps = taps_of(segment, TOP_LEFT, is_inside);
    int64_t pixel_bytes = segment->source->pixel_bytes, last = pixel_bytes - move_bytes;
    for (int64_t i = begin; i < end; i++, to += pixel_bytes) {
        const char *from = address_at(taps, i);
        for (int64_t at = 0; at < last; at += move_bytes)
            memcpy(to + at, from + at, move_bytes);
        memcpy(to + last, from + last, move_bytes);
    }
}

DEFINE_SAMPLERS(copy_1, copy_narrow, 1)
DEFINE_SAMPLERS(copy_2, copy_narrow, 2)
DEFINE_SAMPLERS(copy_4, copy_narrow, 4)
DEFINE_SAMPLERS(copy_8, copy_narrow, 8)
DEFINE_SAMPLERS(copy_16, copy_narrow, 16)
DEFINE_SAMPLERS(copy_over_16, copy_wide, 16)
DEFINE_SAMPLERS(copy_over_32, copy_wide, 32)
DEFINE_SAMPLERS(copy_over_64, copy_wide, 64)

struct samplers ISA_NAME(projective_copiers)(int64_t pixel_bytes) {
    if (pixel_bytes == 1)
        return SAMPLERS(copy_1, 1);
    if (pixel_bytes == 2)
        return SAMPLERS(copy_2, 2);
    if (pixel_bytes <= 4)
        return SAMPLERS(copy_4, 4);
    if (pixel_bytes <= 8)
        return SAMPLERS(copy_8, 8);
    if (pixel_bytes <= 16)
        return SAMPLERS(copy_16, 16);
    if (pixel_bytes < 32)
        return SAMPLERS(copy_over_16, pixel_bytes);
    return pixel_bytes < 64 ? SAMPLERS(copy_over_32, pixel_bytes)
                            : SAMPLERS(copy_over_64, pixel_bytes);
}
