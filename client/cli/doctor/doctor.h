/* The parts of gpudctl doctor. */
#ifndef GPUDCTL_DOCTOR_H
#define GPUDCTL_DOCTOR_H

#include "discovery/findings.h"

/* What a child process wrote, and how it ended. */
struct harvest {
    char *bytes; /* To be freed. Followed by a NUL; NULL if there are none. */
    size_t size;
    bool timed_out;
    int status; /* As waitpid() gives it; -1 if it timed out or did not start. */
};

/* Runs `task` in a child, for so long at most. All that could crash or hang is done this way. The
 * task writes to `out` and returns the child's exit status. */
struct harvest doctor_run(int (*task)(FILE *out, const void *context), const void *context,
                          double seconds);

/* Copies the last `size` bytes of a harvest, if it has so many, and frees it. */
bool doctor_take(struct harvest *harvest, void *into, size_t size);

double doctor_now(void);

/* Why no daemon answers at a path. `complaint` is what the client library said, if anything. */
struct diagnosis doctor_check_socket(const char *path, const char *complaint, double seconds);

/* Whether a daemon is there, though it cannot be asked. */
bool doctor_socket_is_taken(const struct diagnosis *diagnosis);

/* What a program that asks the dynamic loader for libcuda.so.1 gets. */
struct loader_check {
    struct findings findings;
    const char *driver; /* The file that it would load; empty if none. */
    bool is_usable;
    struct diagnosis diagnosis;
};

void doctor_check_loader(struct loader_check *check, double seconds);

#endif
