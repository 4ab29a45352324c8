/* A client's connection, made when needed and made again when lost. */
#ifndef GPUD_CLIENT_LINK_H
#define GPUD_CLIENT_LINK_H

#include <poll.h>

#include "client.h"

/* How often a call that needs the daemon tries to connect. */
#define RETRY_SECONDS 0.02

/* What a caller waits for, beyond the greeting on a new connection. */
enum {
    AWAIT_COMING = 1, /* A daemon that was promised, or that was there a moment ago. */
    AWAIT_ANSWER = 2, /* One that is known to be silent. */
    AWAIT_ROOM = 4,   /* One that is full. */
    AWAIT_ALL = 7
};

enum link_answer { LINK_READY, LINK_WAIT, LINK_ABSENT };

/* Connects if it is time to, and says whether to go ahead, wait until *wake_at, or give up.
 * *since is when the caller first looked for it, and starts as 0. */
enum link_answer link_await(gpud_client *client, unsigned awaited, double *since, double *wake_at);

/* Keeps the client's state roughly current, at the cost of a system call or two a second. Returns
 * false if no daemon is to be had. */
bool link_glance(gpud_client *client);

/* Counts changes to any client's state. */
uint64_t links_changes(void);

void link_flush(gpud_client *client);
void links_flush(void);

/* Sends a message that has no answer. Changes no state, so it is safe deep inside the pool: a
 * failure shows at the next read. */
void link_tell(gpud_client *client, const envelope *message);

void link_hang_up(gpud_client *client);

/* For the reactor, which must serve the links at least every links_watch_seconds(). */
size_t links_to_poll(struct pollfd *polled);
void links_serve(const struct pollfd *polled, size_t count);
double links_watch_seconds(void);

void links_close_inherited(void);

#endif
