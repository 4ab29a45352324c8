/* A client: the way to one daemon. */
#ifndef GPUD_CLIENT_CLIENT_H
#define GPUD_CLIENT_CLIENT_H

#include "library.h"
#include "proto/channel.h"

enum { MAX_CLIENTS = 64 };

/* Why a client's link is not up, which decides who waits for it. */
enum trouble {
    TROUBLE_ABSENT,  /* No daemon is there, but one may come. */
    TROUBLE_SILENT,  /* One is there, and neither answers nor hangs up. */
    TROUBLE_FULL,    /* It has all the connections that it allows. */
    TROUBLE_LASTING, /* Waiting will not cure it. */
};

/* The daemon's Limits, with UINT64_MAX for none. */
struct limits {
    uint64_t queued, regions, mapped_bytes, request_bytes;
};

struct gpud_client {
    struct list link;
    uint32_t references;
    char path[SOCKET_PATH_BYTES];
    bool is_promised;

    /* link.c's */
    enum { LINK_DOWN, LINK_GREETING, LINK_UP } state;
    struct channel channel;
    enum trouble trouble;
    char why_down[MESSAGE_BYTES];
    bool has_been_awaited; /* A call has seen it come up, or has given up on it. */
    double last_look;      /* The last attempt to connect, or to read without waiting. */
    double backoff;        /* Between attempts, while the daemon is full. */
    double patience_until; /* How long calls wait for it to come up; 0 until the first does. */
    double greeting_until;
    double quiet_since; /* The last message, or the question that ended an idle spell. */
    double pinged_at;   /* Counts only if it is later than that. */
    Gpud__GpuState__State gpu;
    char why_no_gpu[MESSAGE_BYTES];

    /* exchange.c's */
    uint64_t last_id;
    struct list exchanges;

    /* room.c's */
    struct limits limits;
    uint64_t open_runs, region_count, mapped_bytes;
    struct list shares; /* Least recently used first. */
    struct list line;   /* Requests that wait for room. */

    struct list schemas; /* catalog.c's, of operators that only the daemon has. */
};

extern struct list clients;

static inline gpud_client *client_at(struct list *position) {
    return LIST_ITEM(position, gpud_client, link);
}

/* Replaces NULL with the default client, and takes a reference. */
gpud_status client_retain(gpud_client **client, struct error *error);
void client_release(gpud_client *client);

#endif
