/* The CPU works on segments: up to SEGMENT_PIXELS output pixels that follow each other in memory.
 * cpu_locate.c finds their taps, whatever the dtype, and then a sampler copies or blends them.
 *
 * Each vector of LANES pixels is of one of three kinds. An inside one has all of its taps in the
 * image, so one 32-bit offset finds a pixel's four. A filled one has none there. An edge one is any
 * other, and has an address for each tap. */
#ifndef GPUD_PROJECTIVE_SEGMENT_H
#define GPUD_PROJECTIVE_SEGMENT_H

#include "kernels/common/simd/gather.h"
#include "kernels/ops/projective/projective.h"

enum { SEGMENT_PIXELS = 256 };
enum corner { TOP_LEFT, TOP_RIGHT, BOTTOM_LEFT, BOTTOM_RIGHT, CORNERS };

struct axis {
    int64_t length;
    float inside_below; /* Coordinates from 0 to below this are inside; nearest adds 1/2 first. */
    float least, most;  /* Beyond these, a pixel is the fill value. */
    float vector_limit; /* Coordinates smaller than this can be folded in 32-bit lanes. */
    int32_t period;     /* Of wrap or reflect. */
    float inverse_period;
};

/* What all segments of a call share. */
struct source {
    struct axis columns, rows;
    enum fill_mode mode;
    bool is_bilinear;
    float fill_fraction, rounding;
    double wide_rounding;
    int64_t pixel_bytes, row_bytes;
    const char *fill; /* Pixels of the fill value. */
    /* Samplers read past a tap, so addresses from `tail` on are moved into a padded copy. */
    uintptr_t tail, tail_shift;
    int32_t tail_row; /* No earlier row of any image reaches `tail`. */
};

struct segment {
    _Alignas(64) float x[SEGMENT_PIXELS];
    float row_of[SEGMENT_PIXELS]; /* Counted from the first, if there are several. */
    float across[SEGMENT_PIXELS], down[SEGMENT_PIXELS]; /* The fractions of u and v. */
    uint32_t offsets[SEGMENT_PIXELS];                   /* Of top left or nearest taps. */
    uintptr_t taps[CORNERS][SEGMENT_PIXELS];            /* Nearest uses TOP_LEFT alone. */
    uint64_t inside, filled;                            /* A bit for each vector. */

    const struct source *source;
    const char *image;
    float transform[8];
    bool has_several_rows;
};

/* Writes pixels `begin`, a multiple of LANES, to `end` - 1; the first goes to `to`. If pixels are
 * narrower than a vector, it may go on to the next multiple of LANES. One that reads past a tap
 * may also write up to SIMD_BYTES past that. */
typedef void sampler(const struct segment *segment, int64_t begin, int64_t end, char *to);

struct samplers {
    sampler *inside, *edge;
    int64_t reach; /* Bytes read from a tap's address: a pixel, or up to SIMD_BYTES. */
};

/* Defines name_inside and name_edge, which call function(segment, begin, end, to, is_inside, ...),
 * so that each is compiled for its own constants. */
#define DEFINE_SAMPLERS(name, function, ...)                                                   \
    static void name##_inside(const struct segment *s, int64_t begin, int64_t end, char *to) { \
        function(s, begin, end, to, true, __VA_ARGS__);                                        \
    }                                                                                          \
    static void name##_edge(const struct segment *s, int64_t begin, int64_t end, char *to) {   \
        function(s, begin, end, to, false, __VA_ARGS__);                                       \
    }
#define SAMPLERS(name, reach) ((struct samplers){name##_inside, name##_edge, reach})

SIMD_INLINE struct addresses taps_of(const struct segment *segment, enum corner corner,
                                     bool is_inside) {
    if (!is_inside)
        return (struct addresses){.absolute = segment->taps[corner]};
    const struct source *source = segment->source;
    int64_t shift = corner / 2 * source->row_bytes + corner % 2 * source->pixel_bytes;
    return (struct addresses){true, segment->image + shift, segment->offsets};
}

/* Leaves the fill pixels and the tail to the caller. `reach` is that of the samplers. */
struct source ISA_NAME(projective_source)(const struct projective_job *job, int64_t pixel_bytes,
                                          int64_t reach);

/* In turn, these find the kinds and the taps of the first `count` pixels. `y` is the first one's
 * row. */
void ISA_NAME(projective_locate_inside)(struct segment *segment, int64_t y, int64_t count);
void ISA_NAME(projective_locate_edges)(struct segment *segment, int64_t y, int64_t count);

struct samplers ISA_NAME(projective_copiers)(int64_t pixel_bytes);
struct samplers ISA_NAME(projective_blenders)(gpud_dtype dtype, int64_t channels);

#endif
