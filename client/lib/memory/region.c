#include "client/lib/memory/region.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/resource_limit.h"
#include "client/lib/descriptor.h"

/* The library lives within a limit of 1,024 descriptors, and leaves most to the application. */
enum { MAX_SHARED_CONSTANTS = 256 };

static atomic_size_t shared_constants;
static struct list closed = LIST_EMPTY_AT(closed);

static struct region *region_new(size_t bytes, bool is_constant) {
    static _Atomic uint64_t last_id;
    struct region *region = malloc(sizeof *region);
    if (region)
        *region = (struct region){++last_id, -1, is_constant, MAP_FAILED, bytes};
    return region;
}

uint64_t region_largest_bytes(void) {
    return resource_limit(RLIMIT_FSIZE);
}

static bool map_writable(struct region *region, struct error *error) {
    if (region->bytes > region_largest_bytes()) {
        fail(error, GPUD_TOO_LARGE, "cannot make %zu bytes of shared memory%s", region->bytes,
             limit_note(EFBIG));
        return false;
    }
    int descriptor = descriptor_memfd("gpud-arena");
    if (descriptor < 0) {
        fail(error, GPUD_NO_MEMORY, "cannot make shared memory: %s%s", strerror(errno),
             limit_note(errno));
        return false;
    }
    if (ftruncate(descriptor, (off_t)region->bytes) == 0 &&
        fcntl(descriptor, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0)
        region->start =
            mmap(NULL, region->bytes, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    if (region->start == MAP_FAILED) {
        fail(error, GPUD_NO_MEMORY, "cannot map %zu bytes of shared memory: %s%s", region->bytes,
             strerror(errno), limit_note(errno));
        close(descriptor);
        return false;
    }
    region->descriptor = descriptor;
    return true;
}

struct region *region_open(size_t bytes, struct error *error) {
    struct region *region = region_new(bytes, false);
    if (!region)
        fail_no_memory(error);
    else if (map_writable(region, error))
        return region;
    free(region);
    return NULL;
}

static bool write_all(int descriptor, const char *data, size_t bytes) {
    while (bytes > 0) {
        ssize_t count = write(descriptor, data, bytes);
        if (count < 0 && errno == EINTR)
            continue;
        if (count <= 0)
            return false;
        data += count;
        bytes -= (size_t)count;
    }
    return true;
}

static bool map_shared_constant(struct region *region, const void *data) {
    const int seals = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE | F_SEAL_SEAL;
    int descriptor =
        region->bytes <= region_largest_bytes() ? descriptor_memfd("gpud-constant") : -1;
    if (descriptor < 0)
        return false;
    /* Older kernels refuse even a read-only shared mapping of a write-sealed file. */
    if (write_all(descriptor, data, region->bytes) && fcntl(descriptor, F_ADD_SEALS, seals) == 0)
        region->start = mmap(NULL, region->bytes, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (region->start == MAP_FAILED) {
        close(descriptor);
        return false;
    }
    region->descriptor = descriptor;
    return true;
}

struct region *region_open_constant(const void *data, size_t bytes) {
    struct region *region = region_new(bytes ? bytes : 1, true);
    if (!region)
        return NULL;
    if (shared_constants++ < MAX_SHARED_CONSTANTS && bytes && map_shared_constant(region, data))
        return region;
    shared_constants--;
    region->start =
        mmap(NULL, region->bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (region->start == MAP_FAILED) {
        free(region);
        return NULL;
    }
    if (bytes)
        memcpy(region->start, data, bytes);
    mprotect(region->start, region->bytes, PROT_READ);
    return region;
}

void region_close(struct region *region) {
    munmap(region->start, region->bytes);
    if (region->descriptor >= 0) {
        close(region->descriptor);
        shared_constants -= region->is_constant;
    }
    list_append(&closed, &region->link);
}

uint64_t region_pop_closed(void) {
    struct list *link = list_pop(&closed);
    if (!link)
        return 0;
    struct region *region = LIST_ITEM(link, struct region, link);
    uint64_t id = region->id;
    free(region);
    return id;
}
