#include "discovery/pack_trial.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "kernels/runtime/pack_file.h"

enum { PAGE_BYTES = 4096, LOOK_NANOSECONDS = 200000, INHERITED_DESCRIPTORS = 64 };

enum stage { STAGE_OPENING, STAGE_READING, STAGE_DONE };

/* Shared with its child. */
struct trial {
    struct trial *next;
    pid_t child;
    volatile enum stage stage;
    char path[];
};

struct fatbin_header {
    uint32_t magic;
    uint16_t version, header_bytes;
    uint64_t bytes;
};

void packs_leave_out(const char *problem) {
    const char *known = getenv(PACKS_LEFT_OUT);
    char *joined;
    if ((known && strstr(known, problem)) ||
        asprintf(&joined, "%s%s\n", known ? known : "", problem) < 0)
        return;
    setenv(PACKS_LEFT_OUT, joined, 1);
    free(joined);
}

static void touch(const volatile char *memory, uint64_t bytes) {
    for (uint64_t at = 0; at < bytes; at += PAGE_BYTES)
        (void)memory[at];
    (void)memory[bytes - 1];
}

static void touch_text(const char *text) {
    touch(text, strlen(text) + 1);
}

/* Reads what the checks of pack_read() leave unread, and a worker or the driver would. */
static void touch_the_rest(const struct op_entry *entry) {
    const gpud_schema *schema = &entry->schema;
    touch_text(entry->pack_name);
    touch_text(schema->summary);
    for (uint32_t i = 0; i < schema->attr_count; i++) {
        const gpud_attr_schema *attr = &schema->attrs[i];
        touch_text(attr->summary);
        for (size_t k = 0; attr->type == GPUD_ATTR_CHOICE && attr->choices[k]; k++)
            touch_text(attr->choices[k]);
    }
    const volatile struct fatbin_header *header = entry->fatbin;
    if (header && header->magic == 0xba55ed50)
        touch(entry->fatbin, header->header_bytes + header->bytes);
}

/* Problems that can be found without a crash or a hang are left for the registry to report. */
static _Noreturn void load_in_child(struct trial *trial, pid_t parent) {
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent)
        _exit(EXIT_FAILURE);
    prctl(PR_SET_DUMPABLE, 0); /* A crash here is an answer, and needs no core file. */
    int null = open("/dev/null", O_RDWR);
    for (int descriptor = 0; descriptor <= STDERR_FILENO; descriptor++)
        dup2(null, descriptor);
    for (int descriptor = STDERR_FILENO + 1; descriptor < INHERITED_DESCRIPTORS; descriptor++)
        close(descriptor);

    struct error error;
    size_t count = 0;
    const gpud_pack *pack = pack_open(trial->path, &error);
    trial->stage = STAGE_READING;
    const struct op_entry *entries = pack ? pack_read(pack, &count, &error) : NULL;
    for (size_t i = 0; entries && i < count; i++)
        touch_the_rest(&entries[i]);
    trial->stage = STAGE_DONE;
    _exit(EXIT_SUCCESS);
}

static size_t trial_bytes(const char *path) {
    return sizeof(struct trial) + strlen(path) + 1;
}

static void start_trial(const char *path, const char *problem, void *context) {
    struct trial **trials = context;
    struct trial *trial = problem ? MAP_FAILED
                                  : mmap(NULL, trial_bytes(path), PROT_READ | PROT_WRITE,
                                         MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (trial == MAP_FAILED)
        return;
    memcpy(trial->path, path, strlen(path) + 1);
    signal(SIGCHLD, SIG_DFL);
    pid_t parent = getpid(), child = fork();
    if (child == 0)
        load_in_child(trial, parent);
    trial->child = child;
    trial->next = *trials;
    *trials = trial;
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static bool await_end(pid_t child, double deadline, int *status) {
    while (waitpid(child, status, WNOHANG) == 0) {
        if (now() >= deadline)
            return false;
        nanosleep(&(struct timespec){0, LOOK_NANOSECONDS}, NULL);
    }
    return true;
}

static void settle(const struct trial *trial, double deadline, double seconds) {
    int status = 0;
    bool has_ended = await_end(trial->child, deadline, &status);
    if (!has_ended) {
        kill(trial->child, SIGKILL);
        await_end(trial->child, now() + 0.1, &status); /* It may be stuck in the kernel. */
    }
    if (trial->stage == STAGE_DONE)
        return;
    char cause[128], problem[MESSAGE_BYTES];
    if (!has_ended)
        text_format(cause, sizeof cause, "it did not load within %.3g s", seconds);
    else if (trial->stage == STAGE_READING)
        text_format(cause, sizeof cause, "its descriptors hold a bad pointer");
    else if (WIFSIGNALED(status))
        text_format(cause, sizeof cause, "it crashed on loading (%s)", strsignal(WTERMSIG(status)));
    else
        text_format(cause, sizeof cause, "it exited on loading, with status %d",
                    WEXITSTATUS(status));
    pack_problem_format(problem, trial->path, cause);
    packs_leave_out(problem);
}

/* All at once, so that several that hang cost no more than one. */
void packs_try_all(double probe_timeout) {
    struct trial *trials = NULL;
    pack_files_visit(start_trial, &trials);
    double seconds = probe_timeout / 3, deadline = now() + seconds;
    while (trials) {
        struct trial *trial = trials;
        trials = trial->next;
        if (trial->child > 0)
            settle(trial, deadline, seconds);
        munmap(trial, trial_bytes(trial->path));
    }
}
