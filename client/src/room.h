/* Keeping within the daemon's limits. A Run claims a place among those that are open, and the
 * regions that it names. Any other region can be dropped and sent again, so a request that fits by
 * itself only ever waits for the daemon, never for its caller. */
#ifndef GPUD_CLIENT_ROOM_H
#define GPUD_CLIENT_ROOM_H

#include "client.h"
#include "pool.h"

/* Distinct regions. */
struct region_set {
    size_t count;
    uint64_t bytes;
    const struct region *items[GPUD_MAX_VALUES + 1];
};

struct claim;

/* `limits` may be NULL. */
void room_set_limits(gpud_client *client, const Gpud__Limits *limits);

/* The least that a connected daemon will map. */
uint64_t rooms_least_mapped_bytes(void);

/* Whether a Run may be opened, and nobody has waited longer. */
bool room_has_turn(const gpud_request *request);

/* flight_notify() is called when it is worth trying again. Leaving is harmless if not in line. */
void room_join_line(gpud_request *request);
void room_leave_line(gpud_request *request);

/* Queues the regions that the daemon lacks. GPUD_BUSY, without a message, if they do not fit yet.
 */
gpud_status room_claim(gpud_client *client, const struct region_set *regions, struct claim **claim,
                       struct error *error);

/* Frees the claim. Accepts NULL. */
void room_release(gpud_client *client, struct claim *claim);

/* The daemon had no room for a region after all. */
void room_note_refusal(gpud_client *client, const struct claim *claim, uint64_t region);

void rooms_forget_region(uint64_t region);

/* The connection is gone, and every claim has been released. */
void room_clear(gpud_client *client);

/* Claims are then only to be passed to free(). */
void room_after_fork(gpud_client *client);

#endif
