#include "client/lib/stack.h"

#include <errno.h>
#include <gpud/gpud.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/resource_limit.h"
#include "client/lib/clock.h"
#include "client/lib/interrupt.h"
#include "client/lib/lock.h"
#include "client/lib/thread_error.h"
#include "kernels/runtime/threads.h"

enum { NEEDED_BYTES = 192 << 10, AMPLE_MAIN_STACK_BYTES = 1 << 20, UNKNOWN = 1 };

static NOINLINE uintptr_t find_stack_end(void) {
    /* For the main thread, glibc would read all of /proc/self/maps. */
    if (syscall(SYS_gettid) == getpid() && resource_limit(RLIMIT_STACK) >= AMPLE_MAIN_STACK_BYTES)
        return UNKNOWN;
    pthread_attr_t attributes;
    if (pthread_getattr_np(pthread_self(), &attributes) != 0)
        return UNKNOWN;
    void *lowest;
    pthread_attr_getstack(&attributes, &lowest, &(size_t){0});
    pthread_attr_destroy(&attributes);
    return (uintptr_t)lowest;
}

bool stack_is_short(void) {
    static _Thread_local uintptr_t end;
    if (!end)
        end = find_stack_end();
    return (uintptr_t)__builtin_frame_address(0) - end < NEEDED_BYTES;
}

struct handover {
    gpud_status (*function)(void *context);
    void *context;
    struct error *error; /* The caller's. */
    gpud_status status;
    atomic_bool is_interrupted;
    bool is_done;
    pthread_mutex_t lock;
    pthread_cond_t done;
};

static int was_interrupted(void *handover) {
    return ((struct handover *)handover)->is_interrupted;
}

static void *serve(void *argument) {
    struct handover *handover = argument;
    gpud_set_interrupt_check(was_interrupted, handover);
    gpud_status status = handover->function(handover->context);
    pthread_mutex_lock(&handover->lock);
    if ((handover->status = status))
        *handover->error = *thread_error();
    handover->is_done = true;
    pthread_cond_signal(&handover->done);
    pthread_mutex_unlock(&handover->lock);
    return NULL;
}

static void await(struct handover *handover) {
    pthread_mutex_lock(&handover->lock);
    while (!handover->is_done) {
        condition_wait(&handover->done, &handover->lock, clock_after(INTERRUPT_CHECK_SECONDS));
        if (handover->is_done || handover->is_interrupted)
            continue;
        pthread_mutex_unlock(&handover->lock);
        handover->is_interrupted = interrupt_check();
        pthread_mutex_lock(&handover->lock);
    }
    pthread_mutex_unlock(&handover->lock);
}

gpud_status stack_call_elsewhere(gpud_status (*function)(void *context), void *context) {
    struct error error;
    struct handover handover = {function, context, &error, .lock = PTHREAD_MUTEX_INITIALIZER};
    condition_init(&handover.done);
    if (thread_start(serve, &handover, "gpud-call"))
        await(&handover);
    else
        handover.status =
            fail(&error, GPUD_NO_MEMORY,
                 "this thread has under %d KiB of stack left (ulimit -s, or its stack "
                 "size), and no other thread can be started%s",
                 NEEDED_BYTES >> 10, limit_note(EAGAIN));
    pthread_cond_destroy(&handover.done);
    pthread_mutex_destroy(&handover.lock);
    if (handover.status)
        *thread_error() = error;
    return handover.status;
}
