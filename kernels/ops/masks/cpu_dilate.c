/* Dilates packed rows, a tile at a time. For each group of spans, the rows that they look at are
 * combined first. One pass along those rows for each doubling of the span's length then does the
 * rest. The border's value lies between the rows, so a tile can be shifted as one string of bits.
 */
#include "kernels/ops/masks/bits.h"

enum {
    TILE_WORDS = 1024,
    VECTOR_WORDS = SIMD_BYTES / 8,
    TILE_AXIS = OUTER_AXES - 1,
    GRAIN_SPAN_WORDS = 1 << 19
};

struct dilation {
    const gpud_call *call;
    const struct mask_plan *plan;
    uint64_t border;
    const uint64_t *changeable; /* NULL if everything is. */
    uint64_t *from, *to;
    int64_t tile_rows, tiles; /* The tiles along TILE_AXIS. */
    int64_t guard;            /* The words before and after a tile that a shift can read. */
    int64_t slot_words;       /* Of `scratch`, for each thread. */
    uint64_t *scratch;
    bool has_changed;
};

struct tile {
    int64_t place[OUTER_AXES]; /* Of its first row. */
    int64_t first, rows, words;
};

SIMD_INLINE vu64 load(const uint64_t *from) {
    return (vu64)vi64_load((const int64_t *)from);
}

SIMD_INLINE void store(uint64_t *to, vu64 words) {
    vi64_store((int64_t *)to, (vi64)words);
}

static void fill(uint64_t *words, int64_t count, uint64_t value) {
    memset(words, (int)(value & 0xff), count * sizeof *words);
}

/* Works on whole vectors, and `to` may be `from` if the shift is not negative. */
static void add_shifted(uint64_t *to, const uint64_t *from, int64_t count, int64_t shift) {
    int bits = (int)(shift & 63);
    from += shift >> 6;
    for (int64_t i = 0; i < count; i += VECTOR_WORDS)
        store(to + i,
              load(to + i) | load(from + i) >> bits | load(from + i + 1) << 1 << (63 - bits));
}

/* Adds the rows that a span looks at to `sum`. Those outside the tensor have the border's value. */
static void add_rows(const struct dilation *job, const struct tile *tile, const struct span *span,
                     uint64_t *sum) {
    const struct mask_layout *layout = &job->plan->layout;
    int64_t row = 0, begin = 0, end = tile->rows;
    for (int axis = 0; axis < OUTER_AXES; axis++) {
        int64_t at = tile->place[axis] + span->offsets[axis], length = layout->lengths[axis];
        if (axis == TILE_AXIS) {
            begin = at < 0 ? -at : 0;
            end = length - at < end ? length - at : end;
        } else if (at < 0 || at >= length) {
            end = at = 0;
        }
        row = row * length + at;
    }
    if (begin >= end)
        begin = end = 0;
    begin *= layout->pitch;
    end *= layout->pitch;
    if (job->border) {
        fill(sum, begin, job->border);
        fill(sum + end, tile->words - end, job->border);
    }
    const uint64_t *from = job->from;
    int64_t offset = row * layout->pitch, i = begin;
#pragma GCC unroll 4
    for (; i + VECTOR_WORDS <= end; i += VECTOR_WORDS)
        store(sum + i, load(sum + i) | load(from + (offset + i)));
    for (; i < end; i++)
        sum[i] |= from[offset + i];
}

/* Restores the padding and whatever may not change. Returns whether anything else did. */
static bool write_tile(const struct dilation *job, const struct tile *tile, uint64_t *result) {
    const struct mask_layout *layout = &job->plan->layout;
    int64_t pitch = layout->pitch, words = tile->words;
    uint64_t border = job->border;
    for (int64_t column = layout->width / WORD_BITS; column < pitch; column++) {
        uint64_t used = element_bits(layout->width, column);
        for (int64_t i = column; i < words; i += pitch)
            result[i] = (result[i] & used) | (border & ~used);
    }
    const uint64_t *old = job->from + tile->first;
    if (job->changeable) {
        const uint64_t *changeable = job->changeable + tile->first;
        for (int64_t i = 0; i < words; i += VECTOR_WORDS)
            store(result + i,
                  load(old + i) ^ ((load(old + i) ^ load(result + i)) & load(changeable + i)));
    }
    memcpy(job->to + tile->first, result, words * sizeof *result);
    return memcmp(old, result, words * sizeof *result) != 0;
}

static struct tile tile_at(const struct dilation *job, int64_t index) {
    const struct mask_layout *layout = &job->plan->layout;
    int64_t plane = index / job->tiles, top = index % job->tiles * job->tile_rows,
            left = layout->lengths[TILE_AXIS] - top;
    struct tile tile = {.first = (plane * layout->lengths[TILE_AXIS] + top) * layout->pitch,
                        .rows = left < job->tile_rows ? left : job->tile_rows};
    tile.words = tile.rows * layout->pitch;
    tile.place[TILE_AXIS] = top;
    for (int axis = TILE_AXIS - 1; axis >= 0; plane /= layout->lengths[axis--])
        tile.place[axis] = plane % layout->lengths[axis];
    return tile;
}

static void dilate_tiles(void *context, int64_t begin, int64_t end, uint32_t thread) {
    struct dilation *job = context;
    const struct mask_plan *plan = job->plan;
    int64_t step = plan->layout.step, guard = job->guard;
    uint64_t *result = job->scratch + thread * job->slot_words,
             *sum = result + job->slot_words / 2 + guard;
    struct stop_poll poll = {job->call};
    bool has_changed = false;
    for (int64_t index = begin; index < end; index++) {
        struct tile tile = tile_at(job, index);
        fill(result, tile.words + VECTOR_WORDS, 0);
        for (int32_t i = 0; i < plan->span_count;) {
            const struct span *group = &plan->spans[i];
            fill(sum - guard, guard, job->border);
            fill(sum, tile.words, 0);
            fill(sum + tile.words, guard + 2 * VECTOR_WORDS, job->border);
            for (; i < group->group_end; i++) {
                if (should_stop_after(&poll, 1 + tile.words / 64))
                    return;
                add_rows(job, &tile, &plan->spans[i], sum);
            }
            for (int64_t done = 1, length = group->last - group->first + 1; done < length;
                 done *= 2)
                add_shifted(sum - guard, sum - guard, guard + tile.words,
                            step * (done < length - done ? done : length - done));
            add_shifted(result, sum, tile.words, step * group->first);
        }
        has_changed |= write_tile(job, &tile, result);
    }
    if (has_changed)
        __atomic_store_n(&job->has_changed, true, __ATOMIC_RELAXED);
}

static int64_t whole_lines(int64_t words) {
    return (words + 7) / 8 * 8;
}

static gpud_status dilate(gpud_call *call, const struct mask_plan *plan,
                          struct morphology *morphology) {
    const struct mask_layout *layout = &plan->layout;
    int64_t length = layout->lengths[TILE_AXIS], rows = (TILE_WORDS - 1) / layout->pitch + 1;
    struct dilation job = {call,
                           plan,
                           morphology->border,
                           morphology->changeable.bits,
                           morphology->state.bits,
                           .tile_rows = rows < length ? rows : length,
                           .guard = whole_lines(layout->reach / WORD_BITS + 1),
                           .has_changed = true};
    job.tiles = (length - 1) / job.tile_rows + 1;
    int64_t tile_words = job.tile_rows * layout->pitch, tiles = layout->rows / length * job.tiles;
    job.slot_words = 2 * whole_lines(tile_words + 2 * job.guard + 2 * VECTOR_WORDS);
    job.scratch = call->host->scratch(call, call->threads * job.slot_words * sizeof(uint64_t));
    job.to = call->host->scratch(call, (layout->words + VECTOR_WORDS) * sizeof(uint64_t));
    if (!job.scratch || !job.to)
        return GPUD_NO_MEMORY;
    fill(job.to + layout->words, VECTOR_WORDS, 0);

    int64_t grain = GRAIN_SPAN_WORDS / (tile_words + 64) / (plan->span_count + 8) + 1;
    for (int64_t step = 0; step < morphology->steps && job.has_changed; step++) {
        job.has_changed = false;
        call->host->parallel(call, tiles, grain, dilate_tiles, &job);
        if (should_stop(call))
            return GPUD_CANCELLED;
        morphology->state.bits = job.to;
        job.to = job.from;
        job.from = morphology->state.bits;
    }
    return job.has_changed && morphology->must_settle ? refuse_unsettled(call, morphology)
                                                      : GPUD_OK;
}

gpud_status ISA_NAME(morphology_cpu)(gpud_call *call) {
    if (gpud_tensor_elements(&call->inputs[MASKS_INPUT]) == 0)
        return GPUD_OK;
    const struct mask_plan *plan;
    gpud_status status = morphology_plan(call, &plan);
    if (status)
        return status;
    struct morphology job = morphology_of(call);
    job.state.padding = plan->is_by_regions ? 0 : job.border;
    if (!masks_pack(call, &plan->layout, &job.state) ||
        ((job.is_masked || plan->is_by_regions) &&
         !masks_pack(call, &plan->layout, &job.changeable)))
        return GPUD_NO_MEMORY;
    status = plan->is_by_regions ? masks_propagate(call, plan, &job) : dilate(call, plan, &job);
    if (!status)
        masks_unpack(call, &plan->layout, job.state.bits, job.flip_output);
    return status;
}
