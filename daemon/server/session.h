/* Clients' connections. Nothing that one sends is trusted, and a bad one loses only itself. */
#ifndef GPUD_SERVER_SESSION_H
#define GPUD_SERVER_SESSION_H

#include "daemon/scheduler/job.h"
#include "daemon/server/credentials.h"
#include "daemon/server/region_table.h"

enum admission {
    HANDSHAKE, /* It has not sent a Hello. */
    STANDBY,   /* It is past --max-connections, and may do anything but run requests. */
    ADMITTED,
    ADMISSIONS
};

struct session {
    struct peer peer; /* First, so that its events can cast back. */
    struct list link;
    struct ucred client;
    enum admission admission;
    struct list admission_link;
    size_t early_descriptors; /* As last counted. */
    uint64_t capabilities;    /* Those that both sides have. */
    struct flow flow;
    struct region_table regions;
    size_t open_runs, open_queries, message_bytes;
    /* A command that is answered when it is done. */
    enum { AWAITS_NOTHING, AWAITS_DRAIN, AWAITS_RESUME } awaits;
    uint64_t command_id;
};

/* Those whose Hello has been accepted, oldest first. */
extern struct list sessions;

void sessions_start(uv_loop_t *loop);
void session_open(uv_loop_t *loop, int socket, struct ucred client);

size_t session_count(void);

/* Tells the client why, and closes the connection at once. */
void session_close_with_error(struct session *session, const struct error *error);

/* Sending never closes a session before the end of the loop's iteration. */
void session_send(struct session *session, const envelope *message);
void session_send_outcome(struct session *session, uint64_t id, const struct error *outcome);

/* Tells every client the GPUs' state, if it has changed. */
void sessions_send_gpu_state(void);

/* Takes no more work, and still answers for what it has. Clients send the rest to the next daemon.
 */
void sessions_refuse_new_work(void);

void sessions_close(void);

#endif
