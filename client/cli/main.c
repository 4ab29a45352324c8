/* gpudctl: runs operators on files, and asks the daemon how it is. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/resource_limit.h"
#include "client/cli/commands.h"
#include "client/cli/packs.h"

#define CONTROL_HELP                                       \
    "Only root and the daemon's own user may do this.\n\n" \
    "  --timeout SECONDS      stop waiting after this long; the daemon carries on\n"

static const struct command {
    const char *name;
    enum outcome (*run)(gpud_client *client, const struct arguments *arguments);
    size_t least_words, most_words;
    unsigned flags;
    const char *usage, *summary, *details;
} commands[] = {
    {"run", command_run, 1, LONGEST_LIST,
     FLAG_ATTR | FLAG_OUTPUT | FLAG_ON | FLAG_TIMEOUT | FLAG_QUIET,
     "OP IN... [-a NAME=VALUE]... -o OUT... [--on PLACE] [--timeout SECONDS] [-q]",
     "Run an operator on .npy and PNG files.",
     "Says on stderr which device ran it. An output is replaced whole or not at all.\n"
     "A file named - is standard input or output.\n\n"
     "  -a, --attr NAME=VALUE  an attribute, such as true, 3, 0.5, bilinear or 23,29\n"
     "  -o, --output OUT       a .npy or .png file; give one -o for each output\n"
     "  --on PLACE             auto, local, daemon or gpu (default: GPUD_ON, else auto)\n"
     "  --timeout SECONDS      give up if finding and running OP take longer\n"
     "  -q, --quiet            print only warnings and errors\n"},
    {"ops", command_ops, 0, 1, 0, "[OP]", "List the operators, or describe one.",
     "Includes those that only a running daemon has, but never waits for a daemon.\n\n"},
    {"ping", command_ping, 0, 0, FLAG_ON | FLAG_WAIT, "[--wait SECONDS] [--on daemon|gpu]",
     "Check that the daemon, or its GPU, can take work.",
     "Exits with 0 if it can, and 3 if not. gpud --require-gpu cannot while it has no GPU.\n\n"
     "  --wait SECONDS         keep trying for this long (default: ask once)\n"
     "  --on daemon|gpu        what to ask for (default: daemon)\n"},
    {"status", command_status, 0, 0, FLAG_JSON, "[--json]", "Show what the daemon is doing.",
     "Exits with 3 if no daemon answers.\n\n"
     "  --json                 print JSON, for programs\n"},
    {"metrics", command_metrics, 0, 0, 0, "", "Print the daemon's metrics for Prometheus.",
     "Exits with 3 if no daemon answers.\n\n"},
    {"drain", command_drain, 0, 0, FLAG_TIMEOUT, "[--timeout SECONDS]",
     "Have the daemon give its GPUs back, as for a driver upgrade.",
     "Returns once it has. Until gpudctl resume it serves as if it had no GPU.\n" CONTROL_HELP},
    {"resume", command_resume, 0, 0, FLAG_TIMEOUT, "[--timeout SECONDS]",
     "Have a drained daemon use its GPUs again.",
     "Returns once a GPU is ready; exits with 3 if none works.\n" CONTROL_HELP},
    {"cancel", command_cancel, 1, 1, FLAG_TIMEOUT, "REQUEST [--timeout SECONDS]",
     "Cancel any client's request.",
     "REQUEST is as gpudctl status shows it, such as 3.17. Its client gets an "
     "error.\n" CONTROL_HELP},
    {"stop", command_stop, 0, 0, FLAG_TIMEOUT, "[--timeout SECONDS]",
     "Have the daemon exit, as on SIGTERM.", "Returns once it has stopped serving.\n" CONTROL_HELP},
    {"selftest", command_selftest, 0, LONGEST_LIST,
     FLAG_ON | FLAG_SEED | FLAG_RESTART | FLAG_TIMEOUT | FLAG_JSON,
     "[OP]... [--on PLACE] [--seed NUMBER] [--restart] [--timeout SECONDS] [--json]",
     "Check the operators against their references.",
     "Runs each on seeded inputs, alone, in a chain and in a batch, on every GPU. If no OP is\n"
     "named and the daemon has no other client, it also restarts the GPUs' workers. Exits with 1\n"
     "if a check fails, or if an OP that is named cannot be tested.\n\n"
     "  --on PLACE             auto tests a daemon if it is there, else this process\n"
     "                         (default: GPUD_ON, else auto)\n"
     "  --seed NUMBER          chooses the inputs (default: 0)\n"
     "  --restart              restart the workers whoever else is using them\n"
     "  --timeout SECONDS      for each operator (default: 120)\n"
     "  --json                 print JSON, for programs\n"},
    {"bench", command_bench, 0, LONGEST_LIST,
     FLAG_ON | FLAG_DURATION | FLAG_SIZE | FLAG_TIMEOUT | FLAG_JSON | FLAG_OUTPUT,
     "[OP]... [--on PLACE] [--size BYTES] [--duration SECONDS] [--json | -o FILE]",
     "Measure what calls cost, or how fast operators are on the GPU.",
     "Times gelu on tiny and on large tensors, taking turns with a baseline such as a socket\n"
     "echo. With --on gpu it times each operator instead, beside the GPU's plain copies, and\n"
     "finds the size from which the GPU beats this CPU.\n\n"
     "  --on PLACE             local needs no daemon; auto measures one if it is there\n"
     "                         (default: GPUD_ON, else auto)\n"
     "  --size BYTES           of the large tensors (default: 64M); with --on gpu, of the\n"
     "                         largest request's inputs and outputs (default: 256M)\n"
     "  --duration SECONDS     for each comparison (default: 1)\n"
     "  --timeout SECONDS      with --on gpu, leave out sizes to end within about this long\n"
     "                         (default: 180)\n"
     "  --json                 print JSON, for programs\n"
     "  -o, --output FILE      print the table, and write the JSON there\n"},
    {"doctor", command_doctor, 0, 0, FLAG_JSON | FLAG_HERE, "[--here] [--json]",
     "Find out whether a GPU can be used, and if not, why.",
     "Asks the daemon, or runs gpud probe if none answers. Exits with 0 if a GPU works, and 3\n"
     "if none does.\n\n"
     "  --here                 look at this container or machine instead of the daemon's,\n"
     "                         and say whether other programs find the driver\n"
     "  --json                 print JSON, for programs\n"}};

static void print_overview(FILE *stream) {
    fputs("Usage: gpudctl COMMAND [ARGUMENT]... [--socket PATH]\n\n", stream);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        fprintf(stream, "  %-10s%s\n", commands[i].name, commands[i].summary);
    fputs("\ngpudctl COMMAND --help says more, and gpudctl --version gives the version.\n"
          "Exit status: 0 done, 2 invalid request, input file or usage, 3 daemon or GPU\n"
          "unavailable, 1 anything else.\n",
          stream);
}

static void print_help(const struct command *command) {
    printf("Usage: gpudctl %s%s%s\n\n%s\n%s"
           "  --socket PATH          the daemon's socket (default: GPUD_SOCKET, else\n"
           "                         /run/gpud/gpud.sock)\n",
           command->name, *command->usage ? " " : "", command->usage, command->summary,
           command->details);
}

static enum outcome execute(const struct command *command, const struct arguments *arguments) {
    if (arguments->flags & FLAG_HELP) {
        print_help(command);
        return DONE;
    }
    enum outcome outcome = arguments_allow(arguments, command->flags | FLAG_SOCKET);
    if (outcome)
        return outcome;
    if (arguments->words.count < command->least_words)
        return complain(INVALID, "usage: gpudctl %s %s", command->name, command->usage);
    if (arguments->words.count > command->most_words)
        return complain(INVALID, "unexpected argument \"%.100s\"; usage: gpudctl %s %s",
                        arguments->words.items[command->most_words], command->name, command->usage);

    if (command->run == command_run || command->run == command_ops ||
        command->run == command_selftest || command->run == command_bench)
        packs_guard();
    /* Describing a newer operator would wait for a daemon, in case a pack there has its name. */
    if (command->run == command_ops)
        setenv("GPUD_WAIT", "0", 1);
    gpud_client *client = NULL;
    outcome = outcome_of(gpud_client_open(arguments->socket, &client));
    if (!outcome)
        outcome = command->run(client, arguments);
    gpud_client_close(client);
    return outcome;
}

static enum outcome dispatch(struct arguments *arguments) {
    if (arguments->flags & FLAG_VERSION) {
        printf("gpudctl %s\n", gpud_version());
        return DONE;
    }
    if (arguments->command && strcmp(arguments->command, "help") == 0) {
        arguments->flags |= FLAG_HELP;
        arguments->command = arguments->words.items[0];
    }
    if (!arguments->command) {
        bool was_asked = arguments->flags & FLAG_HELP;
        print_overview(was_asked ? stdout : stderr);
        return was_asked ? DONE : INVALID;
    }
    const char *names[COUNT_OF(commands) + 1] = {0};
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (strcmp(arguments->command, commands[i].name) == 0)
            return execute(&commands[i], arguments);
        names[i] = commands[i].name;
    }
    return refuse_unknown("command", arguments->command, names, "see gpudctl --help");
}

/* No file may take the number of a standard stream that is closed. Each placeholder is opened for
 * the other direction, so that using the stream still fails. */
static void hold_closed_streams(void) {
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++) {
        if (fcntl(stream, F_GETFD) < 0 &&
            open("/dev/null", stream == STDIN_FILENO ? O_WRONLY : O_RDONLY) < 0)
            open("/", O_PATH);
    }
}

int main(int argc, char **argv) {
    hold_closed_streams();
    /* These become failed writes. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    struct arguments arguments = {0};
    enum outcome outcome = arguments_parse(argv + (argc > 0), &arguments);
    if (!outcome)
        outcome = dispatch(&arguments);
    if (fflush(stdout) != 0 || ferror(stdout))
        outcome = complain(FAILED, "cannot write to standard output: %s%s", strerror(errno),
                           limit_note(errno));
    return outcome;
}
