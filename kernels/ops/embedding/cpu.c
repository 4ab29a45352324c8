/* embedding_bag. Fetching scattered rows is nearly all of the work, so each is asked for early, and
 * the sums stay in registers: a strip of up to eight vectors of columns at a time.
 *
 * Rows of at least a vector need no partial ones. The last vector of a strip overlaps the one
 * before it instead, and likewise the last strip of a row. */
#include "kernels/common/dispatch.h"
#include "kernels/common/simd/rows.h"
#include "kernels/ops/embedding/pieces.h"

enum { STRIP_VECTORS = 8, PREFETCH_BYTES = 8 << 10 };

/* An item of work is one piece of a bag. */
struct job {
    struct embedding embedding;
    const gpud_call *call;
    int64_t pieces;   /* Of each bag. */
    void *piece_sums; /* NULL if each bag is one piece. */
    int64_t vectors;  /* Of each strip. */
    int64_t ahead;    /* By how many entries the prefetches lead. */
};

/* `columns` columns from `first` on, as `vectors` vectors of `count` lanes. */
struct strip {
    int64_t first, columns, vectors, count;
};

SIMD_INLINE int64_t vector_start(struct strip strip, int64_t vector) {
    return vector + 1 < strip.vectors ? vector * strip.count : strip.columns - strip.count;
}

SIMD_INLINE void prefetch_strip(uintptr_t start, struct strip strip, gpud_dtype dtype) {
    int64_t bytes = strip.vectors * strip.count * real_bytes(dtype);
    int64_t lines = strip.vectors > 1 ? (bytes - 1) / ROW_LINE_BYTES + 1 : 1;
#pragma GCC unroll 8
    for (int64_t line = 0; line < lines; line++)
        __builtin_prefetch((const void *)(start + line * ROW_LINE_BYTES));
    if (bytes > 8)
        __builtin_prefetch((const void *)(start + strip.columns * real_bytes(dtype) - 1));
}

/* Adds up one strip of a piece, into `sums`. Fails on a bad index. */
SIMD_INLINE bool sum_strip(const struct job *job, struct piece piece, struct strip strip,
                           vreal *sums, gpud_dtype dtype) {
    const struct embedding copy = job->embedding, *e = &copy; /* It can stay in registers. */
    const char *table = (const char *)e->params + strip.first * real_bytes(dtype);
    uint64_t row_bytes = e->width * real_bytes(dtype);
    int64_t ahead = piece.end + job->ahead <= e->bags * e->length ? job->ahead : 0;
    vreal running[STRIP_VECTORS] = {0};
    for (int64_t position = piece.begin; position < piece.end; position++) {
        /* This index is unchecked, but only a hint comes of it. */
        prefetch_strip((uintptr_t)table + embedding_index(e, position + ahead) * row_bytes, strip,
                       dtype);
        uint64_t row = embedding_index(e, position);
        if (__builtin_expect(row >= (uint64_t)e->rows, 0)) {
            gpud_raise(job->call, position);
            return false;
        }
        vreal weight =
            e->weights ? vreal_load_splat(e->weights, position, dtype) : vreal_splat(1, dtype);
#pragma GCC unroll 8
        for (int64_t v = 0; v < strip.vectors; v++) {
            vreal term =
                vreal_load(table + row * row_bytes, vector_start(strip, v), strip.count, dtype);
            running[v] = vreal_fma(weight, term, running[v], dtype);
        }
    }
#pragma GCC unroll 8
    for (int64_t v = 0; v < strip.vectors; v++)
        sums[v] = running[v];
    return true;
}

SIMD_INLINE void write_strip(const struct job *job, int64_t item, struct strip strip,
                             const vreal *sums, gpud_dtype dtype) {
    const struct embedding *e = &job->embedding;
    for (int64_t v = 0; v < strip.vectors; v++) {
        int64_t at = item * e->width + strip.first + vector_start(strip, v);
        vreal sum = sums[v];
        if (job->piece_sums) {
            vreal_store(job->piece_sums, at, strip.count, sum, real_dtype(dtype));
            continue;
        }
        if (e->divisor != 1)
            sum = vreal_divide(sum, vreal_splat((double)e->divisor, dtype), dtype);
        vreal_store(e->output, at, strip.count, sum, dtype);
    }
}

/* For strips of whole vectors. */
ROW_SHARED void write_wide_strip(const struct job *job, int64_t item, int64_t first,
                                 int64_t columns, const vreal *sums) {
    if (job->embedding.dtype == GPUD_BF16) {
        write_strip(job, item, (struct strip){first, columns, job->vectors, LANES}, sums,
                    GPUD_BF16);
        return;
    }
    WITH_FLOAT_DTYPE(job->embedding.dtype,
                     write_strip(job, item,
                                 (struct strip){first, columns, job->vectors, vreal_lanes(DTYPE)},
                                 sums, DTYPE));
}

SIMD_INLINE struct piece piece_of(const struct job *job, int64_t item) {
    int64_t length = job->embedding.length, bag = job->piece_sums ? item / job->pieces : item;
    int64_t begin = bag * length + (item - bag * job->pieces) * PIECE_ENTRIES;
    int64_t end = (bag + 1) * length;
    return (struct piece){bag, begin, end - begin < PIECE_ENTRIES ? end : begin + PIECE_ENTRIES};
}

/* `vectors` is a constant. */
SIMD_INLINE void sum_pieces(const struct job *job, int64_t begin, int64_t end, int64_t width,
                            int64_t vectors, int64_t count, gpud_dtype dtype) {
    struct strip strip = {0, vectors * count < width ? vectors * count : width, vectors, count};
    for (int64_t item = begin; item < end; item++) {
        struct piece piece = piece_of(job, item);
        for (int64_t done = 0; done < width; done += strip.columns) {
            vreal sums[STRIP_VECTORS];
            strip.first = done + strip.columns < width ? done : width - strip.columns;
            if (!sum_strip(job, piece, strip, sums, dtype))
                return;
            if (vectors == 1)
                write_strip(job, item, strip, sums, dtype);
            else
                write_wide_strip(job, item, strip.first, strip.columns, sums);
        }
    }
}

SIMD_INLINE void sum_items(void *context, int64_t begin, int64_t end, uint32_t thread, int few,
                           gpud_dtype dtype) {
    (void)thread;
    const struct job *job = context;
    int64_t width = few ? few : job->embedding.width, lanes = vreal_lanes(dtype);
    if (width < lanes) {
        sum_pieces(job, begin, end, width, 1, width, dtype);
        return;
    }
#define STRIPS_OF(vectors)                                         \
    case vectors:                                                  \
        sum_pieces(job, begin, end, width, vectors, lanes, dtype); \
        break;
    switch (few ? 1 : job->vectors) {
        STRIPS_OF(1)
        STRIPS_OF(2)
        STRIPS_OF(3)
        STRIPS_OF(4)
        STRIPS_OF(5)
        STRIPS_OF(6)
        STRIPS_OF(7)
        STRIPS_OF(STRIP_VECTORS)
    }
#undef STRIPS_OF
}

ROW_TASKS(sum_tasks, sum_items)
ROW_TASK(sum_items_bf16, sum_items, 0, GPUD_BF16)

static void join_bags(void *context, int64_t begin, int64_t end, uint32_t thread) {
    (void)thread;
    const struct job *job = context;
    for (int64_t bag = begin; bag < end; bag++)
        embedding_join(&job->embedding, bag, job->piece_sums, bag * job->pieces, job->pieces);
}

gpud_status ISA_NAME(embedding_cpu)(gpud_call *call) {
    struct embedding e = embedding_of(call);
    if (e.bags * e.length == 0 || e.width == 0 || e.rows == 0)
        return embedding_without_terms(call, &e);
    int64_t vectors = (e.width - 1) / vreal_lanes(e.dtype) + 1;
    int64_t strips = (vectors - 1) / STRIP_VECTORS + 1;
    struct job job = {e, call, .pieces = (e.length - 1) / PIECE_ENTRIES + 1,
                      .vectors = (vectors - 1) / strips + 1,
                      .ahead =
                          PREFETCH_BYTES / (e.width * real_bytes(e.dtype) + ROW_LINE_BYTES) + 16};
    if (job.pieces > 1) {
        job.piece_sums = call->host->scratch(call, e.bags * job.pieces * e.width *
                                                       real_bytes(real_dtype(e.dtype)));
        if (!job.piece_sums)
            return GPUD_NO_MEMORY;
    }
    call->host->parallel(
        call, e.bags * job.pieces, embedding_grain(&e, e.length / job.pieces + 1),
        e.dtype == GPUD_BF16 ? sum_items_bf16 : row_task(sum_tasks, e.width, e.dtype), &job);
    if (job.piece_sums && *call->refusal == GPUD_NO_REFUSAL)
        call->host->parallel(call, e.bags, embedding_grain(&e, 8 * job.pieces), join_bags, &job);
    return GPUD_OK;
}
