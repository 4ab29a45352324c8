/* Keeping within the daemon's limits. A Run reserves a place among those that are open, and the
 * regions that it names. Any other region can be dropped and sent again, so a request that fits by
 * itself only ever waits for the daemon, never for its caller. */
#ifndef GPUD_CLIENT_QUOTA_H
#define GPUD_CLIENT_QUOTA_H

#include "client/lib/connection/client.h"
#include "client/lib/connection/waiter.h"
#include "client/lib/memory/region.h"

/* Distinct regions. */
struct region_set {
    size_t count;
    uint64_t bytes;
    const struct region *items[GPUD_MAX_VALUES + 1];
};

struct reservation;

/* A request's place in the list of those that wait for quota. `link` starts as an empty list. */
struct ticket {
    struct list link;
    struct waker *waker;
};

/* `limits` may be NULL. */
void quota_set_limits(gpud_client *client, const Gpud__Limits *limits);

/* The least that a connected daemon will map. */
uint64_t quota_smallest_mapping_limit(void);

/* Whether a Run may be opened, and nobody has waited longer. */
bool quota_has_turn(const gpud_client *client, const struct ticket *ticket);

/* The ticket's waker is woken when it is worth trying again. Both calls may be repeated. */
void quota_start_waiting(gpud_client *client, struct ticket *ticket);
void quota_stop_waiting(gpud_client *client, struct ticket *ticket);

/* Queues the regions that the daemon lacks. GPUD_BUSY, without a message, if they do not fit yet.
 */
gpud_status quota_reserve(gpud_client *client, const struct region_set *regions,
                          struct reservation **reservation, struct error *error);

/* Frees the reservation. Accepts NULL. */
void quota_release(gpud_client *client, struct reservation *reservation);

/* The daemon refused a region that was within this client's quota. */
void quota_note_refusal(gpud_client *client, const struct reservation *reservation,
                        uint64_t region);

/* Whether none of its regions has been dropped. Another request's refusal can drop one while this
 * request is being staged, and a Run must not name it then. */
bool quota_is_intact(const struct reservation *reservation);

/* Has every daemon drop the regions that this process has closed since the last call. */
void quota_drop_closed_regions(void);

/* The connection is gone, and every reservation has been released. */
void quota_clear(gpud_client *client);

/* Reservations are then only to be passed to free(). */
void quota_after_fork(gpud_client *client);

#endif
