/* Answers GET /metrics, and nothing else, on --metrics-address or on a socket from systemd. */
#ifndef GPUD_SERVER_HTTP_H
#define GPUD_SERVER_HTTP_H

#include <uv.h>

#include "base/error.h"

/* Does nothing if there is neither. A bad address is GPUD_INVALID. */
gpud_status http_start(uv_loop_t *loop, struct error *error);

void http_stop(void);

#endif
