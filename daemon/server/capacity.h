/* The daemon's limits. Each check names the limit, says whether to try again, and is counted. */
#ifndef GPUD_SERVER_CAPACITY_H
#define GPUD_SERVER_CAPACITY_H

#include "daemon/scheduler/region.h"

enum limit { LIMIT_CONNECTIONS, LIMIT_QUEUED, LIMIT_REGIONS, LIMIT_MAPPED, LIMIT_REQUEST, LIMITS };

extern const char *const limit_names[LIMITS];
extern uint64_t limit_refusals[LIMITS];

/* Connections past the limit that may wait to be told so. */
enum { SPARE_CONNECTIONS = 64 };

/* Takes all the descriptors that it may, and lowers --max-connections if they are too few. */
void capacity_start(void);

gpud_status capacity_for_connection(size_t connections, struct error *error);
gpud_status capacity_for_region(const struct region_total *held, uint64_t bytes,
                                struct error *error);

/* On success, gives the bytes of its inputs and outputs. */
gpud_status capacity_for_run(const Gpud__Run *run, uint64_t *total, struct error *error);

/* `open` counts the connection's questions of the same kind. The bytes are those of the messages
 * that it and the whole daemon are holding. */
gpud_status capacity_for_question(size_t open, size_t own_bytes, size_t all_bytes,
                                  struct error *error);

#endif
