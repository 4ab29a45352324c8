#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "client/cli/doctor/doctor.h"

enum { CHUNK_BYTES = 1 << 16, MAX_HARVEST_BYTES = 16 << 20, LOOK_MS = 100 };

double doctor_now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

/* Returns false at the end of the input. */
static bool read_more(int input, struct harvest *harvest) {
    char *bytes = realloc(harvest->bytes, harvest->size + CHUNK_BYTES + 1);
    if (!bytes)
        return false;
    ssize_t count = read(input, bytes + harvest->size, CHUNK_BYTES);
    harvest->bytes = bytes;
    harvest->size += count > 0 ? (size_t)count : 0;
    bytes[harvest->size] = '\0';
    return count > 0 && harvest->size < MAX_HARVEST_BYTES;
}

static void collect(pid_t child, int input, double deadline, struct harvest *harvest) {
    for (bool is_open = true; doctor_now() < deadline;) {
        if (is_open && poll(&(struct pollfd){input, POLLIN}, 1, LOOK_MS) > 0)
            is_open = read_more(input, harvest);
        if (!is_open && waitpid(child, &harvest->status, WNOHANG) != 0)
            return;
        if (!is_open)
            poll(NULL, 0, 1);
    }
    /* One that is stuck in the driver may never die, so it is not waited for. */
    kill(child, SIGKILL);
    harvest->timed_out = true;
}

struct harvest doctor_run(int (*task)(FILE *out, const void *context), const void *context,
                          double seconds) {
    struct harvest harvest = {.status = -1};
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return harvest;
    signal(SIGCHLD, SIG_DFL);
    fflush(stdout);
    pid_t parent = getpid(), child = fork();
    if (child == 0) {
        FILE *out = fdopen(ends[1], "w");
        /* What a driver prints must not get into the report. */
        dup2(STDERR_FILENO, STDOUT_FILENO);
        if (!out || prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent)
            _exit(EXIT_FAILURE);
        int status = task(out, context);
        _exit(fflush(out) == 0 ? status : EXIT_FAILURE);
    }
    close(ends[1]);
    if (child > 0)
        collect(child, ends[0], doctor_now() + seconds, &harvest);
    close(ends[0]);
    return harvest;
}

bool doctor_take(struct harvest *harvest, void *into, size_t size) {
    bool has_enough = harvest->size >= size;
    if (has_enough)
        memcpy(into, harvest->bytes + harvest->size - size, size);
    free(harvest->bytes);
    harvest->bytes = NULL;
    return has_enough;
}
