/* A client's connection, made when needed and made again when lost. */
#ifndef GPUD_CLIENT_CONNECTION_H
#define GPUD_CLIENT_CONNECTION_H

#include <poll.h>

#include "client/lib/connection/client.h"

/* How often a call that needs the daemon tries to connect. */
#define RETRY_SECONDS 0.02

/* What a caller waits for, beyond the handshake on a new connection. */
enum {
    AWAIT_STARTUP = 1,  /* A daemon that was promised, or that was there a moment ago. */
    AWAIT_ANSWER = 2,   /* One that is known to be unresponsive. */
    AWAIT_CAPACITY = 4, /* One that is full. */
    AWAIT_ALL = 7
};

enum await_result { DAEMON_READY, DAEMON_EXPECTED, DAEMON_ABSENT };

/* Connects if it is time to, and says whether to go ahead, wait until *wake_at, or give up.
 * *since is when the caller began to wait, and starts as 0. */
enum await_result connection_await(gpud_client *client, unsigned awaited, double *since,
                                   double *wake_at);

/* Keeps the client's state roughly current, at the cost of a system call or two a second. Returns
 * false if no daemon is to be had. */
bool connection_check(gpud_client *client);

/* Finds out now whether the daemon has closed the connection, and returns whether it is still up.
 */
bool connection_confirm(gpud_client *client);

/* Counts changes to any client's state. */
uint64_t connections_changes(void);

void connection_flush(gpud_client *client);
void connections_flush(void);

/* Drops a reference. The last one closes the connection and frees the client. */
void client_release(gpud_client *client);

/* For the reactor, which must serve the connections again by connections_next_check(). */
size_t connections_to_poll(struct pollfd *polled);
void connections_serve(const struct pollfd *polled, size_t count);
double connections_next_check(double now);

void connections_after_fork(void);

#endif
