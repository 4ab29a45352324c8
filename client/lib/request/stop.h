/* Whether a request is still wanted. Both functions are a stop_check on a gpud_request. */
#ifndef GPUD_CLIENT_STOP_H
#define GPUD_CLIENT_STOP_H

#include "base/error.h"

/* Fails once the request, which is `context`, is cancelled or past its deadline. */
gpud_status request_check_stop(void *context, struct error *error);

/* The same for long work without the lock. An interrupt of this thread cancels the request. */
gpud_status request_poll_stop(void *context, struct error *error);

#endif
