/* Building requests. None of these expects the lock. They report through thread_error(). */
#ifndef GPUD_CLIENT_BUILD_H
#define GPUD_CLIENT_BUILD_H

#include "client/lib/request/request.h"

gpud_status request_init(gpud_request *request, gpud_client *client, const gpud_options *options);
void request_release(gpud_request *request);

/* Checks a built request as a whole, and allocates its outputs. A failure leaves it unstarted. */
gpud_status request_prepare(gpud_request *request);

#endif
