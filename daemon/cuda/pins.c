/* Pins clients' regions, so that large tensors move at the link's speed while the worker goes on.
 * Copies work either way: the driver stages memory that is not pinned. */
#include <unistd.h>

#include "daemon/cuda/device.h"

/* Pinning is slow, and makes every page of a sparse region at the daemon's expense. So a region
 * must first have carried this share of its size. */
enum { WORTHY_SHARE = 32 };

static size_t whole_pages(const struct host_region *region) {
    size_t page = (size_t)getpagesize();
    return (region->bytes + page - 1) / page * page;
}

uint64_t gpu_pin_for(struct gpu *gpu, const struct value *value) {
    struct host_region *region = value->region;
    if (!region || region->pinning != REGION_PAGEABLE)
        return 0;
    region->moved_bytes += value->bytes;
    uint64_t *pinned = &gpu->queue.usage.pinned_bytes;
    size_t bytes = whole_pages(region);
    if (region->moved_bytes < bytes / WORTHY_SHARE || bytes > gpu->limits.pinned_bytes - *pinned)
        return 0;
    uint64_t start = monotonic_ns();
    /* Hosts refuse with many codes. One that has ruined the context comes again from the copy. */
    bool is_pinned = gpu->driver.pin(region->start, bytes, 0) == CUDA_SUCCESS;
    region->pinning = is_pinned ? REGION_PINNED : REGION_REFUSED;
    *pinned += is_pinned ? bytes : 0;
    return monotonic_ns() - start;
}

/* A failure is a fault: the driver would take the next mapping at this address for these pages. */
void gpu_unpin(struct backend *backend, struct host_region *region) {
    struct gpu *gpu = (struct gpu *)backend;
    if (region->pinning != REGION_PINNED)
        return;
    struct error error;
    gpu_require(gpu, gpu->driver.unpin(region->start), "cuMemHostUnregister", &error);
    gpu->queue.usage.pinned_bytes -= whole_pages(region);
    region->pinning = REGION_PAGEABLE;
}
