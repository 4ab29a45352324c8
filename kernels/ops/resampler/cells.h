/* Finds the taps of a chunk of points, a vector of points at a time.
 *
 * It works in doubles, which hold every dtype's coordinates and any image's offsets exactly. A tap
 * outside the image gets the address of a stand-in pixel, so that later loops have no branches. */
#ifndef GPUD_RESAMPLER_CELLS_H
#define GPUD_RESAMPLER_CELLS_H

#include "kernels/common/dispatch.h"
#include "kernels/common/simd/gather.h"
#include "kernels/common/simd/rows.h"
#include "kernels/ops/resampler/resampler.h"

enum { CHUNK_POINTS = 32 };

/* Pixels are numbered within one image, in C order. A tap above or below it has a number outside
 * the image's; one beside it has NO_PIXEL, as has every tap of a point that is out of range. */
#define NO_PIXEL (-0x1p60)

struct cells {
    int64_t count;
    double upper_left[CHUNK_POINTS], upper_right[CHUNK_POINTS]; /* Pixel numbers. */
    double right[CHUNK_POINTS], down[CHUNK_POINTS]; /* Distances from the upper left tap. */
};

/* A value for each point, in the dtype that the elements are computed in. */
union factors {
    float f32[CHUNK_POINTS];
    double f64[CHUNK_POINTS];
};

/* The pixels from `begin` to `end` - 1, which lie in memory from `first` on. */
struct window {
    const void *first, *stand_in;
    int64_t begin, end, pixel_bytes;
};

struct taps {
    uintptr_t pixels[RESAMPLER_TAPS][CHUNK_POINTS]; /* Addresses. */
};

#if SIMD_BYTES == 64
#define EVERY_OTHER(from) \
    (from), (from) + 2, (from) + 4, (from) + 6, (from) + 8, (from) + 10, (from) + 12, (from) + 14
#elif SIMD_BYTES == 32
#define EVERY_OTHER(from) (from), (from) + 2, (from) + 4, (from) + 6
#else
#define EVERY_OTHER(from) (from), (from) + 2
#endif

typedef float narrow_vf64 __attribute__((vector_size(SIMD_BYTES / 2)));

/* GCC 12 would convert half of a wide vector at a time. */
SIMD_INLINE vf64 vf64_widen(narrow_vf64 v) {
#if SIMD_BYTES > 16
    return SIMD_X86(cvtps_pd)(v);
#else
    return __builtin_convertvector(v, vf64);
#endif
}

/* Loads DOUBLE_LANES points. */
SIMD_INLINE void load_points(const void *warp, int64_t point, vf64 *x, vf64 *y, gpud_dtype dtype) {
    vreal first = vreal_load(warp, 2 * point, vreal_lanes(dtype), dtype);
    if (dtype == GPUD_F64) {
        vf64 second = vf64_load((const double *)warp + 2 * point + DOUBLE_LANES);
        *x = __builtin_shufflevector((vf64)first, second, EVERY_OTHER(0));
        *y = __builtin_shufflevector((vf64)first, second, EVERY_OTHER(1));
    } else {
        *x = vf64_widen(__builtin_shufflevector(first, first, EVERY_OTHER(0)));
        *y = vf64_widen(__builtin_shufflevector(first, first, EVERY_OTHER(1)));
    }
}

/* `yes` in the lanes where least <= v < bound, and `no` in the others. */
SIMD_INLINE vf64 if_within(vf64 v, double least, double bound, vf64 yes, vf64 no) {
#if SIMD_BYTES == 64
    __mmask8 is_above = _mm512_cmp_pd_mask(v, vf64_splat(least), _CMP_GE_OQ);
    return _mm512_mask_mov_pd(
        no, _mm512_mask_cmp_pd_mask(is_above, v, vf64_splat(bound), _CMP_LT_OQ), yes);
#elif defined(SIMD_X86) && SIMD_BYTES == 16
    return vf64_select((vi64)_mm_cmpge_pd(v, vf64_splat(least)) &
                           (vi64)_mm_cmplt_pd(v, vf64_splat(bound)),
                       yes, no);
#else
    return vf64_select((vi64)(v >= least) & (vi64)(v < bound), yes, no);
#endif
}

/* For values below 2^51 in size. */
SIMD_INLINE vf64 floor_of(vf64 v) {
#if SIMD_BYTES > 16
    return SIMD_X86(floor_pd)(v);
#else
    vf64 nearest = v + 0x1.8p52 - 0x1.8p52;
    return if_within(v - nearest, 0, 1, nearest, nearest - 1);
#endif
}

SIMD_INLINE void cells_find_typed(struct cells *cells, const struct resampler *r, const void *warp,
                                  gpud_dtype dtype) {
    const double above_minus_one = -1 + 0x1p-53, width = (double)r->width,
                 height = (double)r->height;
    const vf64 none = vf64_splat(NO_PIXEL);
    for (int64_t i = 0; i < cells->count; i += DOUBLE_LANES) {
        vf64 x, y;
        load_points(warp, i, &x, &y, dtype);
        /* A point out of range moves to where both of its columns are outside. */
        x = if_within(x, above_minus_one, width, x, vf64_splat(-2));
        x = if_within(y, above_minus_one, height, x, vf64_splat(-2));
        y = if_within(y, above_minus_one, height, y, vf64_splat(0));
        vf64 column = floor_of(x), row = floor_of(y);
        vf64 pixel = vf64_fma(row, vf64_splat(width), column);
        vf64_store(cells->upper_left + i, if_within(column, 0, width, pixel, none));
        vf64_store(cells->upper_right + i, if_within(column, -1, width - 1, pixel + 1, none));
        vf64_store(cells->right + i, x - column);
        vf64_store(cells->down + i, y - row);
    }
}

/* Takes the points from `first` on, counted through the batch: a chunk, or those before `end`. */
ROW_SHARED void cells_find(struct cells *cells, const struct resampler *r, int64_t first,
                           int64_t end) {
    int64_t point_bytes = 2 * real_bytes(r->dtype);
    const char *warp = (const char *)r->warp + first * point_bytes;
    double last_points[2 * CHUNK_POINTS];
    cells->count = end - first < CHUNK_POINTS ? end - first : CHUNK_POINTS;
    if (cells->count % DOUBLE_LANES) {
        memset(last_points, 0xff, sizeof last_points); /* NaN in every dtype. */
        warp = memcpy(last_points, warp, cells->count * point_bytes);
    }
    WITH_FLOAT_DTYPE(r->dtype, cells_find_typed(cells, r, warp, DTYPE));
}

/* The pixel numbers of one tap of the points from `i` on. */
SIMD_INLINE vf64 cells_pixels(const struct cells *cells, int64_t width, int tap, int64_t i) {
    vf64 upper = vf64_load((tap % 2 ? cells->upper_right : cells->upper_left) + i);
    return tap / 2 ? upper + (double)width : upper;
}

ROW_SHARED void cells_address(const struct cells *cells, int64_t width, const struct window *window,
                              struct taps *taps) {
    /* Adding 2^52 to a whole number leaves it in the low bits. */
    const vf64 shift = vf64_splat(0x1p52);
    vu64 origin = (uintptr_t)window->first - window->begin * window->pixel_bytes - (vu64)shift;
    vf64 stand_in = (vf64)vi64_splat((intptr_t)window->stand_in);
    vf64 pixel_bytes = vf64_splat((double)window->pixel_bytes);
    for (int64_t i = 0; i < cells->count; i += DOUBLE_LANES) {
#pragma GCC unroll 4
        for (int tap = 0; tap < RESAMPLER_TAPS; tap++) {
            vf64 pixels = cells_pixels(cells, width, tap, i);
            vf64 inside = (vf64)(origin + (vu64)vf64_fma(pixels, pixel_bytes, shift));
            vf64 addresses =
                if_within(pixels, (double)window->begin, (double)window->end, inside, stand_in);
            memcpy(&taps->pixels[tap][i], &addresses, sizeof addresses);
        }
    }
}

/* Addresses the taps in one image of data. `zeros` is a pixel of them. */
static inline void cells_address_data(const struct cells *cells, const struct resampler *r,
                                      int64_t image, const void *zeros, struct taps *taps) {
    int64_t pixels = r->height * r->width, pixel_bytes = r->channels * real_bytes(r->dtype);
    const char *first = (const char *)r->data + image * pixels * pixel_bytes;
    cells_address(cells, r->width, &(struct window){first, zeros, 0, pixels, pixel_bytes}, taps);
}

SIMD_INLINE void factors_set(union factors *factors, int64_t i, vf64 values, gpud_dtype dtype) {
    narrow_vf64 narrow = __builtin_convertvector(values, narrow_vf64);
    if (dtype == GPUD_F64)
        vf64_store(factors->f64 + i, values);
    else
        memcpy(factors->f32 + i, &narrow, sizeof narrow);
}

ROW_SHARED void cells_weigh(const struct cells *cells, union factors weights[RESAMPLER_TAPS],
                            gpud_dtype dtype) {
    for (int64_t i = 0; i < cells->count; i += DOUBLE_LANES) {
        vf64 right = vf64_load(cells->right + i), down = vf64_load(cells->down + i);
        factors_set(&weights[0], i, (1 - right) * (1 - down), dtype);
        factors_set(&weights[1], i, right * (1 - down), dtype);
        factors_set(&weights[2], i, (1 - right) * down, dtype);
        factors_set(&weights[3], i, right * down, dtype);
    }
}

/* One point's four pixels, and four factors in every lane. */
struct point {
    char *pixels[RESAMPLER_TAPS];
    vreal factors[RESAMPLER_TAPS];
};

SIMD_INLINE struct point point_at(const struct taps *taps, const union factors *factors, int64_t i,
                                  gpud_dtype dtype) {
    struct point point;
#pragma GCC unroll 4
    for (int tap = 0; tap < RESAMPLER_TAPS; tap++) {
        point.pixels[tap] = (char *)taps->pixels[tap][i];
        point.factors[tap] = vreal_load_splat(&factors[tap], i, real_dtype(dtype));
    }
    return point;
}

/* With one channel of floats, whole chunks are taken with a point in each lane. */
SIMD_INLINE bool lanes_are_points(const struct cells *cells, int64_t channels, gpud_dtype dtype) {
    return __builtin_constant_p(channels) && channels == 1 && dtype == GPUD_F32 &&
           cells->count == CHUNK_POINTS;
}

/* One tap of the LANES points from `i` on. */
SIMD_INLINE vf32 gather_tap(const struct taps *taps, int tap, int64_t i) {
    return (vf32)vi32_gather((struct addresses){.absolute = taps->pixels[tap]}, i, 4, 4);
}

/* A pixel of zeros in scratch, or NULL. */
static inline const void *zero_pixel(gpud_call *call, const struct resampler *r) {
    size_t bytes = r->channels * real_bytes(r->dtype);
    void *pixel = call->host->scratch(call, bytes);
    return pixel ? memset(pixel, 0, bytes) : NULL;
}

#endif
