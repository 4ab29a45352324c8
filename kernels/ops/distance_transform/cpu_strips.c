/* A pass over a strip of lines. Most distances are short, so vectors first try the elements one
 * step away, two steps away and so on, until a step alone is longer than what they have found. A
 * strip that needs more than REACH steps takes the envelope, which keeps the time linear. */
#include "kernels/ops/distance_transform/passes.h"

enum { VECTORS = STRIP_LINES / DOUBLE_LANES };

#define EACH_VECTOR _Pragma("GCC unroll 8") for (int v = 0; v < VECTORS; v++)

struct chunk {
    vf64 vectors[VECTORS];
};

SIMD_INLINE bool any_greater(vf64 a, vf64 b) {
#if SIMD_BYTES == 64
    return _mm512_cmp_pd_mask(a, b, _CMP_GT_OQ) != 0;
#else
    return vi32_mask_bits((vi32)(a > b)) != 0;
#endif
}

/* The lanes after `count` are zeros. */
SIMD_INLINE struct chunk load_chunk(const double *from, int64_t count) {
    struct chunk chunk;
    if (__builtin_expect(count >= STRIP_LINES, 1)) {
        EACH_VECTOR chunk.vectors[v] = vf64_load(from + v * DOUBLE_LANES);
        return chunk;
    }
    EACH_VECTOR {
        int64_t left = count - v * DOUBLE_LANES;
        chunk.vectors[v] = left >= DOUBLE_LANES ? vf64_load(from + v * DOUBLE_LANES)
                           : left > 0           ? vf64_load_part(from + v * DOUBLE_LANES, left)
                                                : (vf64){0};
    }
    return chunk;
}

SIMD_INLINE void store_chunk(double *to, struct chunk chunk, int64_t count) {
    if (__builtin_expect(count >= STRIP_LINES, 1)) {
        EACH_VECTOR vf64_store(to + v * DOUBLE_LANES, chunk.vectors[v]);
        return;
    }
    EACH_VECTOR {
        int64_t left = count - v * DOUBLE_LANES;
        if (left >= DOUBLE_LANES)
            vf64_store(to + v * DOUBLE_LANES, chunk.vectors[v]);
        else if (left > 0)
            vf64_store_part(to + v * DOUBLE_LANES, chunk.vectors[v], left);
    }
}

SIMD_INLINE vf64 greatest_of(struct chunk chunk) {
    vf64 greatest = chunk.vectors[0];
#pragma GCC unroll 8
    for (int v = 1; v < VECTORS; v++)
        greatest = vf64_max(greatest, chunk.vectors[v]);
    return greatest;
}

/* Whether a lane might still gain from an element whose step has this square. No element of its
 * line is below `floor`, so a line without any zero is settled at once. */
SIMD_INLINE bool is_unsettled(struct chunk best, const struct chunk *floor, double square) {
#if SIMD_BYTES == 64
    return any_greater(best.vectors[0], floor->vectors[0] + square) ||
           any_greater(best.vectors[1], floor->vectors[1] + square);
#else
    vi32 lanes = {0};
    EACH_VECTOR lanes |= (vi32)(best.vectors[v] > floor->vectors[v] + square);
    return vi32_mask_bits(lanes) != 0;
#endif
}

SIMD_INLINE void try_step(struct chunk *best, const double *at, int64_t offset, double square) {
    EACH_VECTOR {
        const double *own = at + v * DOUBLE_LANES;
        vf64 nearer = vf64_min(vf64_load(own - offset), vf64_load(own + offset));
        best->vectors[v] = vf64_min(best->vectors[v], nearer + square);
    }
}

static void finish_slowly(const struct transform *job, int64_t begin, int64_t end) {
    for (int64_t element = begin; element < end; element++) {
        double square = job->distances[element];
        job->distances[element] =
            sqrt(square < INFINITY ? square : square_without_zero(job, element));
    }
}

SIMD_INLINE void store_roots(const struct transform *job, int64_t element, struct chunk squares,
                             int64_t count) {
    bool has_infinity = any_greater(greatest_of(squares), vf64_splat(0x1p1023));
    if (!has_infinity)
        EACH_VECTOR squares.vectors[v] = vf64_sqrt(squares.vectors[v]);
    store_chunk(job->distances + element, squares, count);
    if (has_infinity)
        finish_slowly(job, element, element + count);
}

void transform_roots(const struct transform *job, int64_t begin, int64_t end) {
    for (int64_t at = begin; at < end; at += STRIP_LINES) {
        int64_t count = end - at < STRIP_LINES ? end - at : STRIP_LINES;
        store_roots(job, at, load_chunk(job->distances + at, count), count);
    }
}

/* A strip as chunks. They are its rows if it has STRIP_LINES lines or belongs to a wider block.
 * Otherwise it is a whole block, which is cut into chunks wherever its rows end. */
struct strip {
    int64_t first, lines;
    int64_t chunks, chunk_stride;
    int64_t count, last_count; /* The elements of a chunk, and of the last one. */
    double *copy;
    struct chunk floor;
};

/* Copies the strip and finds its floor. Returns whether it has anything but zeros. */
SIMD_INLINE bool copy_strip(const struct pass *pass, struct strip *strip) {
    const double *from = pass->job->distances + strip->first;
    struct chunk floor;
    vf64 greatest = {0};
    EACH_VECTOR floor.vectors[v] = vf64_splat(INFINITY);
    for (int64_t i = 0; i < strip->chunks; i++, from += strip->chunk_stride) {
        struct chunk chunk =
            load_chunk(from, i + 1 < strip->chunks ? strip->count : strip->last_count);
        store_chunk(strip->copy + i * STRIP_LINES, chunk, STRIP_LINES);
        greatest = vf64_max(greatest, greatest_of(chunk));
        if (i + 1 < strip->chunks || strip->last_count == strip->count)
            EACH_VECTOR floor.vectors[v] = vf64_min(floor.vectors[v], chunk.vectors[v]);
    }
    if (!any_greater(greatest, (vf64){0}))
        return false;
    if (pass->strip_lines < STRIP_LINES) {
        /* A line then passes through every lane. */
        int64_t size = pass->axis.length * pass->strip_lines;
        vf64 lanes = floor.vectors[0];
        EACH_VECTOR lanes = vf64_min(lanes, floor.vectors[v]);
        double least = INFINITY;
        for (int lane = 0; lane < DOUBLE_LANES; lane++)
            least = lanes[lane] < least ? lanes[lane] : least;
        for (int64_t i = size / STRIP_LINES * STRIP_LINES; i < size; i++)
            least = strip->copy[i] < least ? strip->copy[i] : least;
        EACH_VECTOR floor.vectors[v] = vf64_splat(least);
        EACH_VECTOR vf64_store(strip->copy + size + v * DOUBLE_LANES, vf64_splat(INFINITY));
    }
    strip->floor = floor;
    return true;
}

/* Returns false if REACH steps are too few. */
SIMD_INLINE bool search_nearby(const struct pass *pass, const struct strip *strip) {
    const struct transform *job = pass->job;
    int64_t step = pass->strip_lines, length = pass->axis.length;
    for (int64_t i = 0; i < strip->chunks; i++) {
        const double *at = strip->copy + i * STRIP_LINES;
        int64_t count = i + 1 < strip->chunks ? strip->count : strip->last_count;
        struct chunk best = load_chunk(at, count);
        if (!any_greater(greatest_of(best), (vf64){0}))
            continue;
        for (int64_t k = 1; k < length && is_unsettled(best, &strip->floor, pass->squares[k]);
             k += 2) {
            if (k > REACH)
                return false;
            try_step(&best, at, k * step, pass->squares[k]);
            try_step(&best, at, (k + 1) * step, pass->squares[k + 1]);
        }
        int64_t element = strip->first + i * strip->chunk_stride;
        if (pass->takes_roots)
            store_roots(job, element, best, count);
        else
            store_chunk(job->distances + element, best, count);
    }
    return true;
}

static void search_envelopes(const struct pass *pass, const struct strip *strip, int32_t *stack) {
    struct transform_axis axis = pass->axis;
    for (int64_t line = 0, at = strip->first; line < strip->lines; line++, at++)
        search_envelope((struct line){strip->copy + line, pass->job->distances + at,
                                      pass->winners ? pass->winners + at : NULL, stack,
                                      pass->strip_lines, axis.stride, 1, (int32_t)axis.length,
                                      axis.spacing});
    for (int64_t i = 0, at = strip->first; pass->takes_roots && i < strip->chunks;
         i++, at += strip->chunk_stride)
        transform_roots(pass->job, at,
                        at + (i + 1 < strip->chunks ? strip->count : strip->last_count));
}

bool transform_strips(const struct pass *pass, int64_t begin, int64_t end, double *workspace,
                      struct stop_poll *poll) {
    struct transform_axis axis = pass->axis;
    int64_t margin = REACH * pass->strip_lines, size = axis.length * pass->strip_lines;
    for (int64_t i = 0; i < margin + STRIP_LINES; i++)
        workspace[i] = workspace[margin + size + i] = INFINITY;
    int64_t block = begin / pass->block_strips, line = begin % pass->block_strips * STRIP_LINES;
    for (int64_t index = begin; index < end; index++) {
        struct strip strip = {block * axis.length * axis.stride + line,
                              axis.stride - line < STRIP_LINES ? axis.stride - line : STRIP_LINES,
                              (size - 1) / STRIP_LINES + 1, axis.stride};
        strip.copy = workspace + margin;
        strip.count = strip.last_count = strip.lines;
        if (pass->strip_lines < STRIP_LINES) {
            strip.chunk_stride = strip.count = STRIP_LINES;
            strip.last_count = (size - 1) % STRIP_LINES + 1;
        }
        bool has_work = copy_strip(pass, &strip);
        if (pass->winners || (has_work && !search_nearby(pass, &strip)))
            search_envelopes(pass, &strip, (int32_t *)(workspace + strip_doubles(pass)));
        if (should_stop_after(poll, strip.chunks))
            return false;
        if ((line += STRIP_LINES) >= axis.stride) {
            line = 0;
            block++;
        }
    }
    return true;
}
