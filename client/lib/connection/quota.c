#include "client/lib/connection/quota.h"

#include <stdlib.h>

/* A region that the daemon has been sent, and that counts against this connection. */
struct registration {
    struct list link;
    uint64_t region, bytes;
    size_t reservations;
    bool is_dropped; /* It goes on counting while it is reserved. */
};

struct reservation {
    size_t count;
    struct registration *registrations[];
};

static struct registration *registration_at(struct list *position) {
    return LIST_ITEM(position, struct registration, link);
}

static uint64_t limit_of(uint64_t wire) {
    return wire ? wire : UINT64_MAX;
}

void quota_set_limits(gpud_client *client, const Gpud__Limits *limits) {
    static const Gpud__Limits none = GPUD__LIMITS__INIT;
    if (!limits)
        limits = &none;
    client->limits =
        (struct limits){limit_of(limits->queued), limit_of(limits->regions),
                        limit_of(limits->mapped_bytes), limit_of(limits->request_bytes)};
}

uint64_t quota_smallest_mapping_limit(void) {
    uint64_t least = UINT64_MAX;
    LIST_FOR_EACH (link, &clients) {
        const gpud_client *client = client_at(link);
        if (client->state == CONNECTION_UP && client->limits.mapped_bytes < least)
            least = client->limits.mapped_bytes;
    }
    return least;
}

bool quota_has_turn(const gpud_client *client, const struct ticket *ticket) {
    return client->open_runs < client->limits.queued &&
           (list_is_empty(&client->waiting) || client->waiting.next == &ticket->link);
}

static void wake_first_waiting(const gpud_client *client) {
    if (!list_is_empty(&client->waiting) && client->open_runs < client->limits.queued)
        waker_wake(LIST_ITEM(client->waiting.next, struct ticket, link)->waker);
}

void quota_start_waiting(gpud_client *client, struct ticket *ticket) {
    if (list_is_empty(&ticket->link))
        list_append(&client->waiting, &ticket->link);
}

void quota_stop_waiting(gpud_client *client, struct ticket *ticket) {
    if (list_is_empty(&ticket->link))
        return;
    list_remove(&ticket->link);
    wake_first_waiting(client);
}

static struct registration *find_registration(const gpud_client *client, uint64_t region) {
    for (struct list *link = client->registrations.previous; link != &client->registrations;
         link = link->previous) {
        if (registration_at(link)->region == region && !registration_at(link)->is_dropped)
            return registration_at(link);
    }
    return NULL;
}

static void free_registration(gpud_client *client, struct registration *registration) {
    client->region_count--;
    client->mapped_bytes -= registration->bytes;
    list_remove(&registration->link);
    free(registration);
}

static void unregister_region(gpud_client *client, struct registration *registration) {
    Gpud__DropRegion drop = GPUD__DROP_REGION__INIT;
    drop.region = registration->region;
    if (client->state == CONNECTION_UP)
        client_send(client, &ENVELOPE(0, DROP_REGION, drop_region, &drop));
    registration->is_dropped = true;
    if (registration->reservations == 0)
        free_registration(client, registration);
}

static struct registration *register_region(gpud_client *client, const struct region *region,
                                            struct error *error) {
    struct registration *registration = malloc(sizeof *registration);
    if (!registration) {
        fail_no_memory(error);
        return NULL;
    }
    Gpud__AddRegion add = GPUD__ADD_REGION__INIT;
    add.region = region->id;
    add.bytes = region->bytes;
    add.constant = region->is_constant;
    if (channel_queue(&client->channel, &ENVELOPE(0, ADD_REGION, add_region, &add),
                      region->descriptor, error)) {
        free(registration);
        return NULL;
    }
    *registration = (struct registration){.region = region->id, .bytes = region->bytes};
    list_append(&client->registrations, &registration->link);
    client->region_count++;
    client->mapped_bytes += region->bytes;
    return registration;
}

static bool fits(const gpud_client *client, uint64_t regions, uint64_t bytes) {
    return client->region_count + regions <= client->limits.regions &&
           client->mapped_bytes + bytes <= client->limits.mapped_bytes;
}

static bool evict_until_fits(gpud_client *client, uint64_t regions, uint64_t bytes) {
    LIST_FOR_EACH (link, &client->registrations) {
        if (fits(client, regions, bytes))
            break;
        if (registration_at(link)->reservations == 0)
            unregister_region(client, registration_at(link));
    }
    return fits(client, regions, bytes);
}

static void hold(gpud_client *client, struct reservation *reservation,
                 struct registration *registration) {
    reservation->registrations[reservation->count++] = registration;
    registration->reservations++;
    list_remove(&registration->link);
    list_append(&client->registrations, &registration->link);
}

static void free_reservation(gpud_client *client, struct reservation *reservation) {
    for (size_t i = 0; i < reservation->count; i++) {
        if (--reservation->registrations[i]->reservations == 0 &&
            reservation->registrations[i]->is_dropped)
            free_registration(client, reservation->registrations[i]);
    }
    free(reservation);
}

static gpud_status hold_all(gpud_client *client, const struct region_set *regions,
                            struct reservation *reservation, struct error *error) {
    const struct region *missing[GPUD_MAX_VALUES + 1];
    uint64_t missing_count = 0, missing_bytes = 0;
    for (size_t i = 0; i < regions->count; i++) {
        struct registration *registration = find_registration(client, regions->items[i]->id);
        if (registration) {
            hold(client, reservation, registration);
        } else {
            missing[missing_count++] = regions->items[i];
            missing_bytes += regions->items[i]->bytes;
        }
    }
    if (!evict_until_fits(client, missing_count, missing_bytes))
        return GPUD_BUSY;
    for (size_t i = 0; i < missing_count; i++) {
        struct registration *registration = register_region(client, missing[i], error);
        if (!registration)
            return GPUD_NO_MEMORY;
        hold(client, reservation, registration);
    }
    return GPUD_OK;
}

gpud_status quota_reserve(gpud_client *client, const struct region_set *regions,
                          struct reservation **reservation, struct error *error) {
    struct reservation *fresh =
        malloc(sizeof *fresh + regions->count * sizeof(struct registration *));
    if (!fresh)
        return fail_no_memory(error);
    fresh->count = 0;
    quota_drop_closed_regions(); /* Or one that is still open might be evicted instead. */
    gpud_status status = hold_all(client, regions, fresh, error);
    if (status) {
        free_reservation(client, fresh);
        return status;
    }
    client->open_runs++;
    *reservation = fresh;
    return GPUD_OK;
}

void quota_release(gpud_client *client, struct reservation *reservation) {
    if (!reservation)
        return;
    free_reservation(client, reservation);
    client->open_runs--;
    wake_first_waiting(client);
}

/* The idle regions go too: they are all that this client can give. */
void quota_note_refusal(gpud_client *client, const struct reservation *reservation,
                        uint64_t region) {
    for (size_t i = 0; i < reservation->count; i++) {
        if (reservation->registrations[i]->region == region &&
            !reservation->registrations[i]->is_dropped)
            unregister_region(client, reservation->registrations[i]);
    }
    LIST_FOR_EACH (link, &client->registrations) {
        if (registration_at(link)->reservations == 0)
            unregister_region(client, registration_at(link));
    }
}

bool quota_is_intact(const struct reservation *reservation) {
    for (size_t i = 0; i < reservation->count; i++) {
        if (reservation->registrations[i]->is_dropped)
            return false;
    }
    return true;
}

void quota_drop_closed_regions(void) {
    for (uint64_t region; (region = region_pop_closed());) {
        LIST_FOR_EACH (link, &clients) {
            struct registration *registration = find_registration(client_at(link), region);
            if (registration)
                unregister_region(client_at(link), registration);
        }
    }
}

void quota_clear(gpud_client *client) {
    LIST_FOR_EACH (link, &client->registrations)
        free_registration(client, registration_at(link));
}

void quota_after_fork(gpud_client *client) {
    quota_clear(client);
    client->open_runs = 0;
    while (list_pop(&client->waiting))
        continue;
}
