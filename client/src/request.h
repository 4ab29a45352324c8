/* A request: a program, the caller's memory that it is bound to, and how far it has come. */
#ifndef GPUD_CLIENT_REQUEST_H
#define GPUD_CLIENT_REQUEST_H

#include <stdatomic.h>

#include "buffer.h"
#include "exchange.h"
#include "kernels/runtime/program.h"
#include "link.h"
#include "reactor.h"

/* An input, or an output that was asked for. */
struct operand {
    struct operand *next;
    struct value *value;
    uint32_t index;
    struct buffer *buffer; /* The library memory that it lies in, if any. */
    bool is_ours;          /* The library allocates it, and frees it unless it is taken. */
    struct region *region; /* In the current attempt: where the daemon finds it, if in place. */
    size_t offset;         /* In that region, or else in the staging block. */
};

enum phase {
    PHASE_BUILDING,
    PHASE_DRIVEN, /* A thread is working on it, and will see any news by itself. */
    PHASE_PARKED, /* Asynchronous, and waiting for news or for its turn on the CPU. */
    PHASE_DONE
};

struct gpud_request {
    gpud_client *client; /* NULL if the place is LOCAL. */
    gpud_place place;
    enum phase phase;
    double timeout;
    struct operand *operands, **operands_end;
    bool has_buffers;
    bool is_async;
    atomic_bool is_cancelled;
    bool must_stay_here; /* The GPU has been tried; `result` says why it did not work. */
    uint32_t losses;     /* Attempts that were lost with a connection or a worker. */

    double deadline;
    double wake_at;    /* When to move it on even without news. */
    double give_up_at; /* Set once the daemon has been asked to cancel it. */
    double sought_at;  /* When it first looked for the daemon. */
    double retry_at;   /* Not to be sent before, because the daemon was busy. */
    double backoff;
    struct exchange *exchange;
    struct waiter waiter; /* Of the thread that runs it, if it is blocking. */

    struct list line_link;   /* While it waits for room. */
    struct list flight_link; /* Among the requests that a forked child must fail. */
    struct list turn_link;   /* In a background thread's line, or in its queue once done. */
    gpud_queue *queue;

    struct error error;
    gpud_result result;
    struct program program;
};

/* None of these expects the lock. They report through thread_error(). */

gpud_status request_init(gpud_request *request, gpud_client *client, const gpud_options *options);
void request_release(gpud_request *request);

/* Checks a built request as a whole, and allocates its outputs. On failure it can still be built.
 */
gpud_status request_prepare(gpud_request *request);

gpud_status result_check(const gpud_result *result);
void result_copy(gpud_result *to, const gpud_result *from);

#endif
