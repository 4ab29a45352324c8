/* From output pixels to the addresses and weights of their taps. */
#include <float.h>

#include "kernels/ops/projective/segment.h"
#include "kernels/ops/projective/taps.h"

/* Axes up to this long, and coordinates up to this size, leave space in a 32-bit lane. */
enum { LANE_LIMIT = 1 << 29 };

enum { ALL_LANES = (1 << LANES) - 1 };

/* A float that is at most `count`, and at least 0. */
static float float_at_most(int64_t count) {
    if (count <= 0)
        return 0;
    float value = (float)count;
    return (int64_t)value > count ? nextafterf(value, 0) : value;
}

static struct axis axis_of(const struct projective_job *job, int64_t length, int64_t inside) {
    struct axis axis = {length, float_at_most(inside), -FLT_MAX, FLT_MAX};
    if (job->ends_in_fill) {
        axis.least = -1;
        axis.most = (int64_t)(float)length < length ? (float)length : nextafterf((float)length, 0);
    }
    if (length > LANE_LIMIT)
        return axis;
    axis.vector_limit = INFINITY;
    if (job->mode == FILL_WRAP || job->mode == FILL_REFLECT) {
        axis.period = (int32_t)(job->mode == FILL_REFLECT ? 2 * length : length);
        axis.inverse_period = 1 / (float)axis.period;
        axis.vector_limit = fminf(LANE_LIMIT, 0x1p20f * (float)axis.period);
    }
    return axis;
}

struct source ISA_NAME(projective_source)(const struct projective_job *job, int64_t pixel_bytes,
                                          int64_t reach) {
    int64_t row_bytes = job->width * pixel_bytes, inside_rows = 0;
    if (job->height * row_bytes <= UINT32_MAX && row_bytes <= INT32_MAX) {
        /* What a sampler reads past a tap must stay within the image. */
        int64_t spare_rows = (reach - pixel_bytes + row_bytes - 1) / row_bytes;
        inside_rows = job->height - job->is_bilinear - spare_rows;
    }
    struct source source = {
        .columns = axis_of(job, job->width, job->width - job->is_bilinear),
        .rows = axis_of(job, job->height, inside_rows < LANE_LIMIT ? inside_rows : LANE_LIMIT),
        .mode = job->mode,
        .is_bilinear = job->is_bilinear,
        .fill_fraction = job->fill_fraction,
        .pixel_bytes = pixel_bytes,
        .row_bytes = row_bytes};
    if (row_bytes > INT32_MAX)
        source.rows.vector_limit = 0;
    return source;
}

/* Whether all lanes have 0 <= u < width and 0 <= v < height. As unsigned integers, the bits of
 * other floats are larger, NaN's included. Only -0 is missed, and it is no harm at an edge. */
SIMD_INLINE bool all_within(vf32 u, vf32 v, vf32 width, vf32 height) {
#if SIMD_BYTES == 64
    __mmask16 columns = _mm512_cmplt_epu32_mask((vbits)u, (vbits)width);
    return _mm512_mask_cmplt_epu32_mask(columns, (vbits)v, (vbits)height) == ALL_LANES;
#else
    vi32 below = (vi32)((vu32)u - (vu32)width) & (vi32)((vu32)v - (vu32)height);
    return vi32_mask_bits(below & ~((vi32)u | (vi32)v)) == ALL_LANES;
#endif
}

SIMD_INLINE void project(struct segment *segment, int64_t first_row, int64_t count,
                         bool has_several_rows) {
    float t[8];
    memcpy(t, segment->transform, sizeof t);
    bool is_affine = t[6] == 0 && t[7] == 0;
    /* Both parts are exact, so their sum is rounded once, as a conversion would be. */
    float row_low = (float)(first_row & 0x7fffff), row_high = (float)(first_row & ~0x7fffff);
    vf32 y = vf32_splat((float)first_row);
    for (int64_t i = 0; i < count; i += LANES) {
        vf32 x = vf32_load(segment->x + i);
        if (has_several_rows)
            y = vf32_load(segment->row_of + i) + row_low + row_high;
        vf32 u = t[0] * x + t[1] * y + t[2], v = t[3] * x + t[4] * y + t[5];
        if (!is_affine) {
            vf32 k = t[6] * x + t[7] * y + 1;
            u /= k;
            v /= k;
        }
        vf32_store(segment->u + i, u);
        vf32_store(segment->v + i, v);
    }
}

/* Finds offsets and weights as if every vector were inside, and returns which are. */
SIMD_INLINE uint64_t locate_inside(struct segment *segment, const struct source *source,
                                   int64_t count, bool is_bilinear) {
    vf32 width = vf32_splat(source->columns.inside_below);
    vf32 height = vf32_splat(source->rows.inside_below);
    uint64_t inside = 0, bit = 1;
    for (int64_t i = 0; i < count; i += LANES, bit *= 2) {
        vf32 u = vf32_load(segment->u + i), v = vf32_load(segment->v + i);
        if (!is_bilinear) {
            u += JUST_BELOW_HALF;
            v += JUST_BELOW_HALF;
        }
        vi32 column = vi32_truncate(u), row = vi32_truncate(v);
        vu32_store(segment->offsets + i, (vu32)row * (uint32_t)source->row_bytes +
                                             (vu32)column * (uint32_t)source->pixel_bytes);
        if (is_bilinear) {
            vf32_store(segment->across + i, u - vf32_from_i32(column));
            vf32_store(segment->down + i, v - vf32_from_i32(row));
        }
        inside |= all_within(u, v, width, height) ? bit : 0;
    }
    return inside;
}

/* The vector form of taps_at(). */
struct lane_taps {
    vi32 low, high;
    vf32 fraction;
};

SIMD_INLINE vi32 lanes_bounded(vi32 cell, int32_t length, enum fill_mode mode) {
    if (mode == FILL_CONSTANT)
        return cell | (cell < 0) | (cell >= length);
    return vi32_min(vi32_max(cell, vi32_splat(0)), vi32_splat(length - 1));
}

SIMD_INLINE struct lane_taps lane_taps_at(vf32 u, const struct axis *axis, enum fill_mode mode) {
    vf32 whole = vf32_floor(u);
    int32_t length = (int32_t)axis->length, period = axis->period;
    if (mode == FILL_CONSTANT || mode == FILL_NEAREST) {
        vi32 cell =
            vi32_truncate(vf32_min(vf32_max(whole, vf32_splat(-2)), vf32_splat(LANE_LIMIT)));
        return (struct lane_taps){lanes_bounded(cell, length, mode),
                                  lanes_bounded(cell + 1, length, mode), u - whole};
    }
    /* Below vector_limit, the quotient is off by one at most. */
    vi32 quotient = vi32_truncate(vf32_floor(whole * axis->inverse_period));
    vi32 cell = vi32_truncate(whole) - quotient * period;
    cell += (period & (cell < 0)) - (period & (cell >= period));
    vi32 next = (cell + 1) & (cell + 1 < period);
    if (mode == FILL_REFLECT) {
        cell = vi32_min(cell, period - 1 - cell);
        next = vi32_min(next, period - 1 - next);
    }
    return (struct lane_taps){cell, next, u - whole};
}

/* The vector form of nearest_tap(). */
SIMD_INLINE vi32 nearest_lanes(vf32 u, struct lane_taps taps, enum fill_mode mode) {
    vi32 tie_goes_down = {0};
    if (mode == FILL_REFLECT)
        tie_goes_down = taps.high < taps.low;
    else if (mode == FILL_CONSTANT)
        tie_goes_down = u == -0.5f;
    vi32 goes_up = (taps.fraction > 0.5f) | ((taps.fraction == 0.5f) & ~tie_goes_down);
    return vi32_select(goes_up, taps.high, taps.low);
}

static inline uintptr_t tap_address(const struct source *source, const char *image, int64_t row,
                                    int64_t column) {
    uintptr_t address =
        (uintptr_t)image + (uintptr_t)(row * source->row_bytes + column * source->pixel_bytes);
    address += address >= source->tail ? source->tail_shift : 0;
    return (row | column) < 0 ? (uintptr_t)source->fill : address;
}

/* tap_address() for each lane. */
SIMD_INLINE void store_addresses(const struct source *source, const char *image, uintptr_t *to,
                                 vi32 rows, vi32 columns) {
#if SIMD_BYTES > 16
    vi64 row_bytes = vi64_splat(source->row_bytes), pixel_bytes = vi64_splat(source->pixel_bytes);
#pragma GCC unroll 2
    for (int half = 0; half < 2; half++) {
        /* Each index goes to both halves of a 64-bit lane: to be multiplied, and as its sign. */
        vi32 picks = (vi32_lane_numbers() >> 1) + half * DOUBLE_LANES;
        vbits row = (vbits)vi32_permute(rows, picks), column = (vbits)vi32_permute(columns, picks);
        vi64 address = (int64_t)image + (vi64)SIMD_X86(mul_epu32)(row, (vbits)row_bytes) +
                       (vi64)SIMD_X86(mul_epu32)(column, (vbits)pixel_bytes);
        address += (address >= (int64_t)source->tail) & (int64_t)source->tail_shift;
        address = (vi64)vf64_select((vi64)((row | column) < 0),
                                    (vf64)vi64_splat((int64_t)source->fill), (vf64)address);
        memcpy(to + half * DOUBLE_LANES, &address, sizeof address);
    }
#else
    for (int lane = 0; lane < LANES; lane++)
        to[lane] = tap_address(source, image, rows[lane], columns[lane]);
#endif
}

/* One pixel in 64 bits, for axes and coordinates that are too large for a lane. */
static void locate_far(struct segment *segment, int64_t i, float u, float v, bool is_fill) {
    const struct source *source = segment->source;
    int64_t width = source->columns.length, height = source->rows.length;
    if (!source->is_bilinear) {
        int64_t row = is_fill ? TAP_FILL : nearest_tap(v, height, source->mode);
        segment->taps[TOP_LEFT][i] =
            tap_address(source, segment->image, row, nearest_tap(u, width, source->mode));
        return;
    }
    struct taps columns = taps_at(u, width, source->mode);
    struct taps rows =
        is_fill ? (struct taps){TAP_FILL, TAP_FILL} : taps_at(v, height, source->mode);
    for (int corner = 0; corner < CORNERS; corner++)
        segment->taps[corner][i] =
            tap_address(source, segment->image, corner / 2 ? rows.high : rows.low,
                        corner % 2 ? columns.high : columns.low);
    segment->across[i] = u - floorf(u);
    segment->down[i] = v - floorf(v);
}

/* Finds the taps of the vector at pixel `i`. Returns false instead if it is a filled one. */
SIMD_INLINE bool locate_edge(struct segment *segment, const struct source *source, int64_t i) {
    const char *image = segment->image;
    const struct axis *across = &source->columns, *down = &source->rows;
    vf32 u = vf32_load(segment->u + i), v = vf32_load(segment->v + i);
    vi32 is_live =
        (u >= across->least) & (u <= across->most) & (v >= down->least) & (v <= down->most);
    if (vi32_mask_bits(is_live) == 0)
        return false;
    u = vf32_select(is_live, u, vf32_splat(source->fill_fraction));
    v = vf32_select(is_live, v, vf32_splat(source->fill_fraction));

    vi32 is_near = (vf32_abs(u) < across->vector_limit) & (vf32_abs(v) < down->vector_limit);
    if (vi32_mask_bits(is_near) != ALL_LANES) {
        for (int lane = 0; lane < LANES; lane++)
            locate_far(segment, i + lane, u[lane], v[lane], !is_live[lane]);
        return true;
    }

    struct lane_taps columns = lane_taps_at(u, across, source->mode);
    struct lane_taps rows = lane_taps_at(v, down, source->mode);
    if (!source->is_bilinear) {
        store_addresses(source, image, segment->taps[TOP_LEFT] + i,
                        nearest_lanes(v, rows, source->mode) | ~is_live,
                        nearest_lanes(u, columns, source->mode));
        return true;
    }
    store_addresses(source, image, segment->taps[TOP_LEFT] + i, rows.low | ~is_live, columns.low);
    store_addresses(source, image, segment->taps[TOP_RIGHT] + i, rows.low | ~is_live, columns.high);
    store_addresses(source, image, segment->taps[BOTTOM_LEFT] + i, rows.high | ~is_live,
                    columns.low);
    store_addresses(source, image, segment->taps[BOTTOM_RIGHT] + i, rows.high | ~is_live,
                    columns.high);
    vf32_store(segment->across + i, columns.fraction);
    vf32_store(segment->down + i, rows.fraction);
    return true;
}

void ISA_NAME(projective_locate)(struct segment *segment, int64_t y, int64_t count) {
    if (segment->has_several_rows)
        project(segment, y, count, true);
    else
        project(segment, y, count, false);

    const struct source source = *segment->source; /* A copy, which no store can alias. */
    segment->inside = source.is_bilinear ? locate_inside(segment, &source, count, true)
                                         : locate_inside(segment, &source, count, false);
    uint64_t vectors = UINT64_MAX >> (63 - (count - 1) / LANES), filled = 0;
    for (uint64_t rest = vectors & ~segment->inside; rest; rest &= rest - 1) {
        int vector = __builtin_ctzll(rest);
        filled |= (uint64_t)!locate_edge(segment, &source, vector * LANES) << vector;
    }
    segment->filled = filled;
}
