#include "daemon/fleet/process.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/resource_limit.h"
#include "daemon/common/worker_start.h"

enum { EXIT_MS = 2000, DEATH_MS = 2000 };

static void release_handle(struct process *process) {
    if (--process->open_handles == 0)
        free(process);
}

static void on_handle_closed(uv_handle_t *handle) {
    release_handle(handle->data);
}

static void on_peer_closed(struct peer *peer) {
    release_handle((struct process *)peer);
}

static void on_message(struct peer *peer, envelope *message, int descriptor) {
    struct process *process = (struct process *)peer;
    if (descriptor >= 0)
        close(descriptor);
    process->events->message(process->owner, message);
}

static void on_failure(struct peer *peer, const struct error *error) {
    (void)error;
    struct process *process = (struct process *)peer;
    peer_close(peer);
    process_kill(process);
    if (process->events->disconnect)
        process->events->disconnect(process->owner);
}

static void close_handles(struct process *process) {
    peer_close(&process->peer);
    uv_close((uv_handle_t *)&process->timer, on_handle_closed);
    uv_close((uv_handle_t *)&process->child, on_handle_closed);
}

static void read_remaining_messages(struct process *process) {
    uint8_t byte;
    while (!process->peer.is_closed &&
           recv(process->peer.channel.socket, &byte, 1, MSG_PEEK | MSG_DONTWAIT) > 0)
        peer_read(&process->peer);
}

static void on_exit_status(uv_process_t *child, int64_t status, int signal) {
    struct process *process = child->data;
    process->has_exited = true;
    read_remaining_messages(process);
    close_handles(process);
    if (process->is_abandoned) {
        process->events->late_death(process->owner);
        return;
    }
    struct ending ending = {.was_killed = signal == SIGKILL || signal == SIGTERM, .is_dead = true};
    if (signal)
        text_format(ending.how, sizeof ending.how, "%s (%s)",
                    ending.was_killed ? "was stopped" : "crashed", strsignal(signal));
    else
        text_format(ending.how, sizeof ending.how, "exited with status %d", (int)status);
    process->events->end(process->owner, &ending);
}

static bool sets_any_of(const char *entry, char *const *variables) {
    for (; *variables; variables++) {
        if (strncmp(entry, *variables, strcspn(*variables, "=") + 1) == 0)
            return true;
    }
    return false;
}

/* The array is to be freed, but not its strings. */
static char **environment_with(char *const *variables) {
    size_t inherited = 0, added = 0;
    while (environ && environ[inherited])
        inherited++;
    while (variables[added])
        added++;
    char **entries = (char **)calloc(inherited + added + 1, sizeof *entries), **next = entries;
    for (size_t i = 0; entries && i < inherited; i++) {
        if (!sets_any_of(environ[i], variables))
            *next++ = environ[i];
    }
    for (size_t i = 0; entries && i < added; i++)
        *next++ = variables[i];
    return entries;
}

static int spawn(struct process *process, uv_loop_t *loop, const char *kind, char **environment,
                 int socket) {
    char *arguments[] = {"gpud", "worker", (char *)kind, NULL};
    /* What a pack or a driver prints goes to the log, never into a report on stdout. */
    uv_stdio_container_t descriptors[WORKER_SOCKET + 1] = {
        [STDOUT_FILENO] = {UV_INHERIT_FD, {.fd = STDERR_FILENO}},
        [STDERR_FILENO] = {UV_INHERIT_FD, {.fd = STDERR_FILENO}},
        [WORKER_SOCKET] = {UV_INHERIT_FD, {.fd = socket}}};
    /* Through /proc, a worker is the daemon's own version even after an upgrade on disk. */
    uv_process_options_t options = {.exit_cb = on_exit_status,
                                    .file = "/proc/self/exe",
                                    .args = arguments,
                                    .env = environment,
                                    .stdio_count = WORKER_SOCKET + 1,
                                    .stdio = descriptors};
    uv_timer_init(loop, &process->timer);
    process->child.data = process->timer.data = process;
    return uv_spawn(loop, &process->child, &options);
}

struct process *process_start(uv_loop_t *loop, const char *kind, char *const *variables,
                              const struct process_events *events, void *owner,
                              struct error *error) {
    static const struct peer_events peer_events = {on_message, on_failure, on_peer_closed};
    static uint64_t last_serial;
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
        int cause = errno;
        fail(error, GPUD_NO_MEMORY, "cannot make a socket for a worker: %s%s", strerror(cause),
             limit_note(cause));
        return NULL;
    }
    char **environment = environment_with(variables);
    struct process *process = environment ? malloc(sizeof *process) : NULL;
    if (process)
        *process = (struct process){
            .serial = ++last_serial, .events = events, .owner = owner, .open_handles = 3};
    else
        close(ends[0]);
    bool is_open = process && peer_open(&process->peer, loop, ends[0], &peer_events);
    int result = is_open ? spawn(process, loop, kind, environment, ends[1]) : UV_ENOMEM;
    close(ends[1]);
    free((void *)environment);
    if (result == 0)
        return process;
    if (is_open)
        close_handles(process);
    else
        free(process);
    fail(error, GPUD_FAILED, "cannot start a worker: %s%s", uv_strerror(result),
         limit_note(-result));
    return NULL;
}

/* A process inside the driver may never die. It is still watched, but keeps nothing waiting. */
static void abandon(uv_timer_t *timer) {
    struct process *process = timer->data;
    read_remaining_messages(process);
    peer_close(&process->peer);
    process->is_abandoned = true;
    uv_unref((uv_handle_t *)&process->child);
    process->events->end(process->owner, &(struct ending){.how = "is stuck in the kernel"});
}

static void start_timer(struct process *process, uv_timer_cb callback, uint64_t ms) {
    uv_update_time(process->timer.loop);
    uv_timer_start(&process->timer, callback, ms, 0);
}

void process_kill(struct process *process) {
    if (process->has_exited || process->is_killed)
        return;
    process->is_killed = true;
    uv_process_kill(&process->child, SIGKILL);
    start_timer(process, abandon, DEATH_MS);
}

static void on_exit_timeout(uv_timer_t *timer) {
    process_kill(timer->data);
}

void process_stop(struct process *process) {
    peer_close(&process->peer);
    if (!process->has_exited && !uv_is_active((uv_handle_t *)&process->timer))
        start_timer(process, on_exit_timeout, EXIT_MS);
}
