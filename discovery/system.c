#include "discovery/system.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

const char *system_root(void) {
    return "";
}

int system_try_node(const char *path, bool may_open) {
    if (!may_open)
        return access(path, R_OK | W_OK) == 0 ? 0 : errno;
    int node = open(path, O_RDWR | O_NONBLOCK | O_CLOEXEC);
    if (node < 0)
        return errno;
    close(node);
    return 0;
}
