/* A worker: the process that runs operators on one device, for the daemon that started it. */
#ifndef GPUD_WORKER_WORKER_H
#define GPUD_WORKER_WORKER_H

#include "daemon/common/worker_start.h"
#include "kernels/runtime/backend.h"
#include "proto/channel.h"

struct executor;

/* `kind` is "cpu" or "gpu". Returns the exit status. */
int worker_main(const char *kind);

/* `gpu` is the executor of a GPU's backend, and NULL for the CPU's.
 *
 * Answers the daemon, within `options`, until it closes the socket: that is how a worker is
 * stopped, and gives GPUD_UNAVAILABLE. After any other status the process must exit at once. */
gpud_status worker_serve(struct channel *channel, struct backend *backend, struct executor *gpu,
                         struct error *error);

#endif
