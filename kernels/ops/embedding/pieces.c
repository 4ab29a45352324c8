#include "kernels/ops/embedding/pieces.h"

#include "kernels/common/element.h"

enum { MIN_SLICE_ENTRIES = 1 << 15 };

/* A counting sort. Each slice of the bags counts for itself, and the sort is stable, so its result
 * is the same for any number of slices. */
struct sort {
    const gpud_call *call;
    const struct embedding *embedding;
    int64_t slices, slice_entries;
    int64_t *keys;     /* The checked indices. */
    int64_t *counters; /* By slice and row: first a count, then where the next entry goes. */
    uint64_t *entries;
    int slot_bits;
};

static int64_t slice_end(const struct sort *sort, int64_t slice) {
    int64_t total = sort->embedding->bags * sort->embedding->length;
    return slice + 1 < sort->slices ? (slice + 1) * sort->slice_entries : total;
}

static void count_slices(void *context, int64_t begin, int64_t end, uint32_t thread) {
    (void)thread;
    const struct sort *sort = context;
    const struct embedding e = *sort->embedding;
    for (int64_t slice = begin; slice < end; slice++) {
        int64_t *counters = sort->counters + slice * e.rows, *keys = sort->keys;
        memset(counters, 0, e.rows * sizeof *counters);
        for (int64_t i = slice * sort->slice_entries, stop = slice_end(sort, slice); i < stop;
             i++) {
            uint64_t row = embedding_index(&e, i);
            if (row >= (uint64_t)e.rows) {
                gpud_raise(sort->call, i);
                return;
            }
            keys[i] = (int64_t)row;
            counters[row]++;
        }
    }
}

static void place_slices(void *context, int64_t begin, int64_t end, uint32_t thread) {
    (void)thread;
    const struct sort sort = *(const struct sort *)context;
    int64_t length = sort.embedding->length;
    for (int64_t slice = begin; slice < end; slice++) {
        int64_t *counters = sort.counters + slice * sort.embedding->rows;
        int64_t i = slice * sort.slice_entries, bag = i / length, slot = i % length;
        for (int64_t stop = slice_end(&sort, slice); i < stop; i++) {
            sort.entries[counters[sort.keys[i]]++] = (uint64_t)bag << sort.slot_bits | slot;
            if (++slot == length)
                slot = 0, bag++;
        }
    }
}

/* Turns the counts into places, and lists the pieces of long rows. Returns how many there are. */
static int64_t lay_out(const struct sort *sort, struct piece *pieces) {
    int64_t rows = sort->embedding->rows, slices = sort->slices, end = 0, piece_count = 0;
    for (int64_t row = 0; row < rows; row++) {
        int64_t begin = end;
        for (int64_t slice = 0; slice < slices; slice++) {
            int64_t count = sort->counters[slice * rows + row];
            sort->counters[slice * rows + row] = end;
            end += count;
        }
        if (end - begin <= PIECE_ENTRIES)
            continue;
        for (; begin < end; begin += PIECE_ENTRIES)
            pieces[piece_count++] = (struct piece){
                row, begin, end - begin < PIECE_ENTRIES ? end : begin + PIECE_ENTRIES};
    }
    return piece_count;
}

gpud_status embedding_group(gpud_call *call, const struct embedding *e, struct grouping *grouping) {
    *grouping = (struct grouping){0};
    /* A slice has at least as many entries as counters, unless it is the only one. */
    int64_t total = e->bags * e->length;
    int64_t slices = total / (e->rows > MIN_SLICE_ENTRIES ? e->rows : MIN_SLICE_ENTRIES);
    slices = slices < 1 ? 1 : slices < call->threads ? slices : call->threads;
    struct sort sort = {call, e, slices, total / slices};
    while ((e->length - 1) >> sort.slot_bits)
        sort.slot_bits++;
    sort.keys = call->host->scratch(call, total * sizeof *sort.keys);
    sort.entries = call->host->scratch(call, total * sizeof *sort.entries);
    int64_t *counters = call->host->scratch(call, (slices * e->rows + 1) * sizeof *counters);
    struct piece *pieces = call->host->scratch(call, total / PIECE_ENTRIES * 2 * sizeof *pieces);
    if (!sort.keys || !sort.entries || !counters || !pieces)
        return GPUD_NO_MEMORY;

    sort.counters = counters + 1;
    call->host->parallel(call, slices, 1, count_slices, &sort);
    if (*call->refusal != GPUD_NO_REFUSAL)
        return GPUD_OK;
    int64_t piece_count = lay_out(&sort, pieces);
    call->host->parallel(call, slices, 1, place_slices, &sort);

    /* The last slice's counters have stopped at the rows' ends. */
    int64_t *ends = sort.counters + (slices - 1) * e->rows;
    ends[-1] = 0;
    *grouping = (struct grouping){sort.entries, sort.slot_bits, ends, pieces, piece_count};
    return GPUD_OK;
}

void embedding_join(const struct embedding *e, int64_t row, void *piece_sums, int64_t first,
                    int64_t count) {
    gpud_tensor sums = {piece_sums, e->dtype == GPUD_F64 ? GPUD_F64 : GPUD_F32};
    gpud_tensor output = {e->output, e->dtype};
    for (int64_t column = 0; column < e->width; column++) {
        double total = 0;
        for (int64_t piece = first; piece < first + count; piece++)
            total += element_get(&sums, piece * e->width + column);
        element_set(&output, row * e->width + column, total / (double)e->divisor);
    }
}

gpud_status embedding_without_terms(gpud_call *call, const struct embedding *e) {
    for (int64_t position = 0; position < e->bags * e->length; position++) {
        if (embedding_index(e, position) >= (uint64_t)e->rows) {
            gpud_raise(call, position);
            return GPUD_OK;
        }
    }
    if (call->input_count > EMBEDDING_GRADS)
        call->host->fill(call, e->weights_grads, 0, gpud_tensor_bytes(&call->outputs[1]));
    return call->host->fill(call, e->output, 0, gpud_tensor_bytes(&call->outputs[0]));
}
