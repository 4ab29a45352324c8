/* Finds the connected regions of a packed mask with a union-find on its runs. Each thread joins the
 * runs of one slab of rows, and then one thread joins the slabs. */
#include "kernels/ops/masks/bits.h"
#include "kernels/ops/masks/links.h"

enum {
    MIN_SLAB_RUNS = 1 << 13,
    MIN_SLAB_REACHES = 4,
    LISTED_WORDS = 128,
    RUNS_PER_POLL = 1 << 20,
    PREFETCH_BYTES = 2048
};

struct regions {
    const gpud_call *call;
    const struct mask_plan *plan;
    const uint64_t *bits;
    uint32_t *before; /* By word: the runs in earlier words. */
    uint32_t *labels; /* By run. Until the labels replace them, the parents of the union-find. */
    int64_t slab_rows;
    uint32_t count;
    /* For propagation only. */
    uint64_t *state, border;
    bool *is_reached; /* By label. */
};

/* Bit `position` counts from the first word, padding included. It must be set. */
SIMD_INLINE uint32_t run_at(const struct regions *job, uint64_t position, uint64_t joins) {
    uint64_t word = position / WORD_BITS;
    return job->before[word] + count_bits(run_starts(job->bits[word], joins) << (~position & 63));
}

/* Walks over rows, and divides only where a plane ends. */
struct row_edges {
    int64_t same_until;
    uint32_t edges;
};

SIMD_INLINE uint32_t next_edges(const struct mask_layout *layout, struct row_edges *known,
                                int64_t row) {
    if (row >= known->same_until) {
        int64_t length = layout->lengths[OUTER_AXES - 1], at = row % length;
        known->edges = edges_of(layout, (uint32_t)row);
        known->same_until = at == 0 ? row + 1 : row - at + length - 1;
    }
    return known->edges;
}

/* A word that has runs. These and their links are gathered in lists first, because appending to a
 * list needs no branch that depends on the data. */
struct busy_word {
    uint32_t index;
    uint16_t edges;
    bool is_first, is_last;
};

/* Some bits of a word, to be joined to the bits that are `distance` before them. */
struct listed {
    uint64_t links;
    uint64_t position, distance;
};

SIMD_INLINE struct listed *list_links(struct listed *end, uint64_t links, uint64_t word,
                                      int64_t distance) {
    *end = (struct listed){links, word * WORD_BITS, distance};
    return end + (links != 0);
}

/* Each round follows one link of every entry, and keeps the entries that have more. A run that
 * nothing has joined yet needs no search for roots. */
SIMD_INLINE void follow_links(const struct regions *job, struct listed *entries, struct listed *end,
                              uint64_t joins, bool are_first) {
    while (end > entries) {
        struct listed *kept = entries;
        for (const struct listed *entry = entries; entry < end; entry++) {
            struct listed next = *entry;
            uint64_t position = next.position + __builtin_ctzll(next.links);
            uint32_t run = run_at(job, position, joins),
                     other = run_at(job, position - next.distance, joins);
            if (are_first)
                job->labels[run] = job->labels[other];
            else
                unite(job->labels, run, other);
            next.links &= next.links - 1;
            *kept = next;
            kept += next.links != 0;
        }
        end = kept;
    }
}

/* Each run's first link. A carry travels from each start until it meets one, or the run ends. */
SIMD_INLINE uint64_t first_links(uint64_t bits, uint64_t links, uint64_t joins) {
    return joins ? ((bits & ~links) + run_starts(bits, joins)) & links : links;
}

/* Joins words to their neighbours from the word `start` on, or for a seam to those before it. */
static void join_words(const struct regions *shared, const struct busy_word *words, int64_t count,
                       int64_t start, bool is_seam) {
    const struct regions job = *shared;
    const struct connectivity *connectivity = &job.plan->connectivity;
    uint64_t joins = connectivity->joins;
    struct listed firsts[LISTED_WORDS + 1], others[3 * LISTED_WORDS + 1], *end;
    for (int32_t n = 0; n < connectivity->count; n++) {
        const struct neighbour neighbour = connectivity->neighbours[n];
        int64_t distance = -neighbour.offset * WORD_BITS;
        bool are_new = n == 0 && !is_seam;
        struct listed *firsts_end = firsts;
        end = others;
        for (const struct busy_word *word = words; word < words + count; word++) {
            if (neighbour.edges & word->edges ||
                (word->index + neighbour.offset < start) != is_seam)
                continue;
            struct place at = {job.bits + word->index, word->edges, word->is_first, word->is_last};
            struct links links = links_to(&neighbour, at, joins);
            if (are_new) {
                uint64_t first = first_links(*at.word, links.same, joins);
                firsts_end = list_links(firsts_end, first, word->index, distance);
                links.same ^= first;
            }
            end = list_links(end, links.same, word->index, distance);
            if (neighbour.taps != TAP_SAME) {
                end = list_links(end, links.left, word->index, distance + 1);
                end = list_links(end, links.right, word->index, distance - 1);
            }
        }
        follow_links(&job, firsts, firsts_end, joins, true);
        follow_links(&job, others, end, joins, false);
    }
    end = others;
    for (const struct busy_word *word = words; word < words + count; word++) {
        const uint64_t *here = job.bits + word->index;
        end = list_links(end, *here & joins & bit_before(here, word->is_first), word->index, 1);
    }
    follow_links(&job, others, end, joins, false);
}

static void join_rows(const struct regions *job, int64_t begin, int64_t end, bool is_seam) {
    const struct mask_layout *layout = &job->plan->layout;
    const uint64_t *bits = job->bits;
    int64_t pitch = layout->pitch, count = 0;
    struct busy_word words[LISTED_WORDS];
    struct row_edges known = {0};
    struct stop_poll poll = {job->call};
    for (int64_t row = begin; row < end; row++) {
        uint32_t edges = next_edges(layout, &known, row);
        for (int64_t column = 0, word = row * pitch; column < pitch; column++, word++) {
            words[count] = (struct busy_word){word, edges, column == 0, column == pitch - 1};
            count += bits[word] != 0;
            if (count < LISTED_WORDS)
                continue;
            join_words(job, words, count, begin * pitch, is_seam);
            count = 0;
            if (should_stop_after(&poll, 16 * LISTED_WORDS))
                return;
        }
    }
    join_words(job, words, count, begin * pitch, is_seam);
}

static void join_slabs(void *context, int64_t begin, int64_t end, uint32_t thread) {
    (void)thread;
    const struct regions *job = context;
    const struct mask_layout *layout = &job->plan->layout;
    for (int64_t first = begin * job->slab_rows; first < end * job->slab_rows;
         first += job->slab_rows) {
        int64_t last =
            first + job->slab_rows < layout->rows ? first + job->slab_rows : layout->rows;
        int64_t done = job->before[first * layout->pitch], runs = job->before[last * layout->pitch];
        for (; done < runs; done += RUNS_PER_POLL) {
            if (should_stop(job->call))
                return;
            plant(job->labels, done, done + RUNS_PER_POLL < runs ? done + RUNS_PER_POLL : runs);
        }
        join_rows(job, first, last, false);
    }
}

/* Fills in `before`, `labels` and `count`. */
static gpud_status find_regions(gpud_call *call, struct regions *job) {
    const struct mask_layout *layout = &job->plan->layout;
    const uint64_t *bits = job->bits, joins = job->plan->connectivity.joins;
    uint32_t *before = job->before =
        call->host->scratch(call, (layout->words + 1) * sizeof *before);
    if (!before)
        return GPUD_NO_MEMORY;
    uint32_t runs = before[0] = 0;
    for (int64_t word = 0; word < layout->words; word++)
        before[word + 1] = runs += count_bits(run_starts(bits[word], joins));
    job->labels = call->host->scratch(call, ((size_t)runs + 1 + WORD_BITS) * sizeof(uint32_t));
    if (!job->labels)
        return GPUD_NO_MEMORY;
    job->labels[0] = 0;

    int64_t reach = job->plan->connectivity.reach / layout->pitch, slabs = call->threads;
    while (slabs > 1 &&
           (runs / slabs < MIN_SLAB_RUNS || layout->rows / slabs < MIN_SLAB_REACHES * reach))
        slabs--;
    job->slab_rows = (layout->rows - 1) / slabs + 1;
    call->host->parallel(call, (layout->rows - 1) / job->slab_rows + 1, 1, join_slabs, job);
    for (int64_t seam = job->slab_rows; seam < layout->rows && !should_stop(call);
         seam += job->slab_rows)
        join_rows(job, seam, seam + reach < layout->rows ? seam + reach : layout->rows, true);

    for (int64_t done = 0; !should_stop(call); done += RUNS_PER_POLL) {
        if (done >= runs)
            return GPUD_OK;
        job->count =
            number_trees(job->labels, done,
                         done + RUNS_PER_POLL < runs ? done + RUNS_PER_POLL : runs, job->count);
    }
    return GPUD_CANCELLED;
}

static void paint_words(void *context, int64_t begin, int64_t end, uint32_t thread) {
    (void)thread;
    const struct regions job = *(const struct regions *)context;
    const struct mask_layout layout = job.plan->layout;
    uint64_t joins = job.plan->connectivity.joins;
    uint32_t *output = job.call->outputs[0].data, copy[WORD_BITS];
    struct cursor at = cursor_at(&layout, begin), last = cursor_at(&layout, end);
    int64_t limit = last.row_start + last.column * WORD_BITS;
    for (int64_t word = begin; word < end; word++, advance(&layout, &at)) {
        /* A row's last word writes on into the next row, if that is this task's to write later. */
        int64_t first = at.row_start + at.column * WORD_BITS;
        uint32_t *to = first + WORD_BITS <= limit ? output + first : copy;
        uint64_t bits = job.bits[word];
        for (int line = 0; line < WORD_BITS * 4; line += 64)
            __builtin_prefetch((const void *)((uintptr_t)to + line + PREFETCH_BYTES), 1);
        /* Narrow vectors cannot keep up with memory, so empty words take a short cut. */
        if (SIMD_BYTES < 64 && !bits) {
            for (int lane = 0; lane < WORD_BITS; lane += LANES)
                vu32_store(to + lane, (vu32){0});
        } else {
            paint_word(to, job.labels + job.before[word], run_starts(bits, joins), bits);
        }
        if (to == copy)
            memcpy(output + first, copy, (limit - first) * sizeof *copy);
    }
}

gpud_status ISA_NAME(label_cpu)(gpud_call *call) {
    *(int64_t *)call->outputs[1].data = 0;
    if (gpud_tensor_elements(&call->inputs[MASKS_INPUT]) == 0)
        return GPUD_OK;
    struct regions job = {call};
    gpud_status status = label_plan(call, &job.plan);
    if (status)
        return status;
    struct packing packing = {mask_source_of(&call->inputs[MASKS_INPUT])};
    if (!masks_pack(call, &job.plan->layout, &packing))
        return GPUD_NO_MEMORY;
    job.bits = packing.bits;
    status = find_regions(call, &job);
    if (status)
        return status;
    call->host->parallel(call, job.plan->layout.words, GRAIN_WORDS, paint_words, &job);
    *(int64_t *)call->outputs[1].data = job.count;
    return GPUD_OK;
}

/* Marks the regions that hold a set element, or touch a set border. */
static void mark_rows(void *context, int64_t begin, int64_t end, uint32_t thread) {
    (void)thread;
    const struct regions job = *(const struct regions *)context;
    const struct mask_layout *layout = &job.plan->layout;
    const struct connectivity *connectivity = &job.plan->connectivity;
    int64_t pitch = layout->pitch;
    struct row_edges known = {0};
    for (int64_t row = begin; row < end; row++) {
        uint32_t edges = next_edges(layout, &known, row);
        for (int64_t column = 0, word = row * pitch; column < pitch; column++, word++) {
            struct place at = {job.bits + word, edges, column == 0, column == pitch - 1};
            uint64_t seeds = job.state[word] |
                             (*at.word & job.border & border_bits(connectivity, at, layout->width));
            for (seeds = run_starts(seeds, connectivity->joins); seeds; seeds &= seeds - 1) {
                uint32_t run =
                    run_at(&job, word * WORD_BITS + __builtin_ctzll(seeds), connectivity->joins);
                /* Threads would fight over a large region's cache line if each kept writing it. */
                bool *is_reached = &job.is_reached[job.labels[run]];
                if (!__atomic_load_n(is_reached, __ATOMIC_RELAXED))
                    __atomic_store_n(is_reached, true, __ATOMIC_RELAXED);
            }
        }
    }
}

/* Bit k of `choices` says whether to keep the k-th set bit. */
SIMD_INLINE uint64_t choose_bits(uint64_t bits, uint64_t choices) {
#ifdef __BMI2__
    return _pdep_u64(choices, bits);
#else
    uint64_t chosen = 0;
    for (; bits; bits &= bits - 1, choices >>= 1)
        chosen |= bits & -bits & -(choices & 1);
    return chosen;
#endif
}

static void keep_reached(void *context, int64_t begin, int64_t end, uint32_t thread) {
    (void)thread;
    const struct regions job = *(const struct regions *)context;
    uint64_t joins = job.plan->connectivity.joins;
    uint8_t by_run[(LISTED_WORDS + 1) * WORD_BITS];
    for (int64_t first = begin; first < end; first += LISTED_WORDS) {
        int64_t last = first + LISTED_WORDS < end ? first + LISTED_WORDS : end;
        uint32_t before = job.before[first], runs = job.before[last] - before;
        for (size_t i = 0; i < runs; i++)
            by_run[i] = job.is_reached[job.labels[before + 1 + i]];
        memset(by_run + runs, 0, WORD_BITS);
        for (int64_t word = first; word < last; word++) {
            uint64_t bits = job.bits[word], choices = bits_of(by_run + (job.before[word] - before));
            job.state[word] = runs_from(bits, choose_bits(run_starts(bits, joins), choices), joins);
        }
    }
}

gpud_status masks_propagate(gpud_call *call, const struct mask_plan *plan,
                            const struct morphology *morphology) {
    const struct mask_layout *layout = &plan->layout;
    uint64_t *bits = morphology->changeable.bits, *state = morphology->state.bits;
    for (int64_t word = 0; morphology->state.source.data && word < layout->words; word++)
        bits[word] |= state[word];
    struct regions job = {call, plan, bits, .state = state, .border = morphology->border};
    gpud_status status = find_regions(call, &job);
    if (status)
        return status;
    job.is_reached = call->host->scratch(call, (size_t)job.count + 1);
    if (!job.is_reached)
        return GPUD_NO_MEMORY;
    memset(job.is_reached, 0, (size_t)job.count + 1);
    call->host->parallel(call, layout->rows, GRAIN_WORDS / layout->pitch + 1, mark_rows, &job);
    call->host->parallel(call, layout->words, GRAIN_WORDS, keep_reached, &job);
    return GPUD_OK;
}
