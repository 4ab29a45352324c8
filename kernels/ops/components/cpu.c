/* Run-based labelling: find the runs, join them into components, and paint their labels. */
#include "kernels/ops/components/runs.h"

enum { FIND_GRAIN_BYTES = 1 << 20, PAINT_GRAIN_WORDS = 4096 };

static bool allocate_words(gpud_call *call, struct runs *runs) {
    int64_t words = runs->words;
    uint64_t *masks = call->host->scratch(call, (3 * words + 1) * sizeof(uint64_t) +
                                                    (words + 2) * sizeof(uint32_t));
    if (!masks)
        return false;
    runs->foreground = masks;
    runs->links = masks + words;
    runs->starts = masks + 2 * words + 1;
    runs->before = (uint32_t *)(runs->starts + words) + 1;
    runs->starts[-1] = runs->before[-1] = runs->before[0] = 0;
    return true;
}

gpud_status ISA_NAME(components_cpu)(gpud_call *call) {
    struct runs runs = {components_view_of(&call->inputs[0]), call->inputs[0].data,
                        call->outputs[0].data};
    if (runs.view.pixels == 0)
        return GPUD_OK;
    runs.words = (runs.view.pixels - 1) / WORD_PIXELS + 1;
    if (!allocate_words(call, &runs))
        return GPUD_NO_MEMORY;
    call->host->parallel(call, runs.words, FIND_GRAIN_BYTES / WORD_PIXELS / runs.view.bytes,
                         ISA_NAME(components_find_runs), &runs);

    uint32_t count = 0;
    for (int64_t word = 1; word <= runs.words; word++)
        runs.before[word] = count += runs.before[word];
    runs.labels = call->host->scratch(call, ((size_t)count + 1 + WORD_PIXELS) * sizeof(uint32_t));
    if (!runs.labels)
        return GPUD_NO_MEMORY;

    gpud_status status = ISA_NAME(components_label_runs)(call, &runs);
    if (!status && *call->refusal == GPUD_NO_REFUSAL)
        call->host->parallel(call, runs.words, PAINT_GRAIN_WORDS, ISA_NAME(components_paint),
                             &runs);
    return status;
}
