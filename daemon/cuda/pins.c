#include "daemon/cuda/pins.h"

#include <search.h>
#include <stdlib.h>
#include <unistd.h>

#include "daemon/cuda/device.h"

/* Pinning runs at 1 to 2 GB/s, several times slower than a copy through the ring, and a client
 * soon closes a region that is idle. So a region is pinned only once
 * moved_bytes >= PASSES_BEFORE_PINNING * bytes. */
enum { PASSES_BEFORE_PINNING = 4 };

struct host_region {
    char *start;
    size_t bytes; /* Whole pages. */
    uint64_t moved_bytes;
    enum { REGION_PAGEABLE, REGION_PINNED, REGION_REFUSED } state;
};

/* Regions do not overlap, so one that overlaps the key is the one that is sought. */
static int compare_regions(const void *left, const void *right) {
    const struct host_region *a = left, *b = right;
    uintptr_t a_start = (uintptr_t)a->start, b_start = (uintptr_t)b->start;
    return (a_start >= b_start + b->bytes) - (b_start >= a_start + a->bytes);
}

static struct host_region *find_region(const struct gpu *gpu, const void *host) {
    struct host_region **found =
        tfind(&(struct host_region){(char *)host, 1}, &gpu->regions, compare_regions);
    return found ? *found : NULL;
}

/* A region for whose record there is no memory is never pinned. */
void pins_add_region(struct executor *executor, char *start, size_t bytes) {
    size_t page = (size_t)getpagesize();
    struct host_region *region = malloc(sizeof *region);
    if (!region)
        return;
    *region = (struct host_region){start, (bytes + page - 1) / page * page};
    if (!tsearch(region, &((struct gpu *)executor)->regions, compare_regions))
        free(region);
}

/* A failure is a fault: the driver would take the next mapping at this address for these pages. */
void pins_remove_region(struct executor *executor, char *start) {
    struct gpu *gpu = (struct gpu *)executor;
    struct host_region *region = find_region(gpu, start);
    if (!region)
        return;
    if (region->state == REGION_PINNED) {
        gpu_require(gpu, gpu->driver.unpin(start), "cuMemHostUnregister", &(struct error){0});
        executor->usage.pinned_bytes -= region->bytes;
    }
    tdelete(region, &gpu->regions, compare_regions);
    free(region);
}

uint64_t pins_note_copy(struct gpu *gpu, const void *host, size_t bytes) {
    struct host_region *region = find_region(gpu, host);
    if (!region || region->state != REGION_PAGEABLE)
        return 0;
    bool pays = region->moved_bytes / PASSES_BEFORE_PINNING >= region->bytes;
    region->moved_bytes += bytes;
    uint64_t *pinned = &gpu->executor.usage.pinned_bytes;
    if (!pays || region->bytes > gpu->executor.limits.pinned_bytes - *pinned)
        return 0;
    uint64_t start = monotonic_ns();
    /* Hosts refuse with many codes. One that has ruined the context comes again from the copy. */
    bool is_pinned = gpu->driver.pin(region->start, region->bytes, 0) == CUDA_SUCCESS;
    region->state = is_pinned ? REGION_PINNED : REGION_REFUSED;
    *pinned += is_pinned ? region->bytes : 0;
    return monotonic_ns() - start;
}

bool pins_cover(const struct gpu *gpu, const void *host) {
    const struct host_region *region = find_region(gpu, host);
    return region && region->state == REGION_PINNED;
}
