// What the simulated driver exports besides the CUDA driver API. See docs/contributing/simgpu.md.
#ifndef SIMGPU_H
#define SIMGPU_H

#include <stdint.h>

// Each entry is a field of struct simgpu_counters and a key of the SIMGPU_STATS file.
#define SIMGPU_COUNTERS(X) \
    X(launches)            \
    X(uploads)             \
    X(upload_bytes)        \
    X(downloads)           \
    X(download_bytes)      \
    X(device_copies)       \
    X(memsets)             \
    X(allocations)         \
    X(module_loads)        \
    X(pins)                \
    X(calls)               \
    X(polls)               \
    X(waits)               \
    X(pageable_copies)     \
    X(overlapping_copies)  \
    X(spinning_waits)      \
    X(findings)            \
    X(threads)             \
    X(working_threads)     \
    X(thread_instructions) \
    X(warp_instructions)   \
    X(global_load_bytes)   \
    X(global_store_bytes)  \
    X(global_requests)     \
    X(global_sectors)      \
    X(block_sectors)       \
    X(launch_sectors)      \
    X(shared_requests)     \
    X(bank_conflicts)      \
    X(atomics)             \
    X(instructions_loaded) \
    X(instructions_covered)

// Totals since the process started.
struct simgpu_counters {
#define SIMGPU_FIELD(name) uint64_t name;
    SIMGPU_COUNTERS(SIMGPU_FIELD)
#undef SIMGPU_FIELD
};

// Copies the totals. Thread-safe. Work that nothing has waited for has not run yet.
__attribute__((visibility("default"))) void simgpu_read_counters(struct simgpu_counters *totals);

#endif
