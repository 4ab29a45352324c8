/* The definitions, one element at a time: a flood fill for labels, and repeated dilation. */
#include <string.h>

#include "kernels/common/stop.h"
#include "kernels/ops/masks/masks.h"

/* The offsets from the structure's centre to its set elements, each with an entry for every axis.
 */
struct taps {
    const gpud_tensor *input;
    int32_t *offsets;
    int64_t count;
};

static void unravel(const gpud_tensor *tensor, int64_t index, int64_t *place) {
    for (uint32_t axis = tensor->rank; axis-- > 0; index /= tensor->shape[axis])
        place[axis] = index % tensor->shape[axis];
}

static bool list_taps(gpud_call *call, const gpud_arg *origins, struct taps *taps) {
    const gpud_tensor *structure = &call->inputs[MASKS_STRUCTURE];
    int64_t size = gpud_tensor_elements(structure), place[GPUD_MAX_RANK];
    *taps = (struct taps){&call->inputs[MASKS_INPUT],
                          call->host->scratch(call, size * structure->rank * sizeof(int32_t))};
    for (int64_t i = 0; taps->offsets && i < size; i++) {
        if (!is_nonzero(mask_source_of(structure), i))
            continue;
        unravel(structure, i, place);
        int32_t *offsets = taps->offsets + taps->count++ * structure->rank;
        for (uint32_t axis = 0; axis < structure->rank; axis++)
            offsets[axis] = (int32_t)(place[axis] - centre_of(call, origins, axis));
    }
    return taps->offsets != NULL;
}

/* The element at `place` plus or minus a tap, or -1 if that is outside. */
static int64_t follow(const struct taps *taps, const int64_t *place, int64_t tap, int64_t sign) {
    const gpud_tensor *input = taps->input;
    int64_t index = 0;
    for (uint32_t axis = 0; axis < input->rank; axis++) {
        int64_t at = place[axis] + sign * taps->offsets[tap * input->rank + axis];
        if (at < 0 || at >= input->shape[axis])
            return -1;
        index = index * input->shape[axis] + at;
    }
    return index;
}

static bool packed_value(const struct packing *packing, int64_t index) {
    return (packing->source.data && is_nonzero(packing->source, index)) != (packing->flip != 0);
}

gpud_status label_reference(gpud_call *call) {
    int64_t size = gpud_tensor_elements(&call->inputs[MASKS_INPUT]), place[GPUD_MAX_RANK];
    int32_t *labels = call->outputs[0].data, count = 0;
    bool *is_unlabelled = call->host->scratch(call, size);
    int32_t *pending = call->host->scratch(call, size * sizeof *pending);
    struct taps taps;
    if (!is_unlabelled || !pending || !list_taps(call, NULL, &taps))
        return GPUD_NO_MEMORY;
    struct mask_source source = mask_source_of(taps.input);
    for (int64_t i = 0; i < size && !should_stop_at(call, i); i++) {
        is_unlabelled[i] = is_nonzero(source, i);
        labels[i] = 0;
    }

    struct stop_poll poll = {call, STOP_POLL_UNITS};
    for (int64_t first = 0; first < size && !should_stop_after(&poll, 1); first++) {
        if (!is_unlabelled[first])
            continue;
        is_unlabelled[first] = false;
        pending[0] = (int32_t)first;
        count++;
        for (int64_t left = 1; left > 0 && !should_stop_after(&poll, taps.count);) {
            labels[pending[--left]] = count;
            unravel(taps.input, pending[left], place);
            for (int64_t turn = 0; turn < 2 * taps.count; turn++) {
                int64_t other = follow(&taps, place, turn / 2, turn % 2 ? 1 : -1);
                if (other >= 0 && is_unlabelled[other]) {
                    is_unlabelled[other] = false;
                    pending[left++] = (int32_t)other;
                }
            }
        }
    }
    *(int64_t *)call->outputs[1].data = count;
    return GPUD_OK;
}

static bool dilated(const struct taps *taps, const bool *state, int64_t index, int64_t sign,
                    bool border) {
    int64_t place[GPUD_MAX_RANK];
    unravel(taps->input, index, place);
    for (int64_t tap = 0; tap < taps->count; tap++) {
        int64_t other = follow(taps, place, tap, sign);
        if (other < 0 ? border : state[other])
            return true;
    }
    return false;
}

gpud_status morphology_reference(gpud_call *call) {
    int64_t size = gpud_tensor_elements(&call->inputs[MASKS_INPUT]);
    int64_t sign = call->args[MORPHOLOGY_OPERATION].integer == MORPHOLOGY_EROSION ? 1 : -1;
    struct morphology job = morphology_of(call);
    bool *state = call->host->scratch(call, size), *next = call->host->scratch(call, size);
    struct taps taps;
    if (!state || !next || !list_taps(call, &call->args[MORPHOLOGY_ORIGINS], &taps))
        return GPUD_NO_MEMORY;
    for (int64_t i = 0; i < size; i++) {
        if (should_stop_at(call, i))
            return GPUD_CANCELLED;
        state[i] = packed_value(&job.state, i);
    }

    struct stop_poll poll = {call};
    bool has_changed = true;
    for (int64_t step = 0; step < job.steps && has_changed; step++) {
        for (int64_t i = 0; i < size; i++) {
            if (should_stop_after(&poll, 1 + taps.count))
                return GPUD_CANCELLED;
            next[i] = packed_value(&job.changeable, i) ? dilated(&taps, state, i, sign, job.border)
                                                       : state[i];
        }
        has_changed = memcmp(state, next, size) != 0;
        memcpy(state, next, size);
    }
    if (has_changed && job.must_settle)
        return refuse_unsettled(call, &job);
    for (int64_t i = 0; i < size; i++)
        ((uint8_t *)call->outputs[0].data)[i] = state[i] != (job.flip_output != 0);
    return GPUD_OK;
}
