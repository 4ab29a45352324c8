/* The definitions, summed in double precision. */
#include "kernels/common/element.h"
#include "kernels/common/stop.h"
#include "kernels/ops/embedding/embedding.h"

/* A private copy of the indices. A bad one is raised, and is the last to be copied. */
static int64_t *copy_indices(gpud_call *call, const struct embedding *e) {
    int64_t *rows = call->host->scratch(call, e->bags * e->length * sizeof *rows);
    for (int64_t position = 0; rows && position < e->bags * e->length; position++) {
        rows[position] = (int64_t)embedding_index(e, position);
        if (rows[position] < 0 || rows[position] >= e->rows) {
            gpud_raise(call, position);
            break;
        }
    }
    return rows;
}

static double weight_at(const gpud_call *call, int64_t position) {
    if (call->input_count <= EMBEDDING_WEIGHTS)
        return 1;
    return element_get(&call->inputs[EMBEDDING_WEIGHTS], position);
}

gpud_status embedding_reference(gpud_call *call) {
    struct embedding e = embedding_of(call);
    const gpud_tensor *params = &call->inputs[EMBEDDING_PARAMS];
    const int64_t *rows = copy_indices(call, &e);
    if (!rows)
        return GPUD_NO_MEMORY;
    if (*call->refusal != GPUD_NO_REFUSAL)
        return GPUD_OK;

    struct stop_poll poll = {call};
    for (int64_t i = 0; i < e.bags * e.width && !should_stop_after(&poll, e.length + 1); i++) {
        int64_t bag = i / e.width, column = i % e.width;
        double sum = 0;
        for (int64_t position = bag * e.length; position < (bag + 1) * e.length; position++)
            sum +=
                weight_at(call, position) * element_get(params, rows[position] * e.width + column);
        element_set(&call->outputs[0], i, sum / (double)e.divisor);
    }
    return GPUD_OK;
}

gpud_status embedding_grad_reference(gpud_call *call) {
    struct embedding e = embedding_of(call);
    const gpud_tensor *params = &call->inputs[EMBEDDING_PARAMS];
    const int64_t *rows = copy_indices(call, &e);
    double *sums = call->host->scratch(call, e.rows * e.width * sizeof *sums);
    if (!rows || !sums)
        return GPUD_NO_MEMORY;
    if (*call->refusal != GPUD_NO_REFUSAL)
        return GPUD_OK;

    memset(sums, 0, e.rows * e.width * sizeof *sums);
    struct stop_poll poll = {call};
    for (int64_t position = 0; position < e.bags * e.length; position++) {
        if (should_stop_after(&poll, e.width + 1))
            return GPUD_CANCELLED;
        int64_t bag = position / e.length;
        double dot = 0;
        for (int64_t column = 0; column < e.width; column++) {
            double grad = element_get(&call->inputs[EMBEDDING_GRADS], bag * e.width + column);
            sums[rows[position] * e.width + column] += grad * weight_at(call, position);
            dot += grad * element_get(params, rows[position] * e.width + column);
        }
        element_set(&call->outputs[1], position, dot / (double)e.divisor);
    }
    for (int64_t i = 0; i < e.rows * e.width; i++)
        element_set(&call->outputs[0], i, sums[i] / (double)e.divisor);
    return GPUD_OK;
}
