#include "client/lib/connection/connection.h"

#include <string.h>
#include <unistd.h>

#include "client/lib/clock.h"
#include "client/lib/connection/exchange.h"
#include "client/lib/connection/quota.h"
#include "client/lib/connection/socket.h"
#include "client/lib/connection/waiter.h"
#include "client/lib/settings.h"

#define CHECK_SECONDS 1.0

/* Fractions of GPUD_ANSWER_TIMEOUT. */
#define SILENCE_BEFORE_PING 0.2
#define HANDSHAKE_AFTER_SILENCE 0.02

static uint64_t changes;

/* No client exists unless they are valid. */
static const struct settings *settings(void) {
    struct error ignored;
    return settings_get(&ignored);
}

static void announce_change(void) {
    changes++;
    waiters_wake_all();
}

uint64_t connections_changes(void) {
    return changes;
}

static bool is_unresponsive(const gpud_client *client, double now) {
    return client->state == CONNECTION_HANDSHAKE ? now >= client->handshake_until
                                                 : client->outage == OUTAGE_UNRESPONSIVE;
}

static void disconnect(gpud_client *client, enum outage outage, const char *cause) {
    double now = clock_now();
    if (outage == OUTAGE_UNRESPONSIVE) /* Its callers have waited enough. */
        client->wait_until = now;
    else if (client->state == CONNECTION_UP || outage == OUTAGE_FULL ||
             is_unresponsive(client, now))
        client->wait_until = now + settings()->wait; /* It may be restarting. */
    if (client->state == CONNECTION_UP)
        client->last_refresh = -NEVER;
    else
        client->last_refresh = client->refused_at = now;
    client->outage = outage;
    client->backoff = outage == OUTAGE_FULL ? backoff_next(client->backoff) : 0;
    text_format(client->why_down, MESSAGE_BYTES, "%s the daemon at %s: %s",
                outage == OUTAGE_FULL ? "refused by" : "lost", client->path, cause);
    uint64_t sent = client->channel.sent;
    channel_close(&client->channel);
    client->state = CONNECTION_DOWN;
    exchanges_lose(client, sent);
    quota_clear(client);
    announce_change();
}

static void close_connection(gpud_client *client) {
    if (client->state != CONNECTION_DOWN)
        disconnect(client, OUTAGE_ABSENT, "the client closed the connection");
}

void client_release(gpud_client *client) {
    if (--client->references > 0)
        return;
    close_connection(client);
    client_free(client);
}

/* A full daemon would stay full for ever if its connections were this process's own. */
static void close_idle_duplicate_connection(const gpud_client *client) {
    LIST_FOR_EACH (link, &clients) {
        gpud_client *other = client_at(link);
        if (other->state == CONNECTION_UP && list_is_empty(&other->exchanges) &&
            strcmp(other->path, client->path) == 0) {
            close_connection(other);
            return;
        }
    }
}

static void note_gpu(gpud_client *client, const Gpud__GpuState *gpu) {
    bool is_usable = gpu->state == GPUD__GPU_STATE__STATE__READY ||
                     gpu->state == GPUD__GPU_STATE__STATE__STARTING;
    if (client_gpu_is_starting(client) && gpu->state != client->gpu)
        announce_change();
    client->gpu = is_usable ? gpu->state : GPUD__GPU_STATE__STATE__UNAVAILABLE;
    text_copy(client->why_no_gpu, MESSAGE_BYTES, gpu->reason);
    if (!client->gpu_latency_ns && gpu->latency_ns && gpu->link_bytes_per_second) {
        client->gpu_latency_ns = gpu->latency_ns;
        client->link_bytes_per_second = gpu->link_bytes_per_second;
    }
}

static void receive(gpud_client *client, envelope *message) {
    if (message->body_case == GPUD__ENVELOPE__BODY_GPU)
        note_gpu(client, message->gpu);
    if (message->body_case == GPUD__ENVELOPE__BODY_OUTCOME && message->id == 0) {
        bool is_full = message->outcome->status == GPUD_BUSY;
        enum outage otherwise = client->state == CONNECTION_UP ? OUTAGE_ABSENT : OUTAGE_PERMANENT;
        disconnect(client, is_full ? OUTAGE_FULL : otherwise, message->outcome->message);
        if (is_full)
            close_idle_duplicate_connection(client);
    } else if (client->state == CONNECTION_UP) {
        if (message->id && exchange_deliver(client, message))
            return;
    } else if (message->body_case == GPUD__ENVELOPE__BODY_WELCOME && message->welcome->gpu &&
               message->welcome->version == PROTOCOL_VERSION) {
        note_gpu(client, message->welcome->gpu);
        quota_set_limits(client, message->welcome->limits);
        client->capabilities = message->welcome->capabilities & PROTOCOL_CAPABILITIES;
        client->state = CONNECTION_UP;
        client->refused_at = 0;
        client->outage = OUTAGE_ABSENT;
        announce_change();
    } else {
        disconnect(client, OUTAGE_PERMANENT, "it does not speak gpud's protocol");
    }
    envelope_free(message);
}

static void read_some(gpud_client *client, double now) {
    struct error error;
    gpud_status status = channel_fill(&client->channel, &error);
    while (!status && client->state != CONNECTION_DOWN) {
        envelope *message;
        int descriptor;
        status = channel_next(&client->channel, &message, &descriptor, &error);
        if (descriptor >= 0)
            close(descriptor);
        if (!message)
            break;
        client->quiet_since = now;
        receive(client, message);
    }
    if (status)
        disconnect(client, OUTAGE_ABSENT, error.message);
}

void connection_flush(gpud_client *client) {
    struct error error;
    if (client->state == CONNECTION_DOWN)
        return;
    if (channel_flush(&client->channel, &error)) {
        read_some(client, clock_now()); /* The daemon may have said why it closed the connection. */
        if (client->state != CONNECTION_DOWN)
            disconnect(client, OUTAGE_ABSENT, error.message);
    } else if (channel_backlog(&client->channel)) {
        waiters_interrupt_poll();
    }
}

void connections_flush(void) {
    LIST_FOR_EACH (link, &clients)
        connection_flush(client_at(link));
}

size_t connections_to_poll(struct pollfd *polled) {
    size_t count = 0;
    LIST_FOR_EACH (link, &clients) {
        const struct channel *channel = &client_at(link)->channel;
        if (client_at(link)->state != CONNECTION_DOWN)
            polled[count++] = (struct pollfd){channel->socket,
                                              channel_backlog(channel) ? POLLIN | POLLOUT : POLLIN};
    }
    return count;
}

static bool is_watched(const gpud_client *client) {
    /* Requests may be waiting for a starting GPU without having been sent. */
    return !list_is_empty(&client->exchanges) || client_gpu_is_starting(client);
}

/* When to ping the daemon or, if that has been done, to give it up. */
static double liveness_due(const gpud_client *client) {
    double timeout = settings()->answer_timeout;
    return client->pinged_at > client->quiet_since
               ? client->pinged_at + (1 - SILENCE_BEFORE_PING) * timeout
               : client->quiet_since + SILENCE_BEFORE_PING * timeout;
}

double connections_next_check(double now) {
    double next = now + SILENCE_BEFORE_PING * settings()->answer_timeout; /* For new questions. */
    LIST_FOR_EACH (link, &clients) {
        if (is_watched(client_at(link)))
            next = fmin(next, liveness_due(client_at(link)));
    }
    return next;
}

/* A daemon that is only busy still answers a ping, and one that is stuck does not. */
static void check_liveness(gpud_client *client, double now) {
    if (now < liveness_due(client))
        return;
    if (client->pinged_at > client->quiet_since) {
        read_some(client, now);
        if (client->state == CONNECTION_UP && client->pinged_at > client->quiet_since)
            disconnect(client, OUTAGE_UNRESPONSIVE, "it does not answer");
    } else {
        Gpud__Empty empty = GPUD__EMPTY__INIT;
        client_send(client, &ENVELOPE(++client->last_id, PING, ping, &empty));
        client->pinged_at = now;
    }
}

/* A socket may have been closed and its number reused since the poll; a needless try is harmless.
 */
void connections_serve(const struct pollfd *polled, size_t count) {
    double now = clock_now();
    LIST_FOR_EACH (link, &clients) {
        gpud_client *client = client_at(link);
        for (size_t i = 0; i < count && client->state != CONNECTION_DOWN; i++) {
            if (polled[i].fd == client->channel.socket && polled[i].revents & ~POLLOUT)
                read_some(client, now);
            if (polled[i].fd == client->channel.socket && polled[i].revents & POLLOUT)
                connection_flush(client);
        }
        if (is_watched(client))
            check_liveness(client, now);
    }
}

static void start_handshake(gpud_client *client, double now) {
    bool was_unresponsive = client->outage == OUTAGE_UNRESPONSIVE;
    int descriptor = socket_connect(client->path, &client->outage, client->why_down);
    if (descriptor < 0)
        return;
    channel_open(&client->channel, descriptor);
    client->state = CONNECTION_HANDSHAKE;
    client->outage = OUTAGE_UNRESPONSIVE;
    client->handshake_until =
        now + settings()->answer_timeout * (was_unresponsive ? HANDSHAKE_AFTER_SILENCE : 1);
    text_format(client->why_down, MESSAGE_BYTES, "the daemon at %s does not answer", client->path);

    struct error error;
    Gpud__Hello hello = GPUD__HELLO__INIT;
    hello.oldest = hello.newest = PROTOCOL_VERSION;
    hello.capabilities = PROTOCOL_CAPABILITIES;
    if (channel_queue(&client->channel, &ENVELOPE(1, HELLO, hello, &hello), -1, &error))
        disconnect(client, OUTAGE_ABSENT, error.message);
    connection_flush(client);
    announce_change();
}

static double retry_seconds(const gpud_client *client) {
    return fmax(RETRY_SECONDS, client->backoff);
}

static void refresh(gpud_client *client, double now, double interval) {
    if (now < client->last_refresh + interval)
        return;
    client->last_refresh = now;
    bool is_in_handshake = client->state == CONNECTION_HANDSHAKE && !is_unresponsive(client, now);
    if (client->state != CONNECTION_DOWN)
        read_some(client, now);
    /* A refusal that has just come is for the callers to see. */
    if (client->state == CONNECTION_DOWN && !is_in_handshake)
        start_handshake(client, now);
}

bool connection_check(gpud_client *client) {
    double now = clock_now();
    refresh(client, now, client->state == CONNECTION_HANDSHAKE ? RETRY_SECONDS : CHECK_SECONDS);
    return client->state != CONNECTION_DOWN && !is_unresponsive(client, now);
}

bool connection_confirm(gpud_client *client) {
    while (client->state == CONNECTION_UP &&
           poll(&(struct pollfd){client->channel.socket, POLLRDHUP}, 1, 0) > 0)
        read_some(client, clock_now());
    return client->state == CONNECTION_UP;
}

static double wait_limit(const gpud_client *client, unsigned awaited, double since) {
    if (client->outage == OUTAGE_FULL || client->outage == OUTAGE_PERMANENT)
        return client->outage == OUTAGE_FULL && awaited & AWAIT_CAPACITY ? NEVER : 0;
    double limit = awaited & AWAIT_STARTUP ? client->wait_until : 0;
    if (client->state == CONNECTION_HANDSHAKE)
        limit = fmax(limit, client->handshake_until);
    if (client->outage == OUTAGE_UNRESPONSIVE && awaited & AWAIT_ANSWER)
        limit = fmax(limit, since + settings()->answer_timeout);
    return limit;
}

/* Every handshake is waited for. So a caller that has seen one fail, and would wait no longer, must
 * not start another, or a daemon that is slow to refuse would hold it for ever. */
static bool is_finally_refused(const gpud_client *client, unsigned awaited, double since,
                               double now) {
    return client->state == CONNECTION_DOWN && client->refused_at >= since &&
           now >= wait_limit(client, awaited, since);
}

enum await_result connection_await(gpud_client *client, unsigned awaited, double *since,
                                   double *wake_at) {
    if (client->state == CONNECTION_UP && client->has_been_awaited)
        return DAEMON_READY;
    double now = clock_now();
    if (*since == 0)
        *since = now;
    if (awaited & AWAIT_STARTUP && client->is_promised && client->wait_until == 0)
        client->wait_until = now + settings()->wait;
    if (client->state != CONNECTION_UP && !is_finally_refused(client, awaited, *since, now))
        refresh(client, now, retry_seconds(client));
    /* A daemon that is there from the start, and silent, is not one that has yet to come. */
    if (!client->has_been_awaited && client->state == CONNECTION_HANDSHAKE)
        client->wait_until = fmin(client->wait_until, client->handshake_until);

    double limit = client->state == CONNECTION_UP ? 0 : wait_limit(client, awaited, *since);
    if (now < limit) {
        *wake_at =
            client->state == CONNECTION_DOWN ? client->last_refresh + retry_seconds(client) : limit;
        return DAEMON_EXPECTED;
    }
    client->has_been_awaited |= awaited & AWAIT_STARTUP;
    return client->state == CONNECTION_UP ? DAEMON_READY : DAEMON_ABSENT;
}

void connections_after_fork(void) {
    LIST_FOR_EACH (link, &clients) {
        gpud_client *client = client_at(link);
        /* The child of a process that had a daemon expects one too, and finds out for itself. */
        if (client->state != CONNECTION_DOWN && !is_unresponsive(client, clock_now())) {
            client->wait_until = 0;
            client->has_been_awaited = false;
            client->outage = OUTAGE_ABSENT;
        }
        if (client->state != CONNECTION_DOWN)
            channel_close(&client->channel);
        client->state = CONNECTION_DOWN;
        client->last_refresh = -NEVER;
        quota_after_fork(client);
    }
}
