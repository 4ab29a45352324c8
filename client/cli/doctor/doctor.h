/* The parts of gpudctl doctor. */
#ifndef GPUDCTL_DOCTOR_H
#define GPUDCTL_DOCTOR_H

#include "client/cli/child.h"
#include "discovery/findings.h"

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
