/* separable_filter for every dtype and kind, one pass over the tensor for each axis.
 *
 * A tile is copied into a dense buffer, with the rows beyond the axis's ends filled in. There the
 * next row is always `width` elements on, so that one flat loop serves every axis. Results whose
 * windows run from one line of the tile into the next are computed too, and not stored. */
#include "kernels/ops/filter/cpu.h"

enum {
    BUFFERS = 3,
    UNROLL = 4,
    SPARE_BYTES = UNROLL * SIMD_BYTES, /* After a buffer, for loops that take whole vectors. */
    NARROW_TILE_BYTES = 12 << 10,      /* So that the buffers fit the L1 cache. */
    WIDE_TILE_BYTES = 160 << 10,       /* Likewise for the L2 cache. */
    TILE_ROWS = 640,                   /* Up to this many, a tile spans its axis. */
    TILE_ROW_BYTES = 1024,
    LARGEST_TILE_BYTES = 4 << 20, /* Tiles get narrower for windows that would need more. */
    BLOCK_ROW_BYTES = 256         /* The least for which a call for each row pays. */
};

struct job {
    const gpud_call *call;
    const struct filter_pass *pass;
    struct filter_tiling tiling;
    filter_converter *load, *store;
    filter_combiner *combine;
    int symmetry;
    int64_t bytes; /* Of an element in the buffers. */
    char *scratch;
    int64_t buffer_bytes;
    int64_t threads; /* That have scratch: only one if no pass has several tiles. */
};

static int64_t buffer_element_bytes(const struct filter_pass *pass) {
    return filter_is_extreme(pass->kind) ? (int64_t)gpud_dtype_bytes(pass->to_dtype) : 8;
}

static struct filter_tiling tiling_of(const struct filter_pass *pass) {
    int64_t bytes = buffer_element_bytes(pass), least_rows = 3 * (pass->size - 1);
    int64_t rows = filter_min(pass->length + pass->size - 1, TILE_ROWS);
    int64_t tallest = filter_min(pass->length, least_rows) + pass->size;
    int64_t row_bytes = filter_min(WIDE_TILE_BYTES / rows, LARGEST_TILE_BYTES / tallest);
    row_bytes = row_bytes > 64 ? filter_min(row_bytes / 64 * 64, TILE_ROW_BYTES) : row_bytes;
    int64_t width = filter_min(pass->inner, filter_max(row_bytes / bytes, 1));
    int64_t elements = filter_max(NARROW_TILE_BYTES / bytes, rows * width);
    return filter_tiling_of(pass, width, elements, least_rows);
}

/* The offset in bytes of a tile's first column, in a row of one of its lines. */
static int64_t tensor_offset(const struct filter_pass *pass, const struct filter_tile *tile,
                             int64_t line, int64_t row, gpud_dtype dtype) {
    int64_t index = ((tile->line + line) * pass->length + row) * pass->inner + tile->column;
    return index * (int64_t)gpud_dtype_bytes(dtype);
}

static void convert_rows(filter_converter *convert, char *to, int64_t to_stride, const char *from,
                         int64_t from_stride, int64_t rows, int64_t width, bool are_dense) {
    if (are_dense)
        convert(to, from, rows * width);
    for (int64_t row = 0; !are_dense && row < rows; row++)
        convert(to + row * to_stride, from + row * from_stride, width);
}

/* Fills in row `row`, which lies beyond an end of the axis, in each line of the buffer. The rows
 * from `begin` to `end` - 1 are there already. */
static void load_outer_row(const struct job *job, const struct filter_tile *tile, char *buffer,
                           int64_t row, int64_t begin, int64_t end) {
    const struct filter_pass *pass = job->pass;
    int64_t source = edge_index(pass->mode, row, pass->length);
    int64_t row_bytes = tile->width * job->bytes;
    int64_t line_bytes = (tile->rows + pass->size - 1) * row_bytes;
    char *to = buffer + (row - tile->row + pass->before) * row_bytes;
    if (source == EDGE_OUTSIDE) {
        const void *cval =
            filter_is_extreme(pass->kind) ? (const void *)&pass->cval_bits : &pass->cval;
        fill_elements(to, cval, job->bytes, tile->width);
        for (int64_t line = 1; line < tile->lines; line++)
            copy_bytes(to + line * line_bytes, to, row_bytes);
    } else if (source >= begin && source < end) {
        const char *from = to + (source - row) * row_bytes;
        for (int64_t line = 0; line < tile->lines; line++)
            copy_bytes(to + line * line_bytes, from + line * line_bytes, row_bytes);
    } else {
        for (int64_t line = 0; line < tile->lines; line++) {
            int64_t offset = tensor_offset(pass, tile, line, source, pass->from_dtype);
            job->load(to + line * line_bytes, (const char *)pass->from + offset, tile->width);
        }
    }
}

static void load_tile(const struct job *job, const struct filter_tile *tile, char *buffer,
                      struct stop_poll *poll) {
    const struct filter_pass *pass = job->pass;
    int64_t rows = tile->rows + pass->size - 1, row_bytes = tile->width * job->bytes;
    int64_t first = tile->row - pass->before;
    int64_t begin = filter_max(first, 0), end = filter_min(first + rows, pass->length);
    for (int64_t line = 0; line < tile->lines; line++)
        convert_rows(job->load, buffer + (line * rows + begin - first) * row_bytes, row_bytes,
                     (const char *)pass->from +
                         tensor_offset(pass, tile, line, begin, pass->from_dtype),
                     pass->inner * (int64_t)gpud_dtype_bytes(pass->from_dtype), end - begin,
                     tile->width, tile->width == pass->inner);
    for (int64_t row = first; row < begin && !should_stop_after(poll, 1); row++)
        load_outer_row(job, tile, buffer, row, begin, end);
    for (int64_t row = end; row < first + rows && !should_stop_after(poll, 1); row++)
        load_outer_row(job, tile, buffer, row, begin, end);
    memset(buffer + tile->lines * rows * row_bytes, 0, SPARE_BYTES);
}

static void store_tile(const struct job *job, const struct filter_tile *tile, const char *buffer) {
    const struct filter_pass *pass = job->pass;
    int64_t rows = tile->rows + pass->size - 1, row_bytes = tile->width * job->bytes;
    for (int64_t line = 0; line < tile->lines; line++)
        convert_rows(job->store,
                     (char *)pass->to + tensor_offset(pass, tile, line, tile->row, pass->to_dtype),
                     pass->inner * (int64_t)gpud_dtype_bytes(pass->to_dtype),
                     buffer + line * rows * row_bytes, row_bytes, tile->rows, tile->width,
                     tile->width == pass->inner);
}

/* UNROLL vectors of results, with the reference's order of operations. */
SIMD_INLINE void correlate_vectors(double *to, const double *from, const double *weights,
                                   int64_t size, int64_t width, int symmetry) {
    int64_t last = size - 1, first = symmetry ? last / 2 : last;
    vf64 sums[UNROLL];
    for (int64_t v = 0; v < UNROLL; v++)
        sums[v] = vf64_load(from + first * width + v * DOUBLE_LANES) * weights[first];
    for (int64_t k = 0; k < first; k++) {
        for (int64_t v = 0; v < UNROLL; v++) {
            vf64 value = vf64_load(from + k * width + v * DOUBLE_LANES);
            if (symmetry) {
                vf64 opposite = vf64_load(from + (last - k) * width + v * DOUBLE_LANES);
                value = symmetry > 0 ? value + opposite : value - opposite;
            }
            sums[v] += value * weights[k];
        }
    }
    for (int64_t v = 0; v < UNROLL; v++)
        vf64_store(to + v * DOUBLE_LANES, sums[v]);
}

static void correlate(const struct job *job, double *to, const double *from, int64_t count,
                      int64_t width, struct stop_poll *poll) {
    const double *weights = job->pass->weights;
    int64_t size = job->pass->size;
    for (int64_t at = 0; at < count && !should_stop_after(poll, size);
         at += (int64_t)UNROLL * DOUBLE_LANES) {
        if (job->symmetry > 0)
            correlate_vectors(to + at, from + at, weights, size, width, 1);
        else if (job->symmetry < 0)
            correlate_vectors(to + at, from + at, weights, size, width, -1);
        else
            correlate_vectors(to + at, from + at, weights, size, width, 0);
    }
}

/* Combines `size` elements that lie `width` apart, for `count` results, in three steps each. The
 * rows are cut into blocks of `size`, so that a window is the end of one block and the start of the
 * next (van Herk's method). `values` is overwritten. */
static void combine_by_blocks(const struct job *job, char *to, char *values, int64_t count,
                              int64_t width, int64_t size) {
    int64_t bytes = job->bytes, row_bytes = width * bytes, total = count + (size - 1) * width;
    for (int64_t block = 0; block < count; block += size * width) {
        int64_t last = block + (size - 1) * width, columns = filter_min(width, count - block);
        memcpy(to + last * bytes, values + last * bytes, (size_t)(columns * bytes));
        for (int64_t at = last - width; at >= block; at -= width)
            job->combine(to + at * bytes, values + at * bytes, to + at * bytes + row_bytes,
                         columns);
    }
    for (int64_t block = size * width; block < total; block += size * width) {
        for (int64_t at = block; at < block + (size - 1) * width && at < total; at += width) {
            int64_t columns = filter_min(width, total - at);
            char *start = values + at * bytes, *result = to + (at - (size - 1) * width) * bytes;
            if (at > block)
                job->combine(start, start, start - row_bytes, columns);
            job->combine(result, result, start, columns);
        }
    }
}

/* The sums, minima or maxima of `count` windows of buffers[0]. Returns the buffer that has them.
 *
 * Each step of the loop combines pairs, which halves the window and doubles the distance between
 * its elements; an odd element goes into `rest`. After a bounded number of steps, the window is one
 * element or the rows are wide enough for combine_by_blocks(). Unlike a running sum, this never
 * subtracts, so that NaN or a huge value affects only the windows that hold it. */
static char *combine_windows(const struct job *job, char *const *buffers, int64_t count,
                             int64_t width) {
    char *values = buffers[0], *spare = buffers[1], *rest = NULL;
    int64_t size = job->pass->size, bytes = job->bytes;
    while (size > 1 && (size < 8 || width * bytes < BLOCK_ROW_BYTES)) {
        const char *odd = values + (size - 1) * width * bytes;
        if (size == 3 && !rest) {
            job->combine(spare, values, values + width * bytes, count);
            job->combine(spare, spare, odd, count);
            return spare;
        }
        if (size % 2 && rest)
            job->combine(rest, rest, odd, count);
        else if (size % 2)
            rest = memcpy(buffers[2], odd, (size_t)(count * bytes));
        size /= 2;
        job->combine(spare, values, values + width * bytes, count + (size - 1) * 2 * width);
        width *= 2;
        char *pairs = spare;
        spare = values;
        values = pairs;
    }
    if (size > 1) {
        combine_by_blocks(job, spare, values, count, width, size);
        values = spare;
    }
    if (rest)
        job->combine(values, values, rest, count);
    return values;
}

static void divide(double *values, int64_t count, double divisor) {
    for (int64_t i = 0; i < count; i++)
        values[i] /= divisor;
}

static void filter_tiles(void *context, int64_t begin, int64_t end, uint32_t thread) {
    const struct job *job = context;
    const struct filter_pass *pass = job->pass;
    struct stop_poll poll = {job->call};
    char *buffers[BUFFERS];
    for (int64_t i = 0; i < BUFFERS; i++)
        buffers[i] = job->scratch + (thread % job->threads * BUFFERS + i) * job->buffer_bytes;
    for (int64_t number = begin; number < end; number++) {
        struct filter_tile tile = filter_tile_at(pass, &job->tiling, number);
        int64_t halo = (pass->size - 1) * tile.width;
        int64_t count = tile.lines * (tile.rows * tile.width + halo) - halo;
        load_tile(job, &tile, buffers[0], &poll);
        if (should_stop_after(&poll, count + halo))
            return;
        void *results = buffers[1];
        if (pass->kind == FILTER_CORRELATE)
            correlate(job, results, (const void *)buffers[0], count, tile.width, &poll);
        else
            results = combine_windows(job, buffers, count, tile.width);
        if (pass->kind == FILTER_MEAN)
            divide(results, count, (double)pass->size);
        store_tile(job, &tile, results);
    }
}

static int64_t tile_bytes(const struct filter_pass *pass, const struct filter_tiling *tiling) {
    return tiling->lines * (tiling->rows + pass->size - 1) * tiling->width *
           buffer_element_bytes(pass);
}

static gpud_status run_pass(gpud_call *call, const struct filter_pass *pass, void *context) {
    struct job *job = context;
    bool is_extreme = filter_is_extreme(pass->kind);
    job->pass = pass;
    job->tiling = tiling_of(pass);
    job->bytes = buffer_element_bytes(pass);
    job->load =
        (is_extreme ? ISA_NAME(filter_copier) : ISA_NAME(filter_to_doubles))(pass->from_dtype);
    job->store =
        (is_extreme ? ISA_NAME(filter_copier) : ISA_NAME(filter_from_doubles))(pass->to_dtype);
    if (pass->kind == FILTER_CORRELATE)
        job->symmetry = filter_symmetry(pass->weights, pass->size);
    else
        job->combine = ISA_NAME(filter_combiner_for)(pass->kind, pass->to_dtype);
    int64_t grain = filter_divide(256 << 10, tile_bytes(pass, &job->tiling));
    call->host->parallel(call, job->tiling.count, grain, filter_tiles, job);
    return should_stop(call) ? GPUD_CANCELLED : GPUD_OK;
}

gpud_status ISA_NAME(separable_filter_cpu)(gpud_call *call) {
    gpud_status status = GPUD_OK;
    if (gpud_tensor_elements(&call->outputs[0]) == 0 || ISA_NAME(filter_smooth)(call, &status))
        return status;
    struct job job = {call, .threads = 1};
    bool in_place = true; /* A tile that spans its axis reads only what it then overwrites. */
    for (uint32_t i = 0; i < filter_pass_count(call); i++) {
        struct filter_pass pass = filter_pass_of(call, i);
        struct filter_tiling tiling = tiling_of(&pass);
        int64_t bytes = filter_divide(tile_bytes(&pass, &tiling), 64) * 64 + SPARE_BYTES;
        job.buffer_bytes = filter_max(job.buffer_bytes, bytes);
        in_place &= i == 0 || tiling.along == 1;
        job.threads = tiling.count > 1 ? call->threads : job.threads;
    }
    job.scratch = call->host->scratch(call, (size_t)(job.threads * BUFFERS * job.buffer_bytes));
    return job.scratch ? filter_run_passes(call, run_pass, &job, in_place) : GPUD_NO_MEMORY;
}
