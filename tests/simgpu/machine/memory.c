#include "machine/memory.h"

#include "machine/launch.h"
#include "report.h"
#include "settings.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

// Each allocation sits alone in a slot of the address space, far from both ends, so an address
// that strays still tells which one it came from. It is aligned no better than the driver promises.
enum { SLOT_BITS = 38, MAX_SLOTS = 1 << (60 - SLOT_BITS) };
#define START_IN_SLOT ((UINT64_C(1) << 36) + 256)

static struct allocation **slots;
static size_t slot_count;
static uint64_t bytes_in_use[MAX_DEVICES];

struct allocation *memory_allocate(int device, uint64_t size, enum use use) {
    uint8_t *bytes = slot_count < MAX_SLOTS ? calloc(size + 1, 2) : NULL;
    if (!bytes)
        return NULL;
    if (launch_filter()) // Kernels that do not run write nothing.
        memset(bytes + size, 0xff, size);
    struct allocation *allocation = allocate_zeroed(1, sizeof *allocation);
    *allocation = (struct allocation){
        .region = {bytes, bytes + size, size},
        .address = GLOBAL_WINDOW + ((uint64_t)slot_count << SLOT_BITS) + START_IN_SLOT,
        .device = device,
        .use = use,
    };
    slots = array_grow(slots, slot_count, sizeof(void *));
    slots[slot_count++] = allocation;
    bytes_in_use[device] += use == USE_BUFFER ? size : 0;
    return allocation;
}

void memory_free(struct allocation *allocation) {
    bytes_in_use[allocation->device] -= allocation->use == USE_BUFFER ? allocation->region.size : 0;
    free(allocation->region.data);
    free(allocation->region.sector_uses);
    allocation->region.data = allocation->region.defined = NULL;
    allocation->is_freed = true;
}

size_t memory_free_buffers(int device) {
    size_t count = 0;
    for (size_t i = 0; i < slot_count; i++) {
        if (slots[i]->device == device && slots[i]->use == USE_BUFFER && !slots[i]->is_freed) {
            memory_free(slots[i]);
            count++;
        }
    }
    return count;
}

uint64_t memory_in_use(int device) {
    return bytes_in_use[device];
}

struct allocation *memory_find(uint64_t address) {
    uint64_t slot = (address - GLOBAL_WINDOW) >> SLOT_BITS;
    return slot < slot_count ? slots[slot] : NULL;
}

CUresult memory_report_bad_range(int device, uint64_t address, uint64_t size, const char *access) {
    const struct allocation *allocation = memory_find(address);
    if (!allocation) {
        bool is_host = address >= 1 << 16 && address < UINT64_C(1) << 57;
        return report_finding(is_host ? FINDING_HOST_ADDRESS : FINDING_OUT_OF_BOUNDS,
                              "%s of %" PRIu64 " bytes at %#" PRIx64 ", which is not global memory",
                              access, size, address);
    }
    const char *remark = allocation->is_freed           ? " that has been freed"
                         : allocation->device != device ? " on another device"
                                                        : "";
    return report_finding(
        allocation->is_freed ? FINDING_FREED : FINDING_OUT_OF_BOUNDS,
        "%s of %" PRIu64 " bytes at offset %" PRId64 " of an allocation of %" PRIu64 " bytes%s",
        access, size, (int64_t)(address - allocation->address), allocation->region.size, remark);
}
