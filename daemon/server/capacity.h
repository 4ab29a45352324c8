/* The daemon's limits. Each check names the limit, says whether to try again, and is counted. */
#ifndef GPUD_SERVER_CAPACITY_H
#define GPUD_SERVER_CAPACITY_H

#include "daemon/scheduler/user.h"

enum limit { LIMIT_CONNECTIONS, LIMIT_QUEUED, LIMIT_REGIONS, LIMIT_MAPPED, LIMIT_REQUEST, LIMITS };

extern const char *const limit_names[LIMITS];
extern uint64_t limit_refusals[LIMITS];

/* What the limit on open files leaves for each use, besides --max-connections and the regions. */
struct spare_descriptors {
    size_t handshake; /* Connections past the limit that may wait to send their Hello. */
    size_t standby;   /* Connections past the limit that are kept for reports and commands. */
    size_t early;     /* Descriptors that have come ahead of the rest of their frames. */
};

extern struct spare_descriptors spare_descriptors;

/* Takes all the descriptors that it may, and fails if they are too few to serve with. Call it
 * before anything opens one. */
gpud_status capacity_take_descriptors(struct error *error);

/* Divides the descriptors, and lowers --max-connections if they are too few. */
void capacity_start(void);

/* What one connection may have, for its Welcome. */
Gpud__Limits capacity_of_connection(void);

/* These count the refusal, and return GPUD_BUSY. */
gpud_status capacity_refuse_connection(struct error *error);
gpud_status capacity_refuse_early_descriptors(struct error *error);

gpud_status capacity_for_region(const struct region_total *connection,
                                const struct region_total *user, uint64_t bytes,
                                struct error *error);

/* On success, gives the bytes of its inputs and outputs. */
gpud_status capacity_for_run(const Gpud__Run *run, uint64_t *total, struct error *error);

/* `open` counts the connection's questions of the same kind. The bytes are those of the messages
 * that it, its user and the whole daemon are holding. */
gpud_status capacity_for_question(size_t open, size_t own_bytes, size_t user_bytes,
                                  size_t all_bytes, struct error *error);

#endif
