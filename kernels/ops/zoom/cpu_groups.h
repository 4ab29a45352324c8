/* Runs a job in numbers of REAL_BYTES bytes, a group of neighbouring output rows at a time.
 *
 * A row is [W, channels], and rows are counted along H. With many channels, a row is a tile of the
 * channels alone, and rows are counted along W. For each group:
 *
 *   1. The input rows that it needs are staged: converted, and blended along the outer axes.
 *   2. Those are blended across rows.
 *   3. Each row is resampled along W, if it has that axis. If H is enlarged, this comes before 2.
 *
 * So everything between the input and the output stays in the nearest caches, and a result does not
 * depend on which thread makes which group. */
#ifndef GPUD_ZOOM_CPU_GROUPS_H
#define GPUD_ZOOM_CPU_GROUPS_H

#include "kernels/ops/zoom/cpu_layout.h"

struct group {
    int64_t item, outer[2], first_row, rows, column;
    int64_t from_length, to_length; /* Of its part of each row. */
};

static void fill(real *to, real value, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        to[i] = value;
}

/* The outer taps that read the input are in `offsets` and `weights`. The others give `bias`. */
struct outer_taps {
    int64_t count;
    real bias;
};

static struct outer_taps find_outer_taps(const struct layout *layout, const struct buffers *buffers,
                                         const struct group *group) {
    const struct zoom_axis *a = &layout->outer[0], *b = &layout->outer[1];
    struct outer_taps taps = {0};
    int64_t item = zoom_first_class(layout->job, group->item, true);
    for (int64_t i = 0; i < a->width; i++) {
        for (int64_t j = 0; j < b->width; j++) {
            int64_t at_a = zoom_index(a, group->outer[0], i);
            int64_t at_b = zoom_index(b, group->outer[1], j);
            real weight = TAP_WEIGHT(zoom_tap_at(a, group->outer[0], i)) *
                          TAP_WEIGHT(zoom_tap_at(b, group->outer[1], j));
            if (at_a < 0 || at_b < 0) {
                taps.bias += weight * (real)layout->job->constant;
                continue;
            }
            int64_t slice = (item * a->from + at_a) * b->from + at_b;
            buffers->offsets[taps.count] =
                slice * layout->across.from * layout->from_length + group->column;
            buffers->weights[taps.count++] = weight;
        }
    }
    return taps;
}

static void stage(const struct layout *layout, const struct buffers *buffers,
                  struct outer_taps taps, real *to, int64_t offset, int64_t length) {
    const struct zoom_job *job = layout->job;
    bool converts = job->x_dtype != REAL_DTYPE;
    int64_t step = converts ? CONVERTED_LENGTH : POLLED_LENGTH * 64;
    for (int64_t at = 0; at < length; at += step) {
        int64_t count = zoom_min(step, length - at);
        for (int64_t k = 0; k < taps.count; k++) {
            int64_t first = buffers->offsets[k] + offset + at;
            real *converted = buffers->converted + (converts ? k * CONVERTED_LENGTH : 0);
#if REAL_BYTES == 8
            if (converts)
                convert_from(converted, job, first, count);
#endif
            buffers->terms[k] = (struct term){converts ? converted : (const real *)job->x + first,
                                              buffers->weights[k]};
        }
        blend(to + at, buffers->terms, taps.count, taps.bias, count);
        if (at && at % (POLLED_LENGTH * 64) == 0 && should_stop(layout->call))
            return;
    }
}

/* Where the input rows of a group can be read. */
struct source {
    const real *rows;
    int64_t stride, first_row, count;
    bool is_by_tap; /* If so, there is a row for each tap, because their inputs are far apart. */
    bool reads_constant;
};

static NOINLINE struct source stage_rows(const struct layout *layout, const struct buffers *buffers,
                                         const struct group *group, struct outer_taps taps,
                                         int64_t offset) {
    const struct zoom_axis *across = &layout->across;
    int64_t length = group->from_length, stride = layout->from_length;
    const struct span *span = &layout->spans[group->first_row / layout->group_rows];
    int64_t least = span->least, rows = span->count;
    struct source source = {buffers->staged, length, least, rows, false, span->reads_constant};
    if (!layout->staged_rows) {
        source.rows = (const real *)layout->job->x + buffers->offsets[0] + offset + least * stride;
        source.stride = stride;
        return source;
    }
    if (rows > layout->staged_rows) {
        source.is_by_tap = true;
        rows = group->rows * across->width;
        for (int64_t i = 0; i < rows; i++) {
            int64_t index = zoom_index(across, group->first_row, i);
            if (index >= 0)
                stage(layout, buffers, taps, buffers->staged + i * length, offset + index * stride,
                      length);
        }
    } else if (length == stride) {
        stage(layout, buffers, taps, buffers->staged, offset + least * stride, rows * length);
    } else {
        for (int64_t i = 0; i < rows; i++)
            stage(layout, buffers, taps, buffers->staged + i * length,
                  offset + (least + i) * stride, length);
    }
    VREAL(store)(buffers->staged + rows * length, (reals){0}); /* Stray subnormals can be slow. */
    return source;
}

/* Blends `length` elements of each of the group's rows. `few` is 0, or else the axis's width as a
 * constant. Then every tap must read the input, and the rows be at least a vector long. */
SIMD_INLINE void blend_rows(const struct layout *layout, const struct buffers *buffers,
                            const struct group *group, struct source source, real *to,
                            int64_t stride, int64_t length, int few) {
    const struct zoom_axis across = layout->across;
    int64_t first = group->first_row, rows = group->rows, width = few ? few : across.width;
    struct term in_registers[4], *terms = few ? in_registers : buffers->terms;
    for (int64_t r = 0; r < rows; r++, to += stride) {
        int64_t count = 0;
        real bias = 0;
        for (int64_t k = 0; k < width; k++) {
            const struct zoom_tap *tap = few ? &across.taps[(first + r) * few + k] : NULL;
            int64_t index = few ? tap->index : zoom_index(&across, first + r, k);
            real weight = few ? TAP_WEIGHT(*tap) : TAP_WEIGHT(zoom_tap_at(&across, first + r, k));
            int64_t row = !few && source.is_by_tap ? r * width + k : index - source.first_row;
            if (!few && index < 0)
                bias += weight * (real)layout->job->constant;
            else
                terms[count++] = (struct term){source.rows + row * source.stride, weight};
        }
        if (few)
            blend_few(to, terms, few, 0, length);
        else
            blend(to, terms, count, bias, length);
    }
}

static NOINLINE void blend_across(const struct layout *layout, const struct buffers *buffers,
                                  const struct group *group, struct source source, real *to,
                                  int64_t stride, int64_t length) {
    bool is_plain = !source.is_by_tap && !source.reads_constant && length >= REAL_LANES;
    if (is_plain && layout->across.width == 2)
        blend_rows(layout, buffers, group, source, to, stride, length, 2);
    else if (is_plain && layout->across.width == 4)
        blend_rows(layout, buffers, group, source, to, stride, length, 4);
    else
        blend_rows(layout, buffers, group, source, to, stride, length, 0);
}

static NOINLINE void resample_along(const struct layout *layout, real *to, int64_t to_stride,
                                    const real *from, int64_t from_stride, int64_t rows) {
    int64_t step = layout->x.axis->width > 64 ? 16 * REAL_LANES : POLLED_LENGTH;
    for (int64_t r = 0; r < rows; r += ROWS_AT_ONCE) {
        real *outputs[ROWS_AT_ONCE];
        const real *inputs[ROWS_AT_ONCE];
        for (int i = 0; i < ROWS_AT_ONCE; i++) {
            int64_t row = zoom_min(r + i, rows - 1);
            outputs[i] = to + row * to_stride, inputs[i] = from + row * from_stride;
        }
        for (int64_t at = 0; at < layout->to_length; at += step) {
            resample_rows(&layout->x, outputs, inputs, at, zoom_min(at + step, layout->to_length));
            if (at && should_stop(layout->call))
                return;
        }
    }
}

/* Makes the group's rows, `stride` apart, from the class that is `offset` into the input. */
static void make_rows(const struct layout *layout, const struct buffers *buffers,
                      const struct group *group, struct outer_taps taps, int64_t offset, real *to,
                      int64_t stride) {
    struct source source = stage_rows(layout, buffers, group, taps, offset);
    real constant = (real)layout->job->constant, *rows = buffers->rows;
    int64_t length = group->from_length, row_stride = layout->row_stride;
    if (!layout->has_x) {
        blend_across(layout, buffers, group, source, to, stride, length);
    } else if (layout->is_x_first && !source.is_by_tap) {
        resample_along(layout, rows, row_stride, source.rows, source.stride, source.count);
        source.rows = rows, source.stride = row_stride;
        blend_across(layout, buffers, group, source, to, stride, group->to_length);
    } else {
        /* A staged row may be read up to the end of its last vector. */
        blend_across(layout, buffers, group, source, rows, row_stride,
                     layout->staged_rows ? zoom_pieces(length, REAL_LANES) * REAL_LANES : length);
        for (int64_t r = 0; r < group->rows && layout->x_reads_constant; r++)
            rows[r * row_stride - 1] = rows[r * row_stride + length] = constant;
        resample_along(layout, to, stride, rows, row_stride, group->rows);
    }
    if (!layout->has_outside)
        return;

    /* Weights that add up to 1 may still round the constant, which must come out as it is. */
    bool is_outside = zoom_index(&layout->outer[0], group->outer[0], 0) == TAP_OUTSIDE ||
                      zoom_index(&layout->outer[1], group->outer[1], 0) == TAP_OUTSIDE;
    for (int64_t r = 0; r < group->rows; r++, to += stride) {
        if (is_outside || zoom_index(&layout->across, group->first_row + r, 0) == TAP_OUTSIDE) {
            fill(to, constant, group->to_length);
        } else if (layout->inside_end - layout->inside_begin < layout->to_length) {
            fill(to, constant, layout->inside_begin);
            fill(to + layout->inside_end, constant, layout->to_length - layout->inside_end);
        }
    }
}

static void round_as_stored(const struct zoom_job *job, real *values, int64_t count) {
    for (int64_t i = 0; REAL_BYTES == 8 && job->dtype != GPUD_F64 && i < count; i++)
        values[i] = (real)zoom_as_stored(values[i], job->dtype);
}

/* The classes are among the channels, so each row holds them all. */
static void argmax_in_rows(const struct zoom_job *job, const real *values, int64_t count,
                           int64_t *output) {
    int64_t after = job->after_classes;
    for (int64_t at = 0; at < count; at += job->classes * after) {
        for (const real *first = values + at; first < values + at + after; first++) {
            int64_t winner = 0;
            real best = *first;
            for (int64_t k = 1; k < job->classes; k++) {
                if (ZOOM_BEATS(first[k * after], best))
                    best = first[k * after], winner = k;
            }
            *output++ = winner;
        }
    }
}

static void make_group(const struct layout *layout, const struct buffers *buffers,
                       const struct group *group, struct stop_poll *poll) {
    const struct zoom_job *job = layout->job;
    int64_t slice = (group->item * layout->outer[0].to + group->outer[0]) * layout->outer[1].to +
                    group->outer[1];
    int64_t stride = layout->to_length, length = group->to_length, count = group->rows * length;
    int64_t first = (slice * layout->across.to + group->first_row) * stride + group->column;
    struct outer_taps taps = find_outer_taps(layout, buffers, group);
    bool is_direct = !job->classes && job->dtype == REAL_DTYPE;
    real *values = is_direct ? (real *)job->output + first : buffers->values;
    int64_t *winners = job->output;
    for (int64_t k = 0; k < (job->are_classes_in_batch ? job->classes : 1); k++) {
        if (should_stop_after(poll, 1 + (count + group->rows * group->from_length) / 4))
            return;
        make_rows(layout, buffers, group, taps, k * zoom_class_stride(job), values,
                  is_direct ? stride : length);
        if (job->classes)
            round_as_stored(job, values, count);
        if (job->are_classes_in_batch && k == 0) {
            VREAL(store)(values + count, (reals){0});
            memcpy(buffers->best, values, (size_t)(count + REAL_LANES) * sizeof(real));
            memset(buffers->winners, 0, (size_t)(count + REAL_LANES) * sizeof(real));
        } else if (job->are_classes_in_batch) {
            keep_best(buffers->best, buffers->winners, values, k, count);
        }
    }
    if (job->are_classes_in_batch) {
        for (int64_t r = 0; r < group->rows; r++) {
            for (int64_t i = 0; i < length; i++)
                winners[first + r * stride + i] = buffers->winners[r * length + i];
        }
    } else if (job->classes) {
        argmax_in_rows(job, values, count, winners + first / job->classes);
    }
#if REAL_BYTES == 8
    if (!job->classes && !is_direct)
        convert_to(values, job, first, group->rows, length, stride);
#endif
}

static void make_groups(void *context, int64_t begin, int64_t end, uint32_t thread) {
    const struct layout *layout = context;
    struct buffers buffers;
    place_buffers(layout, layout->scratch + thread * layout->thread_bytes, &buffers);
    struct stop_poll poll = {layout->call, 0};
    for (int64_t i = begin; i < end && !should_stop_after(&poll, 1); i++) {
        int64_t rest = i / layout->tiles, slice = rest / layout->groups;
        struct group group = {.column = i % layout->tiles * layout->tile,
                              .first_row = rest % layout->groups * layout->group_rows};
        group.outer[1] = slice % layout->outer[1].to, slice /= layout->outer[1].to;
        group.outer[0] = slice % layout->outer[0].to, group.item = slice / layout->outer[0].to;
        group.rows = zoom_min(layout->group_rows, layout->across.to - group.first_row);
        group.from_length = zoom_min(layout->tile, layout->from_length - group.column);
        group.to_length = layout->has_x ? layout->to_length : group.from_length;
        make_group(layout, &buffers, &group, &poll);
    }
}

static gpud_status run_groups(gpud_call *call, const struct zoom_job *job) {
    struct layout layout = layout_of(call, job);
    gpud_status status = layout.has_x ? plan_rows(call, &layout.x) : GPUD_OK;
    if (status)
        return status;
    if (!(layout.spans = call->host->scratch(call, (size_t)layout.groups * sizeof(struct span))))
        return GPUD_NO_MEMORY;
    for (int64_t i = 0; i < layout.groups; i++) {
        int64_t first = i * layout.group_rows;
        layout.spans[i] =
            span_of(&layout.across, first, zoom_min(first + layout.group_rows, layout.across.to));
    }
    struct buffers buffers;
    layout.thread_bytes = place_buffers(&layout, NULL, &buffers);
    layout.scratch = call->host->scratch(call, layout.thread_bytes * call->threads);
    if (!layout.scratch)
        return GPUD_NO_MEMORY;
    int64_t slices = job->batch * layout.outer[0].to * layout.outer[1].to;
    double products = (double)layout.tile * (double)(layout.across.width + layout.outer[0].width) +
                      (double)(layout.has_x ? layout.to_length * job->axes[2].width : 0);
    products *= (double)layout.group_rows * (job->are_classes_in_batch ? (double)job->classes : 1);
    call->host->parallel(call, slices * layout.groups * layout.tiles, zoom_grain(products),
                         make_groups, &layout);
    return GPUD_OK;
}

#endif
