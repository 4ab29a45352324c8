/* What the daemon knows of one uid, across all its connections: the device time that it has had,
 * and what it holds. */
#ifndef GPUD_SCHEDULER_USER_H
#define GPUD_SCHEDULER_USER_H

#include "daemon/common/lanes.h"
#include "daemon/scheduler/fair_queue.h"
#include "daemon/scheduler/region.h"

/* There is a fair queue for each kind of device, and after those one for each of the CPU's lanes
 * from FIRST_LANE on. */
enum { FAIR_QUEUES = DEVICE_KINDS + LANE_COUNT - FIRST_LANE };

struct user {
    struct list link;
    uid_t uid;
    size_t connection_count, job_count;
    struct user_account accounts[FAIR_QUEUES];
    struct region_total regions;

    /* These are the server's to keep. */
    struct peer_group peers;
    size_t message_bytes;     /* Of its open questions. */
    size_t early_descriptors; /* Those that have come ahead of the rest of their frames. */
    size_t handshake_count;   /* Its connections that have not sent a Hello. */
    size_t admitted_count;    /* Those that count against --max-connections. */
};

/* Counts a new connection of the user. NULL if memory runs out. */
struct user *user_connect(uid_t uid);
void user_disconnect(struct user *user);

/* How many users have a connection. */
size_t users_connected(void);

#endif
