#include "daemon/server/region_table.h"

#include <inttypes.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/common/discard.h"
#include "daemon/server/capacity.h"

/* More than a client that keeps to the limits can have in all its open requests. */
enum { MAX_REFUSED = 1024 };

struct named_region {
    uint64_t name;
    struct region *region; /* NULL if it was refused. */
    gpud_status status;    /* These two say why. */
    char message[];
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

void region_table_open(struct region_table *table, struct region_total *user_total) {
    *table = (struct region_table){.user_total = user_total};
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
    size_t message_bytes = region ? 0 : strlen(refusal->message) + 1;
    struct named_region *entry = malloc(sizeof *entry + message_bytes);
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
        entry->status = refusal->status;
        memcpy(entry->message, refusal->message, message_bytes);
        if (table->least_refused == 0 || name < table->least_refused)
            table->least_refused = name;
        if (name > table->greatest_refused)
            table->greatest_refused = name;
        table->refused_count++;
    }
    return GPUD_OK;
}

gpud_status region_table_add(struct region_table *table, const Gpud__AddRegion *message,
                             int descriptor, const struct error *refusal, struct error *error) {
    uint64_t name = message->region;
    gpud_status status = region_check(message, descriptor, error);
    if (!status && (name == 0 || find(table, name)))
        status = fail(error, GPUD_INVALID, "region %" PRIu64 " is 0 or in use", name);
    struct error limit;
    if (!status && !refusal &&
        capacity_for_region(&table->total, table->user_total, message->bytes, &limit))
        refusal = &limit;
    struct region *region = NULL;
    if (!status && !refusal &&
        !(region = region_new(message, descriptor, &table->total, table->user_total)))
        status = fail_no_memory(error);
    if (!region && descriptor >= 0)
        discard_descriptor(descriptor);
    if (status)
        return status;
    if (!region && table->refused_count == MAX_REFUSED)
        return fail(error, GPUD_TOO_LARGE, "%d regions were refused and not dropped; the last: %s",
                    MAX_REFUSED, refusal->message);
    return enter(table, name, region, refusal, error);
}

void region_table_drop(struct region_table *table, uint64_t name) {
    struct named_region *entry = find(table, name);
    if (!entry)
        return;
    tdelete(entry, &table->names, compare_names);
    table->refused_count -= !entry->region;
    entry_free(entry);
}

/* One thread of a client may drop a refused region while another is about to send a Run that names
 * it, as release 0.1.0's library does. That Run is valid, and only has to be sent again. */
struct region *region_table_find(struct region_table *table, uint64_t name, struct error *error) {
    const struct named_region *entry = find(table, name);
    if (!entry && name >= table->least_refused && name <= table->greatest_refused)
        fail(error, GPUD_BUSY,
             "region %" PRIu64 " was dropped after the daemon had refused one; try again later",
             name);
    else if (!entry)
        fail(error, GPUD_INVALID, "this connection has no region %" PRIu64, name);
    else if (!entry->region)
        fail(error, entry->status, "%s", entry->message);
    return entry ? entry->region : NULL;
}
