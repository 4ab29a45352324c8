/* Times and timeouts, in seconds. Nothing here needs the lock. */
#ifndef GPUD_CLIENT_CLOCK_H
#define GPUD_CLIENT_CLOCK_H

#include <math.h>

#include "base/error.h"

#define NEVER ((double)INFINITY)

/* The time on the monotonic clock. */
double clock_now(void);

/* The time `seconds` from now; NEVER if they are negative. */
double clock_after(double seconds);

/* The pause that follows one of `seconds`, or 0 for none yet, when the daemon is busy again. */
static inline double backoff_next(double seconds) {
    return fmin(fmax(2 * seconds, 0.002), 0.25);
}

/* A caller's timeout is 0 for none. */
gpud_status timeout_check(double timeout, struct error *error);
double timeout_deadline(double timeout);

#endif
