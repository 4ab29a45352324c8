/* Serving a caller whose stack is too small for the library and its operators. Call these without
 * the lock. */
#ifndef GPUD_CLIENT_STACK_H
#define GPUD_CLIENT_STACK_H

#include <gpud/types.h>
#include <stdbool.h>

/* Whether this thread's stack is nearly used up. One that the application manages itself, as for a
 * coroutine, never counts as such. */
bool stack_is_short(void);

/* Runs `function` on a new thread, and waits. It gets this thread's interrupts, and this thread
 * gets its error. */
gpud_status stack_call_elsewhere(gpud_status (*function)(void *context), void *context);

/* `function` has the large frames, so it must not be inlined. */
static inline gpud_status stack_call(gpud_status (*function)(void *context), void *context) {
    return stack_is_short() ? stack_call_elsewhere(function, context) : function(context);
}

#define NOINLINE __attribute__((noinline))

#endif
