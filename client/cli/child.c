#include "client/cli/child.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "client/cli/clock.h"

enum { CHUNK_BYTES = 1 << 16, MAX_OUTPUT_BYTES = 16 << 20, POLL_MS = 100 };

/* Returns false at the end of the input. */
static bool read_more(int input, struct child_output *output) {
    char *bytes = realloc(output->bytes, output->size + CHUNK_BYTES + 1);
    if (!bytes)
        return false;
    ssize_t count = read(input, bytes + output->size, CHUNK_BYTES);
    output->bytes = bytes;
    output->size += count > 0 ? (size_t)count : 0;
    bytes[output->size] = '\0';
    return count > 0 && output->size < MAX_OUTPUT_BYTES;
}

static void collect(pid_t child, int input, double deadline, struct child_output *output) {
    for (bool is_open = true; clock_now() < deadline;) {
        if (is_open && poll(&(struct pollfd){input, POLLIN}, 1, POLL_MS) > 0)
            is_open = read_more(input, output);
        if (!is_open && waitpid(child, &output->status, WNOHANG) != 0)
            return;
        if (!is_open)
            poll(NULL, 0, 1);
    }
    /* One that is stuck in the driver may never die, so it is not waited for. */
    kill(child, SIGKILL);
    output->timed_out = true;
}

struct child_output child_run(int (*task)(FILE *out, const void *context), const void *context,
                              double seconds) {
    struct child_output output = {.status = -1};
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return output;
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
        collect(child, ends[0], clock_now() + seconds, &output);
    close(ends[0]);
    return output;
}

bool child_take(struct child_output *output, void *into, size_t size) {
    bool has_enough = output->size >= size;
    if (has_enough)
        memcpy(into, output->bytes + output->size - size, size);
    free(output->bytes);
    output->bytes = NULL;
    return has_enough;
}
