/* Start-time fair queuing: next is the connection that has had the least device time. One that
 * comes back from a pause starts level with the others, so it has neither credit nor a long wait.
 */
#ifndef GPUD_SCHEDULER_FAIR_QUEUE_H
#define GPUD_SCHEDULER_FAIR_QUEUE_H

#include <stdint.h>

#include "base/list.h"

/* One connection's waiting jobs, and the device time that it has used. */
struct account {
    struct list waiting;
    size_t length;
    uint64_t used;      /* Nanoseconds, on the queue's own clock. */
    uint64_t estimated; /* The part of that which is an estimate for jobs in progress. */
    uint64_t ticket;    /* Breaks ties in order of arrival. */
    size_t position;    /* In the heap, from 1; 0 if it is not there. */
    /* Its latest request's cost and device time, as an estimate of the next one's. */
    uint64_t recent_cost, recent_time;
};

struct fair_queue {
    struct account **heap;
    size_t account_count, length;
    uint64_t clock, last_ticket;
};

bool fair_queue_init(struct fair_queue *queue, size_t most_accounts);
void fair_queue_release(struct fair_queue *queue);

void fair_queue_add(struct fair_queue *queue, struct account *account, struct list *link,
                    bool at_front);
void fair_queue_remove(struct fair_queue *queue, struct account *account, struct list *link);

/* The account whose first item is next, or NULL. */
struct account *fair_queue_next(struct fair_queue *queue);

/* Charges an estimate for work that starts, and later replaces that with what the work took. */
void fair_queue_charge(struct fair_queue *queue, struct account *account, uint64_t estimate);
void fair_queue_correct(struct fair_queue *queue, struct account *account, uint64_t estimate,
                        uint64_t taken);

/* Hides a account from fair_queue_next() for a moment; it keeps its place. */
void fair_queue_hide(struct fair_queue *queue, struct account *account);
void fair_queue_show(struct fair_queue *queue, struct account *account);

#endif
