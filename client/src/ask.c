#include "ask.h"

#include <stdlib.h>
#include <string.h>

#include "exchange.h"
#include "proto/convert.h"
#include "runtime/host_memory.h"

enum { MAX_LOSSES = 3 };

static gpud_status check_interrupted(const struct waiter *waiter, struct error *error) {
    return waiter->is_interrupted ? fail(error, GPUD_CANCELLED, "the call was interrupted")
                                  : GPUD_OK;
}

/* Fails instead once it is time to give up. */
static gpud_status await_news(const gpud_client *client, struct question *question, double until,
                              struct error *error) {
    if (clock_now() >= question->deadline && client->trouble == TROUBLE_FULL)
        return fail(error, GPUD_DEADLINE, "%s", client->why_down);
    if (clock_now() >= question->deadline)
        return fail(error, GPUD_DEADLINE, "the daemon at %s did not answer in time", client->path);
    reactor_wait(&question->waiter, fmin(until, question->deadline));
    return check_interrupted(&question->waiter, error);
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

static bool is_busy(const envelope *answer) {
    return answer->body_case == GPUD__ENVELOPE__BODY_OUTCOME &&
           answer->outcome->status == GPUD_BUSY;
}

static envelope *ask_until_answered(gpud_client *client, struct question *question,
                                    struct error *error) {
    double backoff = 0;
    for (int losses = 0; losses < MAX_LOSSES;) {
        envelope *answer = NULL;
        if (await_link(client, question, error) || ask_once(client, question, &answer, error))
            return NULL;
        if (!answer) {
            losses++;
            continue;
        }
        if (!is_busy(answer) || !(question->awaited & AWAIT_ROOM))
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

/* For what the server answers itself: if that takes long, there is no daemon to speak of. */
static envelope *ask_server(gpud_client *client, struct question *question, struct error *error) {
    const struct settings *settings = library_settings(error);
    if (!settings)
        return NULL;
    question->awaited = AWAIT_ANSWER;
    question->deadline = clock_after(settings->answer_timeout);
    envelope *answer = ask(client, question, error);
    if (!answer && error->status == GPUD_DEADLINE)
        error->status = GPUD_UNAVAILABLE;
    return answer;
}

/* GPUD_PENDING while the GPU that is asked about is starting. */
static gpud_status ping_once(gpud_client *client, gpud_place place, struct error *error) {
    Gpud__Empty empty = GPUD__EMPTY__INIT;
    struct question question = {ENVELOPE(0, PING, ping, &empty), GPUD__ENVELOPE__BODY_GPU};
    envelope *answer = ask_server(client, &question, error);
    if (!answer)
        return error->status == GPUD_BUSY ? GPUD_UNAVAILABLE : error->status;
    const Gpud__GpuState *gpu = answer->gpu;
    bool is_starting = gpu->state == GPUD__GPU_STATE__STATE__STARTING;
    bool is_ready = gpu->state == GPUD__GPU_STATE__STATE__READY;
    gpud_status status = GPUD_OK;
    if (!is_ready && place == GPUD_ON_GPU)
        status = is_starting ? GPUD_PENDING : fail(error, GPUD_UNAVAILABLE, "%s", gpu->reason);
    else if (!is_ready && gpu->required)
        status = fail(error, GPUD_UNAVAILABLE, "the daemon requires a GPU and has none: %s",
                      is_starting ? "it is still starting" : gpu->reason);
    envelope_free(answer);
    return status;
}

static gpud_status pause_briefly(struct waiter *waiter, struct error *error) {
    library_lock();
    for (double until = clock_after(RETRY_SECONDS); clock_now() < until;)
        reactor_wait(waiter, until);
    library_unlock();
    return check_interrupted(waiter, error);
}

gpud_status gpud_ping(gpud_client *client, gpud_place place, double wait) {
    struct error *error = thread_error();
    if (place_resolve(&place, error))
        return error->status;
    if (place == GPUD_ON_LOCAL || place == GPUD_ON_AUTO)
        return GPUD_OK;
    double until = clock_after(wait);
    struct waiter waiter = {0};
    for (;;) {
        struct error latest;
        gpud_status status = ping_once(client, place, &latest);
        if (status == GPUD_OK)
            return status;
        if (status != GPUD_PENDING && (status != GPUD_UNAVAILABLE || clock_now() >= until))
            return fail(error, status, "%s", latest.message);
        if (pause_briefly(&waiter, error))
            return error->status;
    }
}

gpud_status gpud_report(gpud_client *client, const char *topic, char **text) {
    struct error *error = thread_error();
    if (!topic || !text)
        return refuse_null(__func__, topic ? "text" : "topic");
    *text = NULL;
    Gpud__Text wire = GPUD__TEXT__INIT;
    wire.text = (char *)topic;
    struct question question = {ENVELOPE(0, REPORT, report, &wire), GPUD__ENVELOPE__BODY_TEXT,
                                .text = text};
    envelope *answer = ask_server(client, &question, error);
    envelope_free(answer);
    return *text ? GPUD_OK : error->status;
}

gpud_status gpud_command(gpud_client *client, const char *command, double timeout) {
    struct error *error = thread_error();
    if (!command)
        return refuse_null(__func__, "command");
    if (timeout_check(timeout, error))
        return error->status;
    Gpud__Text wire = GPUD__TEXT__INIT;
    wire.text = (char *)command;
    struct question question = {ENVELOPE(0, COMMAND, command, &wire), GPUD__ENVELOPE__BODY_OUTCOME,
                                AWAIT_ANSWER, timeout_deadline(timeout), .has_effect = true};
    envelope *answer = ask(client, &question, error);
    if (!answer)
        return error->status;
    gpud_status status = outcome_read(answer->outcome, error);
    envelope_free(answer);
    return status;
}
