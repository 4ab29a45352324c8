#include "client/lib/request/stop.h"

#include "client/lib/clock.h"
#include "client/lib/interrupt.h"
#include "client/lib/request/request.h"

gpud_status request_check_stop(void *context, struct error *error) {
    const gpud_request *request = context;
    if (request->is_cancelled)
        return fail(error, GPUD_CANCELLED, "the request was cancelled");
    if (request->deadline != NEVER && clock_now() >= request->deadline)
        return fail(error, GPUD_DEADLINE, "the request did not complete within its timeout of %g s",
                    request->timeout);
    return GPUD_OK;
}

gpud_status request_poll_stop(void *context, struct error *error) {
    gpud_request *request = context;
    if (!request->is_cancelled && interrupt_poll(&request->interrupt_at))
        request->is_cancelled = true;
    return request_check_stop(request, error);
}
