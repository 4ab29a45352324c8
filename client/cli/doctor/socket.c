/* Why no daemon answers. */
#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/access.h"
#include "client/cli/doctor/doctor.h"

#define START_FIX "start it, with `sudo systemctl start gpud` or `gpud --socket PATH`"

static const char denied[] = "socket_denied", silent[] = "daemon_silent";

struct socket_query {
    const char *path, *complaint;
};

static struct diagnosis diagnose_denial(const char *path) {
    struct obstacle file;
    if (!obstacle_find(path, &file))
        return diagnosis_of(denied, "check the folders above it",
                            "this user has no permission to reach the socket %s", path);
    char fix[MESSAGE_BYTES];
    if (file.admits_group)
        text_format(fix, sizeof fix,
                    "join its group with `sudo usermod -aG %s $USER` and log in again; for a "
                    "container, use --group-add %u",
                    file.group, file.group_id);
    else
        text_copy(fix, sizeof fix,
                  file.is_folder
                      ? "let others enter it with `chmod go+x`, or put the socket elsewhere"
                      : "start gpud with `--socket-mode 660` and join its group, or with 666");
    return diagnosis_of(denied, fix, "this user has no permission to %s %s (mode %03o, group %s)",
                        file.is_folder ? "enter the socket's folder" : "use the socket", file.path,
                        file.mode, file.group);
}

static int try_connecting(const char *path) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
    int end = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (end < 0)
        return errno;
    int error = connect(end, (struct sockaddr *)&address, sizeof address) == 0 ? 0 : errno;
    close(end);
    return error;
}

static struct diagnosis diagnose_silence(const struct socket_query *query) {
    return diagnosis_of(silent,
                        "see whether the daemon is stopped or overloaded, and read its log; "
                        "`sudo systemctl restart gpud` replaces it",
                        "something listens on %s, but gives no report%s%s", query->path,
                        *query->complaint ? ": " : "", query->complaint);
}

static struct diagnosis diagnose(const struct socket_query *query) {
    const char *path = query->path;
    struct stat file;
    if (stat(path, &file) != 0) {
        if (errno == EACCES)
            return diagnose_denial(path);
        return diagnosis_of(
            "socket_missing",
            "if a daemon is wanted, " START_FIX
            "; if one runs, check GPUD_SOCKET, and that a container mounts its folder",
            "the socket %s does not exist", path);
    }
    if (!S_ISSOCK(file.st_mode))
        return diagnosis_of(
            "not_a_socket",
            "point GPUD_SOCKET at the daemon's socket, or move this out of its way; "
            "mount the socket's folder into a container, not the socket",
            "%s is a %s, not a socket", path, S_ISDIR(file.st_mode) ? "folder" : "file");
    int error = try_connecting(path);
    if (error == EACCES || error == EPERM)
        return diagnose_denial(path);
    if (error == ECONNREFUSED)
        return diagnosis_of("socket_stale", START_FIX ", which replaces the socket",
                            "the socket %s is stale: the daemon that made it has gone", path);
    return diagnose_silence(query);
}

/* The code points into the program, which parent and child share. */
static int write_diagnosis(FILE *out, const void *query) {
    struct diagnosis diagnosis = diagnose(query);
    return fwrite(&diagnosis, sizeof diagnosis, 1, out) != 1;
}

struct diagnosis doctor_check_socket(const char *path, const char *complaint, double seconds) {
    struct socket_query query = {path, complaint};
    struct child_output output = child_run(write_diagnosis, &query, seconds);
    struct diagnosis diagnosis;
    return child_take(&output, &diagnosis, sizeof diagnosis) ? diagnosis : diagnose_silence(&query);
}

bool doctor_socket_is_taken(const struct diagnosis *diagnosis) {
    return diagnosis->code == denied || diagnosis->code == silent;
}
