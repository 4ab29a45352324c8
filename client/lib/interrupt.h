/* Each thread's interrupt check, from gpud_set_interrupt_check(). Call these without the lock. */
#ifndef GPUD_CLIENT_INTERRUPT_H
#define GPUD_CLIENT_INTERRUPT_H

#include <stdbool.h>

#define INTERRUPT_CHECK_SECONDS 0.05

/* Whether this thread has a check. This one may be called with the lock. */
bool interrupt_is_watched(void);

/* Calls the check, if there is one, and returns whether it wants the call to end. */
bool interrupt_check(void);

/* The same for a thread that is working, at most once every INTERRUPT_CHECK_SECONDS. *next_at
 * starts as 0, and a thread without a check does not touch it. */
bool interrupt_poll(double *next_at);

#endif
