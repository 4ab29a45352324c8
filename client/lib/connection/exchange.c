#include "client/lib/connection/exchange.h"

#include <stdlib.h>
#include <string.h>

#include "client/lib/clock.h"
#include "client/lib/connection/quota.h"

enum { MAX_TEXT_BYTES = 64 << 20 };

static size_t orphan_count;

struct exchange *exchange_open(gpud_client *client, struct waker *waker, struct error *error) {
    struct exchange *exchange = malloc(sizeof *exchange);
    if (!exchange) {
        fail_no_memory(error);
        return NULL;
    }
    *exchange = (struct exchange){.id = ++client->last_id, .frame_end = UINT64_MAX, .waker = waker};
    if (list_is_empty(&client->exchanges))
        client->quiet_since = clock_now();
    list_append(&client->exchanges, &exchange->link);
    return exchange;
}

static void exchange_free(struct exchange *exchange) {
    free(exchange->reservation);
    free(exchange->text.data);
    pool_release(exchange->staging);
    envelope_free(exchange->answer);
    free(exchange);
}

/* Takes an exchange that has just got its final state. */
static void settle(gpud_client *client, struct exchange *exchange) {
    list_remove(&exchange->link);
    quota_release(client, exchange->reservation);
    exchange->reservation = NULL;
    if (exchange->state == EXCHANGE_LOST && exchange->staging)
        exchange->staging->is_quarantined = true;
    if (exchange->waker) {
        waker_wake(exchange->waker);
    } else {
        orphan_count--;
        exchange_free(exchange);
        waiters_wake_all(); /* Whichever thread polled for it has its memory to tidy up. */
    }
}

void exchange_withdraw(gpud_client *client, struct exchange *exchange) {
    exchange->state = EXCHANGE_UNSENT;
    settle(client, exchange);
}

gpud_status exchange_send(gpud_client *client, struct exchange *exchange, envelope *question,
                          struct error *error) {
    question->id = exchange->id;
    gpud_status status = channel_queue(&client->channel, question, -1, error);
    if (status)
        exchange_withdraw(client, exchange);
    else
        exchange->frame_end = client->channel.queued;
    return status;
}

void exchange_release(struct exchange *exchange) {
    if (exchange->state != EXCHANGE_OPEN) {
        exchange_free(exchange);
        return;
    }
    exchange->waker = NULL;
    orphan_count++;
}

bool exchanges_are_orphaned(void) {
    return orphan_count > 0;
}

/* Answers mostly come in order. */
static struct exchange *find(gpud_client *client, uint64_t id) {
    LIST_FOR_EACH (link, &client->exchanges) {
        struct exchange *exchange = LIST_ITEM(link, struct exchange, link);
        if (exchange->id == id && exchange->frame_end <= client->channel.sent)
            return exchange;
    }
    return NULL;
}

static void append_text(struct exchange *exchange, const char *part) {
    size_t bytes = strlen(part), length = exchange->text.length + bytes;
    char *data = length <= MAX_TEXT_BYTES ? realloc(exchange->text.data, length + 1) : NULL;
    if (!data) {
        exchange->text.is_too_long = true;
        return;
    }
    memcpy(data + exchange->text.length, part, bytes + 1);
    exchange->text.data = data;
    exchange->text.length = length;
}

bool exchange_deliver(gpud_client *client, envelope *message) {
    struct exchange *exchange = find(client, message->id);
    if (!exchange)
        return false;
    if (message->body_case == GPUD__ENVELOPE__BODY_TEXT_PART) {
        append_text(exchange, message->text_part->text);
        return false;
    }
    if (message->body_case == GPUD__ENVELOPE__BODY_TEXT)
        append_text(exchange, message->text->text);
    const Gpud__Outcome *outcome =
        message->body_case == GPUD__ENVELOPE__BODY_OUTCOME ? message->outcome : NULL;
    if (outcome && outcome->refused_region && exchange->reservation)
        quota_note_refusal(client, exchange->reservation, outcome->refused_region);
    exchange->state = outcome && outcome->abandoned ? EXCHANGE_LOST : EXCHANGE_ANSWERED;
    exchange->answer = message;
    settle(client, exchange);
    return true;
}

void exchanges_lose(gpud_client *client, uint64_t sent_bytes) {
    LIST_FOR_EACH (link, &client->exchanges) {
        struct exchange *exchange = LIST_ITEM(link, struct exchange, link);
        exchange->state = sent_bytes < exchange->frame_end ? EXCHANGE_UNSENT : EXCHANGE_LOST;
        settle(client, exchange);
    }
}

void exchanges_drop_inherited(void) {
    LIST_FOR_EACH (client_link, &clients) {
        for (struct list *link; (link = list_pop(&client_at(client_link)->exchanges));)
            exchange_free(LIST_ITEM(link, struct exchange, link));
    }
    orphan_count = 0;
}
