// The SIMGPU_* variables.
#ifndef SIMGPU_SETTINGS_H
#define SIMGPU_SETTINGS_H

#include "base.h"

enum { MAX_DEVICES = 16 };

struct settings {
    uint64_t seed;
    uint64_t devices;
    uint64_t capability; // 10 * major + minor
    uint64_t memory;
    uint64_t driver_version;
    uint64_t step_limit;
    uint64_t compute_mode;
    uint64_t link_rate; // bytes a second, or 0
};

extern struct settings settings;

// Reads the environment. Returns false, having said why on stderr, if a value is malformed.
bool settings_read(void);

// The most shared memory that a kernel can opt into at the capability in force.
unsigned settings_shared_limit(void);

#endif
