/* Lays a call out as rows of bits, and turns its structure into spans or into a connectivity. */
#include <stdlib.h>
#include <string.h>

#include "kernels/ops/masks/masks.h"

enum {
    MAX_CHANNEL_BITS = 512, /* More channels than this make rows of their own. */
    BOX_ROWS = 81,          /* The rows of a box of side 3, in C order. */
    BOX_CENTRE = BOX_ROWS / 2
};

bool mask_layout_of(const gpud_call *call, const gpud_arg *origins, bool is_by_regions,
                    struct mask_layout *layout) {
    const int64_t *shape = call->inputs[MASKS_INPUT].shape,
                  *extents = call->inputs[MASKS_STRUCTURE].shape;
    *layout = (struct mask_layout){{1, 1, 1, 1, 1}, {1, 1, 1, 1, 1}, .step = 1};
    int last = (int)call->inputs[MASKS_INPUT].rank - 1, slot = ROW_AXIS + 1;
    int64_t most_channels = is_by_regions ? 1 : MAX_CHANNEL_BITS;
    while (last > 0 && extents[last] == 1 && layout->step * shape[last] <= most_channels)
        layout->step *= shape[last--];
    for (int axis = last; axis >= 0; axis--) {
        bool merges = axis < last && extents[axis] == 1 &&
                      (shape[axis] == 1 || (slot < ROW_AXIS && layout->extents[slot] == 1));
        if (!merges) {
            if (--slot < 0)
                return false;
            layout->extents[slot] = (int32_t)extents[axis];
            layout->centres[slot] = (int32_t)centre_of(call, origins, axis);
        }
        layout->lengths[slot] *= shape[axis];
    }

    int64_t length = layout->lengths[ROW_AXIS], before = layout->centres[ROW_AXIS],
            after = layout->extents[ROW_AXIS] - 1 - before, reach = before > after ? before : after;
    layout->width = length * layout->step;
    layout->reach = is_by_regions ? 0 : (reach < length ? reach : length) * layout->step;
    layout->pitch = (layout->width + layout->reach + WORD_BITS - 1) / WORD_BITS;
    layout->rows = 1;
    for (int axis = 0; axis < OUTER_AXES; axis++)
        layout->rows *= layout->lengths[axis];
    layout->words = layout->rows * layout->pitch;
    return true;
}

/* The offsets from the structure's centre to one of its rows. */
static void row_offsets(const struct mask_layout *layout, int64_t row, int32_t *offsets) {
    for (int axis = OUTER_AXES - 1; axis >= 0; axis--) {
        offsets[axis] = (int32_t)(row % layout->extents[axis]) - layout->centres[axis];
        row /= layout->extents[axis];
    }
}

/* A place beyond the border is as good as the first one there. */
static int32_t clamp_offset(int64_t offset, int64_t length) {
    return (int32_t)(offset < -length ? -length : offset > length ? length : offset);
}

/* Counts the spans, and writes them too unless `spans` is NULL. A sign of -1 mirrors them. */
static int32_t list_spans(const struct mask_layout *layout, const uint8_t *structure, int64_t size,
                          int sign, struct span *spans) {
    int64_t extent = layout->extents[ROW_AXIS], length = layout->lengths[ROW_AXIS], start = 0;
    int32_t count = 0;
    for (int64_t i = 0; i < size; i++) {
        int64_t x = i % extent, offset = sign * (x - layout->centres[ROW_AXIS]);
        if (x == 0 || !structure[i - 1])
            start = offset;
        if (!structure[i] || (x < extent - 1 && structure[i + 1]))
            continue;
        if (spans) {
            struct span *span = &spans[count];
            row_offsets(layout, i / extent, span->offsets);
            for (int axis = 0; axis < OUTER_AXES; axis++)
                span->offsets[axis] *= sign;
            span->first = clamp_offset(sign > 0 ? start : offset, length);
            span->last = clamp_offset(sign > 0 ? offset : start, length);
        }
        count++;
    }
    return count;
}

static int compare_spans(const void *left, const void *right) {
    const struct span *a = left, *b = right;
    return a->first != b->first ? a->first - b->first : a->last - b->last;
}

static void group_spans(struct span *spans, int32_t count) {
    qsort(spans, count, sizeof *spans, compare_spans);
    for (int32_t i = count - 1; i >= 0; i--) {
        bool is_last = i == count - 1 || compare_spans(&spans[i], &spans[i + 1]) != 0;
        spans[i].group_end = is_last ? i + 1 : spans[i + 1].group_end;
    }
}

/* The row of the box with these offsets, or -1. */
static int box_row(const int32_t *offsets) {
    int row = 0;
    for (int axis = 0; axis < OUTER_AXES; axis++) {
        if (abs(offsets[axis]) > 1)
            return -1;
        row = 3 * row + offsets[axis] + 1;
    }
    return row;
}

/* Sets the taps of each row of the box for the structure and for its mirror image. Returns whether
 * the structure fits the box, equals its mirror image and holds its centre. */
static bool fill_box(const struct mask_layout *layout, const uint8_t *structure, int64_t size,
                     uint8_t *taps) {
    uint8_t own[BOX_ROWS] = {0};
    for (int64_t i = 0; i < size; i++) {
        if (!structure[i])
            continue;
        int32_t offsets[OUTER_AXES];
        row_offsets(layout, i / layout->extents[ROW_AXIS], offsets);
        int row = box_row(offsets),
            x = (int)(i % layout->extents[ROW_AXIS]) - layout->centres[ROW_AXIS];
        if (row < 0 || abs(x) > 1)
            return false;
        own[row] |= 1 << (1 + x);
        taps[row] |= 1 << (1 + x);
        taps[BOX_ROWS - 1 - row] |= 1 << (1 - x);
    }
    return memcmp(own, taps, BOX_ROWS) == 0 && taps[BOX_CENTRE] & TAP_SAME;
}

/* Whether `via`, which is joined first, can imply the links to `to`. It does if it is connected to
 * `to` itself, or to the row that makes a parallelogram of them. */
static bool find_witness(const struct neighbour *to, const int32_t *to_offsets,
                         const struct neighbour *via, const int32_t *via_offsets,
                         const uint8_t *taps, struct witness *witness) {
    int32_t between[OUTER_AXES];
    bool share_an_axis = false;
    for (int axis = 0; axis < OUTER_AXES; axis++) {
        between[axis] = to_offsets[axis] - via_offsets[axis];
        share_an_axis |= to_offsets[axis] && via_offsets[axis];
    }
    int row = box_row(between);
    bool is_direct = row >= 0 && (taps[row] & to->taps) == to->taps;
    if (!(via->taps & TAP_SAME) || !(is_direct || (to->taps == TAP_SAME && !share_an_axis)))
        return false;
    *witness =
        (struct witness){via->offset, via->offset + (is_direct ? 0 : to->offset), via->edges};
    return true;
}

static void list_neighbours(const struct mask_layout *layout, const uint8_t *taps,
                            struct connectivity *connectivity) {
    const struct mask_layout box = {.extents = {3, 3, 3, 3}, .centres = {1, 1, 1, 1}};
    int32_t offsets[MAX_NEIGHBOURS][OUTER_AXES];
    connectivity->joins = ones_if(taps[BOX_CENTRE] & TAP_LEFT);
    connectivity->is_sideways = connectivity->joins != 0;
    /* Rows that are off on fewer axes come first, since they imply the most links of others. */
    for (int turn = 0; turn < OUTER_AXES * BOX_CENTRE; turn++) {
        int row = BOX_CENTRE - 1 - turn % BOX_CENTRE, axes = 0;
        struct neighbour next = {.taps = taps[row],
                                 .witnesses = {{.edges = EVERY_ROW}, {.edges = EVERY_ROW}}};
        int32_t own[OUTER_AXES];
        uint32_t crossed = 0;
        row_offsets(&box, row, own);
        for (int axis = 0; axis < OUTER_AXES; axis++) {
            next.offset = next.offset * layout->lengths[axis] + own[axis] * layout->pitch;
            next.edges |= (own[axis] < 0 ? 1u : own[axis] > 0 ? 2u : 0) << 2 * axis;
            crossed |= (own[axis] ? 3u : 0) << 2 * axis;
            axes += own[axis] != 0;
        }
        if (!next.taps || axes != 1 + turn / BOX_CENTRE)
            continue;
        for (int i = 0, found = 0; i < connectivity->count && found < MAX_WITNESSES; i++)
            found += find_witness(&next, own, &connectivity->neighbours[i], offsets[i], taps,
                                  &next.witnesses[found]);
        connectivity->edges |= crossed;
        connectivity->is_sideways |= next.taps != TAP_SAME;
        if (-next.offset > connectivity->reach)
            connectivity->reach = -next.offset;
        memcpy(offsets[connectivity->count], own, sizeof own);
        connectivity->neighbours[connectivity->count++] = next;
    }
}

/* A layout without words is one that the call cannot use. */
struct plan_key {
    struct mask_layout by_regions, by_spans;
    int64_t sign;
};

static const void *copy_to_device(gpud_call *call, const void *from, size_t bytes) {
    void *copy = call->host->plan_memory(call, bytes, true);
    return copy && !call->host->write(call, copy, from, bytes) ? copy : NULL;
}

static gpud_status build(gpud_call *call, const void *key_bytes, void **built) {
    struct plan_key key;
    memcpy(&key, key_bytes, sizeof key);
    int64_t size = gpud_tensor_elements(&call->inputs[MASKS_STRUCTURE]);
    struct mask_plan *plan = *built = call->host->plan_memory(call, sizeof *plan, false);
    uint8_t *structure = call->host->builder_scratch(call, size), taps[BOX_ROWS] = {0};
    if (!plan || !structure)
        return GPUD_NO_MEMORY;
    gpud_status status =
        call->host->read(call, structure, call->inputs[MASKS_STRUCTURE].data, size);
    if (status)
        return status;

    bool is_symmetric = key.by_regions.words && fill_box(&key.by_regions, structure, size, taps);
    if (is_symmetric || !key.by_spans.words) {
        *plan = (struct mask_plan){key.by_regions, true};
        list_neighbours(&plan->layout, taps, &plan->connectivity);
        plan->connectivity_on_device =
            copy_to_device(call, &plan->connectivity, sizeof plan->connectivity);
        return plan->connectivity_on_device ? GPUD_OK : GPUD_NO_MEMORY;
    }
    *plan = (struct mask_plan){key.by_spans, false};
    plan->span_count = list_spans(&plan->layout, structure, size, (int)key.sign, NULL);
    if (plan->span_count == 0)
        return GPUD_OK;
    struct span *spans = call->host->builder_scratch(call, plan->span_count * sizeof *spans);
    if (!spans)
        return GPUD_NO_MEMORY;
    list_spans(&plan->layout, structure, size, (int)key.sign, spans);
    group_spans(spans, plan->span_count);
    plan->spans = copy_to_device(call, spans, plan->span_count * sizeof *spans);
    return plan->spans ? GPUD_OK : GPUD_NO_MEMORY;
}

static gpud_status find_plan(gpud_call *call, const struct plan_key *key,
                             const struct mask_plan **plan) {
    const void *found = NULL;
    gpud_status status =
        call->host->plan(call, build, key, sizeof *key, 1 << MASKS_STRUCTURE, &found);
    *plan = found;
    return status;
}

gpud_status label_plan(gpud_call *call, const struct mask_plan **plan) {
    struct plan_key key = {0};
    mask_layout_of(call, NULL, true, &key.by_regions);
    return find_plan(call, &key, plan);
}

gpud_status morphology_plan(gpud_call *call, const struct mask_plan **plan) {
    const gpud_arg *origins = &call->args[MORPHOLOGY_ORIGINS];
    struct plan_key key = {
        .sign = call->args[MORPHOLOGY_OPERATION].integer == MORPHOLOGY_EROSION ? 1 : -1};
    mask_layout_of(call, origins, false, &key.by_spans);
    /* Dilating until nothing changes fills the regions that hold a set element. */
    if (morphology_of(call).must_settle &&
        gpud_tensor_elements(&call->inputs[MASKS_INPUT]) <= MAX_LABELLED)
        mask_layout_of(call, origins, true, &key.by_regions);
    return find_plan(call, &key, plan);
}
