/* One connection's regions, by the names that its client chose. */
#ifndef GPUD_SERVER_REGION_TABLE_H
#define GPUD_SERVER_REGION_TABLE_H

#include "daemon/scheduler/region.h"

struct region_table {
    void *names; /* A search tree. */
    size_t refused_count;
    struct list held; /* With those that are dropped but still in use. */
    struct region_total total, *user_total;
    uint64_t least_refused, greatest_refused; /* Of all names that were ever refused; or 0. */
};

void region_table_open(struct region_table *table, struct region_total *user_total);
void region_table_close(struct region_table *table);

/* Takes over the descriptor. A region past a limit is no failure here: region_table_find() tells
 * of it. `refusal` is NULL, or a reason to refuse it whatever the limits on regions say. */
gpud_status region_table_add(struct region_table *table, const Gpud__AddRegion *message,
                             int descriptor, const struct error *refusal, struct error *error);

void region_table_drop(struct region_table *table, uint64_t name);

/* NULL on failure, which is GPUD_INVALID only for a name that is not in the table and
 * cannot have been refused. */
struct region *region_table_find(struct region_table *table, uint64_t name, struct error *error);

#endif
