#include "client/lib/clock.h"

#include <time.h>

double clock_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

double clock_after(double seconds) {
    return seconds >= 0 ? clock_now() + seconds : NEVER;
}

gpud_status timeout_check(double timeout, struct error *error) {
    if (timeout >= 0)
        return GPUD_OK;
    return fail(error, GPUD_INVALID, "the timeout is %g; it must be 0, for none, or more", timeout);
}

double timeout_deadline(double timeout) {
    return timeout > 0 ? clock_after(timeout) : NEVER;
}
