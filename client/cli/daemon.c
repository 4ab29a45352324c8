/* The commands that ask about the daemon: ping and status. */
#include <stdio.h>
#include <string.h>

#include "client/cli/commands.h"

enum outcome command_ping(gpud_client *client, const struct arguments *arguments) {
    gpud_place place = arguments->flags & FLAG_ON ? arguments->place : GPUD_ON_DAEMON;
    if (place != GPUD_ON_DAEMON && place != GPUD_ON_GPU)
        return complain(INVALID, "ping takes --on daemon or --on gpu; other places always answer");
    enum outcome outcome = outcome_of(gpud_ping(client, place, arguments->wait));
    if (!outcome)
        puts(place == GPUD_ON_GPU ? "the daemon's GPU is ready" : "the daemon is ready");
    return outcome;
}

static enum outcome print_report(gpud_client *client, const char *topic) {
    char *text;
    enum outcome outcome = outcome_of(gpud_report(client, topic, &text));
    if (outcome)
        return outcome;
    size_t length = strlen(text);
    printf("%s%s", text, length && text[length - 1] == '\n' ? "" : "\n");
    gpud_free(text);
    return DONE;
}

enum outcome command_status(gpud_client *client, const struct arguments *arguments) {
    return print_report(client, arguments->flags & FLAG_JSON ? "status.json" : "status");
}
