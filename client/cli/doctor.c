/* gpudctl doctor. */
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "commands.h"

/* Returns only if the folder, the first `length` bytes of `folder`, has no gpud that runs. */
static void try_probe_in(const char *folder, size_t length, bool wants_json) {
    char path[PATH_MAX];
    if (snprintf(path, sizeof path, "%.*s/gpud", (int)length, folder) >= (int)sizeof path)
        return;
    execv(path, (char *[]){path, "probe", wants_json ? "--json" : NULL, NULL});
    if (errno != ENOENT && errno != ENOTDIR)
        say("cannot run %s: %s", path, strerror(errno));
}

/* Becomes `gpud probe`. execvp() would hand a damaged program to the shell. */
static enum outcome probe(bool wants_json) {
    char self[PATH_MAX];
    if (realpath("/proc/self/exe", self))
        try_probe_in(self, (size_t)(strrchr(self, '/') - self), wants_json);
    const char *folder = getenv("PATH");
    while (folder && *folder) {
        size_t length = strcspn(folder, ":");
        if (length)
            try_probe_in(folder, length, wants_json);
        folder += length ? length : 1;
    }
    return complain(UNAVAILABLE,
                    "cannot look for a GPU: there is no gpud beside gpudctl or on PATH");
}

enum outcome command_doctor(gpud_client *client, const struct arguments *arguments) {
    bool wants_json = arguments->flags & FLAG_JSON;
    if (arguments->flags & FLAG_HERE)
        return probe(wants_json);
    /* This comes first because it returns once a starting GPU has settled. */
    bool has_gpu = gpud_ping(client, GPUD_ON_GPU, 0) == GPUD_OK;
    char *text;
    if (gpud_report(client, wants_json ? "doctor.json" : "doctor", &text) != GPUD_OK) {
        say("%s", gpud_error());
        return probe(wants_json);
    }
    fputs(text, stdout);
    gpud_free(text);
    return has_gpu ? DONE : UNAVAILABLE;
}
