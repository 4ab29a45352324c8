/* Usage: fault-session daemon|gpu
 *
 * A typical client, which meets the faults that the settings name and may then get errors, but
 * never a wrong result. With the faults lifted, the same client must then do all of it without an
 * error.
 */
#include <stdio.h>
#include <string.h>

#include "faults/injection.h"
#include "support/known_request.h"

/* A GPU worker copies a large tensor in another way than a small one. */
enum { LENGTH = 40, LARGE_LENGTH = 66000, AT_ONCE = 3, PATIENCE_SECONDS = 100 };

static gpud_place daemon_place;
static float storage[AT_ONCE][KNOWN_FLOATS_PER_ITEM * LARGE_LENGTH];
static char first_error[1024];

static void give_up(const char *why, const char *detail) {
    fprintf(stderr, "fault-session: %s%s\n", why, detail);
    _exit(1);
}

/* Returns whether it is a success. */
static bool note(gpud_status status) {
    bool is_excusable = status == GPUD_NO_MEMORY || status == GPUD_UNAVAILABLE ||
                        status == GPUD_BUSY || status == GPUD_FAILED;
    if (status && (!is_excusable || !*gpud_error()))
        give_up("an error that no fault explains: ", *gpud_error() ? gpud_error() : "no message");
    if (status && !*first_error)
        snprintf(first_error, sizeof first_error, "%s", gpud_error());
    return !status;
}

static bool begin(struct known_request *known, gpud_client *client, gpud_place place) {
    static uint32_t seed;
    known->length = known->length ? known->length : LENGTH;
    known->seed = seed += 4;
    return note(
        known_request_begin(known, client, &(gpud_options){sizeof(gpud_options), .place = place}));
}

static void check(struct known_request *known, gpud_status status) {
    if (note(status) && !known_request_is_right(known))
        give_up("a wrong result", "");
}

static void run_blocking(gpud_client *client, gpud_place place, struct known_request known) {
    known.storage = storage[0];
    if (begin(&known, client, place))
        check(&known, gpud_request_run(known.request));
    known_request_end(&known);
}

static void run_together(gpud_client *client) {
    struct known_request known_requests[AT_ONCE];
    gpud_request *requests[AT_ONCE];
    gpud_queue *queue = NULL;
    bool is_ready = note(gpud_queue_new(&queue));
    for (int i = 0; i < AT_ONCE; i++) {
        known_requests[i] = (struct known_request){ONE_STEP, i % 2, i, .storage = storage[i]};
        is_ready &= begin(&known_requests[i], client, daemon_place);
        requests[i] = known_requests[i].request;
    }
    if (is_ready && note(gpud_submit(requests, AT_ONCE, queue))) {
        for (int i = 0; i < AT_ONCE; i++) {
            if (!gpud_queue_next(queue, -1))
                give_up("an accepted request did not complete", "");
        }
        for (int i = 0; i < AT_ONCE; i++)
            check(&known_requests[i], gpud_wait(requests[i], 0, NULL));
    }
    for (int i = 0; i < AT_ONCE; i++)
        known_request_end(&known_requests[i]);
    gpud_queue_free(queue);
}

static void ask_questions(gpud_client *client) {
    char **names;
    char *report;
    if (note(gpud_list_ops(client, GPUD_ON_DAEMON, &names))) {
        if (!names[0])
            give_up("an empty list of operators", "");
        gpud_free(names);
    }
    if (note(gpud_report(client, "status.json", &report))) {
        if (strlen(report) < 2 || strcmp(report + strlen(report) - 2, "}\n") != 0)
            give_up("a report that is cut short: ", report);
        gpud_free(report);
    }
}

static void work(gpud_client *client) {
    run_blocking(client, daemon_place, (struct known_request){ONE_STEP, ORDINARY, LIBRARYS_OWN});
    run_blocking(client, daemon_place, (struct known_request){CHAIN, BUFFER, BUFFER});
    run_blocking(client, daemon_place, (struct known_request){WITH_PLAN, LIBRARYS_OWN, ORDINARY});
    run_together(client);
    if (daemon_place == GPUD_ON_GPU)
        return;
    run_blocking(client, GPUD_ON_AUTO, (struct known_request){WITH_PLAN, ORDINARY, LIBRARYS_OWN});
    ask_questions(client);
}

int main(int count, char **arguments) {
    struct injection *injection = injection_map();
    const char *socket = getenv("GPUD_SOCKET");
    gpud_client *client = NULL;
    daemon_place = count > 1 && strcmp(arguments[1], "gpu") == 0 ? GPUD_ON_GPU : GPUD_ON_DAEMON;
    alarm(PATIENCE_SECONDS);

    injection->is_armed = true;
    if (note(gpud_client_open(socket, &client))) {
        work(client);
        run_blocking(client, daemon_place,
                     (struct known_request){ONE_STEP, BUFFER, ORDINARY, LARGE_LENGTH});
    }
    injection->is_armed = false;
    injection->had_error = *first_error;
    if (injection->had_error && (!injection->faults || injection->kind == TRANSFER))
        give_up("an error without a fault: ", first_error);

    /* A worker may be on its way out, or waiting to be started again. */
    if (!client && gpud_client_open(socket, &client))
        give_up("no client after the fault: ", gpud_error());
    if (injection->faults && gpud_ping(client, daemon_place, PATIENCE_SECONDS))
        give_up("no daemon after the fault: ", gpud_error());
    *first_error = 0;
    work(client);
    if (*first_error)
        give_up("an error after the fault: ", first_error);
    gpud_client_close(client);

    injection->client_blocks = injection->blocks[CLIENT];
    injection->client_footprint = process_footprint(getpid());
    return 0;
}
