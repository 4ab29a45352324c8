/* Why this user may not connect to a socket, for the library's errors and for doctor. */
#ifndef GPUD_BASE_ACCESS_H
#define GPUD_BASE_ACCESS_H

#include <stdbool.h>

#include "base/error.h"

struct obstacle {
    char path[MESSAGE_BYTES];
    bool is_folder, admits_group;
    unsigned mode, user_id, group_id;
    char group[64]; /* Its name, or else its number. */
};

/* Finds the socket, or else the deepest folder above it that can be seen, if any. */
bool obstacle_find(const char *socket_path, struct obstacle *obstacle);

#endif
