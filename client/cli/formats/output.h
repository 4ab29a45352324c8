/* Output files that are replaced whole or not at all. Each is written to a temporary file beside
 * its target, and only when all are complete are they renamed. Devices, pipes and descriptors such
 * as /dev/stdout cannot be replaced, so they are written directly. */
#ifndef GPUDCTL_OUTPUT_H
#define GPUDCTL_OUTPUT_H

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/stat.h>

#include "client/cli/message.h"

struct output {
    const char *path;         /* As it was typed. */
    char target[PATH_MAX];    /* With links followed. */
    char temporary[PATH_MAX]; /* Empty unless the file exists. */
    bool exists;
    bool is_stream;
    int descriptor;     /* That of this process which the path names, or -1. */
    struct stat status; /* The target's, if it exists. */
};

/* Finds where each path leads and checks that it can be written, creating nothing. From here until
 * outputs_finish(), a signal that ends the process removes the temporary files first. */
enum outcome outputs_plan(char *const *paths, size_t count, struct output *outputs);

enum outcome output_open(struct output *output, FILE **file);

/* `is_written` says whether the writes worked; if not, errno says why. */
enum outcome output_close(const struct output *output, FILE *file, bool is_written);

/* Puts the files in place if `outcome` is DONE, and otherwise removes them. */
enum outcome outputs_finish(enum outcome outcome);

#endif
