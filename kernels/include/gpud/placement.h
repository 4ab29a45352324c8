/* Where a request may run, where it ran, and why. gpud.h includes this. The protocol carries the
 * same values, so the daemon includes it too. */
#ifndef GPUD_PLACEMENT_H
#define GPUD_PLACEMENT_H

#include <stdint.h>

/* Where the caller wants a request to run. */
typedef uint32_t gpud_place;
enum {
    GPUD_ON_DEFAULT = 0, /* GPUD_ON as it was when first needed, or else AUTO. */
    GPUD_ON_AUTO = 1,    /* On the daemon's GPU if that is worth the trip, else here. */
    GPUD_ON_LOCAL = 2,   /* Here, on the CPU; never connects. */
    GPUD_ON_DAEMON = 3,  /* In the daemon: on its GPU if it has one, else on its CPU. */
    GPUD_ON_GPU = 4      /* On the daemon's GPU. */
};

/* Where it ran. */
typedef uint32_t gpud_device;
enum {
    GPUD_DEVICE_NONE = 0, /* The request did not run. */
    GPUD_DEVICE_LOCAL_CPU = 1,
    GPUD_DEVICE_DAEMON_CPU = 2,
    GPUD_DEVICE_GPU = 3
};

/* Why a request did not run on a GPU. Later versions may add more. */
typedef uint32_t gpud_reason;
enum {
    GPUD_REASON_NONE = 0,       /* It did. */
    GPUD_REASON_ASKED = 1,      /* Its place is LOCAL. */
    GPUD_REASON_SMALL = 2,      /* The trip would cost more than it saves. */
    GPUD_REASON_NO_DAEMON = 3,  /* None answers. */
    GPUD_REASON_NO_GPU = 4,     /* The daemon has none that works. */
    GPUD_REASON_NO_KERNEL = 5,  /* The daemon has no GPU code for a step, or is too old for it. */
    GPUD_REASON_GPU_FAILED = 6, /* The GPU tried, and faulted or hung. */
    GPUD_REASON_LIMIT = 7 /* It is too big for the GPU's memory, or past a limit of the daemon. */
};

#endif
