/* A flood fill from each pixel that no earlier fill has reached. */
#include "kernels/common/element.h"
#include "kernels/common/stop.h"
#include "kernels/ops/components/components.h"

struct flood {
    const gpud_tensor *images;
    int32_t *labels;
    int64_t height, width;
    bool *is_reached;
    uint32_t *pending; /* Reached pixels whose neighbours have yet to be looked at. */
    int64_t pending_count;
    struct stop_poll poll;
};

static bool are_equal(const gpud_tensor *images, int64_t a, int64_t b) {
    if (images->dtype == GPUD_I64 || images->dtype == GPUD_U64) /* A double would round these. */
        return ((const int64_t *)images->data)[a] == ((const int64_t *)images->data)[b];
    if (images->dtype == GPUD_BOOL)
        return (element_get(images, a) != 0) == (element_get(images, b) != 0);
    return element_get(images, a) == element_get(images, b);
}

static void reach(struct flood *flood, int64_t pixel) {
    flood->is_reached[pixel] = true;
    flood->pending[flood->pending_count++] = (uint32_t)pixel;
}

static void spread(struct flood *flood, int64_t pixel, int64_t neighbour) {
    if (!flood->is_reached[neighbour] && are_equal(flood->images, pixel, neighbour))
        reach(flood, neighbour);
}

static void fill(struct flood *flood, int64_t first, int32_t label) {
    reach(flood, first);
    while (flood->pending_count > 0 && !should_stop_after(&flood->poll, 1)) {
        int64_t pixel = flood->pending[--flood->pending_count];
        int64_t x = pixel % flood->width, y = pixel / flood->width % flood->height;
        flood->labels[pixel] = label;
        if (y > 0)
            spread(flood, pixel, pixel - flood->width);
        if (y < flood->height - 1)
            spread(flood, pixel, pixel + flood->width);
        if (x > 0)
            spread(flood, pixel, pixel - 1);
        if (x < flood->width - 1)
            spread(flood, pixel, pixel + 1);
    }
}

gpud_status components_reference(gpud_call *call) {
    const gpud_tensor *images = &call->inputs[0];
    int64_t pixels = gpud_tensor_elements(images), components = 0;
    struct flood flood = {images, call->outputs[0].data, images->shape[images->rank - 2],
                          images->shape[images->rank - 1], .poll = {call}};
    flood.is_reached = call->host->scratch(call, pixels * sizeof(bool));
    flood.pending = call->host->scratch(call, pixels * sizeof(uint32_t));
    if (!flood.is_reached || !flood.pending)
        return GPUD_NO_MEMORY;
    memset(flood.is_reached, 0, pixels * sizeof(bool));

    for (int64_t pixel = 0; pixel < pixels && !should_stop_after(&flood.poll, 1); pixel++) {
        if (element_get(images, pixel) == 0)
            flood.labels[pixel] = 0;
        else if (!flood.is_reached[pixel])
            fill(&flood, pixel, (int32_t)++components);
    }
    if (components > INT32_MAX)
        gpud_raise(call, components);
    return GPUD_OK;
}
