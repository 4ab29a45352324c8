#include "link.h"

#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "dial.h"
#include "exchange.h"
#include "reactor.h"
#include "room.h"

#define GLANCE_SECONDS 1.0

/* Shares of GPUD_ANSWER_TIMEOUT. */
#define SILENCE_BEFORE_PING 0.2
#define GREETING_OF_A_SILENT_DAEMON 0.02

static uint64_t changes;

/* No client exists unless they are valid. */
static const struct settings *settings(void) {
    struct error ignored;
    return library_settings(&ignored);
}

static void changed(void) {
    changes++;
    reactor_wake_all();
}

uint64_t links_changes(void) {
    return changes;
}

static bool is_silent(const gpud_client *client, double now) {
    return client->state == LINK_GREETING ? now >= client->greeting_until
                                          : client->trouble == TROUBLE_SILENT;
}

static void disconnect(gpud_client *client, enum trouble trouble, const char *cause) {
    double now = clock_now();
    if (trouble == TROUBLE_SILENT) /* Its callers have waited enough. */
        client->patience_until = now;
    else if (client->state == LINK_UP || trouble == TROUBLE_FULL || is_silent(client, now))
        client->patience_until = now + settings()->wait; /* It may be restarting. */
    if (client->state == LINK_UP)
        client->last_look = -NEVER;
    client->trouble = trouble;
    client->backoff = trouble == TROUBLE_FULL ? backoff_next(client->backoff) : 0;
    text_format(client->why_down, MESSAGE_BYTES, "%s the daemon at %s: %s",
                trouble == TROUBLE_FULL ? "no room in" : "lost", client->path, cause);
    uint64_t sent = client->channel.sent;
    channel_close(&client->channel);
    client->state = LINK_DOWN;
    exchanges_lose(client, sent);
    room_clear(client);
    changed();
}

void link_hang_up(gpud_client *client) {
    if (client->state != LINK_DOWN)
        disconnect(client, TROUBLE_ABSENT, "the client hung up");
}

/* A full daemon would never have room if its connections were this process's own. */
static void hang_up_an_idle_twin(const gpud_client *client) {
    LIST_FOR_EACH (link, &clients) {
        gpud_client *other = client_at(link);
        if (other->state == LINK_UP && list_is_empty(&other->exchanges) &&
            strcmp(other->path, client->path) == 0) {
            link_hang_up(other);
            return;
        }
    }
}

static void note_gpu(gpud_client *client, const Gpud__GpuState *gpu) {
    bool is_usable = gpu->state == GPUD__GPU_STATE__STATE__READY ||
                     gpu->state == GPUD__GPU_STATE__STATE__STARTING;
    client->gpu = is_usable ? gpu->state : GPUD__GPU_STATE__STATE__UNAVAILABLE;
    text_copy(client->why_no_gpu, MESSAGE_BYTES, gpu->reason);
}

static void receive(gpud_client *client, envelope *message) {
    if (message->body_case == GPUD__ENVELOPE__BODY_GPU)
        note_gpu(client, message->gpu);
    if (message->body_case == GPUD__ENVELOPE__BODY_OUTCOME && message->id == 0) {
        bool is_full = message->outcome->status == GPUD_BUSY;
        enum trouble otherwise = client->state == LINK_UP ? TROUBLE_ABSENT : TROUBLE_LASTING;
        disconnect(client, is_full ? TROUBLE_FULL : otherwise, message->outcome->message);
        if (is_full)
            hang_up_an_idle_twin(client);
    } else if (client->state == LINK_UP) {
        if (message->id && exchange_deliver(client, message))
            return;
    } else if (message->body_case == GPUD__ENVELOPE__BODY_WELCOME && message->welcome->gpu &&
               message->welcome->version == PROTOCOL_VERSION) {
        note_gpu(client, message->welcome->gpu);
        room_set_limits(client, message->welcome->limits);
        client->state = LINK_UP;
        client->trouble = TROUBLE_ABSENT;
        changed();
    } else {
        disconnect(client, TROUBLE_LASTING, "it does not speak gpud's protocol");
    }
    envelope_free(message);
}

static void read_some(gpud_client *client, double now) {
    struct error error;
    gpud_status status = channel_fill(&client->channel, &error);
    while (!status && client->state != LINK_DOWN) {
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
        disconnect(client, TROUBLE_ABSENT, error.message);
}

void link_flush(gpud_client *client) {
    struct error error;
    if (client->state == LINK_DOWN)
        return;
    if (channel_flush(&client->channel, &error)) {
        read_some(client, clock_now()); /* The daemon may have said why it hung up. */
        if (client->state != LINK_DOWN)
            disconnect(client, TROUBLE_ABSENT, error.message);
    } else if (channel_backlog(&client->channel)) {
        reactor_refresh();
    }
}

void links_flush(void) {
    LIST_FOR_EACH (link, &clients)
        link_flush(client_at(link));
}

void link_tell(gpud_client *client, const envelope *message) {
    struct error error;
    if (channel_queue(&client->channel, message, -1, &error) ||
        channel_flush(&client->channel, &error))
        shutdown(client->channel.socket, SHUT_RDWR); /* The two ends would disagree from here on. */
    else if (channel_backlog(&client->channel))
        reactor_refresh();
}

size_t links_to_poll(struct pollfd *polled) {
    size_t count = 0;
    LIST_FOR_EACH (link, &clients) {
        const struct channel *channel = &client_at(link)->channel;
        if (client_at(link)->state != LINK_DOWN)
            polled[count++] = (struct pollfd){channel->socket,
                                              channel_backlog(channel) ? POLLIN | POLLOUT : POLLIN};
    }
    return count;
}

double links_watch_seconds(void) {
    return SILENCE_BEFORE_PING * settings()->answer_timeout;
}

/* Tells a daemon that is at work, which answers a ping, from one that is stuck. */
static void watch(gpud_client *client, double now) {
    if (client->pinged_at > client->quiet_since) {
        if (now < client->pinged_at + settings()->answer_timeout)
            return;
        read_some(client, now);
        if (client->state == LINK_UP && client->pinged_at > client->quiet_since)
            disconnect(client, TROUBLE_SILENT, "it does not answer");
    } else if (now >= client->quiet_since + links_watch_seconds()) {
        Gpud__Empty empty = GPUD__EMPTY__INIT;
        link_tell(client, &ENVELOPE(++client->last_id, PING, ping, &empty));
        client->pinged_at = now;
    }
}

/* A socket may have been closed and its number reused since the poll; a needless try is harmless.
 */
void links_serve(const struct pollfd *polled, size_t count) {
    double now = clock_now();
    LIST_FOR_EACH (link, &clients) {
        gpud_client *client = client_at(link);
        for (size_t i = 0; i < count && client->state != LINK_DOWN; i++) {
            if (polled[i].fd == client->channel.socket && polled[i].revents & ~POLLOUT)
                read_some(client, now);
            if (polled[i].fd == client->channel.socket && polled[i].revents & POLLOUT)
                link_flush(client);
        }
        if (!list_is_empty(&client->exchanges))
            watch(client, now);
    }
}

static void connect_and_greet(gpud_client *client, double now) {
    bool was_silent = client->trouble == TROUBLE_SILENT;
    int descriptor = dial(client->path, &client->trouble, client->why_down);
    if (descriptor < 0)
        return;
    channel_open(&client->channel, descriptor);
    client->state = LINK_GREETING;
    client->trouble = TROUBLE_SILENT;
    client->greeting_until =
        now + settings()->answer_timeout * (was_silent ? GREETING_OF_A_SILENT_DAEMON : 1);
    text_format(client->why_down, MESSAGE_BYTES, "the daemon at %s does not answer", client->path);

    struct error error;
    Gpud__Hello hello = GPUD__HELLO__INIT;
    hello.oldest = hello.newest = PROTOCOL_VERSION;
    if (channel_queue(&client->channel, &ENVELOPE(1, HELLO, hello, &hello), -1, &error))
        disconnect(client, TROUBLE_ABSENT, error.message);
    link_flush(client);
    changed();
}

static double retry_seconds(const gpud_client *client) {
    return fmax(RETRY_SECONDS, client->backoff);
}

static void look(gpud_client *client, double now, double interval) {
    if (now < client->last_look + interval)
        return;
    client->last_look = now;
    if (client->state != LINK_DOWN)
        read_some(client, now);
    if (client->state == LINK_DOWN)
        connect_and_greet(client, now);
}

bool link_glance(gpud_client *client) {
    double now = clock_now();
    look(client, now, client->state == LINK_GREETING ? RETRY_SECONDS : GLANCE_SECONDS);
    return client->state != LINK_DOWN && !is_silent(client, now);
}

static double wait_limit(const gpud_client *client, unsigned awaited, double since) {
    if (client->trouble == TROUBLE_FULL || client->trouble == TROUBLE_LASTING)
        return client->trouble == TROUBLE_FULL && awaited & AWAIT_ROOM ? NEVER : 0;
    double limit = awaited & AWAIT_COMING ? client->patience_until : 0;
    if (client->state == LINK_GREETING)
        limit = fmax(limit, client->greeting_until);
    if (client->trouble == TROUBLE_SILENT && awaited & AWAIT_ANSWER)
        limit = fmax(limit, since + settings()->answer_timeout);
    return limit;
}

enum link_answer link_await(gpud_client *client, unsigned awaited, double *since, double *wake_at) {
    if (client->state == LINK_UP && client->has_been_awaited)
        return LINK_READY;
    double now = clock_now();
    if (*since == 0)
        *since = now;
    if (awaited & AWAIT_COMING && client->is_promised && client->patience_until == 0)
        client->patience_until = now + settings()->wait;
    if (client->state != LINK_UP)
        look(client, now, retry_seconds(client));

    double limit = client->state == LINK_UP ? 0 : wait_limit(client, awaited, *since);
    if (now < limit) {
        *wake_at = client->state == LINK_DOWN ? client->last_look + retry_seconds(client) : limit;
        return LINK_WAIT;
    }
    client->has_been_awaited |= awaited & AWAIT_COMING;
    return client->state == LINK_UP ? LINK_READY : LINK_ABSENT;
}

void links_close_inherited(void) {
    LIST_FOR_EACH (link, &clients) {
        gpud_client *client = client_at(link);
        /* The child of a process that had a daemon expects one too, and finds out for itself. */
        if (client->state != LINK_DOWN && !is_silent(client, clock_now())) {
            client->patience_until = 0;
            client->has_been_awaited = false;
            client->trouble = TROUBLE_ABSENT;
        }
        if (client->state != LINK_DOWN)
            channel_close(&client->channel);
        client->state = LINK_DOWN;
        client->last_look = -NEVER;
        room_after_fork(client);
    }
}
