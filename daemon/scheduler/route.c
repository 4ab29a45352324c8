#include "daemon/scheduler/route.h"

enum { UPLOAD_BYTES_PER_NS = 8, MAPPING_NS = 100 };

/* A region that the worker lacks costs a token, so that a lone client stays where its regions are
 * pinned and its plans are, without ever waiting for that. */
static uint64_t setup_time(const struct lane *lane, const struct job *job) {
    uint64_t upload = 0, mapping = 0;
    for (size_t i = 0; i < job->region_count; i++) {
        const struct region *region = job->regions[i];
        if (region_is_shared(region, lane->device))
            continue;
        mapping = MAPPING_NS;
        upload += region->is_constant ? region->bytes / UPLOAD_BYTES_PER_NS : 0;
    }
    return upload + mapping;
}

struct lane *route(struct lane *lanes, size_t count, const struct job *job) {
    const struct share *share = &job->flow->shares[job->kind];
    struct lane *best = NULL;
    uint64_t soonest = 0;
    for (struct lane *lane = lanes; lane < lanes + count; lane++) {
        if (lane->device->state != DEVICE_READY)
            continue;
        /* To wait for a lane holds up the connection's other jobs too. */
        uint64_t wait = lane->charged * (lane_has_room(lane) ? 1 : share->length);
        uint64_t start = wait + setup_time(lane, job);
        if (!best || start < soonest || (start == soonest && lane->active_at < best->active_at)) {
            best = lane;
            soonest = start;
        }
    }
    return best;
}
