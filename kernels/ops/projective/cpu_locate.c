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
        .rounding = job->rounding,
        .wide_rounding = job->wide_rounding,
        .pixel_bytes = pixel_bytes,
        .row_bytes = row_bytes};
    int64_t tail_row = job->height - (reach + row_bytes - 1) / row_bytes;
    source.tail_row = (int32_t)(tail_row < LANE_LIMIT ? tail_row : LANE_LIMIT);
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

/* A segment's transform and first row, in a local variable that no store can alias. */
struct projection {
    float t[8];
    int64_t first_row;
    bool is_affine, has_several_rows;
};

/* The positions in the image of the vector at pixel `i`. */
SIMD_INLINE void project(const struct segment *segment, const struct projection *map, int64_t i,
                         vf32 *u, vf32 *v) {
    const float *t = map->t;
    vf32 x = vf32_load(segment->x + i), y = vf32_splat((float)map->first_row);
    /* Both parts are exact, so their sum is rounded once, as a conversion would be. */
    if (map->has_several_rows)
        y = vf32_load(segment->row_of + i) + (float)(map->first_row & 0x7fffff) +
            (float)(map->first_row & ~0x7fffff);
    *u = t[0] * x + t[1] * y + t[2];
    *v = t[3] * x + t[4] * y + t[5];
    if (!map->is_affine) {
        vf32 k = t[6] * x + t[7] * y + 1;
        *u /= k;
        *v /= k;
    }
}

/* Finds the offsets and weights of the vector at pixel `i` as if it were inside, and returns
 * whether it is. */
SIMD_INLINE bool locate_vector(struct segment *segment, const struct source *source,
                               const struct projection *map, int64_t i, bool is_bilinear) {
    vf32 u, v;
    project(segment, map, i, &u, &v);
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
    return all_within(u, v, vf32_splat(source->columns.inside_below),
                      vf32_splat(source->rows.inside_below));
}

/* Locates every vector as if it were inside, and returns which are. */
SIMD_INLINE uint64_t locate_inside(struct segment *segment, const struct source *source,
                                   const struct projection *map, int64_t count, bool is_bilinear) {
    uint64_t inside = 0, bit = 1;
    if (!map->is_affine || map->has_several_rows) {
        for (int64_t i = 0; i < count; i += LANES, bit *= 2)
            inside |= locate_vector(segment, source, map, i, is_bilinear) ? bit : 0;
        return inside;
    }
    /* Along a row, an affine map's u and v never turn back, even after rounding. So the vectors
     * between two inside ones need no test. */
    int64_t first = 0, last = (count - 1) / LANES;
    while (!locate_vector(segment, source, map, first * LANES, is_bilinear)) {
        if (++first > last)
            return 0;
    }
    while (last > first && !locate_vector(segment, source, map, last * LANES, is_bilinear))
        last--;
    for (int64_t vector = first + 1; vector < last; vector++)
        locate_vector(segment, source, map, vector * LANES, is_bilinear);
    return UINT64_MAX << first & UINT64_MAX >> (63 - last);
}

/* The vector form of taps_at(). */
struct lane_taps {
    vi32 low, high;
    vf32 fraction;
};

SIMD_INLINE vi32 lanes_bounded(vi32 cell, int32_t length, enum fill_mode mode) {
    if (mode == FILL_CONSTANT) /* Any negative index stands for the fill value. */
        return cell | (length - 1 - cell) >> 31;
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

/* tap_address() for each lane of a square of taps, `side` rows by `side` columns. */
SIMD_INLINE void store_addresses(struct segment *segment, int64_t i, const vi32 *rows,
                                 const vi32 *columns, int side) {
    const struct source *source = segment->source;
#if SIMD_BYTES > 16
    vbits row_bytes = (vbits)vi64_splat(source->row_bytes),
          pixel_bytes = (vbits)vi64_splat(source->pixel_bytes);
    int64_t image = (int64_t)segment->image, before_tail = (int64_t)source->tail - 1;
    int64_t tail_shift = (int64_t)source->tail_shift;
    vf64 fill = (vf64)vi64_splat((int64_t)source->fill);
    bool is_near_tail = vi32_mask_bits(vi32_max(rows[0], rows[side - 1]) >= source->tail_row);
#pragma GCC unroll 8
    for (int part = 0; part < 2 * side * side; part++) {
        int half = part / (side * side), corner = part % (side * side);
        /* Each index goes to both halves of a 64-bit lane: to be multiplied, and as its sign. */
        vi32 picks = (vi32_lane_numbers() >> 1) + half * DOUBLE_LANES;
        vbits row = (vbits)vi32_permute(rows[corner / 2], picks),
              column = (vbits)vi32_permute(columns[corner % 2], picks);
        vi64 start = image + (vi64)SIMD_X86(mul_epu32)(row, row_bytes);
        vi64 address = start + (vi64)SIMD_X86(mul_epu32)(column, pixel_bytes);
        if (is_near_tail)
            address += (address > before_tail) & tail_shift;
        address = (vi64)vf64_select((vi64)((row | column) < 0), fill, (vf64)address);
        memcpy(segment->taps[corner] + i + half * DOUBLE_LANES, &address, sizeof address);
    }
#else
    for (int corner = 0; corner < side * side; corner++) {
        for (int lane = 0; lane < LANES; lane++)
            segment->taps[corner][i + lane] = tap_address(
                source, segment->image, rows[corner / 2][lane], columns[corner % 2][lane]);
    }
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
SIMD_INLINE bool locate_edge(struct segment *segment, int64_t i, vf32 u, vf32 v) {
    const struct source *source = segment->source;
    const struct axis *across = &source->columns, *down = &source->rows;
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
        vi32 row = nearest_lanes(v, rows, source->mode) | ~is_live;
        vi32 column = nearest_lanes(u, columns, source->mode);
        store_addresses(segment, i, &row, &column, 1);
        return true;
    }
    store_addresses(segment, i, (vi32[]){rows.low | ~is_live, rows.high | ~is_live},
                    (vi32[]){columns.low, columns.high}, 2);
    vf32_store(segment->across + i, columns.fraction);
    vf32_store(segment->down + i, rows.fraction);
    return true;
}

SIMD_INLINE struct projection projection_of(const struct segment *segment, int64_t y) {
    const float *t = segment->transform;
    struct projection map = {{0}, y, t[6] == 0 && t[7] == 0, segment->has_several_rows};
    memcpy(map.t, t, sizeof map.t);
    return map;
}

/* Each branch is compiled for what its condition says about the map. */
SIMD_INLINE uint64_t locate_inside_by_map(struct segment *segment, int64_t y, int64_t count,
                                          bool is_bilinear) {
    const struct source source = *segment->source; /* A copy, which no store can alias. */
    const struct projection map = projection_of(segment, y);
    /* NOLINTBEGIN(bugprone-branch-clone) */
    if (map.has_several_rows)
        return locate_inside(segment, &source, &map, count, is_bilinear);
    if (map.is_affine)
        return locate_inside(segment, &source, &map, count, is_bilinear);
    return locate_inside(segment, &source, &map, count, is_bilinear);
    /* NOLINTEND(bugprone-branch-clone) */
}

void ISA_NAME(projective_locate_inside)(struct segment *segment, int64_t y, int64_t count) {
    segment->inside = segment->source->is_bilinear ? locate_inside_by_map(segment, y, count, true)
                                                   : locate_inside_by_map(segment, y, count, false);
}

void ISA_NAME(projective_locate_edges)(struct segment *segment, int64_t y, int64_t count) {
    const struct projection map = projection_of(segment, y);
    uint64_t vectors = UINT64_MAX >> (63 - (count - 1) / LANES), filled = 0;
    for (uint64_t rest = vectors & ~segment->inside; rest; rest &= rest - 1) {
        int vector = __builtin_ctzll(rest);
        vf32 u, v;
        project(segment, &map, vector * LANES, &u, &v);
        filled |= (uint64_t)!locate_edge(segment, vector * LANES, u, v) << vector;
    }
    segment->filled = filled;
}
