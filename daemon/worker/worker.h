/* A worker: the process that runs operators on one device, for the daemon that started it. */
#ifndef GPUD_WORKER_WORKER_H
#define GPUD_WORKER_WORKER_H

#include "proto/channel.h"
#include "runtime/backend.h"

enum { WORKER_SOCKET = 3 };

/* `kind` is "cpu" or "gpu". Returns the exit status. */
int worker_main(const char *kind);

/* Answers the daemon, within `options`, until it closes the socket: that is how a worker is
 * stopped, and gives GPUD_UNAVAILABLE. After any other status the process must exit at once. */
gpud_status worker_serve(struct channel *channel, struct backend *backend, struct error *error);

/* Maps a region, and closes the descriptor. */
void mappings_add(const Gpud__AddRegion *region, int descriptor);
void mappings_drop(uint64_t id);
void mappings_drop_all(void);

/* Points a value at the view that a message names, after checking it against the mapping. */
gpud_status mappings_bind(struct value *value, const Gpud__Tensor *view, struct error *error);

/* Works out the answer to a question, and queues it. */
gpud_status worker_answer(struct channel *channel, struct backend *backend,
                          const envelope *question, struct error *error);

#endif
