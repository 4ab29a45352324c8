/* For operators' cost estimates, which tests/bench/costs.py checks. */
#ifndef GPUD_COMMON_COST_H
#define GPUD_COMMON_COST_H

#include <gpud/pack.h>
#include <math.h>

/* Roughly what fraction of a working set has left the last-level cache by its next use. */
static inline double cache_miss_rate(double bytes) {
    return fmin(1, fmax(0, (bytes - 12e6) / 20e6));
}

/* How many bytes of the inputs and the first `outputs` outputs miss that cache. */
static inline double uncached_bytes(const gpud_call *call, uint32_t outputs) {
    double bytes = 0;
    for (uint32_t i = 0; i < call->input_count; i++)
        bytes += (double)gpud_tensor_bytes(&call->inputs[i]);
    for (uint32_t i = 0; i < outputs; i++)
        bytes += (double)gpud_tensor_bytes(&call->outputs[i]);
    return bytes * cache_miss_rate(bytes);
}

#endif
