#include "client/lib/request/layout.h"

#include <inttypes.h>
#include <unistd.h>

enum { OPERAND_ALIGNMENT = 64 };

static uint64_t saturated_sum(uint64_t a, uint64_t b) {
    return a + b < a ? UINT64_MAX : a + b;
}

static uint64_t padded(uint64_t bytes, uint64_t unit) {
    return saturated_sum(bytes, -bytes & (unit - 1));
}

static struct region *region_in_place(const struct operand *operand) {
    const struct value *value = operand->value;
    if (!operand->buffer || value->bytes == 0)
        return NULL;
    if (value->role == VALUE_OUTPUT &&
        !buffer_has_pages_to_itself(operand->buffer, value->tensor.data, value->bytes))
        return NULL;
    return buffer_region(operand->buffer);
}

static void include(struct region_set *set, const struct region *region) {
    for (size_t i = 0; i < set->count; i++) {
        if (set->items[i] == region)
            return;
    }
    set->items[set->count++] = region;
    set->bytes += region->bytes;
}

/* Returns whether that is within the limits on regions. */
static bool lay_out(gpud_request *request, bool copies_all, struct layout *layout) {
    layout->staged_bytes = layout->in_place.count = layout->in_place.bytes = 0;
    for (struct operand *operand = request->operands; operand; operand = operand->next) {
        const struct value *value = operand->value;
        operand->region = copies_all ? NULL : region_in_place(operand);
        if (operand->region) {
            operand->offset = (size_t)((char *)value->tensor.data - operand->region->start);
            include(&layout->in_place, operand->region);
        } else {
            operand->offset = layout->staged_bytes;
            layout->staged_bytes =
                saturated_sum(layout->staged_bytes, padded(value->bytes, OPERAND_ALIGNMENT));
        }
    }
    const struct limits *limits = &request->client->limits;
    layout->largest_arena = limits->mapped_bytes - layout->in_place.bytes;
    return layout->in_place.count + (layout->staged_bytes > 0) <= limits->regions &&
           layout->in_place.bytes <= limits->mapped_bytes &&
           padded(layout->staged_bytes, (uint64_t)getpagesize()) <= layout->largest_arena;
}

static gpud_status refuse(gpud_request *request, uint64_t bytes, uint64_t limit, const char *flag) {
    return fail(&request->error, GPUD_TOO_LARGE,
                "the request's inputs and outputs take %" PRIu64 " bytes, and the daemon's %s is "
                "%" PRIu64 "; retrying will not help",
                bytes, flag, limit);
}

gpud_status layout_choose(gpud_request *request, struct layout *layout) {
    const struct limits *limits = &request->client->limits;
    uint64_t bytes = 0;
    for (const struct operand *operand = request->operands; operand; operand = operand->next)
        bytes = saturated_sum(bytes, operand->value->bytes);
    if (bytes > limits->request_bytes)
        return refuse(request, bytes, limits->request_bytes, "--max-request");
    if (lay_out(request, false, layout) || lay_out(request, true, layout))
        return GPUD_OK;
    return refuse(request, padded(layout->staged_bytes, (uint64_t)getpagesize()),
                  limits->mapped_bytes, "--max-mapped");
}
