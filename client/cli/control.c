/* The commands of whoever runs the daemon: metrics, drain, resume, cancel and stop. */
#include <stdio.h>

#include "client/cli/commands.h"

enum outcome command_metrics(gpud_client *client, const struct arguments *arguments) {
    (void)arguments;
    char *text;
    enum outcome outcome = outcome_of(gpud_report(client, "metrics", &text));
    if (!outcome)
        fputs(text, stdout);
    gpud_free(text);
    return outcome;
}

static enum outcome tell(gpud_client *client, const struct arguments *arguments, const char *done) {
    enum outcome outcome = outcome_of(gpud_command(client, arguments->command, arguments->timeout));
    if (!outcome)
        puts(done);
    return outcome;
}

enum outcome command_drain(gpud_client *client, const struct arguments *arguments) {
    return tell(client, arguments, "the daemon holds no GPU until gpudctl resume");
}

enum outcome command_resume(gpud_client *client, const struct arguments *arguments) {
    return tell(client, arguments, "the daemon may use GPUs again");
}

enum outcome command_cancel(gpud_client *client, const struct arguments *arguments) {
    char command[128];
    snprintf(command, sizeof command, "cancel %s", arguments->words.items[0]);
    enum outcome outcome = outcome_of(gpud_command(client, command, arguments->timeout));
    if (!outcome)
        puts("the request is cancelled");
    return outcome;
}

enum outcome command_stop(gpud_client *client, const struct arguments *arguments) {
    return tell(client, arguments, "the daemon has stopped");
}
