/* Polling for a stopped call from long loops. One poll costs some 50 ns, so these ask only now and
 * then. Once one says yes, return at once with any status: the outputs are never used. */
#ifndef GPUD_COMMON_STOP_H
#define GPUD_COMMON_STOP_H

#include <gpud/pack.h>
#include <stdbool.h>

/* Units of work between two polls. A unit should take from 1 to 500 ns. */
enum { STOP_POLL_UNITS = 1 << 16 };

static inline bool should_stop(const gpud_call *call) {
    return call->host->should_stop(call);
}

/* For a loop in which each `index` is one unit. */
static inline bool should_stop_at(const gpud_call *call, int64_t index) {
    return (index & (STOP_POLL_UNITS - 1)) == STOP_POLL_UNITS - 1 && should_stop(call);
}

/* For nested or uneven loops, which count their work. Each thread needs its own. */
struct stop_poll {
    const gpud_call *call;
    int64_t units; /* Since the last poll that said no. */
};

static inline bool should_stop_after(struct stop_poll *poll, int64_t units) {
    if ((poll->units += units) < STOP_POLL_UNITS)
        return false;
    if (should_stop(poll->call))
        return true;
    poll->units = 0;
    return false;
}

#endif
