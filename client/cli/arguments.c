#include "client/cli/arguments.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/setting.h"
#include "kernels/examples/attrs.h"

static const struct option {
    const char *name;
    enum flag flag;
    char letter;
    const char *value; /* What follows it, if anything does. */
} options[] = {{"--attr", FLAG_ATTR, 'a', "NAME=VALUE"},
               {"--output", FLAG_OUTPUT, 'o', "a file"},
               {"--on", FLAG_ON, 0, "a place"},
               {"--timeout", FLAG_TIMEOUT, 0, "a number of seconds"},
               {"--quiet", FLAG_QUIET, 'q'},
               {"--wait", FLAG_WAIT, 0, "a number of seconds"},
               {"--duration", FLAG_DURATION, 0, "a number of seconds"},
               {"--size", FLAG_SIZE, 0, "a number of bytes"},
               {"--seed", FLAG_SEED, 0, "a number"},
               {"--restart", FLAG_RESTART},
               {"--json", FLAG_JSON},
               {"--here", FLAG_HERE},
               {"--socket", FLAG_SOCKET, 0, "a path"},
               {"--help", FLAG_HELP, 'h'},
               {"--version", FLAG_VERSION}};

static enum outcome append(struct list *list, char *item, const char *what) {
    if (list->count == LONGEST_LIST)
        return complain(INVALID, "there are more than %d %s", LONGEST_LIST, what);
    list->items[list->count++] = item;
    return DONE;
}

static enum outcome parse_place(const char *text, gpud_place *place) {
    static const char *const names[] = {"auto", "local", "daemon", "gpu", NULL};
    static const gpud_place places[] = {GPUD_ON_AUTO, GPUD_ON_LOCAL, GPUD_ON_DAEMON, GPUD_ON_GPU};
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        if (strcmp(text, names[i]) == 0) {
            *place = places[i];
            return DONE;
        }
    }
    return refuse_unknown("place", text, names, "it must be auto, local, daemon or gpu");
}

static enum outcome parse_seconds(const struct option *option, const char *text, double *seconds) {
    bool takes_zero = option->flag == FLAG_WAIT;
    if (parse_real(text, seconds) && isfinite(*seconds) &&
        (*seconds > 0 || (takes_zero && *seconds == 0)))
        return DONE;
    return complain(INVALID, "%s is \"%.100s\"; it must be a number of seconds, %s", option->name,
                    text, takes_zero ? "0 or more" : "above 0");
}

static enum outcome parse_seed(const char *text, uint64_t *seed) {
    errno = 0;
    *seed = strtoull(text, NULL, 10);
    if (!errno && !text[strspn(text, "0123456789")])
        return DONE;
    return complain(INVALID, "--seed is \"%.100s\"; it must be a whole number from 0 to 2^64 - 1",
                    text);
}

static enum outcome parse_size(const char *text, uint64_t *bytes) {
    *bytes = 0;
    if (!setting_bytes("--size", text, 0, bytes, &(struct error){0}) && *bytes >= 1 << 10 &&
        *bytes <= UINT64_C(2) << 30)
        return DONE;
    return complain(INVALID, "--size is \"%.100s\"; it must be from 1K to 2G, such as 64M", text);
}

static enum outcome store(const struct option *option, char *value, struct arguments *arguments) {
    switch (option->flag) {
    case FLAG_ATTR:
        return append(&arguments->attrs, value, "attributes");
    case FLAG_OUTPUT:
        return append(&arguments->outputs, value, "outputs");
    case FLAG_ON:
        return parse_place(value, &arguments->place);
    case FLAG_TIMEOUT:
        return parse_seconds(option, value, &arguments->timeout);
    case FLAG_DURATION:
        return parse_seconds(option, value, &arguments->duration);
    case FLAG_SEED:
        return parse_seed(value, &arguments->seed);
    case FLAG_SIZE:
        return parse_size(value, &arguments->size);
    case FLAG_WAIT:
        return parse_seconds(option, value, &arguments->wait);
    default:
        arguments->socket = value;
        return DONE;
    }
}

/* Matches "--name", "--name=value", "-n" and "-nvalue". */
static bool match(const struct option *option, char *word, char **value) {
    size_t length = strlen(option->name);
    if (strncmp(word, option->name, length) == 0 && (!word[length] || word[length] == '=')) {
        *value = word[length] ? word + length + 1 : NULL;
        return true;
    }
    if (word[1] != option->letter || (word[2] && !option->value))
        return false;
    *value = word[2] ? word + 2 : NULL;
    /* "-on" is a slip for "--on", not an output named "n". */
    return strcmp(word, "-on") != 0;
}

static enum outcome refuse_flag(char *word) {
    const char *names[COUNT_OF(options) + 1] = {0};
    for (size_t i = 0; i < COUNT_OF(options); i++)
        names[i] = options[i].name;
    word[strcspn(word, "=")] = '\0';
    return refuse_unknown("flag", word, names, "see gpudctl --help");
}

/* Leaves *next at the last word that the flag uses. */
static enum outcome parse_flag(char ***next, struct arguments *arguments) {
    char *word = **next, *value = NULL;
    const struct option *option = options;
    while (!match(option, word, &value)) {
        if (++option == options + COUNT_OF(options))
            return refuse_flag(word);
    }
    arguments->flags |= option->flag;
    if (!option->value)
        return value ? complain(INVALID, "%s takes no value", option->name) : DONE;
    if (!value)
        value = *++*next;
    if (!value || !*value)
        return complain(INVALID, "%s must be followed by %s", word, option->value);
    return store(option, value, arguments);
}

enum outcome arguments_parse(char **argv, struct arguments *arguments) {
    bool takes_flags = true;
    for (char **next = argv; *next; next++) {
        enum outcome outcome = DONE;
        if (takes_flags && strcmp(*next, "--") == 0)
            takes_flags = false;
        else if (takes_flags && (*next)[0] == '-' && (*next)[1])
            outcome = parse_flag(&next, arguments);
        else if (!arguments->command)
            arguments->command = *next;
        else
            outcome = append(&arguments->words, *next, "arguments");
        if (outcome)
            return outcome;
    }
    return DONE;
}

enum outcome arguments_allow(const struct arguments *arguments, unsigned allowed) {
    for (size_t i = 0; i < COUNT_OF(options); i++) {
        if (arguments->flags & ~allowed & options[i].flag)
            return complain(INVALID, "%s does not take %s; see gpudctl %s --help",
                            arguments->command, options[i].name, arguments->command);
    }
    return DONE;
}
