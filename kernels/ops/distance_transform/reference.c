/* Each pass tries every element of the line. */
#include "kernels/common/stop.h"
#include "kernels/ops/distance_transform/transform.h"

gpud_status transform_reference(gpud_call *call) {
    struct transform job;
    gpud_status status = transform_of(call, &job);
    if (status)
        return status;
    double *from = call->host->scratch(call, job.size * sizeof *from),
           *to = call->host->scratch(call, job.size * sizeof *to);
    if (!from || !to)
        return GPUD_NO_MEMORY;
    for (int64_t element = 0; element < job.size; element++) {
        if (should_stop_at(call, element))
            return GPUD_CANCELLED;
        from[element] = is_nonzero(job.input, element) ? INFINITY : 0;
    }

    struct stop_poll poll = {call};
    for (int32_t pass = 0; pass < job.count; pass++) {
        struct transform_axis axis = job.axes[pass];
        for (int64_t element = 0; element < job.size; element++) {
            if (should_stop_after(&poll, axis.length))
                return GPUD_CANCELLED;
            int64_t x = element / axis.stride % axis.length, winner = 0;
            to[element] = INFINITY;
            for (int64_t i = 0; i < axis.length; i++) {
                double offer =
                    from[element + (i - x) * axis.stride] + square_of(x - i, axis.spacing);
                if (offer < to[element]) {
                    to[element] = offer;
                    winner = i;
                }
            }
            if (job.winners)
                job.winners[pass * job.size + element] = (int32_t)winner;
        }
        double *spare = from;
        from = to;
        to = spare;
    }
    for (int64_t element = 0; element < job.size && !should_stop_at(call, element); element++)
        finish_element(&job, element, from[element]);
    return GPUD_OK;
}
