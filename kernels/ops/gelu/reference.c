#include <stdbool.h>

#include "kernels/common/element.h"
#include "kernels/common/stop.h"
#include "kernels/ops/gelu/gelu.h"

/* Past this, P is 0 or 1 and x P' is 0 in a double. Clamping keeps infinity times 0 out. */
#define FLAT_BEYOND 40.0

struct gate {
    double p, slope; /* P(x) and P'(x). */
};

static struct gate gate_at(double x, bool approximate) {
    if (!approximate)
        return (struct gate){0.5 * erfc(-x * M_SQRT1_2), exp(-0.5 * x * x) / sqrt(2 * M_PI)};
    double scale = 2 * sqrt(2 / M_PI), z = scale * (x + 0.044715 * x * x * x);
    double p = 1 / (1 + exp(-z)), one_minus_p = 1 / (1 + exp(z));
    return (struct gate){p, p * one_minus_p * scale * (1 + 3 * 0.044715 * x * x)};
}

gpud_status gelu_reference(gpud_call *call) {
    bool is_gradient = call->input_count == 2;
    const gpud_tensor *input = &call->inputs[is_gradient];
    for (int64_t i = 0, count = gpud_tensor_elements(input); i < count && !should_stop_at(call, i);
         i++) {
        double x = element_get(input, i);
        double clamped = x < -FLAT_BEYOND ? -FLAT_BEYOND : x > FLAT_BEYOND ? FLAT_BEYOND : x;
        struct gate gate = gate_at(clamped, call->args[GELU_APPROXIMATE].integer);
        double result = is_gradient
                            ? element_get(&call->inputs[0], i) * (gate.p + clamped * gate.slope)
                            : (x < 0 ? clamped : x) * gate.p;
        element_set(&call->outputs[0], i, result);
    }
    return GPUD_OK;
}
