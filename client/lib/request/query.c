#include "client/lib/request/query.h"

#include <stdlib.h>
#include <string.h>

#include "base/host_memory.h"
#include "client/lib/clock.h"
#include "client/lib/connection/exchange.h"
#include "client/lib/request/library.h"
#include "proto/convert.h"

enum { MAX_LOSSES = 3 };

/* Fails instead once it is time to give up. */
static gpud_status await_event(const gpud_client *client, struct query *query, double until,
                               struct error *error) {
    if (clock_now() >= query->deadline && client->outage == OUTAGE_FULL)
        return fail(error, GPUD_DEADLINE, "%s", client->why_down);
    if (clock_now() >= query->deadline)
        return fail(error, GPUD_DEADLINE, "the daemon at %s did not answer in time", client->path);
    reactor_wait(&query->waiter, fmin(until, query->deadline));
    return reactor_check_interrupt(&query->waiter, error);
}

static gpud_status await_connection(gpud_client *client, struct query *query, struct error *error) {
    for (;;) {
        double wake_at;
        enum await_result answer =
            connection_await(client, query->awaited, &query->waiting_since, &wake_at);
        if (answer == DAEMON_READY)
            return GPUD_OK;
        if (answer == DAEMON_ABSENT)
            return fail(error, client->outage == OUTAGE_FULL ? GPUD_BUSY : GPUD_UNAVAILABLE, "%s",
                        client->why_down);
        if (await_event(client, query, wake_at, error))
            return error->status;
    }
}

static gpud_status take_text(const struct exchange *exchange, char **text, struct error *error) {
    if (exchange->text.is_too_long)
        return fail(error, GPUD_NO_MEMORY,
                    "out of memory: the daemon's report is too long to hold");
    if (!(*text = host_alloc(exchange->text.length + 1, error)))
        return error->status;
    memcpy(*text, exchange->text.data, exchange->text.length + 1);
    return GPUD_OK;
}

/* Leaves *answer NULL if the connection is lost. */
static gpud_status query_once(gpud_client *client, struct query *query, envelope **answer,
                              struct error *error) {
    struct exchange *exchange = exchange_open(client, &query->waker, error);
    if (!exchange)
        return error->status;
    gpud_status status = exchange_send(client, exchange, &query->message, error);
    connection_flush(client);
    while (!status && exchange->state == EXCHANGE_OPEN)
        status = await_event(client, query, NEVER, error);
    if (!status && exchange->state == EXCHANGE_LOST && query->has_effect)
        status = fail(error, GPUD_UNAVAILABLE, "%s", client->why_down);
    if (!status && query->text && exchange->answer &&
        exchange->answer->body_case == GPUD__ENVELOPE__BODY_TEXT)
        status = take_text(exchange, query->text, error);
    if (!status) {
        *answer = exchange->answer;
        exchange->answer = NULL;
    }
    exchange_release(exchange);
    return status;
}

static bool says(const envelope *answer, gpud_status status) {
    return answer && answer->body_case == GPUD__ENVELOPE__BODY_OUTCOME &&
           answer->outcome->status == status;
}

/* An exchange that asks nothing ends with its connection, and keeps that watched meanwhile. */
static gpud_status query_and_await_exit(gpud_client *client, struct query *query, envelope **answer,
                                        struct error *error) {
    struct exchange *watcher = exchange_open(client, &query->waker, error);
    if (!watcher)
        return error->status;
    gpud_status status = query_once(client, query, answer, error);
    while (!status && says(*answer, GPUD_OK) && watcher->state == EXCHANGE_OPEN)
        status = await_event(client, query, NEVER, error);
    if (watcher->state == EXCHANGE_OPEN)
        exchange_withdraw(client, watcher);
    else if (!status && client->state == CONNECTION_DOWN && client->outage == OUTAGE_UNRESPONSIVE)
        status = fail(error, GPUD_UNAVAILABLE, "%s", client->why_down);
    exchange_release(watcher);
    if (status)
        envelope_free(*answer);
    return status;
}

static envelope *query_until_answered(gpud_client *client, struct query *query,
                                      struct error *error) {
    double backoff = 0;
    for (int losses = 0; losses < MAX_LOSSES;) {
        envelope *answer = NULL;
        if (await_connection(client, query, error) ||
            (query->awaits_exit ? query_and_await_exit : query_once)(client, query, &answer, error))
            return NULL;
        if (!answer) {
            query->waiting_since = client->quiet_since; /* That silence counts as waiting. */
            losses++;
            continue;
        }
        if (!says(answer, GPUD_BUSY) || !(query->awaited & AWAIT_CAPACITY))
            return answer;
        envelope_free(answer);
        backoff = backoff_next(backoff);
        for (double until = clock_after(backoff); clock_now() < until;) {
            if (await_event(client, query, until, error))
                return NULL;
        }
    }
    fail(error, GPUD_UNAVAILABLE, "%s", client->why_down);
    return NULL;
}

envelope *query_daemon(gpud_client *client, struct query *query, struct error *error) {
    envelope *answer = NULL;
    query->waker = (struct waker){&query->waiter};
    library_enter();
    if (!client_retain(&client, error)) {
        answer = query_until_answered(client, query, error);
        client_release(client);
    }
    library_leave();
    if (!answer || answer->body_case == query->expected)
        return answer;
    if (answer->body_case != GPUD__ENVELOPE__BODY_OUTCOME || !outcome_read(answer->outcome, error))
        fail(error, GPUD_FAILED, "the daemon gave an answer of the wrong kind");
    envelope_free(answer);
    return NULL;
}
