#include "client/lib/connection/reactor.h"

#include "client/lib/clock.h"
#include "client/lib/connection/connection.h"
#include "client/lib/interrupt.h"
#include "client/lib/lock.h"

static void poll_once(double now, double until) {
    struct pollfd polled[MAX_CLIENTS + 1];
    size_t count = connections_to_poll(polled);
    bool is_ready =
        waiter_poll(polled, count, fmax(0, fmin(until, connections_next_check(now)) - now));
    connections_serve(polled, is_ready ? count : 0);
}

static void check_interrupt(struct waiter *waiter) {
    lock_release();
    bool is_interrupted = interrupt_check();
    lock_acquire();
    waiter->is_interrupted = is_interrupted;
    waiter->check_at = is_interrupted ? NEVER : clock_after(INTERRUPT_CHECK_SECONDS);
}

void reactor_wait(struct waiter *waiter, double until) {
    double now = clock_now();
    if (waiter->check_at == 0)
        waiter->check_at = interrupt_is_watched() ? now + INTERRUPT_CHECK_SECONDS : NEVER;
    until = fmin(until, waiter->check_at);
    for (; !waiter->is_woken && now < until; now = clock_now()) {
        if (waiter_try_lead(waiter)) {
            poll_once(now, until);
            waiter_stop_leading();
        } else {
            waiter_follow(waiter, until);
        }
    }
    waiters_find_leader();
    if (now >= waiter->check_at)
        check_interrupt(waiter);
    waiter->is_woken = false;
}

gpud_status reactor_check_interrupt(const struct waiter *waiter, struct error *error) {
    return waiter->is_interrupted ? fail(error, GPUD_CANCELLED, "the call was interrupted")
                                  : GPUD_OK;
}
