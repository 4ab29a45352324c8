/* The library's one lock. It guards every connection, pool and started request. It is never held
 * across a wait, a large copy or an operator, and a blocking call with the place LOCAL on ordinary
 * memory does not take it. Functions in the three layers' headers expect it held unless they say
 * otherwise. */
#ifndef GPUD_CLIENT_LOCK_H
#define GPUD_CLIENT_LOCK_H

#include <pthread.h>

void lock_acquire(void);
void lock_release(void);

/* Releases the lock until the condition is signalled or the time comes. */
void lock_wait(pthread_cond_t *condition, double until);

/* The same for any mutex. */
void condition_wait(pthread_cond_t *condition, pthread_mutex_t *mutex, double until);

/* Makes a condition whose times are those of clock_now(). */
void condition_init(pthread_cond_t *condition);

/* The condition that some request has completed. */
void completion_init(void);
void completion_wait(double until);
void completion_announce(void);

#endif
