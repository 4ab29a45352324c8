#include "room.h"

#include <stdlib.h>

#include "flight.h"
#include "link.h"

/* A region that counts against this connection. */
struct share {
    struct list link;
    uint64_t region, bytes;
    size_t claims;
    bool is_dropped; /* It goes on counting while it is claimed. */
};

struct claim {
    size_t count;
    struct share *shares[];
};

static struct share *share_at(struct list *position) {
    return LIST_ITEM(position, struct share, link);
}

static uint64_t limit_of(uint64_t wire) {
    return wire ? wire : UINT64_MAX;
}

void room_set_limits(gpud_client *client, const Gpud__Limits *limits) {
    static const Gpud__Limits none = GPUD__LIMITS__INIT;
    if (!limits)
        limits = &none;
    client->limits =
        (struct limits){limit_of(limits->queued), limit_of(limits->regions),
                        limit_of(limits->mapped_bytes), limit_of(limits->request_bytes)};
}

uint64_t rooms_least_mapped_bytes(void) {
    uint64_t least = UINT64_MAX;
    LIST_FOR_EACH (link, &clients) {
        const gpud_client *client = client_at(link);
        if (client->state == LINK_UP && client->limits.mapped_bytes < least)
            least = client->limits.mapped_bytes;
    }
    return least;
}

bool room_has_turn(const gpud_request *request) {
    const gpud_client *client = request->client;
    return client->open_runs < client->limits.queued &&
           (list_is_empty(&client->line) || client->line.next == &request->line_link);
}

static void call_next(const gpud_client *client) {
    if (!list_is_empty(&client->line) && client->open_runs < client->limits.queued)
        flight_notify(LIST_ITEM(client->line.next, gpud_request, line_link));
}

void room_join_line(gpud_request *request) {
    if (list_is_empty(&request->line_link))
        list_append(&request->client->line, &request->line_link);
}

void room_leave_line(gpud_request *request) {
    if (list_is_empty(&request->line_link))
        return;
    list_remove(&request->line_link);
    call_next(request->client);
}

static struct share *find_share(const gpud_client *client, uint64_t region) {
    for (struct list *link = client->shares.previous; link != &client->shares;
         link = link->previous) {
        if (share_at(link)->region == region && !share_at(link)->is_dropped)
            return share_at(link);
    }
    return NULL;
}

static void free_share(gpud_client *client, struct share *share) {
    client->region_count--;
    client->mapped_bytes -= share->bytes;
    list_remove(&share->link);
    free(share);
}

static void drop_share(gpud_client *client, struct share *share) {
    Gpud__DropRegion drop = GPUD__DROP_REGION__INIT;
    drop.region = share->region;
    if (client->state == LINK_UP)
        link_tell(client, &ENVELOPE(0, DROP_REGION, drop_region, &drop));
    share->is_dropped = true;
    if (share->claims == 0)
        free_share(client, share);
}

static struct share *add_share(gpud_client *client, const struct region *region,
                               struct error *error) {
    struct share *share = malloc(sizeof *share);
    if (!share) {
        fail_no_memory(error);
        return NULL;
    }
    Gpud__AddRegion add = GPUD__ADD_REGION__INIT;
    add.region = region->id;
    add.bytes = region->bytes;
    add.constant = region->is_constant;
    if (channel_queue(&client->channel, &ENVELOPE(0, ADD_REGION, add_region, &add),
                      region->descriptor, error)) {
        free(share);
        return NULL;
    }
    *share = (struct share){.region = region->id, .bytes = region->bytes};
    list_append(&client->shares, &share->link);
    client->region_count++;
    client->mapped_bytes += region->bytes;
    return share;
}

static bool has_room(const gpud_client *client, uint64_t regions, uint64_t bytes) {
    return client->region_count + regions <= client->limits.regions &&
           client->mapped_bytes + bytes <= client->limits.mapped_bytes;
}

static bool make_room(gpud_client *client, uint64_t regions, uint64_t bytes) {
    LIST_FOR_EACH (link, &client->shares) {
        if (has_room(client, regions, bytes))
            break;
        if (share_at(link)->claims == 0)
            drop_share(client, share_at(link));
    }
    return has_room(client, regions, bytes);
}

static void hold(gpud_client *client, struct claim *claim, struct share *share) {
    claim->shares[claim->count++] = share;
    share->claims++;
    list_remove(&share->link);
    list_append(&client->shares, &share->link);
}

static void free_claim(gpud_client *client, struct claim *claim) {
    for (size_t i = 0; i < claim->count; i++) {
        if (--claim->shares[i]->claims == 0 && claim->shares[i]->is_dropped)
            free_share(client, claim->shares[i]);
    }
    free(claim);
}

static gpud_status hold_all(gpud_client *client, const struct region_set *regions,
                            struct claim *claim, struct error *error) {
    const struct region *missing[GPUD_MAX_VALUES + 1];
    uint64_t missing_count = 0, missing_bytes = 0;
    for (size_t i = 0; i < regions->count; i++) {
        struct share *share = find_share(client, regions->items[i]->id);
        if (share) {
            hold(client, claim, share);
        } else {
            missing[missing_count++] = regions->items[i];
            missing_bytes += regions->items[i]->bytes;
        }
    }
    if (!make_room(client, missing_count, missing_bytes))
        return GPUD_BUSY;
    for (size_t i = 0; i < missing_count; i++) {
        struct share *share = add_share(client, missing[i], error);
        if (!share)
            return GPUD_NO_MEMORY;
        hold(client, claim, share);
    }
    return GPUD_OK;
}

gpud_status room_claim(gpud_client *client, const struct region_set *regions, struct claim **claim,
                       struct error *error) {
    struct claim *fresh = malloc(sizeof *fresh + regions->count * sizeof(struct share *));
    if (!fresh)
        return fail_no_memory(error);
    fresh->count = 0;
    gpud_status status = hold_all(client, regions, fresh, error);
    if (status) {
        free_claim(client, fresh);
        return status;
    }
    client->open_runs++;
    *claim = fresh;
    return GPUD_OK;
}

void room_release(gpud_client *client, struct claim *claim) {
    if (!claim)
        return;
    free_claim(client, claim);
    client->open_runs--;
    call_next(client);
}

/* The idle regions go too: they are all that this client can give. */
void room_note_refusal(gpud_client *client, const struct claim *claim, uint64_t region) {
    for (size_t i = 0; i < claim->count; i++) {
        if (claim->shares[i]->region == region && !claim->shares[i]->is_dropped)
            drop_share(client, claim->shares[i]);
    }
    LIST_FOR_EACH (link, &client->shares) {
        if (share_at(link)->claims == 0)
            drop_share(client, share_at(link));
    }
}

void rooms_forget_region(uint64_t region) {
    LIST_FOR_EACH (link, &clients) {
        struct share *share = find_share(client_at(link), region);
        if (share)
            drop_share(client_at(link), share);
    }
}

void room_clear(gpud_client *client) {
    LIST_FOR_EACH (link, &client->shares)
        free_share(client, share_at(link));
}

void room_after_fork(gpud_client *client) {
    room_clear(client);
    client->open_runs = 0;
    while (list_pop(&client->line))
        continue;
}
