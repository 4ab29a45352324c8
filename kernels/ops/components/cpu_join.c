/* Union-find on runs. Each thread labels the runs of one strip of words by itself; then the links
 * that cross between strips, the seams, join those labels. */
#include "kernels/ops/components/runs.h"

enum {
    CHUNK_WORDS = 32, /* Links are listed for this many at a time, and then followed. */
    MANY_LINKS = 6,   /* In a word; from here on vectors list them faster. */
    MIN_STRIP_RUNS = 1 << 15,
    MIN_STRIP_ROWS = 4
};

struct strip {
    int64_t begin, end; /* Words. The strip owns the runs that start in them. */
    int64_t inner;      /* Links from this word on join two of the strip's own runs. */
    uint32_t labels, labels_before;
};

struct joining {
    const struct runs *runs;
    struct strip *strips;
    uint32_t *merged; /* For the labels of all strips, what `labels` is for runs. */
};

/* The runs of 64 consecutive pixels. */
struct span {
    uint64_t starts;
    uint32_t before;
};

SIMD_INLINE struct span span_of(const struct runs *runs, int64_t word) {
    return (struct span){runs->starts[word], runs->before[word]};
}

/* For a word with links, which cannot lie wholly in the tensor's first row. */
SIMD_INLINE struct span span_above(const struct runs *runs, int64_t word) {
    int64_t offset = -runs->view.width, at = word + (offset >> 6);
    unsigned shift = offset & 63;
    uint64_t low = runs->starts[at], high = runs->starts[at + 1];
    return (struct span){low >> shift | high << 1 << (63 - shift),
                         runs->before[at + 1] - count_bits(low >> shift)};
}

/* The run of the pixel at the lowest bit of `pixels`. */
SIMD_INLINE uint32_t run_at(struct span span, uint64_t pixels) {
    return span.before + count_bits(span.starts & (pixels ^ (pixels - 1)));
}

/* Each run's first link, if it is in the word that the run starts in. A carry travels from each
 * start until it meets a link, or the pixel before the next start. */
SIMD_INLINE uint64_t first_links(uint64_t starts, uint64_t links) {
    return (~(links | starts >> 1) + starts) & links;
}

/* The links of a chunk. Each has its lower run in the high 16 bits and its upper run in the low
 * ones, counted from the chunk's own first lower and upper run. */
struct link_list {
    uint32_t links[CHUNK_WORDS * WORD_PIXELS + LANES];
    int64_t count;
};

#if SIMD_BYTES == 64
SIMD_INLINE void append_lanes(struct link_list *list, vu32 links, uint16_t lanes) {
    vu32_store(list->links + list->count, (vu32)_mm512_maskz_compress_epi32(lanes, (vbits)links));
    list->count += count_bits(lanes);
}

/* Numbers the runs at and above every pixel, and keeps those of the links. */
SIMD_INLINE void list_many(struct link_list *firsts, struct link_list *others, struct span here,
                           struct span above, uint64_t first, uint64_t other) {
    vbits lower = count_bits_so_far(here.starts), upper = count_bits_so_far(above.starts);
    vu32 before = vu32_splat((here.before << 16) + above.before);
#pragma GCC unroll 4
    for (int at = 0; at < WORD_PIXELS; at += LANES) {
        vu32 links = before + (take_16_bytes(&lower) << 16 | take_16_bytes(&upper));
        append_lanes(firsts, links, first >> at);
        append_lanes(others, links, other >> at);
        before = (vu32)_mm512_permutexvar_epi32((vbits)vu32_splat(LANES - 1), (vbits)links);
    }
}
#endif

static void join_chunk(const struct runs *shared, int64_t begin, int64_t end) {
    struct runs runs = *shared;
    int64_t word_above = begin + (-runs.view.width >> 6);
    uint32_t lower_base = runs.before[begin],
             upper_base = word_above < 0 ? 0 : runs.before[word_above];
    uint32_t *lower = runs.labels + lower_base, *upper = runs.labels + upper_base;
    struct link_list firsts, others;
    firsts.count = others.count = 0;
    for (int64_t word = begin; word < end; word++) {
        uint64_t links = runs.links[word];
        if (!links)
            continue;
        struct span here = span_of(&runs, word), above = span_above(&runs, word);
        here.before -= lower_base;
        above.before -= upper_base;
        uint64_t first = first_links(here.starts, links);
#if SIMD_BYTES == 64
        if (count_bits(links) >= MANY_LINKS) {
            list_many(&firsts, &others, here, above, first, links ^ first);
            continue;
        }
#endif
        /* A run that nothing has joined yet needs no search for roots. */
        for (uint64_t rest = first; rest; rest &= rest - 1)
            lower[run_at(here, rest)] = upper[run_at(above, rest)];
        for (uint64_t rest = links ^ first; rest; rest &= rest - 1)
            others.links[others.count++] = run_at(here, rest) << 16 | run_at(above, rest);
    }
#pragma GCC unroll 4
    for (int64_t i = 0; i < firsts.count; i++)
        lower[firsts.links[i] >> 16] = upper[firsts.links[i] & 0xffff];
    for (int64_t i = 0; i < others.count; i++)
        unite(runs.labels, lower_base + (others.links[i] >> 16),
              upper_base + (others.links[i] & 0xffff));
}

/* The first word whose pixels lie below the strip's first run or later ones. Ownership is judged
 * by the counts alone, so it holds even if the input changed while the runs were found. */
static int64_t first_inner_word(const struct runs *runs, const struct strip *strip) {
    if (strip->begin == 0)
        return 0;
    int64_t word = strip->begin;
    while (word < strip->end && runs->before[word] == runs->before[strip->begin])
        word++;
    word += (runs->view.width - 1) / WORD_PIXELS + 1;
    return word < strip->end ? word : strip->end;
}

static void label_strips(void *context, int64_t begin, int64_t end, uint32_t thread) {
    (void)thread;
    const struct joining *joining = context;
    const struct runs *runs = joining->runs;
    for (struct strip *strip = joining->strips + begin; strip < joining->strips + end; strip++) {
        strip->inner = first_inner_word(runs, strip);
        plant(runs->labels, runs->before[strip->begin], runs->before[strip->inner]);
        for (int64_t word = strip->inner; word < strip->end; word += CHUNK_WORDS) {
            int64_t stop = word + CHUNK_WORDS < strip->end ? word + CHUNK_WORDS : strip->end;
            plant(runs->labels, runs->before[word], runs->before[stop]);
            join_chunk(runs, word, stop);
        }
        strip->labels =
            number_trees(runs->labels, runs->before[strip->begin], runs->before[strip->end], 0);
    }
}

/* For a run of `strip` or of an earlier one. */
static uint32_t merged_index(const struct runs *runs, const struct strip *strip, uint32_t run) {
    while (strip->begin > 0 && run <= runs->before[strip->begin])
        strip--;
    return strip->labels_before + runs->labels[run];
}

static void join_seam(const struct joining *joining, const struct strip *strip) {
    const struct runs *runs = joining->runs;
    for (int64_t word = strip->begin; word < strip->inner; word++) {
        for (uint64_t rest = runs->links[word]; rest; rest &= rest - 1)
            unite(joining->merged, merged_index(runs, strip, run_at(span_of(runs, word), rest)),
                  merged_index(runs, strip, run_at(span_above(runs, word), rest)));
    }
}

static void relabel_strips(void *context, int64_t begin, int64_t end, uint32_t thread) {
    (void)thread;
    const struct joining *joining = context;
    const struct runs *runs = joining->runs;
    for (struct strip *strip = joining->strips + begin; strip < joining->strips + end; strip++) {
        const uint32_t *merged = joining->merged + strip->labels_before;
        int64_t last = runs->before[strip->end];
        for (int64_t run = (int64_t)runs->before[strip->begin] + 1; run <= last; run++)
            runs->labels[run] = merged[runs->labels[run]];
    }
}

static gpud_status merge_strips(gpud_call *call, struct joining *joining, int64_t count,
                                uint32_t *components) {
    uint32_t labels = 0;
    for (int64_t i = 0; i < count; i++) {
        joining->strips[i].labels_before = labels;
        labels += joining->strips[i].labels;
    }
    joining->merged = call->host->scratch(call, ((size_t)labels + 1) * sizeof(uint32_t));
    if (!joining->merged)
        return GPUD_NO_MEMORY;
    plant(joining->merged, -1, labels);
    for (int64_t i = 1; i < count; i++)
        join_seam(joining, &joining->strips[i]);
    *components = number_trees(joining->merged, 0, labels, 0);
    call->host->parallel(call, count, 1, relabel_strips, joining);
    return GPUD_OK;
}

static int64_t count_strips(const struct runs *runs, int64_t threads) {
    int64_t by_runs = runs->before[runs->words] / MIN_STRIP_RUNS;
    int64_t by_rows = runs->view.pixels / runs->view.width / MIN_STRIP_ROWS;
    int64_t count = by_runs < by_rows ? by_runs : by_rows;
    return count < 1 ? 1 : count < threads ? count : threads;
}

gpud_status ISA_NAME(components_label_runs)(gpud_call *call, const struct runs *runs) {
    int64_t count = count_strips(runs, call->threads);
    struct joining joining = {runs, call->host->scratch(call, count * sizeof(struct strip))};
    if (!joining.strips)
        return GPUD_NO_MEMORY;
    for (int64_t i = 0; i < count; i++)
        joining.strips[i] = (struct strip){runs->words * i / count, runs->words * (i + 1) / count};
    runs->labels[0] = 0;
    call->host->parallel(call, count, 1, label_strips, &joining);

    uint32_t components = joining.strips[0].labels;
    gpud_status status = count > 1 ? merge_strips(call, &joining, count, &components) : GPUD_OK;
    if (components > INT32_MAX)
        gpud_raise(call, components);
    return status;
}
