// What the simulator tells the outside: findings and counters.
#ifndef SIMGPU_REPORT_H
#define SIMGPU_REPORT_H

#include "machine/launch.h"
#include "simgpu.h"

enum finding {
    FINDING_OUT_OF_BOUNDS,
    FINDING_MISALIGNED,
    FINDING_UNINITIALISED,
    FINDING_FREED,
    FINDING_HOST_ADDRESS,
    FINDING_LEAK,
    FINDING_SHARED_RACE,
    FINDING_GLOBAL_RACE,
    FINDING_DIVERGENT_BARRIER,
    FINDING_SHUFFLE_MASK,
    FINDING_LAUNCH_LIMIT,
    FINDING_PARAMETER_SIZE,
    FINDING_ENDLESS_LOOP,
    FINDING_UNKNOWN_INSTRUCTION,
    FINDING_TRAP,
    FINDING_ASSERTION,
};

extern struct simgpu_counters counters;

// Prints, records and counts a finding. Returns the error that fits it.
PRINTF_LIKE(2, 3) CUresult report_finding(enum finding kind, const char *format, ...);

// Rewrites the SIMGPU_STATS file.
void report_counters(void);

// Adds one line to the SIMGPU_PROFILE file: what a launch has added to the counters `before` it.
void report_launch(const struct launch *launch, const struct simgpu_counters *before);

// Adds one line to the SIMGPU_COVERAGE file: the PTX lines of a kernel that have not run, if any
// has.
void report_coverage(const struct kernel *kernel);

#endif
