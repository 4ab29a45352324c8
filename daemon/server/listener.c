#include "daemon/server/listener.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "daemon/common/log.h"

enum { LOCK_TRIES = 100, LOCK_PAUSE_MS = 10, ACCEPT_PAUSE_MS = 250, ACCEPTS_PER_ITERATION = 64 };

static struct {
    int socket;
    bool is_given; /* Then its file is not ours to remove. */
    struct sockaddr_un address;
    struct stat file;
    uv_poll_t poll;
    uv_timer_t pause;
    void (*accepted)(uv_loop_t *loop, int socket);
} listener;

static int new_socket(void) {
    return socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

/* Keeps two starting daemons from both replacing a stale socket. Anyone who can read the folder
 * could hold this lock, so it is not waited for long. Returns a descriptor to close, or -1. */
static int lock_folder(const char *path) {
    char copy[SOCKET_PATH_BYTES];
    const char *folder = dirname(memcpy(copy, path, sizeof copy));
    mkdir(folder, 0755);
    int descriptor = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    for (int i = 0; descriptor >= 0 && i < LOCK_TRIES; i++) {
        if (flock(descriptor, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK)
            break;
        uv_sleep(LOCK_PAUSE_MS);
    }
    return descriptor;
}

static gpud_status clear_path(const char *path, struct error *error) {
    struct stat file;
    if (lstat(path, &file) != 0)
        return GPUD_OK;
    if (!S_ISSOCK(file.st_mode))
        return fail(error, GPUD_FAILED, "%s exists and is not a socket; it is left alone", path);
    int probe = new_socket();
    int result = connect(probe, (struct sockaddr *)&listener.address, sizeof listener.address);
    int cause = errno;
    close(probe);
    if (result == 0 || cause == EAGAIN)
        return fail(error, GPUD_FAILED, "another daemon is already serving %s", path);
    if (cause != ECONNREFUSED || unlink(path) != 0)
        return fail(error, GPUD_FAILED, "cannot replace the socket %s: %s", path,
                    strerror(cause != ECONNREFUSED ? cause : errno));
    return GPUD_OK;
}

/* The mode is set through the umask, so that the socket never has another. */
static gpud_status bind_and_listen(struct error *error) {
    mode_t before = umask(~options.socket_mode & 0777);
    bool is_bound =
        (listener.socket = new_socket()) >= 0 &&
        bind(listener.socket, (struct sockaddr *)&listener.address, sizeof listener.address) == 0;
    umask(before);
    if (is_bound && listen(listener.socket, SOMAXCONN) == 0 &&
        lstat(options.socket, &listener.file) == 0)
        return GPUD_OK;
    fail(error, GPUD_FAILED, "cannot listen on %s: %s; choose another place with --socket",
         options.socket, strerror(errno));
    close(listener.socket);
    return GPUD_FAILED;
}

static void on_connection(uv_poll_t *poll, int status, int events);

static void resume(uv_timer_t *unused) {
    (void)unused;
    uv_poll_start(&listener.poll, UV_READABLE, on_connection);
}

static void on_connection(uv_poll_t *poll, int status, int events) {
    (void)status, (void)events;
    for (int i = 0; i < ACCEPTS_PER_ITERATION; i++) {
        int socket = accept4(listener.socket, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (socket >= 0) {
            listener.accepted(poll->loop, socket);
        } else if (errno == EAGAIN) {
            return;
        } else if (errno != EINTR && errno != ECONNABORTED) {
            /* The connection stays pending, so going on at once would spin. */
            log_limited("cannot accept a connection: %s", strerror(errno));
            uv_poll_stop(poll);
            uv_timer_start(&listener.pause, resume, ACCEPT_PAUSE_MS, 0);
            return;
        }
    }
}

static gpud_status make_socket(struct error *error) {
    listener.address.sun_family = AF_UNIX;
    memcpy(listener.address.sun_path, options.socket, sizeof listener.address.sun_path);
    int lock = lock_folder(options.socket);
    gpud_status status = clear_path(options.socket, error);
    if (!status)
        status = bind_and_listen(error);
    if (lock >= 0)
        close(lock);
    return status;
}

static int socket_option(int socket, int name) {
    int value;
    return getsockopt(socket, SOL_SOCKET, name, &value, &(socklen_t){sizeof value}) ? -1 : value;
}

static gpud_status adopt_socket(int socket, struct error *error) {
    if (socket_option(socket, SO_DOMAIN) != AF_UNIX ||
        socket_option(socket, SO_TYPE) != SOCK_STREAM ||
        socket_option(socket, SO_ACCEPTCONN) != 1 ||
        getsockname(socket, (struct sockaddr *)&listener.address,
                    &(socklen_t){sizeof listener.address}) != 0)
        return fail(error, GPUD_FAILED,
                    "the socket that was handed over must be a listening Unix stream socket: "
                    "ListenStream= with a path, and Accept=no");
    listener.socket = socket;
    listener.is_given = true;
    if (getenv("GPUD_SOCKET_MODE") ||
        (getenv("GPUD_SOCKET") && strcmp(options.socket, listener.address.sun_path) != 0))
        log_line("GPUD_SOCKET and GPUD_SOCKET_MODE have no effect: the socket unit decides");
    snprintf(options.socket, sizeof options.socket, "%.107s", listener.address.sun_path);
    return GPUD_OK;
}

gpud_status listener_start(uv_loop_t *loop, int given,
                           void (*accepted)(uv_loop_t *loop, int socket), struct error *error) {
    listener.accepted = accepted;
    if (given >= 0 ? adopt_socket(given, error) : make_socket(error))
        return error->status;
    int result = uv_poll_init_socket(loop, &listener.poll, listener.socket);
    if (result != 0)
        return fail(error, GPUD_FAILED, "cannot poll the socket: %s", uv_strerror(result));
    uv_timer_init(loop, &listener.pause);
    resume(NULL);
    return GPUD_OK;
}

void listener_stop(void) {
    struct stat file;
    if (!listener.is_given && lstat(listener.address.sun_path, &file) == 0 &&
        file.st_dev == listener.file.st_dev && file.st_ino == listener.file.st_ino)
        unlink(listener.address.sun_path);
    uv_close((uv_handle_t *)&listener.poll, NULL);
    uv_close((uv_handle_t *)&listener.pause, NULL);
    close(listener.socket);
}
