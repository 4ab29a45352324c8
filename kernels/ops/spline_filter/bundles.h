/* The prefilter's CPU code, in the precision that REAL_BYTES chooses.
 *
 * A recursion cannot use vectors along its line, so each lane takes a line of its own. A bundle is
 * WAYS vectors of lines, which hides the latency of one step. It is copied to a buffer that stays
 * in the cache whatever the array's strides are, filtered there, and copied back. */
#include "kernels/common/simd/real.h"
#include "kernels/common/simd/transpose.h"
#include "kernels/common/stop.h"
#include "kernels/ops/spline_filter/spline_filter.h"

enum {
    WAYS = 4,
    BUNDLE_LINES = WAYS * REAL_LANES,
    MOST_BUFFER_ROWS = 1 << 15, /* Longer lines are filtered one by one, without a buffer. */
    GRAIN_ELEMENTS = 1 << 16
};

DEFINE_STARTS(vector, reals, real)

struct bundles {
    const gpud_call *call;
    struct prefilter_pass pass;
    reals *buffers;
    int64_t buffer_rows;
};

static int64_t smaller(int64_t a, int64_t b) {
    return a < b ? a : b;
}

/* Element i of the lines is the WAYS vectors from c[i stride]. */
static __attribute__((noinline)) void filter_bundle(const struct prefilter_pass *pass, reals *c,
                                                    int64_t stride) {
    int64_t length = pass->length;
    for (int p = 0; p < pass->pole_count; p++) {
        struct pole pole = pass->poles[p];
        reals z = VREAL(splat)((real)pole.z), gain = VREAL(splat)((real)pole_gain(pole.z));
        reals value[WAYS], *last = c + (length - 1) * stride;
#pragma GCC unroll 1
        for (int way = 0; way < WAYS; way++)
            c[way] = forward_start_vector(c + way, length, stride, pass->mode, pole);
        for (int way = 0; way < WAYS; way++)
            value[way] = c[way];
        for (reals *row = c; row != last;) {
            row += stride;
            for (int way = 0; way < WAYS; way++)
                row[way] = value[way] = VREAL(fma)(z, value[way], row[way]);
        }
#pragma GCC unroll 1
        for (int way = 0; way < WAYS; way++)
            last[way] = backward_start_vector(c + way, length, stride, pass->mode, pole);
        for (int way = 0; way < WAYS; way++)
            value[way] = last[way];
        for (reals *row = last; row != c;) {
            row -= stride;
            for (int way = 0; way < WAYS; way++)
                row[way] = value[way] = VREAL(fma)(z, value[way], gain * row[way]);
        }
    }
}

/* For lines that lie side by side in memory. `bundle` counts along `inner` first. */
static void filter_columns(const struct prefilter_pass *pass, int64_t bundle, reals *buffer) {
    int64_t length = pass->length, inner = pass->inner;
    int64_t across = (inner + BUNDLE_LINES - 1) / BUNDLE_LINES;
    int64_t column = bundle % across * BUNDLE_LINES, lines = smaller(inner - column, BUNDLE_LINES);
    int64_t first = bundle / across * length * inner + column;
    const real *from = (const real *)pass->from + first;
    real *to = (real *)pass->to + first;
    int64_t whole = lines / REAL_LANES, rest = lines % REAL_LANES;
    for (int64_t i = 0; i < length; i++) {
        for (int64_t way = 0; way < WAYS; way++) {
            buffer[i * WAYS + way] =
                way < whole ? VREAL(load)(from + i * inner + way * REAL_LANES) : (reals){0};
        }
        if (rest)
            buffer[i * WAYS + whole] = VREAL(load_part)(from + i * inner + lines - rest, rest);
    }
    filter_bundle(pass, buffer, WAYS);
    for (int64_t i = 0; i < length; i++) {
        for (int64_t way = 0; way < WAYS; way++) {
            if (way < whole)
                VREAL(store)(to + i * inner + way * REAL_LANES, buffer[i * WAYS + way]);
        }
        if (rest)
            VREAL(store_part)(to + i * inner + lines - rest, buffer[i * WAYS + whole], rest);
    }
}

/* Sets to[j to_stride + i] = from[i from_stride + j] for `rows` values of i and `columns` of j. */
static __attribute__((noinline)) void transpose(real *to, int64_t to_stride, const real *from,
                                                int64_t from_stride, int64_t rows,
                                                int64_t columns) {
#if REAL_BYTES == 4
    if (rows >= LANES && columns >= LANES) {
        /* The last squares overlap the ones before them. */
        for (int64_t row = 0; row < rows; row += LANES) {
            for (int64_t column = 0; column < columns; column += LANES) {
                int64_t i = smaller(row, rows - LANES), j = smaller(column, columns - LANES);
                vf32 square[LANES];
#pragma GCC unroll 16
                for (int k = 0; k < LANES; k++)
                    square[k] = vf32_load(from + (i + k) * from_stride + j);
                vf32_transpose(square);
#pragma GCC unroll 16
                for (int k = 0; k < LANES; k++)
                    vf32_store(to + (j + k) * to_stride + i, square[k]);
            }
        }
        return;
    }
#endif
    int64_t i = 0;
    for (; i + 4 <= rows; i += 4) {
        for (int64_t j = 0; j < columns; j++) {
            for (int k = 0; k < 4; k++)
                to[j * to_stride + i + k] = from[(i + k) * from_stride + j];
        }
    }
    for (; i < rows; i++) {
        for (int64_t j = 0; j < columns; j++)
            to[j * to_stride + i] = from[i * from_stride + j];
    }
}

/* For lines along the last axis, or with a few channels after it. Each lane takes one index of
 * `outer`, with all its channels. */
static void filter_rows(const struct prefilter_pass *pass, int64_t bundle, reals *buffer) {
    int64_t width = pass->length * pass->inner, first = bundle * BUNDLE_LINES * width;
    int64_t rows = smaller(pass->outer - bundle * BUNDLE_LINES, BUNDLE_LINES);
    if (rows < BUNDLE_LINES)
        memset(buffer, 0, (size_t)width * WAYS * sizeof *buffer);
    transpose((real *)buffer, BUNDLE_LINES, (const real *)pass->from + first, width, rows, width);
    for (int64_t channel = 0; channel < pass->inner; channel++)
        filter_bundle(pass, buffer + channel * WAYS, pass->inner * WAYS);
    transpose((real *)pass->to + first, width, (const real *)buffer, BUNDLE_LINES, width, rows);
}

static bool takes_rows(const struct prefilter_pass *pass) {
    return pass->inner < REAL_LANES && pass->outer >= pass->inner &&
           pass->length * pass->inner <= MOST_BUFFER_ROWS;
}

/* 0 if the pass goes line by line. */
static int64_t buffer_rows_for(const struct prefilter_pass *pass) {
    if (pass->length > MOST_BUFFER_ROWS)
        return 0;
    return takes_rows(pass) ? pass->length * pass->inner : pass->length;
}

static void filter_range(void *context, int64_t begin, int64_t end, uint32_t thread) {
    const struct bundles *job = context;
    const struct prefilter_pass *pass = &job->pass;
    struct stop_poll poll = {job->call};
    int64_t rows = buffer_rows_for(pass);
    reals *buffer = job->buffers + thread * job->buffer_rows * WAYS;
    for (int64_t i = begin; i < end && !should_stop_after(&poll, rows + pass->length); i++) {
        if (!rows)
            prefilter_line(job->call, pass, REAL_DTYPE, i);
        else if (takes_rows(pass))
            filter_rows(pass, i, buffer);
        else
            filter_columns(pass, i, buffer);
    }
}

static gpud_status filter_all(gpud_call *call) {
    struct prefilter_pass passes[GPUD_MAX_RANK];
    int count = prefilter_passes(call, call->outputs[0].data, REAL_DTYPE, passes);
    struct bundles job = {call, .buffer_rows = 1};
    for (int i = 0; i < count; i++) {
        if (buffer_rows_for(&passes[i]) > job.buffer_rows)
            job.buffer_rows = buffer_rows_for(&passes[i]);
    }
    job.buffers =
        call->host->scratch(call, (size_t)job.buffer_rows * WAYS * sizeof(reals) * call->threads);
    if (!job.buffers)
        return GPUD_NO_MEMORY;
    if (count == 0 || prefilter_changes_layout(call) || !buffer_rows_for(&passes[0]))
        prefilter_copy_on_cpu(call);
    else
        passes[0].from = call->inputs[0].data;
    for (int i = 0; i < count && !should_stop(call); i++) {
        const struct prefilter_pass *pass = &passes[i];
        int64_t rows = buffer_rows_for(pass);
        int64_t items = !rows              ? pass->outer * pass->inner
                        : takes_rows(pass) ? (pass->outer + BUNDLE_LINES - 1) / BUNDLE_LINES
                                           : pass->outer * ((pass->inner - 1) / BUNDLE_LINES + 1);
        job.pass = *pass;
        call->host->parallel(call, items, rows ? GRAIN_ELEMENTS / (rows * BUNDLE_LINES) + 1 : 1,
                             filter_range, &job);
    }
    return GPUD_OK;
}
