/* A client's memfd. The server checks it and holds it for workers, and never touches it. */
#ifndef GPUD_SCHEDULER_REGION_H
#define GPUD_SCHEDULER_REGION_H

#include "daemon/fleet/fleet.h"

/* The regions that one connection, one user or the whole daemon, is holding. */
struct region_total {
    size_t count;
    uint64_t bytes;
};

/* Which parts of a region have been counted against --max-memory; see memory.h. */
struct region_pages {
    uint64_t counted_parts[16]; /* A bit for each. */
    uint64_t bytes;
};

struct region {
    uint64_t id; /* What workers know it by. No client can name it, or another's region. */
    uint64_t bytes;
    int descriptor;
    bool is_constant;
    uint32_t references;
    struct region_total *owner_total; /* Its connection's; NULL once that has gone. */
    struct region_total *user_total;
    struct list link;              /* For that connection's use. */
    uint64_t holders[MAX_DEVICES]; /* By slot, the serial of the worker that has it mapped. */
    struct region_pages pages;
};

extern struct region_total all_regions;
extern uint64_t all_page_bytes;

gpud_status region_check(const Gpud__AddRegion *message, int descriptor, struct error *error);

/* Takes over the descriptor, unless memory runs out. */
struct region *region_new(const Gpud__AddRegion *message, int descriptor,
                          struct region_total *owner_total, struct region_total *user_total);

void region_release(struct region *region);

static inline bool region_is_mapped_by(const struct region *region, const struct device *device) {
    return device->worker && region->holders[device->slot] == device->worker->serial;
}

/* Sends it to the device's worker, unless that has it already. */
gpud_status region_send(struct region *region, struct device *device, struct error *error);

#endif
