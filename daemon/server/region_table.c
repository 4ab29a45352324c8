#include "daemon/server/region_table.h"

#include <inttypes.h>
#include <search.h>
#include <stdlib.h>
#include <unistd.h>

#include "daemon/server/capacity.h"

/* More than a client that keeps to the limits can have in all its open requests. */
enum { MAX_REFUSED = 1024 };

struct named_region {
    uint64_t name;
    struct region *region;  /* NULL if it was refused. */
    struct error refusal[]; /* Only then. */
};

static int compare_names(const void *left, const void *right) {
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

static struct named_region *find(struct region_table *table, uint64_t name) {
    struct named_region **found = tfind(&name, &table->names, compare_names);
    return found ? *found : NULL;
}

static void entry_free(void *item) {
    struct named_region *entry = item;
    if (entry->region)
        region_release(entry->region);
    free(entry);
}

void region_table_open(struct region_table *table) {
    *table = (struct region_table){0};
    list_init(&table->held);
}

void region_table_close(struct region_table *table) {
    tdestroy(table->names, entry_free);
    table->names = NULL;
    for (struct list *link; (link = list_pop(&table->held));)
        LIST_ITEM(link, struct region, link)->owner_total = NULL;
}

static gpud_status enter(struct region_table *table, uint64_t name, struct region *region,
                         const struct error *refusal, struct error *error) {
    struct named_region *entry = malloc(sizeof *entry + (region ? 0 : sizeof *refusal));
    if (entry)
        *entry = (struct named_region){name, region};
    if (!entry || !tsearch(entry, &table->names, compare_names)) {
        free(entry);
        if (region)
            region_release(region);
        return fail_no_memory(error);
    }
    if (region) {
        list_append(&table->held, &region->link);
    } else {
        entry->refusal[0] = *refusal;
        table->refused_count++;
    }
    return GPUD_OK;
}

gpud_status region_table_add(struct region_table *table, const Gpud__AddRegion *message,
                             int descriptor, struct error *error) {
    uint64_t name = message->region;
    gpud_status status = region_check(message, descriptor, error);
    if (!status && (name == 0 || find(table, name)))
        status = fail(error, GPUD_INVALID, "region %" PRIu64 " is 0 or in use", name);
    struct error refusal;
    struct region *region = NULL;
    if (!status && !capacity_for_region(&table->total, message->bytes, &refusal) &&
        !(region = region_new(message, descriptor, &table->total)))
        status = fail_no_memory(error);
    if (!region && descriptor >= 0)
        close(descriptor);
    if (status)
        return status;
    if (!region && table->refused_count == MAX_REFUSED)
        return fail(error, GPUD_TOO_LARGE, "%d regions were refused and not dropped; the last: %s",
                    MAX_REFUSED, refusal.message);
    return enter(table, name, region, &refusal, error);
}

void region_table_drop(struct region_table *table, uint64_t name) {
    struct named_region *entry = find(table, name);
    if (!entry)
        return;
    tdelete(entry, &table->names, compare_names);
    table->refused_count -= !entry->region;
    entry_free(entry);
}

struct region *region_table_find(struct region_table *table, uint64_t name, struct error *error) {
    const struct named_region *entry = find(table, name);
    if (!entry)
        fail(error, GPUD_INVALID, "this connection has no region %" PRIu64, name);
    else if (!entry->region)
        *error = entry->refusal[0];
    return entry ? entry->region : NULL;
}
