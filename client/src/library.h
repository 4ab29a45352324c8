/* What the whole library shares: one lock, a clock, settings and the thread's last error.
 *
 * The lock guards every connection, pool and started request. It is never held across a wait, a
 * large copy or an operator, and a blocking local call on ordinary memory does not take it.
 * Functions in the private headers expect it held unless they say otherwise. */
#ifndef GPUD_CLIENT_LIBRARY_H
#define GPUD_CLIENT_LIBRARY_H

#include <gpud/gpud.h>
#include <math.h>
#include <pthread.h>
#include <stdbool.h>

#include "base/error.h"

#define NEVER ((double)INFINITY)

void library_lock(void);
void library_unlock(void);

/* Seconds on the monotonic clock. Needs no lock. */
double clock_now(void);

/* The time `seconds` from now; NEVER if they are negative. */
double clock_after(double seconds);

/* The pause that follows one of `seconds`, or 0 for none yet, when the daemon is busy again. */
static inline double backoff_next(double seconds) {
    return fmin(fmax(2 * seconds, 0.002), 0.25);
}

/* A caller's timeout is 0 for none. Neither needs the lock. */
gpud_status timeout_check(double timeout, struct error *error);
double timeout_deadline(double timeout);

/* Releases the lock until the condition is signalled or the time comes. */
void library_wait(pthread_cond_t *condition, double until);
void condition_init(pthread_cond_t *condition);

/* The condition that some request has completed. */
void completion_wait(double until);
void completion_announce(void);

struct settings {
    gpud_place place;        /* GPUD_ON */
    double wait;             /* GPUD_WAIT */
    double answer_timeout;   /* GPUD_ANSWER_TIMEOUT */
    double auto_latency;     /* GPUD_AUTO_LATENCY */
    uint64_t auto_bandwidth; /* GPUD_AUTO_BANDWIDTH */
};

/* Needs no lock. NULL if a variable is not valid. */
const struct settings *library_settings(struct error *error);

/* Needs no lock. Checks a caller's place, and replaces GPUD_ON_DEFAULT. */
gpud_status place_resolve(gpud_place *place, struct error *error);

/* Needs no lock. What gpud_error() reads. */
struct error *thread_error(void);

#define refuse_null(function, argument) \
    fail(thread_error(), GPUD_INVALID, "%s: %s is NULL", function, argument)

#endif
