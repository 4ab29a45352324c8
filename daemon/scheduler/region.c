#include "daemon/scheduler/region.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

struct region_total all_regions;
uint64_t all_page_bytes;

/* A file that could shrink, or run out of huge pages, would kill the worker with SIGBUS. */
gpud_status region_check(const Gpud__AddRegion *message, int descriptor, struct error *error) {
    int seals = descriptor < 0 ? -1 : fcntl(descriptor, F_GET_SEALS);
    struct statfs system;
    struct stat file;
    if (seals < 0 || fstatfs(descriptor, &system) != 0 || system.f_type != TMPFS_MAGIC ||
        fstat(descriptor, &file) != 0)
        return fail(error, GPUD_INVALID, "region %" PRIu64 " must come with a memfd",
                    message->region);
    if (!(seals & F_SEAL_SHRINK) || (message->constant && !(seals & F_SEAL_WRITE)))
        return fail(error, GPUD_INVALID, "region %" PRIu64 " must be sealed against shrinking%s",
                    message->region, message->constant ? " and writing" : "");
    if (message->bytes == 0 || message->bytes > (uint64_t)file.st_size)
        return fail(error, GPUD_INVALID,
                    "region %" PRIu64 " claims %" PRIu64 " bytes; its memfd has %jd",
                    message->region, message->bytes, (intmax_t)file.st_size);
    return GPUD_OK;
}

static void count(struct region_total *total, const struct region *region) {
    total->count++;
    total->bytes += region->bytes;
}

static void uncount(struct region_total *total, const struct region *region) {
    total->count--;
    total->bytes -= region->bytes;
}

struct region *region_new(const Gpud__AddRegion *message, int descriptor,
                          struct region_total *owner_total, struct region_total *user_total) {
    static uint64_t last_id;
    struct region *region = malloc(sizeof *region);
    if (!region)
        return NULL;
    *region = (struct region){++last_id, message->bytes, descriptor, message->constant,
                              1,         owner_total,    user_total};
    list_init(&region->link);
    count(owner_total, region);
    count(user_total, region);
    count(&all_regions, region);
    return region;
}

/* A worker that never hears of this would keep the client's memory for good. */
static void send_drop(const struct region *region, struct device *device) {
    Gpud__DropRegion drop = GPUD__DROP_REGION__INIT;
    drop.region = region->id;
    struct error error;
    if (!channel_stop_borrowing(&device->worker->peer.channel, region->descriptor) ||
        peer_send(&device->worker->peer, &ENVELOPE(0, DROP_REGION, drop_region, &drop), -1, &error))
        peer_fail_later(&device->worker->peer);
}

void region_release(struct region *region) {
    if (--region->references > 0)
        return;
    for (size_t slot = 0; slot < fleet_size(); slot++) {
        if (region_is_mapped_by(region, fleet_device(slot)))
            send_drop(region, fleet_device(slot));
    }
    if (region->owner_total)
        uncount(region->owner_total, region);
    uncount(region->user_total, region);
    uncount(&all_regions, region);
    all_page_bytes -= region->pages.bytes;
    list_remove(&region->link);
    close(region->descriptor);
    free(region);
}

gpud_status region_send(struct region *region, struct device *device, struct error *error) {
    if (region_is_mapped_by(region, device))
        return GPUD_OK;
    Gpud__AddRegion add = GPUD__ADD_REGION__INIT;
    add.region = region->id;
    add.bytes = region->bytes;
    add.constant = region->is_constant;
    /* A batch can name every region, and there may be no descriptors left for duplicates. */
    device->worker->peer.channel.borrows = true;
    if (peer_send(&device->worker->peer, &ENVELOPE(0, ADD_REGION, add_region, &add),
                  region->descriptor, error))
        return error->status;
    region->holders[device->slot] = device->worker->serial;
    return GPUD_OK;
}
