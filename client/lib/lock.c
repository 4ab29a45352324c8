#include "client/lib/lock.h"

#include <stdbool.h>
#include <time.h>

#include "client/lib/clock.h"

#define FARTHEST_SECONDS 1e15

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t completion;

/* Completions are announced once the lock is free, or their waiters would block on it. */
static bool has_completions;

void completion_init(void) {
    condition_init(&completion);
}

void lock_acquire(void) {
    pthread_mutex_lock(&lock);
}

static bool take_completions(void) {
    bool had_any = has_completions;
    has_completions = false;
    return had_any;
}

void lock_release(void) {
    bool announces = take_completions();
    pthread_mutex_unlock(&lock);
    if (announces)
        pthread_cond_broadcast(&completion);
}

void lock_wait(pthread_cond_t *condition, double until) {
    if (take_completions())
        pthread_cond_broadcast(&completion);
    condition_wait(condition, &lock, until);
}

void condition_wait(pthread_cond_t *condition, pthread_mutex_t *mutex, double until) {
    if (until >= FARTHEST_SECONDS) {
        pthread_cond_wait(condition, mutex);
        return;
    }
    struct timespec time = {(time_t)until, (long)(1e9 * (until - floor(until)))};
    pthread_cond_timedwait(condition, mutex, &time);
}

void condition_init(pthread_cond_t *condition) {
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(condition, &attributes);
    pthread_condattr_destroy(&attributes);
}

void completion_wait(double until) {
    lock_wait(&completion, until);
}

void completion_announce(void) {
    has_completions = true;
}
