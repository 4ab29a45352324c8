/* A client: all that this process knows of one daemon. */
#ifndef GPUD_CLIENT_CLIENT_H
#define GPUD_CLIENT_CLIENT_H

#include <gpud/gpud.h>

#include "proto/channel.h"

enum { MAX_CLIENTS = 64 };

/* Why a client's connection is not up, which decides who waits for it. */
enum outage {
    OUTAGE_ABSENT,       /* No daemon is there, but one may come. */
    OUTAGE_UNRESPONSIVE, /* One is there, and neither answers nor closes the connection. */
    OUTAGE_FULL,         /* It has all the connections that it allows. */
    OUTAGE_PERMANENT,    /* Waiting will not cure it. */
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

    /* The connection. */
    enum { CONNECTION_DOWN, CONNECTION_HANDSHAKE, CONNECTION_UP } state;
    struct channel channel;
    enum outage outage;
    char why_down[MESSAGE_BYTES];
    bool has_been_awaited; /* A call has seen it come up, or has given up on it. */
    double last_refresh;   /* The last attempt to connect, or to read without waiting. */
    double backoff;        /* Between attempts, while the daemon is full. */
    double wait_until;     /* How long calls wait for it to come up; 0 until the first does. */
    double handshake_until;
    double refused_at;     /* When the latest handshake failed; 0 if it has not. */
    double quiet_since;    /* The last message, or the question that ended an idle spell. */
    double pinged_at;      /* Counts only if it is later than that. */
    uint64_t capabilities; /* Those that both sides have. */

    /* The daemon's devices, as it last described them. */
    Gpud__GpuState__State gpu;
    char why_no_gpu[MESSAGE_BYTES];
    /* The first measurements that any daemon on this socket gave, or 0. Later ones would differ by
     * noise, and move calls that are near the threshold from one device to the other. */
    uint64_t gpu_latency_ns, link_bytes_per_second;
    char device_name[sizeof((gpud_result *)0)->device_name]; /* Of the latest Outcome. */

    /* Questions that await their answers. */
    uint64_t last_id;
    struct list exchanges;

    /* The quota, and how much of it is in use. */
    struct limits limits;
    uint64_t open_runs, region_count, mapped_bytes;
    struct list registrations; /* Least recently used first. */
    struct list waiting;       /* The tickets of requests that wait for quota, oldest first. */

    struct list schemas;  /* Of operators that only the daemon has. */
    envelope *op_names;   /* The daemon's last list of operators, if one was needed. */
    uint64_t op_names_at; /* What connections_changes() was when it came. */
};

extern struct list clients;

static inline gpud_client *client_at(struct list *position) {
    return LIST_ITEM(position, gpud_client, link);
}

static inline bool client_gpu_is_starting(const gpud_client *client) {
    return client->state == CONNECTION_UP && client->gpu == GPUD__GPU_STATE__STATE__STARTING;
}

/* With `path` NULL, GPUD_SOCKET is read. The caller gets the first reference. */
gpud_status client_new(const char *path, gpud_client **result, struct error *error);

/* Replaces NULL with the default client, and takes a reference. */
gpud_status client_retain(gpud_client **client, struct error *error);

/* For client_release(), once the connection is closed. */
void client_free(gpud_client *client);

/* Sends a message that has no answer. It changes no state: a failure shows at the next read. */
void client_send(gpud_client *client, const envelope *message);

#endif
