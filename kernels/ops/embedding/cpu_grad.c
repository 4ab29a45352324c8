/* embedding_bag_grad. With the entries sorted by row, both gradients come from one pass in order
 * over the table: each row of params is read once, and each row of params_grads written once. */
#include "kernels/common/simd/rows.h"
#include "kernels/ops/embedding/pieces.h"

/* By how many entries, and rows, the prefetches lead. */
enum { AHEAD = 16, ROWS_AHEAD = 8 };

enum { STRIP_COLUMNS = 1024 };

/* The running sums of some neighbouring columns: few enough to stay in the nearest cache. */
struct strip {
    vreal sums[STRIP_COLUMNS / DOUBLE_LANES];
};

SIMD_INLINE int64_t strip_width(int64_t width, int64_t first_column) {
    return width - first_column < STRIP_COLUMNS ? width - first_column : STRIP_COLUMNS;
}

SIMD_INLINE vreal *strip_at(struct strip *strip, int64_t column, gpud_dtype dtype) {
    return (vreal *)((char *)strip->sums + column * real_bytes(real_dtype(dtype)));
}

/* A strip is zero when a sum starts. Writing the sum out leaves it so for the next. */
SIMD_INLINE void strip_init(struct strip *strip, int64_t width, gpud_dtype dtype) {
    int64_t vectors = (strip_width(width, 0) - 1) / vreal_lanes(dtype) + 1;
    memset(strip->sums, 0, vectors * sizeof(vreal));
}

SIMD_INLINE void strip_write_vector(struct strip *strip, void *to, int64_t divisor, int64_t at,
                                    int64_t count, gpud_dtype dtype) {
    vreal sum = *strip_at(strip, at, dtype);
    *strip_at(strip, at, dtype) = (vreal){0};
    __asm__(
        ""); /* Or GCC clears the strip apart, with a string instruction that is slow to start. */
    if (divisor != 1)
        sum = vreal_divide(sum, vreal_splat((double)divisor, dtype), dtype);
    vreal_store(to, at, count, sum, dtype);
}

/* Writes a whole sum, from element `first` of the output on. */
SIMD_INLINE void strip_write_output(struct strip *strip, const struct embedding *e, int64_t first,
                                    int64_t columns, gpud_dtype dtype) {
    char *to = (char *)e->output + first * real_bytes(dtype);
    ROW_STEPS(strip_write_vector, columns, dtype, strip, to, e->divisor);
}

/* Writes the sum of a piece, as embedding_join() takes it. */
SIMD_INLINE void strip_write_piece(struct strip *strip, void *piece_sums, int64_t first,
                                   int64_t columns, gpud_dtype dtype) {
    int64_t bytes = real_bytes(real_dtype(dtype));
    memcpy((char *)piece_sums + first * bytes, strip->sums, columns * bytes);
    strip_init(strip, columns, dtype);
}

struct job {
    struct embedding embedding;
    struct grouping grouping;
    void *piece_sums;
    bool items_are_pieces; /* Those of long rows. Otherwise they are the rows. */
};

struct entry {
    int64_t bag, position;
};

SIMD_INLINE struct entry entry_at(const struct job *job, int64_t i) {
    uint64_t packed = job->grouping.entries[i];
    int64_t bag = (int64_t)(packed >> job->grouping.slot_bits);
    int64_t slot = (int64_t)(packed & ((UINT64_C(1) << job->grouping.slot_bits) - 1));
    return (struct entry){bag, bag * job->embedding.length + slot};
}

SIMD_INLINE void prefetch_entry(const struct job *job, struct entry entry, const char *grads,
                                int64_t width, gpud_dtype dtype) {
    const struct embedding *e = &job->embedding;
    int64_t bytes = real_bytes(dtype);
    row_prefetch((uintptr_t)(grads + entry.bag * width * bytes), width * bytes);
    __builtin_prefetch((const char *)e->weights + entry.position * bytes);
    __builtin_prefetch((const char *)e->weights_grads + entry.position * bytes, 1);
}

SIMD_INLINE void prefetch_row(const struct job *job, int64_t row, int64_t row_bytes) {
    bool is_named = job->grouping.ends[row] > job->grouping.ends[row - 1];
    uintptr_t output = (uintptr_t)job->embedding.output + row * row_bytes;
    row_prefetch(output, row_bytes);
    row_prefetch(is_named ? (uintptr_t)job->embedding.params + row * row_bytes : output, row_bytes);
}

SIMD_INLINE void add_vector(struct strip *strip, vreal *dot, const char *grads, const char *params,
                            vreal weight, int64_t at, int64_t count, gpud_dtype dtype) {
    vreal grad = vreal_load(grads, at, count, dtype), *sum = strip_at(strip, at, dtype);
    *sum = vreal_fma(weight, grad, *sum, dtype);
    *dot = vreal_fma(vreal_load(params, at, count, dtype), grad, *dot, dtype);
}

/* Adds up one strip of a piece. Its entries' dot products pass from strip to strip in `dots`. */
SIMD_INLINE void add_piece(const struct job *job, struct piece piece, struct strip *strip,
                           double *dots, int64_t column, int64_t width, gpud_dtype dtype) {
    const struct embedding *e = &job->embedding;
    int64_t bytes = real_bytes(dtype), columns = strip_width(width, column);
    const char *params = (const char *)e->params + (piece.row * width + column) * bytes;
    const char *grads = (const char *)e->grads + column * bytes;
    for (int64_t i = piece.begin; i < piece.end; i++) {
        if (i + AHEAD < e->bags * e->length)
            prefetch_entry(job, entry_at(job, i + AHEAD), grads, width, dtype);
        struct entry entry = entry_at(job, i);
        vreal weight = vreal_load_splat(e->weights, entry.position, dtype), dot = {0};
        if (column > 0)
            dot = vreal_load(&dots[i - piece.begin], 0, 1, real_dtype(dtype));
        ROW_STEPS(add_vector, columns, dtype, strip, &dot, grads + entry.bag * width * bytes,
                  params, weight);
        dot = vreal_sum_pair(dot, dot, width, dtype);
        if (column + columns < width) {
            vreal_store(&dots[i - piece.begin], 0, 1, dot, real_dtype(dtype));
            continue;
        }
        if (e->divisor != 1)
            dot = vreal_divide(dot, vreal_splat((double)e->divisor, dtype), dtype);
        vreal_store(e->weights_grads, entry.position, 1, dot, dtype);
    }
}

SIMD_INLINE void sum_items(void *context, int64_t begin, int64_t end, uint32_t thread, int few,
                           gpud_dtype dtype) {
    (void)thread;
    const struct job job = *(const struct job *)context;
    const struct grouping *grouping = &job.grouping;
    int64_t width = few ? few : job.embedding.width;
    double dots[PIECE_ENTRIES];
    struct strip strip;
    strip_init(&strip, width, dtype);
    for (int64_t item = begin; item < end; item++) {
        struct piece piece = job.items_are_pieces ? grouping->pieces[item]
                                                  : (struct piece){item, grouping->ends[item - 1],
                                                                   grouping->ends[item]};
        if (!few && !job.items_are_pieces && item + ROWS_AHEAD < end)
            prefetch_row(&job, item + ROWS_AHEAD, width * real_bytes(dtype));
        if (piece.end - piece.begin > PIECE_ENTRIES)
            continue;
        for (int64_t column = 0; column < width; column += STRIP_COLUMNS) {
            int64_t columns = strip_width(width, column);
            add_piece(&job, piece, &strip, dots, column, width, dtype);
            if (job.items_are_pieces)
                strip_write_piece(&strip, job.piece_sums, item * width + column, columns, dtype);
            else
                strip_write_output(&strip, &job.embedding, item * width + column, columns, dtype);
        }
    }
}

ROW_TASKS(sum_tasks, sum_items)
ROW_TASK(sum_items_bf16, sum_items, 0, GPUD_BF16)

/* A long row is joined by the task that has its first piece. */
static void join_rows(void *context, int64_t begin, int64_t end, uint32_t thread) {
    (void)thread;
    const struct job *job = context;
    const int64_t *ends = job->grouping.ends;
    for (int64_t i = begin; i < end; i++) {
        struct piece piece = job->grouping.pieces[i];
        if (piece.begin == ends[piece.row - 1])
            embedding_join(&job->embedding, piece.row, job->piece_sums, i,
                           (ends[piece.row] - piece.begin - 1) / PIECE_ENTRIES + 1);
    }
}

gpud_status ISA_NAME(embedding_grad_cpu)(gpud_call *call) {
    struct embedding e = embedding_of(call);
    if (e.bags * e.length == 0 || e.width == 0 || e.rows == 0)
        return embedding_without_terms(call, &e);
    struct job job = {e, .items_are_pieces = true};
    gpud_status status = embedding_group(call, &e, &job.grouping);
    if (status || !job.grouping.entries)
        return status;
    int64_t pieces = job.grouping.piece_count;
    job.piece_sums = call->host->scratch(call, pieces * e.width * real_bytes(real_dtype(e.dtype)));
    if (!job.piece_sums)
        return GPUD_NO_MEMORY;

    gpud_task *task = e.dtype == GPUD_BF16 ? sum_items_bf16 : row_task(sum_tasks, e.width, e.dtype);
    call->host->parallel(call, pieces, embedding_grain(&e, PIECE_ENTRIES), task, &job);
    call->host->parallel(call, pieces, embedding_grain(&e, 8), join_rows, &job);
    job.items_are_pieces = false;
    call->host->parallel(call, e.rows, embedding_grain(&e, e.bags * e.length / e.rows + 1), task,
                         &job);
    return GPUD_OK;
}
