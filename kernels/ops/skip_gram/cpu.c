/* A token's labels are two copies from the input, and its tokens one fill. They go in whole chunks,
 * and the next token overwrites the excess. The tokens are cut into parts, one for each task. */
#include "kernels/common/simd/simd.h"
#include "kernels/ops/skip_gram/skip_gram.h"

enum {
    /* Wider stores would mostly straddle two cache lines, to no gain. */
    CHUNK = SIMD_BYTES == 16 ? 16 : 32,
    /* Sides up to this many bytes are all copied at the greatest size, which spares a branch. */
    SHORT_SIDE = 64,
    PREFETCH_BYTES = 2048,
    PART_BYTES = 1 << 20,
    LARGEST_PART_BYTES = 16 << 20, /* A stopped call ends between parts. */
    PARTS_PER_THREAD = 8,
    COUNTING_GRAIN = 1 << 16
};

typedef uint16_t chunk16 __attribute__((vector_size(CHUNK)));
typedef uint32_t chunk32 __attribute__((vector_size(CHUNK)));
typedef uint64_t chunk64 __attribute__((vector_size(CHUNK)));

struct work {
    struct skip_gram gram;
    const char *x;
    char *tokens, *labels;
    int64_t bytes; /* Of a token. */
    int64_t part_tokens;
    int64_t *offsets; /* The pairs before each part, and then all of them. */
};

SIMD_INLINE chunk64 repeat(const char *token, int bytes) {
    uint64_t value = 0;
    memcpy(&value, token, bytes);
    return bytes == 2   ? (chunk64)((chunk16){0} + (uint16_t)value)
           : bytes == 4 ? (chunk64)((chunk32){0} + (uint32_t)value)
                        : (chunk64){0} + value;
}

/* Sizes and offsets from here on are in bytes. Each emit_ function returns the next offset. */
static int64_t emit_exactly(const struct work *work, int64_t position, chunk64 repeated,
                            int64_t at) {
    struct skip_gram_reach reach = skip_gram_reach_of(&work->gram, position);
    const char *token = work->x + position * work->bytes;
    int64_t before = reach.before * work->bytes, left = before + work->gram.self * work->bytes;
    int64_t size = left + reach.after * work->bytes, done = 0;
    memcpy(work->labels + at, token - before, left);
    memcpy(work->labels + at + left, token + work->bytes, size - left);
    for (; done + CHUNK <= size; done += CHUNK)
        memcpy(work->tokens + at + done, &repeated, CHUNK);
    memcpy(work->tokens + at + done, &repeated, size - done);
    return at + size;
}

/* Copies `size` bytes, rounded up to whole chunks, for each side; that must cover the token too. */
SIMD_INLINE int64_t emit_chunks(const struct work *work, const char *token, int64_t at,
                                int64_t side, int64_t size, int bytes) {
    char *tokens = work->tokens + at, *labels = work->labels + at;
    int64_t left = side + work->gram.self * bytes;
    chunk64 repeated = repeat(token, bytes);
    __builtin_prefetch((const void *)((uintptr_t)tokens + PREFETCH_BYTES), 1);
    __builtin_prefetch((const void *)((uintptr_t)labels + PREFETCH_BYTES), 1);
    for (int64_t done = 0; done < size; done += CHUNK)
        memcpy(labels + done, token - side + done, CHUNK);
    for (int64_t done = 0; done < size; done += CHUNK) {
        memcpy(labels + left + done, token + bytes + done, CHUNK);
        memcpy(tokens + 2 * done, &repeated, CHUNK);
        memcpy(tokens + 2 * done + CHUNK, &repeated, CHUNK);
    }
    return at + left + side;
}

/* For tokens that are known to have space. `size` is a constant that covers the widest window. */
SIMD_INLINE int64_t emit_short(const struct work *shared, int64_t begin, int64_t end, int64_t at,
                               int size, int bytes) {
    const struct work work = *shared;
    if (work.gram.choices == 1) {
        for (int64_t i = begin; i < end; i++)
            at = emit_chunks(&work, work.x + i * bytes, at, work.gram.min_skips * bytes, size,
                             bytes);
        return at;
    }
    for (int64_t i = begin; i < end; i++)
        at = emit_chunks(&work, work.x + i * bytes, at, skip_gram_window(&work.gram, i) * bytes,
                         size, bytes);
    return at;
}

/* For any token. Nothing at or past `stop` may be written. */
SIMD_INLINE int64_t emit_one(const struct work *work, int64_t position, int64_t at, int64_t stop,
                             int bytes) {
    const char *token = work->x + position * bytes;
    struct skip_gram_reach reach = skip_gram_reach_of(&work->gram, position);
    int64_t side = reach.before * bytes, size = side + bytes;
    if (reach.before == reach.after && size + CHUNK < (work->gram.count - position) * bytes &&
        2 * (size + CHUNK) <= stop - at)
        return emit_chunks(work, token, at, side, size, bytes);
    return emit_exactly(work, position, repeat(token, bytes), at);
}

SIMD_INLINE void emit_part(const struct work *work, int64_t part, int bytes) {
    const struct skip_gram *gram = &work->gram;
    int64_t position = part * work->part_tokens;
    int64_t end = skip_gram_min(position + work->part_tokens, gram->count);
    int64_t at = work->offsets[part] * bytes, stop = work->offsets[part + 1] * bytes;
    int64_t widest = skip_gram_min(gram->min_skips + (int64_t)(gram->choices - 1), gram->count);
    int64_t size = (widest + gram->self) * bytes;
    while (position < end) {
        /* How many tokens are sure to stay inside the input and the part's outputs. */
        int64_t safe = skip_gram_min(gram->count - 1 - SHORT_SIDE / bytes - position,
                                     (stop - at) / (2 * SHORT_SIDE));
        if (size > SHORT_SIDE || position < widest || safe <= 0) {
            at = emit_one(work, position++, at, stop, bytes);
            continue;
        }
        int64_t next = skip_gram_min(position + safe, end);
        at = size <= SHORT_SIDE / 2 ? emit_short(work, position, next, at, SHORT_SIDE / 2, bytes)
                                    : emit_short(work, position, next, at, SHORT_SIDE, bytes);
        position = next;
    }
}

static void emit_parts(void *context, int64_t begin, int64_t end, uint32_t thread) {
    (void)thread;
    const struct work *work = context;
    for (int64_t part = begin; part < end; part++) {
        if (work->bytes == 2)
            emit_part(work, part, 2);
        else if (work->bytes == 4)
            emit_part(work, part, 4);
        else
            emit_part(work, part, 8);
    }
}

/* For any part but the last. */
static void count_parts(void *context, int64_t begin, int64_t end, uint32_t thread) {
    (void)thread;
    const struct work *work = context;
    for (int64_t part = begin; part < end; part++)
        work->offsets[part + 1] =
            skip_gram_pairs(&work->gram, part * work->part_tokens, (part + 1) * work->part_tokens);
}

gpud_status ISA_NAME(skip_gram_cpu)(gpud_call *call) {
    int64_t pairs = call->outputs[0].shape[0];
    if (pairs == 0)
        return GPUD_OK;
    struct work work = {skip_gram_of(call), call->inputs[0].data, call->outputs[0].data,
                        call->outputs[1].data, (int64_t)gpud_dtype_bytes(call->inputs[0].dtype)};
    work.x += work.gram.start * work.bytes;

    /* With one part, nothing needs counting. */
    int64_t most_parts = call->threads > 1 ? call->threads * PARTS_PER_THREAD : 1;
    int64_t parts = skip_gram_min(2 * pairs * work.bytes / PART_BYTES + 1, most_parts) +
                    2 * pairs * work.bytes / LARGEST_PART_BYTES;
    work.part_tokens = (work.gram.count - 1) / parts + 1;
    parts = (work.gram.count - 1) / work.part_tokens + 1;
    work.offsets = call->host->scratch(call, (parts + 1) * sizeof *work.offsets);
    if (!work.offsets)
        return GPUD_NO_MEMORY;

    int64_t grain = work.gram.choices > 1 ? COUNTING_GRAIN / work.part_tokens + 1 : parts;
    call->host->parallel(call, parts - 1, grain, count_parts, &work);
    work.offsets[0] = 0;
    for (int64_t part = 1; part < parts; part++)
        work.offsets[part] += work.offsets[part - 1];
    work.offsets[parts] = pairs;
    call->host->parallel(call, parts, 1, emit_parts, &work);
    return GPUD_OK;
}
