#include <string.h>

#include "kernels/common/stop.h"
#include "kernels/ops/skip_gram/skip_gram.h"

gpud_status skip_gram_reference(gpud_call *call) {
    struct skip_gram gram = skip_gram_of(call);
    size_t bytes = gpud_dtype_bytes(call->inputs[0].dtype);
    const char *x = (const char *)call->inputs[0].data + gram.start * bytes;
    char *tokens = call->outputs[0].data, *labels = call->outputs[1].data;
    struct stop_poll poll = {call};
    for (int64_t i = 0; i < gram.count; i++) {
        int64_t window = skip_gram_window(&gram, i);
        if (should_stop_after(&poll, skip_gram_min(window, gram.count) + 1))
            return GPUD_CANCELLED;
        for (int64_t j = i > window ? i - window : 0; j < gram.count && j - i <= window; j++) {
            if (j == i && !gram.self)
                continue;
            tokens = mempcpy(tokens, x + i * bytes, bytes);
            labels = mempcpy(labels, x + j * bytes, bytes);
        }
    }
    return GPUD_OK;
}
