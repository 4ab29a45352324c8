#include "daemon/common/peer.h"

#include <unistd.h>

#include "daemon/common/discard.h"

enum { THROTTLE_BYTES = 256 << 10, MESSAGES_PER_ITERATION = 2 * MAX_BATCH };

/* A group's peers are read for this long in one iteration, and the rest of them wait in turn. */
enum { GROUP_NS = 200000 };

static uint64_t iteration;
static uv_check_t after_poll;
static uv_prepare_t iteration_end;
static uv_idle_t next_iteration; /* Keeps the loop from sleeping while there are unread messages. */
static void (*before_flush)(void);
static struct list unflushed = LIST_EMPTY_AT(unflushed), unread = LIST_EMPTY_AT(unread);

static void flush_later(struct peer *peer) {
    if (!peer->is_closed && list_is_empty(&peer->unflushed_link))
        list_append(&unflushed, &peer->unflushed_link);
}

static bool is_backed_up(const struct peer *peer) {
    return peer->is_throttled && channel_backlog(&peer->channel) > THROTTLE_BYTES;
}

static void deliver_messages(struct peer *peer) {
    peer->allowance = MESSAGES_PER_ITERATION;
    while (!peer->is_closed) {
        if (peer->is_throttled && (peer->allowance-- <= 0 || is_backed_up(peer))) {
            peer->has_unread = true;
            flush_later(peer);
            return;
        }
        envelope *message;
        int descriptor;
        struct error error;
        if (channel_next(&peer->channel, &message, &descriptor, &error))
            peer->events->failure(peer, &error);
        if (!message)
            return;
        peer->events->message(peer, message, descriptor);
    }
}

static void deliver(struct peer *peer) {
    deliver_messages(peer);
    if (!peer->is_closed && peer->events->delivered)
        peer->events->delivered(peer);
}

void peer_read(struct peer *peer) {
    if (peer->is_closed || peer->has_unread)
        return;
    struct error error;
    if (channel_fill(&peer->channel, &error))
        peer->events->failure(peer, &error);
    else
        deliver(peer);
}

static bool is_out_of_time(const struct peer *peer) {
    return peer->group && peer->group->iteration == iteration && peer->group->spent_ns >= GROUP_NS;
}

static void take_turn(struct peer *peer) {
    struct peer_group *group = peer->group;
    uint64_t start = group ? uv_hrtime() : 0;
    if (peer->has_unread) {
        peer->has_unread = false;
        deliver(peer);
    } else {
        peer_read(peer);
    }
    if (!group)
        return;
    if (group->iteration != iteration)
        *group = (struct peer_group){iteration};
    group->spent_ns += uv_hrtime() - start;
}

/* Those that are left with more come back after everyone else has had a turn. */
static void serve_unread(uv_idle_t *idle) {
    struct list skipped = LIST_EMPTY_AT(skipped);
    for (struct list *link; (link = list_pop(&unread));) {
        struct peer *peer = LIST_ITEM(link, struct peer, unread_link);
        if (is_out_of_time(peer))
            list_append(&skipped, link);
        else
            take_turn(peer);
    }
    if (list_is_empty(&skipped))
        uv_idle_stop(idle);
    for (struct list *link; (link = list_pop(&skipped));)
        list_append(&unread, link);
}

static void read_in_turn(struct peer *peer) {
    if (peer->has_unread || !list_is_empty(&peer->unread_link))
        return;
    if (!is_out_of_time(peer)) {
        take_turn(peer);
        return;
    }
    list_append(&unread, &peer->unread_link);
    uv_idle_start(&next_iteration, serve_unread);
}

static void on_ready(uv_poll_t *poll, int status, int events) {
    struct peer *peer = (struct peer *)poll;
    bool has_gone = status < 0 || (events & UV_DISCONNECT && !(peer->polled_events & UV_READABLE));
    if (events & UV_WRITABLE)
        flush_later(peer);
    if (status < 0)
        peer_read(peer);
    else if (events & UV_READABLE)
        read_in_turn(peer);
    if (has_gone && !peer->is_closed)
        peer->events->failure(peer, &(struct error){GPUD_UNAVAILABLE, "the connection was closed"});
}

static void update_polling(struct peer *peer) {
    int events = (is_backed_up(peer) ? UV_DISCONNECT : UV_READABLE) |
                 (channel_backlog(&peer->channel) ? UV_WRITABLE : 0);
    if (events != peer->polled_events)
        uv_poll_start(&peer->poll, events, on_ready);
    peer->polled_events = events;
    if (peer->has_unread && !is_backed_up(peer) && list_is_empty(&peer->unread_link)) {
        list_append(&unread, &peer->unread_link);
        uv_idle_start(&next_iteration, serve_unread);
    }
}

static void flush(struct peer *peer) {
    struct error error;
    if (peer->must_fail ? fail_no_memory(&error) : channel_flush(&peer->channel, &error))
        peer->events->failure(peer, &error);
    else
        update_polling(peer);
}

static void end_iteration(uv_prepare_t *unused) {
    (void)unused;
    for (;;) {
        if (before_flush)
            before_flush();
        struct list *link = list_pop(&unflushed);
        if (!link)
            return;
        flush(LIST_ITEM(link, struct peer, unflushed_link));
    }
}

static void count_iteration(uv_check_t *unused) {
    (void)unused;
    iteration++;
}

void peers_start(uv_loop_t *loop) {
    uv_check_init(loop, &after_poll);
    uv_check_start(&after_poll, count_iteration);
    uv_unref((uv_handle_t *)&after_poll);
    uv_idle_init(loop, &next_iteration);
    uv_prepare_init(loop, &iteration_end);
    uv_prepare_start(&iteration_end, end_iteration);
    uv_unref((uv_handle_t *)&iteration_end);
}

void peers_before_flush(void (*hook)(void)) {
    before_flush = hook;
}

bool peer_open(struct peer *peer, uv_loop_t *loop, int socket, const struct peer_events *events) {
    *peer = (struct peer){.events = events};
    if (uv_poll_init_socket(loop, &peer->poll, socket) != 0) {
        close(socket);
        return false;
    }
    channel_open(&peer->channel, socket);
    list_init(&peer->unflushed_link);
    list_init(&peer->unread_link);
    update_polling(peer);
    return true;
}

gpud_status peer_send(struct peer *peer, const envelope *message, int descriptor,
                      struct error *error) {
    if (peer->is_closed)
        return GPUD_OK;
    flush_later(peer);
    return channel_queue(&peer->channel, message, descriptor, error);
}

void peer_fail_later(struct peer *peer) {
    peer->must_fail = true;
    flush_later(peer);
}

static void on_closed(uv_handle_t *poll) {
    struct peer *peer = (struct peer *)poll;
    peer->events->closed(peer);
}

static void discard_clients_descriptors(struct channel *channel) {
    while (channel->received_count)
        discard_descriptor(channel->received[--channel->received_count]);
    discard_connection(channel->socket);
    channel->socket = -1;
}

void peer_close(struct peer *peer) {
    if (peer->is_closed)
        return;
    peer->is_closed = true;
    list_remove(&peer->unflushed_link);
    list_remove(&peer->unread_link);
    struct error ignored;
    channel_flush(&peer->channel, &ignored);
    uv_close((uv_handle_t *)&peer->poll, on_closed);
    if (peer->is_throttled)
        discard_clients_descriptors(&peer->channel);
    channel_close(&peer->channel);
}
