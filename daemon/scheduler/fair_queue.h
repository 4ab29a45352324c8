/* Start-time fair queuing on two levels: next is the user who has had the least device time and,
 * among that user's connections, the one that has had the least. A connection that comes back from
 * a pause starts level with the others, so it has neither credit nor a long wait. */
#ifndef GPUD_SCHEDULER_FAIR_QUEUE_H
#define GPUD_SCHEDULER_FAIR_QUEUE_H

#include <stdint.h>

#include "base/list.h"

/* A user or a connection in a heap, with the device time that it has had. */
struct fair_node {
    uint64_t used;      /* Nanoseconds, on the clock of its heap. */
    uint64_t estimated; /* The part of that which is an estimate for jobs in progress. */
    uint64_t ticket;    /* Breaks ties in order of arrival. */
    size_t position;    /* In the heap, from 1; 0 if it is not there. */
    bool was_served;
};

/* The nodes that have jobs waiting, with the least used first. */
struct fair_heap {
    struct fair_node **nodes;
    size_t count, capacity;
    uint64_t clock, last_ticket;
};

/* One user's part of a queue. It outlives the user's connections, and so does its debt. */
struct user_account {
    struct fair_node node;
    struct fair_heap connections;
    size_t length; /* Of all its connections' waiting jobs. */

    /* For fair_queue_pause(), in nanoseconds. */
    struct list expected_link;
    uint64_t recent_time, expected_until;
    uint64_t answered_at; /* If it has sent nothing since. */
    uint64_t think_time;  /* From an answer to its next request: a moving average. */
};

/* One connection's waiting jobs, and the device time that it has used. */
struct account {
    struct fair_node node;
    struct user_account *user;
    struct list waiting;
    size_t length;
    /* Its latest request's cost and device time, as an estimate of the next one's. */
    uint64_t recent_cost, recent_time;
};

struct fair_queue {
    struct fair_heap users;
    struct list expected; /* Users with nothing waiting, whose next request is about to come. */
    size_t length;
};

bool fair_queue_init(struct fair_queue *queue, size_t most_users);
void fair_queue_release(struct fair_queue *queue);

void user_account_init(struct user_account *user);
void user_account_release(struct user_account *user);

/* Makes space for so many connections, so that adding a job cannot fail. */
bool user_account_reserve(struct user_account *user, size_t connections);

void account_init(struct account *account, struct user_account *user);

void fair_queue_add(struct fair_queue *queue, struct account *account, struct list *link,
                    bool at_front);
void fair_queue_remove(struct fair_queue *queue, struct account *account, struct list *link);

/* The account whose first item is next, or NULL. */
struct account *fair_queue_next(struct fair_queue *queue);

/* A blocking client has nothing waiting at the moment when it is answered, so it would lose every
 * turn to a user who always has. This gives the nanoseconds for which the next job should be held
 * back for such a user, who has had less than the job's own; mostly 0. */
uint64_t fair_queue_pause(struct fair_queue *queue, uint64_t now);

/* Charges an estimate for work that starts. */
void fair_queue_charge(struct fair_queue *queue, struct account *account, uint64_t estimate,
                       uint64_t now);

/* Replaces the estimate with what the work took. `account` is NULL if the connection has gone. */
void fair_queue_correct(struct fair_queue *queue, struct user_account *user,
                        struct account *account, uint64_t estimate, uint64_t taken);

/* Charges a user for time that it has had outside this queue. */
void fair_queue_add_debt(struct fair_queue *queue, struct user_account *user, uint64_t time);

/* Hides an account from fair_queue_next() for a moment; it keeps its place. */
void fair_queue_hide(struct fair_queue *queue, struct account *account);
void fair_queue_show(struct fair_queue *queue, struct account *account);

#endif
