/* The command line. Flags may come before, between and after the words. */
#ifndef GPUDCTL_ARGUMENTS_H
#define GPUDCTL_ARGUMENTS_H

#include <stdbool.h>

#include "client/cli/message.h"

enum flag {
    FLAG_ATTR = 1 << 0,
    FLAG_OUTPUT = 1 << 1,
    FLAG_ON = 1 << 2,
    FLAG_TIMEOUT = 1 << 3,
    FLAG_QUIET = 1 << 4,
    FLAG_WAIT = 1 << 5,
    FLAG_JSON = 1 << 6,
    FLAG_SOCKET = 1 << 7,
    FLAG_HELP = 1 << 8,
    FLAG_VERSION = 1 << 9,
    FLAG_HERE = 1 << 10,
    FLAG_DURATION = 1 << 11,
    FLAG_SEED = 1 << 12,
    FLAG_RESTART = 1 << 13,
    FLAG_SIZE = 1 << 14
};

enum { LONGEST_LIST = GPUD_MAX_ATTRS };

struct list {
    char *items[LONGEST_LIST];
    size_t count;
};

struct arguments {
    const char *command; /* NULL if there is none. */
    struct list words;   /* Those after the command. */
    unsigned flags;      /* Those given. */
    struct list attrs;
    struct list outputs;
    const char *socket;
    gpud_place place;
    double timeout;
    double wait;
    double duration;
    uint64_t size;
    uint64_t seed;
};

/* `arguments` starts as zeros, and ends up pointing into `argv`. */
enum outcome arguments_parse(char **argv, struct arguments *arguments);

/* Refuses the first flag that is not among `allowed`. */
enum outcome arguments_allow(const struct arguments *arguments, unsigned allowed);

#endif
