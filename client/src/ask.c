#include "ask.h"

#include <stdlib.h>
#include <string.h>

#include "base/host_memory.h"
#include "exchange.h"
#include "proto/convert.h"

enum { MAX_LOSSES = 3 };

/* Fails instead once it is time to give up. */
static gpud_status await_news(const gpud_client *client, struct question *question, double until,
                              struct error *error) {
    if (clock_now() >= question->deadline && client->trouble == TROUBLE_FULL)
        return fail(error, GPUD_DEADLINE, "%s", client->why_down);
    if (clock_now() >= question->deadline)
        return fail(error, GPUD_DEADLINE, "the daemon at %s did not answer in time", client->path);
    reactor_wait(&question->waiter, fmin(until, question->deadline));
    return waiter_check(&question->waiter, error);
}

static gpud_status await_link(gpud_client *client, struct question *question, struct error *error) {
    for (;;) {
        double wake_at;
        enum link_answer answer =
            link_await(client, question->awaited, &question->sought_at, &wake_at);
        if (answer == LINK_READY)
            return GPUD_OK;
        if (answer == LINK_ABSENT)
            return fail(error, client->trouble == TROUBLE_FULL ? GPUD_BUSY : GPUD_UNAVAILABLE, "%s",
                        client->why_down);
        if (await_news(client, question, wake_at, error))
            return error->status;
    }
}

static void wake(void *waiter) {
    reactor_wake(waiter);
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
static gpud_status ask_once(gpud_client *client, struct question *question, envelope **answer,
                            struct error *error) {
    struct exchange *exchange = exchange_open(client, wake, &question->waiter, error);
    if (!exchange)
        return error->status;
    gpud_status status = exchange_ask(client, exchange, &question->message, error);
    link_flush(client);
    while (!status && exchange->state == EXCHANGE_OPEN)
        status = await_news(client, question, NEVER, error);
    if (!status && exchange->state == EXCHANGE_LOST && question->has_effect)
        status = fail(error, GPUD_UNAVAILABLE, "%s", client->why_down);
    if (!status && question->text && exchange->answer &&
        exchange->answer->body_case == GPUD__ENVELOPE__BODY_TEXT)
        status = take_text(exchange, question->text, error);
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
static gpud_status ask_and_await_exit(gpud_client *client, struct question *question,
                                      envelope **answer, struct error *error) {
    struct exchange *watcher = exchange_open(client, wake, &question->waiter, error);
    if (!watcher)
        return error->status;
    gpud_status status = ask_once(client, question, answer, error);
    while (!status && says(*answer, GPUD_OK) && watcher->state == EXCHANGE_OPEN)
        status = await_news(client, question, NEVER, error);
    if (watcher->state == EXCHANGE_OPEN)
        exchange_withdraw(client, watcher);
    else if (!status && client->state == LINK_DOWN && client->trouble == TROUBLE_SILENT)
        status = fail(error, GPUD_UNAVAILABLE, "%s", client->why_down);
    exchange_release(watcher);
    if (status)
        envelope_free(*answer);
    return status;
}

static envelope *ask_until_answered(gpud_client *client, struct question *question,
                                    struct error *error) {
    double backoff = 0;
    for (int losses = 0; losses < MAX_LOSSES;) {
        envelope *answer = NULL;
        if (await_link(client, question, error) ||
            (question->awaits_exit ? ask_and_await_exit : ask_once)(client, question, &answer,
                                                                    error))
            return NULL;
        if (!answer) {
            losses++;
            continue;
        }
        if (!says(answer, GPUD_BUSY) || !(question->awaited & AWAIT_ROOM))
            return answer;
        envelope_free(answer);
        backoff = backoff_next(backoff);
        for (double until = clock_after(backoff); clock_now() < until;) {
            if (await_news(client, question, until, error))
                return NULL;
        }
    }
    fail(error, GPUD_UNAVAILABLE, "%s", client->why_down);
    return NULL;
}

envelope *ask(gpud_client *client, struct question *question, struct error *error) {
    envelope *answer = NULL;
    library_lock();
    if (!client_retain(&client, error)) {
        answer = ask_until_answered(client, question, error);
        client_release(client);
    }
    library_unlock();
    if (!answer || answer->body_case == question->expected)
        return answer;
    if (answer->body_case != GPUD__ENVELOPE__BODY_OUTCOME || !outcome_read(answer->outcome, error))
        fail(error, GPUD_FAILED, "the daemon gave an answer of the wrong kind");
    envelope_free(answer);
    return NULL;
}
