#include "daemon/server/systemd.h"

#include <fcntl.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum { FIRST_SOCKET = 3, MAX_SOCKETS = 16 };

static int client_socket = -1, metrics_socket = -1;
static struct sockaddr_un manager = {AF_UNIX};
static socklen_t manager_bytes;
static uv_timer_t watchdog;

static uint64_t number_in(const char *variable) {
    const char *text = getenv(variable);
    return text ? strtoull(text, NULL, 10) : 0;
}

static void take_sockets(void) {
    uint64_t count = number_in("LISTEN_PID") == (uint64_t)getpid() ? number_in("LISTEN_FDS") : 0;
    const char *names = getenv("LISTEN_FDNAMES");
    for (int i = 0; (uint64_t)i < count && i < MAX_SOCKETS; i++) {
        size_t length = names ? strcspn(names, ":") : 0;
        bool is_metrics = length == strlen("metrics") && strncmp(names, "metrics", length) == 0;
        int *taken = is_metrics ? &metrics_socket : &client_socket;
        if (fcntl(FIRST_SOCKET + i, F_SETFD, FD_CLOEXEC) == 0 && *taken < 0)
            *taken = FIRST_SOCKET + i;
        names = names && names[length] ? names + length + 1 : NULL;
    }
}

static void find_manager(void) {
    const char *path = getenv("NOTIFY_SOCKET");
    if (!path || (*path != '/' && *path != '@') || strlen(path) >= sizeof manager.sun_path)
        return;
    memcpy(manager.sun_path, path, strlen(path));
    if (*path == '@')
        manager.sun_path[0] = '\0';
    manager_bytes = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + strlen(path));
}

void systemd_notify(const char *assignments) {
    /* One socket for good, so that the watchdog is fed even when descriptors have run out. */
    static int sender = -1;
    if (manager_bytes && sender < 0)
        sender = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (sender >= 0)
        sendto(sender, assignments, strlen(assignments), MSG_NOSIGNAL, (struct sockaddr *)&manager,
               manager_bytes);
}

static void feed_watchdog(uv_timer_t *unused) {
    (void)unused;
    systemd_notify("WATCHDOG=1");
}

static void start_watchdog(uv_loop_t *loop) {
    uint64_t owner = number_in("WATCHDOG_PID"), microseconds = number_in("WATCHDOG_USEC");
    if (microseconds == 0 || (owner && owner != (uint64_t)getpid()))
        return;
    uv_timer_init(loop, &watchdog);
    uv_timer_start(&watchdog, feed_watchdog, 0, 1 + microseconds / 3000);
    uv_unref((uv_handle_t *)&watchdog);
}

void systemd_start(uv_loop_t *loop) {
    static const char *const variables[] = {"LISTEN_PID",    "LISTEN_FDS",   "LISTEN_FDNAMES",
                                            "NOTIFY_SOCKET", "WATCHDOG_PID", "WATCHDOG_USEC"};
    take_sockets();
    find_manager();
    start_watchdog(loop);
    for (size_t i = 0; i < sizeof variables / sizeof *variables; i++)
        unsetenv(variables[i]);
}

int systemd_socket(bool for_metrics) {
    return for_metrics ? metrics_socket : client_socket;
}
