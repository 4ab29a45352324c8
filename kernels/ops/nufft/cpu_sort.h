/* Sorting points into bins of the fine grid that fit the first-level cache.
 *
 * It is a stable counting sort, so the order does not depend on how it is split between threads. */
#ifndef GPUD_NUFFT_CPU_SORT_H
#define GPUD_NUFFT_CPU_SORT_H

#include <math.h>

#include "kernels/common/stop.h"
#include "kernels/ops/nufft/cpu_real.h"

/* Points are weighed this many at a time, and read ahead, so arrays have spare entries. */
enum { BATCH = 256 / sizeof(real), SPARE_ENTRIES = 512 };

/* In one dimension, bins are this short if there are enough points for cpu_powers.h. */
enum { SHORT_BIN_BITS = 7 };

/* A position is in fixed point: the first cell that the point touches, then `fraction_bits` bits
 * whose complement is (t + 1) / 2. Only its low word is kept, which for a float has space for the
 * cell modulo 512. The rest follows from the point's bin. Bins are numbered in C order. */
struct sorted {
    int fraction_bits[NUFFT_MAX_RANK], bin_bits[NUFFT_MAX_RANK];
    int64_t bins[NUFFT_MAX_RANK], bin_count;
    word *positions[NUFFT_MAX_RANK]; /* [sets, count] */
    uint32_t *origins;               /* [sets, count]: the point's number before sorting. */
    uint32_t *starts;                /* [sets, bin_count + 1] */
};

/* Coordinates are converted in blocks; a multiple of 3 vectors holds whole points. */
enum { SORT_BLOCK = 240, SORT_PERIOD = 3 * DOUBLE_LANES, SORT_CHUNK = 1 << 15 };

struct sorting {
    const gpud_call *call;
    const struct nufft_points *points;
    const struct nufft_layout *layout;
    struct sorted *sorted;
    int64_t chunks;    /* Of each set. */
    uint32_t *cursors; /* [sets, chunks, bin_count] */
    /* By the coordinate's place in SORT_PERIOD. */
    double length[SORT_PERIOD], offset[SORT_PERIOD], unit[SORT_PERIOD];
    int64_t bits[SORT_PERIOD], period[SORT_PERIOD];
};

static void choose_bins(const struct nufft_layout *layout, int64_t points, struct sorted *sorted) {
    enum { WIDER = REAL_BITS == 32 };
    const int bin_bits[NUFFT_MAX_RANK][NUFFT_MAX_RANK] = {
        {2 * points >= layout->fine[0] ? SHORT_BIN_BITS : 9},
        {4 + WIDER, 5 + WIDER},
        {3, 2, 2 + WIDER}};
    sorted->bin_count = 1;
    for (int axis = 0; axis < layout->rank; axis++) {
        int cell_bits = 64 - __builtin_clzll(layout->fine[axis] - 1);
        sorted->fraction_bits[axis] =
            REAL_BITS == 32 ? lesser(23, 52 - cell_bits) : lesser(51, 62 - cell_bits);
        sorted->bin_bits[axis] = lesser(bin_bits[layout->rank - 1][axis], cell_bits);
        sorted->bins[axis] = pieces(layout->fine[axis], 1 << sorted->bin_bits[axis]);
        sorted->bin_count *= sorted->bins[axis];
    }
}

static void set_scales(struct sorting *sorting) {
    const struct nufft_layout *layout = sorting->layout;
    int dimensions = sorting->points->dimensions;
    for (int axis = 0; axis < layout->rank; axis++) {
        double length = (double)layout->fine[axis];
        int bits = sorting->sorted->fraction_bits[axis];
        for (int i = layout->column[axis]; i < SORT_PERIOD; i += dimensions) {
            sorting->length[i] = length;
            sorting->offset[i] = nufft_origin(layout) * length - layout->kernel.width / 2.0;
            sorting->unit[i] = ldexp(1, bits);
            if (REAL_BITS == 32) {
                sorting->offset[i] = (sorting->offset[i] + 1 - 1 / sorting->unit[i]) / length - 0.5;
                sorting->length[i] *= sorting->unit[i];
            }
            sorting->bits[i] = bits;
            sorting->period[i] = layout->fine[axis] << bits;
        }
    }
}

#if REAL_BITS == 32
/* A double has the bits for both the cell and its fraction. Between 2^52 and 2^53 they are its
 * mantissa. The limits also catch coordinates that are too large to have a fraction, and NaN. */
SIMD_INLINE vu64 to_fixed_point(const struct sorting *sorting, int place, vf64 x) {
    vf64 period = vf64_load(sorting->length + place), least = vf64_splat(0x1p52);
    vf64 turns = vf64_fma(x, vf64_splat(0.5 * M_1_PI), vf64_load(sorting->offset + place));
    vf64 sum = vf64_fma(turns - ((turns + ROUNDER) - ROUNDER), period, least + 0.5 * period);
    return (vu64)vf64_min(vf64_max(sum, least), least + period - 1) - (vu64)least;
}
#else
SIMD_INLINE vi64 nearest_integer(vf64 v) {
    return (vi64)(v + ROUNDER) - (vi64)vf64_splat(ROUNDER);
}

/* The kernel is no wider than the grid, so the position is less than one period below zero. */
SIMD_INLINE vu64 to_fixed_point(const struct sorting *sorting, int place, vf64 x) {
    vf64 u = vf64_fma(part_turn(x * (0.5 * M_1_PI)), vf64_load(sorting->length + place),
                      vf64_load(sorting->offset + place));
    vf64 rest = (u - ((u + ROUNDER) - ROUNDER)) * vf64_load(sorting->unit + place);
    vu64 whole = (vu64)(nearest_integer(u) + 1) << (vu64)vi64_load(sorting->bits + place);
    vi64 position = (vi64)whole + nearest_integer(rest) - 1;
    vi64 period = vi64_load(sorting->period + place);
    return (vu64)(position + (period & (position < 0)) - (period & (position >= period)));
}
#endif

static void raise_first(const gpud_call *call, const struct nufft_points *points, int64_t first,
                        int64_t count) {
    const real *coordinates = points->data;
    for (int64_t i = first; i < first + count && !should_stop_at(call, i); i++) {
        if (!(fabs((double)coordinates[i]) <= points->bound)) {
            gpud_raise(call, points->refusal + i);
            return;
        }
    }
}

/* The compiler's own conversion of a vector goes in halves. */
SIMD_INLINE vf64 load_as_doubles(const real *from) {
#if REAL_BITS == 64
    return vf64_load(from);
#elif SIMD_BYTES == 64
    return _mm512_cvtps_pd(_mm256_loadu_ps(from));
#elif SIMD_BYTES == 32
    return _mm256_cvtps_pd(_mm_loadu_ps(from));
#else
    return (vf64){from[0], from[1]};
#endif
}

/* Converts `count` coordinates, and may write up to SORT_PERIOD more. */
static void convert(const struct sorting *sorting, const real *coordinates, int64_t count,
                    uint64_t *restrict positions) {
    real last[SORT_PERIOD] = {0};
    int64_t whole = count - count % SORT_PERIOD;
    memcpy(last, coordinates + whole, (count - whole) * sizeof(real));
    for (int place = 0; place < SORT_PERIOD; place += DOUBLE_LANES) {
        for (int64_t i = place; i < whole; i += SORT_PERIOD) {
            vu64 fixed = to_fixed_point(sorting, place, load_as_doubles(coordinates + i));
            memcpy(positions + i, &fixed, sizeof fixed);
        }
        vu64 fixed = to_fixed_point(sorting, place, load_as_doubles(last + place));
        memcpy(positions + whole + place, &fixed, sizeof fixed);
    }
}

static bool are_within(const real *coordinates, int64_t count, real bound) {
    word outside = 0;
    for (int64_t i = 0; i < count; i++)
        outside |= -(word) !(REAL_ABS(coordinates[i]) <= bound);
    return !outside;
}

/* Counts the points of a block in their bins, and if `places`, also puts them there. */
SIMD_INLINE void file_block(const struct sorting *sorting, int rank, bool places, int64_t set,
                            int64_t first, int64_t count, const uint64_t *block,
                            uint32_t *cursors) {
    const struct sorted *sorted = sorting->sorted;
    int dimensions = sorting->points->dimensions, columns[NUFFT_MAX_RANK], shifts[NUFFT_MAX_RANK];
    int64_t bins[NUFFT_MAX_RANK], base = set * sorting->points->count;
    word *positions[NUFFT_MAX_RANK];
    uint32_t *origins = sorted->origins + base;
    for (int axis = 0; axis < rank; axis++) {
        columns[axis] = sorting->layout->column[axis];
        shifts[axis] = sorted->fraction_bits[axis] + sorted->bin_bits[axis];
        bins[axis] = sorted->bins[axis];
        positions[axis] = sorted->positions[axis] + base;
    }
    for (int64_t point = first; point < first + count; point++, block += dimensions) {
        int64_t bin = 0;
        for (int axis = 0; axis < rank; axis++)
            bin = bin * bins[axis] + (int64_t)(block[columns[axis]] >> shifts[axis]);
        uint32_t slot = cursors[bin]++;
        if (!places)
            continue;
        /* There are too many bins for the CPU to see that each is written in order. */
        origins[slot] = (uint32_t)point;
        __builtin_prefetch(origins + slot + 64 / sizeof *origins, 1);
        for (int axis = 0; axis < rank; axis++) {
            positions[axis][slot] = (word)block[columns[axis]];
            __builtin_prefetch(positions[axis] + slot + 64 / sizeof(word), 1);
        }
    }
}

SIMD_INLINE void file_chunk(const struct sorting *sorting, bool places, int64_t item) {
    int64_t set = item / sorting->chunks, chunk = item % sorting->chunks;
    int64_t all = sorting->points->count, end = all * (chunk + 1) / sorting->chunks;
    int dimensions = sorting->points->dimensions;
    uint32_t *cursors = sorting->cursors + item * sorting->sorted->bin_count;
    if (!places)
        memset(cursors, 0, sorting->sorted->bin_count * sizeof *cursors);
    struct stop_poll poll = {sorting->call};
    for (int64_t first = all * chunk / sorting->chunks;
         first < end && !should_stop_after(&poll, SORT_BLOCK); first += SORT_BLOCK) {
        _Alignas(64) uint64_t block[SORT_BLOCK * NUFFT_MAX_RANK + SORT_PERIOD];
        int64_t count = lesser(SORT_BLOCK, end - first), start = (set * all + first) * dimensions;
        const real *coordinates = (const real *)sorting->points->data + start;
        if (!places && !are_within(coordinates, count * dimensions, (real)sorting->points->bound))
            raise_first(sorting->call, sorting->points, start, count * dimensions);
        convert(sorting, coordinates, count * dimensions, block);
        if (sorting->layout->rank == 1)
            file_block(sorting, 1, places, set, first, count, block, cursors);
        else if (sorting->layout->rank == 2)
            file_block(sorting, 2, places, set, first, count, block, cursors);
        else
            file_block(sorting, 3, places, set, first, count, block, cursors);
    }
}

static void count_chunks(void *context, int64_t begin, int64_t end, uint32_t thread) {
    (void)thread;
    for (int64_t item = begin; item < end; item++)
        file_chunk(context, false, item);
}

static void place_chunks(void *context, int64_t begin, int64_t end, uint32_t thread) {
    (void)thread;
    for (int64_t item = begin; item < end; item++)
        file_chunk(context, true, item);
}

/* Turns each chunk's counts into the slots where its points go. */
static void assign_slots(void *context, int64_t begin, int64_t end, uint32_t thread) {
    (void)thread;
    const struct sorting *sorting = context;
    int64_t bins = sorting->sorted->bin_count;
    for (int64_t set = begin; set < end; set++) {
        uint32_t *cursors = sorting->cursors + set * sorting->chunks * bins;
        uint32_t *starts = sorting->sorted->starts + set * (bins + 1), slot = 0;
        for (int64_t bin = 0; bin < bins; bin++) {
            starts[bin] = slot;
            for (int64_t chunk = 0; chunk < sorting->chunks; chunk++) {
                uint32_t count = cursors[chunk * bins + bin];
                cursors[chunk * bins + bin] = slot;
                slot += count;
            }
        }
        starts[bins] = slot;
    }
}

static struct sorted *new_sorted(gpud_call *call, const struct nufft_points *points,
                                 const struct nufft_layout *layout) {
    struct sorted shape = {0};
    choose_bins(layout, points->count, &shape);
    int64_t used = points->sets * points->count, entries = used + SPARE_ENTRIES;
    int64_t starts = points->sets * (shape.bin_count + 1);
    size_t bytes = sizeof shape + entries * layout->rank * sizeof(word) + (entries + starts) * 4;
    struct sorted *sorted = call->host->plan_memory(call, bytes, 1);
    if (!sorted)
        return NULL;
    fft_touch_pages(call, sorted, bytes);
    word *next = (word *)(sorted + 1);
    for (int axis = 0; axis < layout->rank; axis++, next += entries) {
        shape.positions[axis] = next;
        memset(next + used, 0, (entries - used) * sizeof(word));
    }
    shape.origins = (uint32_t *)next;
    memset(shape.origins + used, 0, (entries - used) * sizeof(uint32_t));
    shape.starts = shape.origins + entries;
    *sorted = shape;
    return sorted;
}

static gpud_status sort(gpud_call *call, const struct nufft_points *points,
                        const struct nufft_layout *layout, const void **result) {
    struct sorting sorting = {call, points, layout, new_sorted(call, points, layout)};
    if (!(*result = sorting.sorted))
        return GPUD_NO_MEMORY;
    set_scales(&sorting);
    int64_t bins = sorting.sorted->bin_count;
    sorting.chunks =
        lesser(pieces(call->threads, points->sets), pieces(points->count, SORT_CHUNK + bins));
    int64_t items = points->sets * sorting.chunks;
    if (!(sorting.cursors = call->host->scratch(call, items * bins * sizeof(uint32_t))))
        return GPUD_NO_MEMORY;
    int64_t grain = grain_for(2 * (double)pieces(points->count, sorting.chunks) + (double)bins);
    call->host->parallel(call, items, grain, count_chunks, &sorting);
    call->host->parallel(call, points->sets, grain_for((double)bins), assign_slots, &sorting);
    call->host->parallel(call, items, grain, place_chunks, &sorting);
    return GPUD_OK;
}

#endif
