#include "client/lib/request/library.h"

#include "client/lib/connection/connection.h"
#include "client/lib/lock.h"
#include "client/lib/request/background.h"
#include "client/lib/request/queue.h"
#include "client/lib/stack.h"
#include "kernels/runtime/backend.h"

static void before_fork(void) {
    lock_acquire();
    pool_before_fork();
}

/* The order matters: each step may use what the earlier ones have made the child's own. */
static void after_fork_in_child(void) {
    completion_init();
    waiters_after_fork();
    connections_after_fork();
    pool_after_fork();
    queues_after_fork();
    background_after_fork();
    exchanges_drop_inherited();
    quota_drop_closed_regions();
    lock_release();
}

static NOINLINE gpud_status start_cpu(void *unused) {
    (void)unused;
    cpu_backend(&(struct error){0});
    return GPUD_OK;
}

static void start_library(void) {
    /* Starting the CPU registers fork handlers, which under the lock could deadlock with a fork. */
    if (stack_call(start_cpu, NULL))
        start_cpu(NULL);
    completion_init();
    pthread_atfork(before_fork, lock_release, after_fork_in_child);
}

void library_enter(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_library);
    lock_acquire();
}

void library_leave(void) {
    background_tidy();
    lock_release();
}
