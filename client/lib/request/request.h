/* A request: a program, the caller's memory that it is bound to, and how far it has come. */
#ifndef GPUD_CLIENT_REQUEST_H
#define GPUD_CLIENT_REQUEST_H

#include <stdatomic.h>

#include "base/sized.h"
#include "client/lib/connection/exchange.h"
#include "client/lib/connection/quota.h"
#include "client/lib/memory/buffer.h"
#include "kernels/runtime/program.h"

#define FIRST_RESULT_SIZE SIZE_THROUGH(gpud_result, why)

/* An input, or an output that was asked for. */
struct operand {
    struct operand *next;
    struct value *value;
    uint32_t index;
    struct buffer *buffer; /* The library memory that it lies in, if any. */
    bool is_library_owned; /* The library allocates it, and frees it unless it is taken. */
    struct region *region; /* In the current attempt: where the daemon finds it, if in place. */
    size_t offset;         /* In that region, or else in the staging block. */
};

enum phase {
    PHASE_BUILDING,
    PHASE_ACTIVE, /* A thread is working on it, and will see any event by itself. */
    PHASE_PARKED, /* Asynchronous, and waiting for an event or for its turn on the CPU. */
    PHASE_DONE
};

struct gpud_request {
    gpud_client *client; /* NULL if the place is LOCAL. */
    gpud_place place;
    enum phase phase;
    double timeout;
    double seconds_spent; /* Of the timeout, by the calls that built it. */
    struct operand *operands, **operands_end;
    bool has_buffers;
    bool is_async;
    atomic_bool is_cancelled;
    bool must_run_locally;   /* The GPU has been tried; `result` says why it did not work. */
    uint32_t losses;         /* Attempts that were lost with a connection or a worker. */
    uint32_t steps_to_probe; /* Not 0 while the exchange is a probe: see attempt_probe(). */

    double deadline;
    double interrupt_at;  /* For interrupt_poll(). */
    double wake_at;       /* When to advance it even without an event. */
    double give_up_at;    /* Set once the daemon has been asked to cancel it. */
    double waiting_since; /* When it began to wait for the daemon. */
    double retry_at;      /* Not to be sent before, because the daemon was busy. */
    double backoff;
    struct exchange *exchange;
    struct waiter waiter; /* Of the thread that runs it, if it is blocking. */
    struct waker waker;   /* Its link is also the request's place in the runner's list. */
    struct ticket ticket;

    struct list started_link; /* Among the requests that a forked child must fail. */
    struct list queue_link;   /* In its queue, once it is done. */
    gpud_queue *queue;

    struct error error;
    gpud_result result;
    struct program program;
};

#endif
