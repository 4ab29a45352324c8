/* Opening and closing clients, and what the server answers by itself: pings, reports and commands.
 */
#include <string.h>

#include "base/host_memory.h"
#include "client/lib/clock.h"
#include "client/lib/request/library.h"
#include "client/lib/request/query.h"
#include "client/lib/settings.h"
#include "client/lib/thread_error.h"
#include "proto/convert.h"

gpud_status gpud_client_open(const char *socket_path, gpud_client **client) {
    if (!client)
        return refuse_null(__func__, "client");
    *client = NULL;
    library_enter();
    gpud_status status = client_new(socket_path, client, thread_error());
    library_leave();
    return status;
}

void gpud_client_close(gpud_client *client) {
    if (!client)
        return;
    library_enter();
    client_release(client);
    library_leave();
}

/* If this takes long, there is no daemon to speak of. */
static envelope *query_server(gpud_client *client, struct query *query, struct error *error) {
    const struct settings *settings = settings_get(error);
    if (!settings)
        return NULL;
    query->awaited = AWAIT_ANSWER;
    query->deadline = clock_after(settings->answer_timeout);
    envelope *answer = query_daemon(client, query, error);
    if (!answer && error->status == GPUD_DEADLINE)
        error->status = GPUD_UNAVAILABLE;
    return answer;
}

/* GPUD_PENDING while the GPU that is asked about is starting. */
static gpud_status ping_once(gpud_client *client, gpud_place place, struct error *error) {
    Gpud__Empty empty = GPUD__EMPTY__INIT;
    struct query query = {ENVELOPE(0, PING, ping, &empty), GPUD__ENVELOPE__BODY_GPU};
    envelope *answer = query_server(client, &query, error);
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
    library_enter();
    for (double until = clock_after(RETRY_SECONDS); clock_now() < until;)
        reactor_wait(waiter, until);
    library_leave();
    return reactor_check_interrupt(waiter, error);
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

static gpud_status report_local_packs(char **text, struct error *error) {
    const struct registry *registry = registry_get();
    char *end = *text = host_alloc(registry->problem_count * MESSAGE_BYTES + 1, error);
    if (!end)
        return error->status;
    *end = '\0';
    for (size_t i = 0; i < registry->problem_count; i++)
        end = stpcpy(stpcpy(end, registry->problems[i]), "\n");
    return GPUD_OK;
}

gpud_status gpud_report(gpud_client *client, const char *topic, char **text) {
    struct error *error = thread_error();
    if (!topic || !text)
        return refuse_null(__func__, topic ? "text" : "topic");
    *text = NULL;
    if (strcmp(topic, "packs.local") == 0)
        return report_local_packs(text, error);
    Gpud__Text wire = GPUD__TEXT__INIT;
    wire.text = (char *)topic;
    struct query query = {ENVELOPE(0, REPORT, report, &wire), GPUD__ENVELOPE__BODY_TEXT,
                          .text = text};
    envelope *answer = query_server(client, &query, error);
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
    struct query query = {ENVELOPE(0, COMMAND, command, &wire),
                          GPUD__ENVELOPE__BODY_OUTCOME,
                          AWAIT_ANSWER,
                          timeout_deadline(timeout),
                          .has_effect = true,
                          .awaits_exit = strcmp(command, "stop") == 0};
    envelope *answer = query_daemon(client, &query, error);
    if (!answer)
        return error->status;
    gpud_status status = outcome_read(answer->outcome, error);
    envelope_free(answer);
    return status;
}
