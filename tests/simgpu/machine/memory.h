// The devices' address space. No device address is a valid host address, and none is used twice.
#ifndef SIMGPU_MEMORY_H
#define SIMGPU_MEMORY_H

#include "base.h"

#define SHARED_WINDOW (UINT64_C(1) << 60)
#define LOCAL_WINDOW (UINT64_C(2) << 60)
#define PARAMETER_WINDOW (UINT64_C(3) << 60)
#define GLOBAL_WINDOW (UINT64_C(4) << 60)

static inline uint64_t window_of(uint64_t address) {
    return address >> 60 << 60;
}

// Bytes, and what is known about them.
struct region {
    uint8_t *data;
    uint8_t *defined; // a bit for each bit of data: whether anything has written it
    uint64_t size;
    struct history_page **history; // accesses in the running launch; see race.h
    struct region *next_with_history;
    struct sector_use *sector_uses; // see traffic.c
};

enum use { USE_BUFFER, USE_VARIABLE, USE_CONSTANT };

struct allocation {
    struct region region;
    uint64_t address;
    int device;
    enum use use;
    bool is_freed;
};

// Returns NULL if the host has no memory for it. Nothing in it is defined yet.
struct allocation *memory_allocate(int device, uint64_t size, enum use use);
void memory_free(struct allocation *allocation);

// Frees the buffers that are left on a device. Returns how many there were.
size_t memory_free_buffers(int device);
uint64_t memory_in_use(int device);

// The allocation, freed or not, that an address is in or near; NULL if there is none.
struct allocation *memory_find(uint64_t address);

static inline bool memory_holds(const struct allocation *allocation, int device, uint64_t address,
                                uint64_t size) {
    return allocation && !allocation->is_freed && allocation->device == device &&
           size <= allocation->region.size &&
           address - allocation->address <= allocation->region.size - size;
}

// Reports the finding that explains why `device` cannot reach a range. `access` says who tried.
CUresult memory_report_bad_range(int device, uint64_t address, uint64_t size, const char *access);

#endif
