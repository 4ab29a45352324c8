/* How cpu_groups.h divides a job into groups of rows, and the scratch that a thread needs. */
#ifndef GPUD_ZOOM_CPU_LAYOUT_H
#define GPUD_ZOOM_CPU_LAYOUT_H

#include "kernels/ops/zoom/cpu_rows.h"

enum {
    MAX_GROUP_ROWS = 32,
    GROUP_BYTES = 16 << 10, /* What a group's rows should take. */
    TILE_LENGTH = 4096 / REAL_BYTES,
    CONVERTED_LENGTH = 256,
    POLLED_LENGTH = 1 << 14
};

/* A thread's scratch. */
struct buffers {
    struct term *terms;
    int64_t *offsets; /* Of the outer taps' slices in the input. */
    real *weights, *converted, *staged, *rows, *values, *best;
    real_bits *winners;
};

/* The inputs that some neighbouring outputs read along an axis. */
struct span {
    int64_t least, count;
    bool reads_constant;
};

static struct span span_of(const struct zoom_axis *axis, int64_t begin, int64_t end) {
    struct span span = {INT64_MAX};
    int64_t most = -1;
    for (int64_t i = begin; i < end; i++) {
        for (int64_t k = 0; k < axis->width; k++) {
            int64_t index = zoom_index(axis, i, k);
            span.reads_constant |= index < 0;
            if (index >= 0)
                span.least = zoom_min(span.least, index), most = zoom_max(most, index);
        }
    }
    span.least = most < 0 ? 0 : span.least;
    span.count = most - span.least + 1;
    return span;
}

struct layout {
    const gpud_call *call;
    const struct zoom_job *job;
    struct zoom_axis outer[2], across;
    struct span *spans; /* Of `across`, for each group. */
    bool has_x, is_x_first, x_reads_constant, has_outside;
    struct row_plan x;
    int64_t inside_begin, inside_end; /* The elements of a row that are not TAP_OUTSIDE. */
    int64_t from_length, to_length;   /* Of whole rows. */
    int64_t tile, tiles, group_rows, groups;
    int64_t staged_rows, row_stride;
    char *scratch;
    size_t thread_bytes;
};

/* Hands out a part of a thread's scratch, with room for stray vectors after it. */
static void *take(char *scratch, size_t *used, int64_t count, size_t size) {
    void *part = scratch ? scratch + *used : NULL;
    *used += ((size_t)count * size + 63) / 64 * 64 + 64;
    return part;
}

/* Returns the bytes that they take. `scratch` may be NULL. */
static size_t place_buffers(const struct layout *layout, char *scratch, struct buffers *buffers) {
    const struct zoom_job *job = layout->job;
    int64_t outer = layout->outer[0].width * layout->outer[1].width;
    int64_t values = layout->group_rows * (layout->has_x ? layout->to_length : layout->tile);
    int64_t converted = job->x_dtype != REAL_DTYPE ? outer * CONVERTED_LENGTH : 0;
    int64_t rows = zoom_max(layout->group_rows, layout->is_x_first ? layout->staged_rows : 0);
    size_t used = 0;
    buffers->terms = take(scratch, &used, outer + layout->across.width, sizeof(struct term));
    buffers->offsets = take(scratch, &used, outer, sizeof(int64_t));
    buffers->weights = take(scratch, &used, outer, sizeof(real));
    buffers->converted = take(scratch, &used, converted, sizeof(real));
    used += 64; /* A row that is resampled along W may be read from just before its start. */
    buffers->staged = take(scratch, &used, layout->staged_rows * layout->tile, sizeof(real));
    used += 64;
    buffers->rows = take(scratch, &used, rows * layout->row_stride, sizeof(real));
    used += 64;
    values = job->classes || job->dtype != REAL_DTYPE ? values : 0;
    buffers->values = take(scratch, &used, values, sizeof(real));
    values = job->are_classes_in_batch ? values : 0;
    buffers->best = take(scratch, &used, values, sizeof(real));
    buffers->winners = take(scratch, &used, values, sizeof(real));
    return used;
}

static struct layout layout_of(const gpud_call *call, const struct zoom_job *job) {
    const struct zoom_axis *x = &job->axes[2];
    int64_t channels = zoom_input_channels(job);
    struct layout layout = {call, job, {job->axes[0], job->axes[1]}, *x};
    layout.inside_end = layout.tile = layout.from_length = layout.to_length = channels;
    if (channels < ZOOM_MANY_CHANNELS) {
        layout.outer[1] = zoom_unchanged(1);
        layout.across = job->axes[1];
        layout.has_x = true;
        layout.tile = layout.from_length = x->from * channels;
        layout.to_length = x->to * channels;
        layout.x = (struct row_plan){x, channels, layout.from_length, layout.to_length};
        int64_t begin = 0, end = x->to;
        while (begin < end && zoom_index(x, begin, 0) == TAP_OUTSIDE)
            begin++;
        while (begin < end && zoom_index(x, end - 1, 0) == TAP_OUTSIDE)
            end--;
        layout.inside_begin = begin * channels, layout.inside_end = end * channels;
        layout.x_reads_constant = span_of(x, begin, end).reads_constant;
        /* Resampling along W is the costlier step, so it gets the fewer rows. */
        layout.is_x_first = !layout.x_reads_constant && layout.across.to > layout.across.from;
        int64_t longest = zoom_max(layout.from_length, layout.is_x_first ? layout.to_length : 0);
        layout.row_stride = (zoom_pieces(longest, REAL_LANES) + 1) * REAL_LANES;
    } else if (!job->classes || job->are_classes_in_batch) {
        layout.tile = zoom_min(channels, TILE_LENGTH);
    }
    layout.tiles = layout.has_x ? 1 : zoom_pieces(channels, layout.tile);

    /* Neighbouring groups stage some rows twice, which matters less the more rows they have. */
    const struct zoom_axis *across = &layout.across;
    int64_t rows = GROUP_BYTES / REAL_BYTES / (layout.tile + 1) / ROWS_AT_ONCE * ROWS_AT_ONCE;
    rows = zoom_max(rows, layout.tile < POLLED_LENGTH ? 4 * ROWS_AT_ONCE : ROWS_AT_ONCE);
    layout.group_rows = zoom_min(zoom_min(rows, MAX_GROUP_ROWS), across->to);
    layout.groups = zoom_pieces(across->to, layout.group_rows);
    if (job->x_dtype != REAL_DTYPE || layout.outer[0].taps || layout.outer[1].taps ||
        layout.is_x_first)
        layout.staged_rows = zoom_max(zoom_min(layout.group_rows * across->width, across->from), 1);
    for (int a = 0; a < 3; a++) {
        const struct zoom_axis *axis = &job->axes[a];
        layout.has_outside |= zoom_index(axis, 0, 0) == TAP_OUTSIDE ||
                              zoom_index(axis, axis->to - 1, 0) == TAP_OUTSIDE;
    }
    return layout;
}

#endif
