/* Works out the tables of taps, and writes them to the call's device. */
#include "kernels/ops/zoom/taps.h"

#include "kernels/common/stop.h"

enum { BUFFERED_TAPS = 1024, KEPT_WEIGHTS = 64 };

/* Sends taps to the call's device in pieces, since a call on a GPU has no scratch on the host. */
struct table_writer {
    gpud_call *call;
    struct zoom_tap *next; /* On the device. */
    gpud_status status;
    bool is_fixed;
    int count;
    struct zoom_tap buffer[BUFFERED_TAPS];
};

static void begin_table(struct table_writer *writer, gpud_call *call, struct zoom_axis *axis,
                        bool is_fixed) {
    size_t bytes;
    if (__builtin_mul_overflow(axis->to * axis->width, sizeof(struct zoom_tap), &bytes))
        bytes = SIZE_MAX / 2;
    writer->call = call;
    axis->taps = writer->next = call->host->scratch(call, bytes);
    writer->status = writer->next ? GPUD_OK : GPUD_NO_MEMORY;
    writer->is_fixed = is_fixed;
    writer->count = 0;
}

static gpud_status flush(struct table_writer *writer) {
    gpud_call *call = writer->call;
    if (!writer->status && writer->count) {
        size_t bytes = (size_t)writer->count * sizeof(struct zoom_tap);
        writer->status = should_stop(call)
                             ? GPUD_CANCELLED
                             : call->host->write(call, writer->next, writer->buffer, bytes);
        writer->next += writer->count;
    }
    writer->count = 0;
    return writer->status;
}

static inline void add_tap(struct table_writer *writer, int64_t index, double weight) {
    struct zoom_tap *tap = &writer->buffer[writer->count++];
    *tap = (struct zoom_tap){.index = (int32_t)index, .single = (float)weight, .weight = weight};
    if (writer->is_fixed) {
        tap->fixed = (int32_t)(weight * (1 << TAP_FIXED_BITS) + copysign(0.5, weight));
        tap->weight = (double)tap->fixed / (1 << TAP_FIXED_BITS);
    }
    if (writer->count == BUFFERED_TAPS)
        flush(writer);
}

gpud_status spline_table(gpud_call *call, const struct spline_rule *rule, struct zoom_axis *axis) {
    int64_t length = axis->from - 2 * rule->padding, trim = rule->is_grid_mode ? 0 : 1;
    if (length == axis->to && rule->shift == 0 && rule->order <= 1) {
        axis->skipped = rule->padding;
        return GPUD_OK;
    }
    double step = axis->to > trim ? (double)(length - trim) / (double)(axis->to - trim) : 1;
    double half = rule->is_grid_mode ? 0.5 : 0;
    struct table_writer writer;
    axis->width = rule->order + 1;
    begin_table(&writer, call, axis, false);
    for (int64_t i = 0; i < axis->to && !writer.status; i++) {
        double x = ((double)i - rule->shift + half) * step - half + (double)rule->padding;
        struct spline_taps taps;
        bool is_inside = spline_taps(x, axis->from, rule->order, rule->mode, &taps);
        for (int k = 0; k <= rule->order; k++)
            add_tap(&writer, is_inside ? taps.indices[k] : TAP_OUTSIDE,
                    is_inside ? taps.weights[k] : k == 0);
    }
    return flush(&writer);
}

/* A triangle, or Keys' cubic with a = -1/2. */
static inline double filter_at(enum resize_method method, double distance) {
    double x = fabs(distance);
    if (method == RESIZE_BILINEAR)
        return x < 1 ? 1 - x : 0;
    return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : x < 2 ? (((x - 5) * x + 8) * x - 4) * -0.5 : 0;
}

static double step_of(const struct filter_rule *rule, int64_t length) {
    return (double)(rule->end - rule->begin) / (double)length;
}

/* How much the filter is widened, so that it averages what one output covers. */
static double stretch_of(const struct filter_rule *rule, int64_t length) {
    double step = step_of(rule, length);
    return rule->antialiases && step > 1 ? step : 1;
}

double filter_width(const struct filter_rule *rule, int64_t length) {
    if (rule->method == RESIZE_NEAREST)
        return 1;
    return (rule->method == RESIZE_BICUBIC ? 4 : 2) * stretch_of(rule, length);
}

/* A rule's filter, in units of the input's pixels. */
struct filter {
    enum resize_method method;
    double begin, step, radius, scale; /* `scale` turns a distance into filter_at()'s. */
    int64_t length;
};

/* The inputs that the filter of one output covers. There is at least one. */
struct window {
    double centre;
    int64_t first, count;
};

static int64_t clamped(double x, int64_t least, int64_t most) {
    return x <= (double)least ? least : x >= (double)most ? most : (int64_t)x;
}

static inline struct window window_of(const struct filter *filter, int64_t i) {
    double centre = filter->begin + ((double)i + 0.5) * filter->step;
    int64_t first = clamped(centre - filter->radius + 0.5, 0, filter->length - 1);
    int64_t end = clamped(centre + filter->radius + 0.5, first + 1, filter->length);
    return (struct window){centre, first, end - first};
}

static inline double weight_of(const struct filter *filter, struct window window, int64_t k) {
    double distance = (double)(window.first + k) - window.centre + 0.5;
    return filter_at(filter->method, distance * filter->scale);
}

static void add_window(struct table_writer *writer, const struct filter *filter,
                       struct window window, int64_t width, int64_t skipped) {
    double sum = 0, kept[KEPT_WEIGHTS];
    int64_t kept_count = window.count < KEPT_WEIGHTS ? window.count : KEPT_WEIGHTS;
    for (int64_t k = 0; k < kept_count; k++)
        sum += kept[k] = weight_of(filter, window, k);
    for (int64_t k = kept_count; k < window.count && !should_stop_at(writer->call, k); k++)
        sum += weight_of(filter, window, k);
    for (int64_t k = 0; k < window.count && !writer->status; k++) {
        double weight = k < kept_count ? kept[k] : weight_of(filter, window, k);
        /* Only a box that float32 has rounded past the image leaves a sum near zero. */
        add_tap(writer, window.first + k - skipped, sum > 0.25 ? weight / sum : k == 0);
    }
    for (int64_t k = window.count; k < width && !writer->status; k++)
        add_tap(writer, TAP_CONSTANT, 0);
}

/* Pillow adds the step up from pixel to pixel, except in images of uint16. Its rounding errors
 * decide which pixel is taken where a centre lies between two. */
static gpud_status nearest_table(gpud_call *call, const struct filter_rule *rule,
                                 struct zoom_axis *axis) {
    struct table_writer writer;
    begin_table(&writer, call, axis, false);
    double step = step_of(rule, axis->to), x = rule->begin + step * 0.5;
    for (int64_t i = 0; i < axis->to && !writer.status; i++) {
        add_tap(&writer, clamped(x, 0, axis->from - 1), 1);
        x = rule->dtype == GPUD_U16 ? step * ((double)i + 1.5) + rule->begin : x + step;
    }
    return flush(&writer);
}

gpud_status filter_table(gpud_call *call, const struct filter_rule *rule, struct zoom_axis *axis,
                         struct zoom_axis *used) {
    int64_t from = axis->from, to = axis->to;
    if (from == to && rule->begin == 0 && rule->end == (float)from)
        return GPUD_OK;
    if (rule->method == RESIZE_NEAREST)
        return nearest_table(call, rule, axis);
    struct filter filter = {rule->method,
                            rule->begin,
                            step_of(rule, to),
                            filter_width(rule, to) / 2,
                            1 / stretch_of(rule, to),
                            from};
    for (int64_t i = 0; i < to; i++) {
        int64_t count = window_of(&filter, i).count;
        axis->width = count > axis->width ? count : axis->width;
        if (should_stop_at(call, i))
            return GPUD_CANCELLED;
    }
    if (used) {
        struct window last = window_of(&filter, to - 1);
        used->skipped = window_of(&filter, 0).first;
        axis->from = used->to = last.first + last.count - used->skipped;
    }
    struct table_writer writer;
    begin_table(&writer, call, axis, rule->dtype == GPUD_U8);
    for (int64_t i = 0; i < to && !writer.status; i++)
        add_window(&writer, &filter, window_of(&filter, i), axis->width, used ? used->skipped : 0);
    return flush(&writer);
}
