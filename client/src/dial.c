#include "dial.h"

#include <errno.h>
#include <grp.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "reactor.h"

/* From the file alone: getgrgid() may load modules and wait for a network. */
static void name_group(gid_t id, char *name, size_t size) {
    text_format(name, size, "%u", id);
    FILE *file = fopen("/etc/group", "re");
    if (!file)
        return;
    char line[4096];
    struct group group, *found;
    while (fgetgrent_r(file, &group, line, sizeof line, &found) == 0) {
        if (group.gr_gid == id) {
            text_copy(name, size, group.gr_name);
            break;
        }
    }
    fclose(file);
}

/* What is in the way is the socket, or else the deepest folder above it that can be seen. */
static void advise_on_permission(const char *socket_path, char *why) {
    char path[SOCKET_PATH_BYTES];
    memcpy(path, socket_path, sizeof path);
    struct stat file;
    while (stat(path, &file) != 0) {
        char *slash = strrchr(path, '/');
        if (!slash)
            return;
        *slash = '\0';
    }
    if (!(file.st_mode & (S_ISDIR(file.st_mode) ? S_IXGRP : S_IWGRP))) {
        text_append(why, MESSAGE_BYTES,
                    "; %s has mode %03o and belongs to user %u, so it admits "
                    "no group",
                    path, file.st_mode & 0777, file.st_uid);
        return;
    }
    char group[64];
    name_group(file.st_gid, group, sizeof group);
    text_append(why, MESSAGE_BYTES,
                "; join the group %s (sudo usermod -aG %s $USER, then log in again), or give the "
                "container the group %u",
                group, group, file.st_gid);
}

static void explain(const char *path, int cause, enum trouble *trouble, char *why) {
    *trouble = cause == EAGAIN                            ? TROUBLE_SILENT
               : cause == ENOENT || cause == ECONNREFUSED ? TROUBLE_ABSENT
                                                          : TROUBLE_LASTING;
    const char *detail = cause == ENOENT         ? "there is no such socket"
                         : cause == ECONNREFUSED ? "nothing listens there"
                         : cause == EAGAIN       ? "it is not accepting connections"
                         : cause == EACCES       ? "permission denied"
                                                 : strerror(cause);
    text_format(why, MESSAGE_BYTES, "no daemon at %s: %s", path, detail);
    if (cause == EACCES)
        advise_on_permission(path, why);
}

int dial(const char path[SOCKET_PATH_BYTES], enum trouble *trouble, char why[MESSAGE_BYTES]) {
    struct error ignored;
    struct sockaddr_un address = {AF_UNIX};
    memcpy(address.sun_path, path, sizeof address.sun_path);
    int descriptor = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (descriptor >= 0 && connect(descriptor, (struct sockaddr *)&address, sizeof address) == 0 &&
        !reactor_start(&ignored))
        return descriptor;
    explain(path, errno, trouble, why);
    if (descriptor >= 0)
        close(descriptor);
    return -1;
}
