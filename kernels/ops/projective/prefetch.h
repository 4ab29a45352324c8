/* Fetches the next tile's part of the image while this one is warped. A slanted walk through an
 * image defeats the CPU's own prefetchers, so that otherwise each new line would stall it. */
#ifndef GPUD_PROJECTIVE_PREFETCH_H
#define GPUD_PROJECTIVE_PREFETCH_H

#include "kernels/ops/projective/segment.h"

enum { CACHE_LINE = 64 };

/* Output pixels from left, top to just before right, bottom. */
struct tile {
    int64_t left, top, right, bottom;
    const char *image;
    char *output; /* Of the whole image. */
    float transform[8];
};

/* A rectangle of an image that is yet to be fetched. */
struct footprint {
    const char *next_row;
    int64_t rows, bytes_per_row;
};

/* The bounding box of the tile's taps; empty if it is so large that most of it would go unused. */
static inline struct footprint footprint_of(const struct tile *tile, const struct source *source) {
    const float *t = tile->transform;
    float left = INFINITY, top = INFINITY, right = 0, bottom = 0;
    for (int corner = 0; corner < CORNERS; corner++) {
        float x = (float)(corner % 2 ? tile->right : tile->left);
        float y = (float)(corner / 2 ? tile->bottom : tile->top);
        float k = t[6] * x + t[7] * y + 1;
        float u = (t[0] * x + t[1] * y + t[2]) / k, v = (t[3] * x + t[4] * y + t[5]) / k;
        left = u < left ? u : left;
        right = u > right ? u : right;
        top = v < top ? v : top;
        bottom = v > bottom ? v : bottom;
    }
    float last_column = (float)(source->columns.length - 1),
          last_row = (float)(source->rows.length - 1);
    left = left > 0 ? left : 0;
    top = top > 0 ? top : 0;
    right = right < last_column ? right : last_column;
    bottom = bottom < last_row ? bottom : last_row;
    float pixels = (float)((tile->right - tile->left) * (tile->bottom - tile->top));
    if (!(left <= right && top <= bottom && (right - left + 1) * (bottom - top + 1) < 12 * pixels))
        return (struct footprint){0};
    return (struct footprint){
        tile->image + (int64_t)top * source->row_bytes + (int64_t)left * source->pixel_bytes,
        (int64_t)(bottom - top) + 1, ((int64_t)(right - left) + 1) * source->pixel_bytes};
}

/* Asks for up to `rows` more rows, into the second-level cache. */
static inline void footprint_fetch(struct footprint *footprint, int64_t rows, int64_t row_bytes) {
    for (; rows > 0 && footprint->rows > 0; rows--, footprint->rows--) {
        for (int64_t at = 0; at < footprint->bytes_per_row + CACHE_LINE / 2; at += CACHE_LINE)
            __builtin_prefetch(footprint->next_row + at, 0, 2);
        footprint->next_row += row_bytes;
    }
}

static inline void prefetch_for_writing(const char *from, int64_t bytes) {
    for (int64_t at = 0; at < bytes; at += CACHE_LINE)
        __builtin_prefetch(from + at, 1);
}

#endif
