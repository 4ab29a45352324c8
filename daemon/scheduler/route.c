#include "daemon/scheduler/route.h"

enum { UPLOAD_BYTES_PER_NS = 8, MAPPING_NS = 100 };

/* A region that the worker has not mapped adds a very small cost. That keeps a lone client on the
 * GPU that has its pinned regions and its plans, and never makes it wait for that GPU. */
static uint64_t setup_time(const struct device_queue *queue, const struct job *job) {
    uint64_t upload = 0, mapping = 0;
    for (size_t i = 0; i < job->region_count; i++) {
        const struct region *region = job->regions[i];
        if (region_is_mapped_by(region, queue->device))
            continue;
        mapping = MAPPING_NS;
        upload += region->is_constant ? region->bytes / UPLOAD_BYTES_PER_NS : 0;
    }
    return upload + mapping;
}

struct device_queue *route(struct device_queue *queues, size_t count, const struct job *job) {
    const struct account *account = &job->flow->accounts[job->kind];
    struct device_queue *best = NULL;
    uint64_t soonest = 0;
    for (struct device_queue *queue = queues; queue < queues + count; queue++) {
        if (queue->device->state != DEVICE_READY)
            continue;
        /* Waiting for a device holds up the connection's other jobs too. */
        uint64_t wait = queue->charged * (device_queue_accepts_jobs(queue) ? 1 : account->length);
        uint64_t start = wait + setup_time(queue, job);
        if (!best || start < soonest || (start == soonest && queue->active_at < best->active_at)) {
            best = queue;
            soonest = start;
        }
    }
    return best;
}
