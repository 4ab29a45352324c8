/* The socket that clients connect to. */
#ifndef GPUD_SERVER_LISTENER_H
#define GPUD_SERVER_LISTENER_H

#include <uv.h>

#include "daemon/common/options.h"

/* Replaces a stale socket, and refuses a live one or any other kind of file. `accepted` takes over
 * each new connection. `given` is a socket that is listening already, or -1. */
gpud_status listener_start(uv_loop_t *loop, int given,
                           void (*accepted)(uv_loop_t *loop, int socket), struct error *error);

/* Removes the socket too, unless another has taken its place. */
void listener_stop(void);

#endif
