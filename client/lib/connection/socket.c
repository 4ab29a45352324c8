#include "client/lib/connection/socket.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/access.h"
#include "base/resource_limit.h"
#include "client/lib/connection/waiter.h"
#include "client/lib/descriptor.h"

static void advise_on_permission(const char *socket_path, char *why) {
    struct obstacle file;
    if (!obstacle_find(socket_path, &file))
        return;
    if (file.admits_group)
        text_append(why, MESSAGE_BYTES,
                    "; join the group %s (sudo usermod -aG %s $USER, then log in again), or give "
                    "the container the group %u",
                    file.group, file.group, file.group_id);
    else
        text_append(why, MESSAGE_BYTES,
                    "; %s has mode %03o and belongs to user %u, so it admits no group", file.path,
                    file.mode, file.user_id);
}

static void explain(const char *path, int cause, enum outage *outage, char *why) {
    *outage = cause == EAGAIN                            ? OUTAGE_UNRESPONSIVE
              : cause == ENOENT || cause == ECONNREFUSED ? OUTAGE_ABSENT
                                                         : OUTAGE_PERMANENT;
    const char *detail = cause == ENOENT         ? "there is no such socket"
                         : cause == ECONNREFUSED ? "nothing listens there"
                         : cause == EAGAIN       ? "it is not accepting connections"
                         : cause == EACCES       ? "permission denied"
                                                 : strerror(cause);
    if (cause == EMFILE || cause == ENFILE || cause == ENOMEM)
        text_format(why, MESSAGE_BYTES, "cannot connect to %s: %s%s", path, detail,
                    limit_note(cause));
    else
        text_format(why, MESSAGE_BYTES, "no daemon at %s: %s", path, detail);
    if (cause == EACCES)
        advise_on_permission(path, why);
}

int socket_connect(const char path[SOCKET_PATH_BYTES], enum outage *outage,
                   char why[MESSAGE_BYTES]) {
    struct sockaddr_un address = {AF_UNIX};
    memcpy(address.sun_path, path, sizeof address.sun_path);
    int descriptor = descriptor_socket();
    if (descriptor >= 0 && connect(descriptor, (struct sockaddr *)&address, sizeof address) == 0 &&
        waiters_start())
        return descriptor;
    explain(path, errno, outage, why);
    if (descriptor >= 0)
        close(descriptor);
    return -1;
}
