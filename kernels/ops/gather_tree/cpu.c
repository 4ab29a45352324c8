/* Walks a block of neighbouring beams together, one beam to a lane, so that every step reads and
 * writes one stretch of memory. A second sweep pads the beams that met an end token. */
#include "kernels/common/simd/simd.h"
#include "kernels/common/stop.h"
#include "kernels/ops/gather_tree/gather_tree.h"

enum {
    BLOCK_VECTORS = 1024 / LANES,
    GRAIN_ELEMENTS = 1 << 17,
    MIN_SHARE_BEAMS = 64, /* Threads with fewer would mostly fight over cache lines. */
    PREFETCH_STEPS = 2,
    POLL_STEPS = 32 /* Steps are a row apart, so each may fault in a page of the output. */
};

struct work {
    gpud_call *call;
    struct gather_tree tree;
    /* If set, a vector holds whole batches, and following parents is a shuffle of its lanes. */
    bool is_narrow;
    int64_t vector_beams;
};

/* The walks of one vector. Positions count from `source`. */
struct walks {
    vu32 batch_start, position;
    vi32 length;    /* 0 in lanes without a beam. */
    vi32 first_end; /* The earliest step with an end token so far. */
};

struct block {
    int64_t first, beams; /* Within a step. */
    int64_t source;       /* Where the first beam's batch starts. */
    int64_t vectors;
    int32_t longest;
    struct walks walks[BLOCK_VECTORS];
};

/* Hides where `v` came from, so that the compiler cannot check one load of it and use another. */
SIMD_INLINE vu32 loaded_once(vu32 v) {
#ifdef SIMD_X86
    __asm__("" : "+v"(v));
#else
    __asm__("" : "+w"(v));
#endif
    return v;
}

/* Only a block's last vectors need care: the spare lanes of the others lie on the next one. */
SIMD_INLINE vi32 load(const int32_t *from, int64_t remaining) {
    return remaining >= LANES ? vi32_load(from) : vi32_load_part(from, remaining);
}

SIMD_INLINE void store(int32_t *to, vi32 v, int64_t remaining) {
    remaining >= LANES ? vi32_store(to, v) : vi32_store_part(to, v, remaining);
}

/* The elements of `step` at `position`, for the vector whose beams start at `at`. */
SIMD_INLINE vi32 fetch(const int32_t *step, vu32 position, int64_t at, int64_t remaining,
                       bool is_narrow) {
#if SIMD_BYTES > 16
    if (is_narrow) {
        vbits near = (vbits)load(step + at, remaining), lanes = (vbits)(position - (uint32_t)at);
#if SIMD_BYTES == 64
        return (vi32)_mm512_permutexvar_epi32(lanes, near);
#else
        return (vi32)_mm256_permutevar8x32_epi32(near, lanes);
#endif
    }
#endif
    (void)at, (void)remaining, (void)is_narrow;
    vi32 fetched = {0};
#pragma GCC unroll 16
    for (int lane = 0; lane < LANES; lane++)
        fetched[lane] = step[position[lane]];
    return fetched;
}

static void start_walks(const struct work *work, struct block *block) {
    const struct gather_tree *tree = &work->tree;
    int64_t batch = block->first / tree->width, beam = block->first % tree->width;
    block->source = batch * tree->width;
    block->vectors = (block->beams - 1) / work->vector_beams + 1;
    block->longest = 0;
    int64_t left = block->beams;
    for (struct walks *walks = block->walks; left > 0; walks++) {
        *walks = (struct walks){.first_end = vi32_splat(INT32_MAX)};
        for (int lane = 0; lane < work->vector_beams && left > 0; lane++, left--) {
            int32_t length = gather_tree_length(tree, batch);
            block->longest = length > block->longest ? length : block->longest;
            walks->length[lane] = length;
            walks->batch_start[lane] = batch * tree->width - block->source;
            walks->position[lane] = walks->batch_start[lane] + beam;
            if (++beam == tree->width)
                beam = 0, batch++;
        }
    }
}

static void refuse_parents(const struct work *work, const struct block *block,
                           const struct walks *walks, int32_t step, uint32_t lanes) {
    for (; lanes; lanes &= lanes - 1) {
        int64_t at = block->source + walks->position[__builtin_ctz(lanes)];
        gpud_raise(work->call, gather_tree_refusal(&work->tree, step, at));
    }
}

static bool should_stop_at_step(const struct work *work, int64_t step) {
    return step % POLL_STEPS == POLL_STEPS - 1 && should_stop(work->call);
}

/* Returns whether every parent was valid, and the call goes on. */
SIMD_INLINE bool walk_back(const struct work *work, struct block *block, bool is_narrow) {
    const struct gather_tree tree = work->tree;
    int64_t beams = block->beams, vector_beams = work->vector_beams;
    uintptr_t ahead = PREFETCH_STEPS * tree.row * sizeof(int32_t);
    vi32 end_token = vi32_splat(tree.end_token);
    bool is_valid = true;
    for (int32_t step = block->longest - 1; step >= 0 && is_valid; step--) {
        if (should_stop_at_step(work, step))
            return false;
        const int32_t *ids = tree.ids + step * tree.row + block->source;
        const int32_t *parents = tree.parents + step * tree.row + block->source;
        int32_t *output = tree.beams + step * tree.row + block->first;
        struct walks *walks = block->walks;
        for (int64_t at = 0; at < beams; at += vector_beams, walks++) {
            /* The hardware does not foresee the jump back to an earlier step. */
            __builtin_prefetch((const void *)((uintptr_t)(ids + at) - ahead));
            __builtin_prefetch((const void *)((uintptr_t)(parents + at) - ahead));
            __builtin_prefetch((const void *)((uintptr_t)(output + at) - ahead), 1);
            vi32 is_live = walks->length > step;
            vi32 id = fetch(ids, walks->position, at, beams - at, is_narrow);
            vu32 parent =
                loaded_once((vu32)fetch(parents, walks->position, at, beams - at, is_narrow));
            store(output + at, vi32_select(is_live, id, end_token), beams - at);
            walks->first_end =
                vi32_select(is_live & (id == end_token), vi32_splat(step), walks->first_end);

            uint32_t bad_lanes = vi32_mask_bits(is_live & (parent >= tree.width));
            if (__builtin_expect(bad_lanes && step > 0, 0)) {
                refuse_parents(work, block, walks, step, bad_lanes);
                is_valid = false;
            }
            walks->position = (vu32)vi32_select(is_live, (vi32)(walks->batch_start + parent),
                                                (vi32)walks->position);
        }
    }
    return is_valid;
}

static int32_t least_lane(vi32 v) {
    int32_t least = v[0];
    for (int lane = 1; lane < LANES; lane++)
        least = v[lane] < least ? v[lane] : least;
    return least;
}

/* Pads the steps that have been walked, from each beam's first end token on. */
static void pad_ended(const struct work *work, const struct block *block) {
    const struct gather_tree tree = work->tree;
    /* A vector joins this list at its first end token; until then it costs nothing. */
    struct ended {
        int32_t step, vector;
    } ended[BLOCK_VECTORS] = {0};
    for (int32_t vector = 0; vector < block->vectors; vector++) {
        int32_t step = least_lane(block->walks[vector].first_end), i = vector;
        for (; i > 0 && ended[i - 1].step > step; i--)
            ended[i] = ended[i - 1];
        ended[i] = (struct ended){step, vector};
    }
    int64_t count = 0;
    for (int64_t step = ended[0].step; step < block->longest; step++) {
        while (count < block->vectors && ended[count].step < step)
            count++;
        for (int64_t i = 0; i < count; i++) {
            int64_t at = ended[i].vector * work->vector_beams, remaining = block->beams - at;
            int32_t *output = tree.beams + step * tree.row + block->first + at;
            vi32 has_ended = block->walks[ended[i].vector].first_end < (int32_t)step;
            store(output,
                  vi32_select(has_ended, vi32_splat(tree.end_token), load(output, remaining)),
                  remaining);
        }
    }
}

/* Pads the steps that no beam of the block reaches. */
static void pad_tail(const struct work *work, const struct block *block) {
    const struct gather_tree tree = work->tree;
    for (int64_t step = block->longest; step < tree.steps && !should_stop_at_step(work, step);
         step++) {
        int32_t *output = tree.beams + step * tree.row + block->first;
        for (int64_t at = 0; at < block->beams; at += LANES)
            store(output + at, vi32_splat(tree.end_token), block->beams - at);
    }
}

static void walk_beams(void *context, int64_t begin, int64_t end, uint32_t thread) {
    (void)thread;
    const struct work *work = context;
    int64_t most = BLOCK_VECTORS * work->vector_beams;
    struct block block;
    for (block.first = begin; block.first < end; block.first += most) {
        block.beams = end - block.first < most ? end - block.first : most;
        start_walks(work, &block);
        if (work->is_narrow ? walk_back(work, &block, true) : walk_back(work, &block, false)) {
            pad_ended(work, &block);
            pad_tail(work, &block);
        }
    }
}

gpud_status ISA_NAME(gather_tree_cpu)(gpud_call *call) {
    struct work work = {call, gather_tree_of(call)};
    const struct gather_tree *tree = &work.tree;
    if (tree->steps == 0 || tree->row == 0)
        return GPUD_OK;
    work.is_narrow = SIMD_BYTES > 16 && tree->width <= LANES;
    work.vector_beams = work.is_narrow ? LANES - LANES % tree->width : LANES;

    /* Long stretches stream best, so each thread gets an equal share, up to a block. */
    int64_t grain = tree->row / call->threads, least = GRAIN_ELEMENTS / tree->steps;
    grain = grain < BLOCK_VECTORS * LANES ? grain : BLOCK_VECTORS * LANES;
    grain = grain > least ? grain : least;
    grain = grain > MIN_SHARE_BEAMS ? grain : MIN_SHARE_BEAMS;
    call->host->parallel(call, tree->row, grain - grain % work.vector_beams, walk_beams, &work);
    return GPUD_OK;
}
