#include "client/lib/interrupt.h"

#include <gpud/gpud.h>
#include <unistd.h>

#include "client/lib/clock.h"

static _Thread_local struct interrupt {
    int (*check)(void *context);
    void *context;
} interrupt;

void gpud_set_interrupt_check(int (*check)(void *context), void *context) {
    interrupt = (struct interrupt){check, context};
}

bool interrupt_is_watched(void) {
    return interrupt.check;
}

bool interrupt_check(void) {
    /* A child of a check that forked lacks the threads that were working on the call. */
    pid_t process = getpid();
    return interrupt.check && (interrupt.check(interrupt.context) != 0 || getpid() != process);
}

bool interrupt_poll(double *next_at) {
    if (!interrupt.check)
        return false;
    if (*next_at == 0) { /* A small call polls once, and so never reads the clock. */
        *next_at = -1;
        return false;
    }
    if (*next_at > 0 && clock_now() < *next_at)
        return false;
    bool is_interrupted = *next_at > 0 && interrupt_check();
    *next_at = clock_after(INTERRUPT_CHECK_SECONDS);
    return is_interrupted;
}
