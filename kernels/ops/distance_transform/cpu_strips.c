/* A pass over strips of lines. Most distances are short, so vectors first try the elements one step
 * away, two steps away and so on, until a step alone is longer than what they have found. How soon
 * that is cannot be predicted, so the search goes in rounds over a list of the chunks that are
 * left. Strips that need too many steps take the envelope, which keeps the time linear. */
#include "kernels/ops/distance_transform/chunks.h"

enum {
    CHUNKS_TOGETHER = 64, /* Short strips are taken together, up to about this. */
    MEAN_STEPS = 48       /* For each chunk. Beyond this the envelope is quicker. */
};

/* Whether a lane might still gain from an element whose step has this square. No element of its
 * line is below `floor`, so a line without any zero is settled at once. */
SIMD_INLINE bool is_unsettled(struct chunk best, const struct chunk *floor, double square) {
#if SIMD_BYTES == 64
    return (_mm512_cmp_pd_mask(best.vectors[0], floor->vectors[0] + square, _CMP_GT_OQ) |
            _mm512_cmp_pd_mask(best.vectors[1], floor->vectors[1] + square, _CMP_GT_OQ)) != 0;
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

static int64_t whole_chunks(int64_t doubles) {
    return (doubles + STRIP_LINES - 1) / STRIP_LINES * STRIP_LINES;
}

struct pass transform_pass_of(const struct transform *job, int32_t axis) {
    struct pass pass = {job, job->axes[axis],
                        job->winners ? job->winners + axis * job->size : NULL};
    pass.lines = lesser(pass.axis.stride, STRIP_LINES);
    pass.block_strips = (pass.axis.stride - 1) / STRIP_LINES + 1;
    int64_t size = whole_chunks(pass.axis.length * pass.lines);
    pass.together = (CHUNKS_TOGETHER * STRIP_LINES - 1) / size + 1;
    pass.margin = whole_chunks(lesser(REACH, pass.axis.length + ROUND_STEPS) * pass.lines);
    pass.pitch = size + pass.margin;
    for (int k = 0; k < REACH + ROUND_STEPS; k++)
        pass.squares[k] = square_of(k, pass.axis.spacing);
    return pass;
}

/* A chunk that is not all zeros. */
struct item {
    int64_t element;
    int64_t at, count; /* Its place in the copy, and how many of its lanes are in use. */
};

/* The strips that are in the workspace. */
struct bundle {
    const gpud_call *call; /* A very long line asks it whether to stop. */
    double *copy;
    double *best; /* By place in the copy: the least squares so far. It also serves as the stack. */
    struct item *items;
    int64_t *unsettled; /* Places in the copy. */
    int64_t item_count, chunk_count;
    struct chunk floor;
};

int64_t transform_workspace_bytes(const struct pass *pass) {
    int64_t doubles = pass->together * pass->pitch, chunks = doubles / STRIP_LINES;
    return 8 * (pass->margin + 2 * doubles + 4 * whole_chunks(chunks));
}

struct strip {
    int64_t first, lines;
};

static struct strip strip_at(const struct pass *pass, int64_t index) {
    struct transform_axis axis = pass->axis;
    if (pass->block_strips == 1)
        return (struct strip){index * axis.length * axis.stride, axis.stride};
    int64_t line = index % pass->block_strips * STRIP_LINES;
    return (struct strip){index / pass->block_strips * axis.length * axis.stride + line,
                          lesser(STRIP_LINES, axis.stride - line)};
}

/* A strip's chunks are its rows, unless it has fewer lines than STRIP_LINES and is a whole block.
 * That is cut into chunks wherever its rows end. */
SIMD_INLINE void copy_strip(const struct pass *pass, struct strip strip, int64_t at,
                            struct bundle *bundle) {
    const double *distances = pass->job->distances;
    bool is_block = pass->lines < STRIP_LINES;
    int64_t end = at + pass->axis.length * pass->lines, ahead = pass->ahead,
            stride = is_block ? STRIP_LINES : pass->axis.stride,
            lanes = is_block ? STRIP_LINES : strip.lines;
    for (int64_t element = strip.first; at < end; at += STRIP_LINES, element += stride) {
        int64_t count = lesser(lanes, end - at);
        struct chunk chunk = load_chunk(distances + element, count);
        bundle->items[bundle->item_count] = (struct item){element, at, count};
        bundle->item_count += any_greater(greatest_of(chunk), (vf64){0});
        if (should_stop_at(bundle->call, bundle->chunk_count++))
            return;
        if (__builtin_expect(count < STRIP_LINES, 0))
            chunk = with_infinities_after(chunk, count);
        store_chunk(bundle->copy + at, chunk, STRIP_LINES);
        EACH_VECTOR bundle->floor.vectors[v] = vf64_min(bundle->floor.vectors[v], chunk.vectors[v]);
        for (int line = 0; ahead && line < 2; line++)
            prefetch(distances, 8 * (element + ahead + 8 * line));
    }
}

/* In a block, a line passes through every lane. */
SIMD_INLINE struct chunk least_in_all_lanes(struct chunk chunk) {
    vf64 lanes = chunk.vectors[0];
    EACH_VECTOR lanes = vf64_min(lanes, chunk.vectors[v]);
    double least = INFINITY;
    for (int lane = 0; lane < DOUBLE_LANES; lane++)
        least = lanes[lane] < least ? lanes[lane] : least;
    EACH_VECTOR chunk.vectors[v] = vf64_splat(least);
    return chunk;
}

/* Tries the steps from `k` on for one chunk. Returns whether it needs more. */
SIMD_INLINE bool search_round(const struct bundle *bundle, struct chunk best, int64_t at, int64_t k,
                              int64_t step, const double *squares) {
#pragma GCC unroll 4
    for (int i = 0; i < ROUND_STEPS; i++)
        try_step(&best, bundle->copy + at, (k + i) * step, squares[i]);
    store_chunk(bundle->best + at, best, STRIP_LINES);
    return is_unsettled(best, &bundle->floor, squares[ROUND_STEPS]);
}

/* Whether most elements have found nothing that would end their search within MEAN_STEPS. */
SIMD_INLINE bool is_mostly_far(const struct pass *pass, const struct bundle *bundle, int64_t left) {
    if (2 * left <= bundle->chunk_count || pass->axis.length <= MEAN_STEPS)
        return false;
    vi64 counts = {0};
    for (int64_t i = 0; i < left; i++) {
        struct chunk best = load_chunk(bundle->best + bundle->unsettled[i], STRIP_LINES);
        EACH_VECTOR counts -=
            (vi64)(best.vectors[v] > bundle->floor.vectors[v] + pass->squares[MEAN_STEPS]);
    }
    int64_t far = 0;
    for (int lane = 0; lane < DOUBLE_LANES; lane++)
        far += counts[lane];
    return 2 * far > bundle->chunk_count * STRIP_LINES;
}

/* Returns false if it gives up, or the call has stopped. */
SIMD_INLINE bool search_nearby(const struct pass *pass, const struct bundle *bundle,
                               struct stop_poll *poll) {
    int64_t step = pass->lines, left = 0, budget = bundle->chunk_count * MEAN_STEPS;
    int64_t *unsettled = bundle->unsettled;
    double squares[ROUND_STEPS + 1];
    memcpy(squares, pass->squares + 1, sizeof squares);
    for (int64_t i = 0; i < bundle->item_count; i++) {
        if (should_stop_at(bundle->call, i))
            return false;
        struct item item = bundle->items[i];
        unsettled[left] = item.at;
        left += search_round(bundle, load_chunk(bundle->copy + item.at, item.count), item.at, 1,
                             step, squares);
    }
    for (int64_t k = 1 + ROUND_STEPS; left > 0 && k < pass->axis.length; k += ROUND_STEPS) {
        if (k > REACH || should_stop_after(poll, left) || (budget -= left * ROUND_STEPS) < 0 ||
            (k == 1 + 2 * ROUND_STEPS && is_mostly_far(pass, bundle, left)))
            return false;
        memcpy(squares, pass->squares + k, sizeof squares);
        int64_t count = left;
        left = 0;
        for (int64_t i = 0; i < count; i++) {
            int64_t at = unsettled[left] = unsettled[i];
            left += search_round(bundle, load_chunk(bundle->best + at, STRIP_LINES), at, k, step,
                                 squares);
        }
    }
    return true;
}

SIMD_INLINE void write_items(const struct pass *pass, const struct bundle *bundle) {
    const struct transform *job = pass->job;
    bool takes_roots = pass->takes_roots;
    for (int64_t i = 0; i < bundle->item_count && !should_stop_at(bundle->call, i); i++) {
        struct item item = bundle->items[i];
        struct chunk best = load_chunk(bundle->best + item.at, STRIP_LINES);
        if (takes_roots)
            store_roots(job, item.element, best, item.count);
        else
            store_chunk(job->distances + item.element, best, item.count);
    }
}

static void search_envelopes(const struct pass *pass, struct strip strip, const double *copy,
                             int32_t *stack, const gpud_call *call) {
    struct transform_axis axis = pass->axis;
    for (int64_t line = 0, at = strip.first; line < strip.lines; line++, at++)
        search_envelope((struct line){copy + line, pass->job->distances + at,
                                      pass->winners ? pass->winners + at : NULL, stack, pass->lines,
                                      axis.stride, 1, (int32_t)axis.length, axis.spacing, call});
}

bool transform_strips(const struct pass *pass, int64_t begin, int64_t end, void *workspace,
                      struct stop_poll *poll) {
    int64_t doubles = pass->together * pass->pitch;
    struct bundle bundle = {poll->call, (double *)workspace + pass->margin};
    bundle.best = bundle.copy + doubles;
    bundle.items = (struct item *)(bundle.best + doubles);
    bundle.unsettled = (int64_t *)(bundle.items + doubles / STRIP_LINES);
    for (int64_t i = 0; i <= lesser(pass->together, end - begin); i++) {
        for (int64_t at = -pass->margin; at < 0; at++)
            bundle.copy[i * pass->pitch + at] = INFINITY;
    }

    for (; begin < end; begin += pass->together) {
        int64_t strips = lesser(pass->together, end - begin);
        bundle.item_count = bundle.chunk_count = 0;
        EACH_VECTOR bundle.floor.vectors[v] = vf64_splat(INFINITY);
        for (int64_t i = 0; i < strips; i++)
            copy_strip(pass, strip_at(pass, begin + i), i * pass->pitch, &bundle);
        if (should_stop_after(poll, bundle.chunk_count))
            return false;
        if (pass->lines < STRIP_LINES)
            bundle.floor = least_in_all_lanes(bundle.floor);
        if (!pass->winners && search_nearby(pass, &bundle, poll)) {
            write_items(pass, &bundle);
        } else {
            for (int64_t i = 0; i < strips; i++)
                search_envelopes(pass, strip_at(pass, begin + i), bundle.copy + i * pass->pitch,
                                 (int32_t *)bundle.best, poll->call);
            for (int64_t i = 0;
                 pass->takes_roots && i < bundle.item_count && !should_stop_at(poll->call, i); i++)
                transform_roots(pass->job, bundle.items[i].element,
                                bundle.items[i].element + bundle.items[i].count);
        }
    }
    return true;
}
