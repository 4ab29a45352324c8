#include "report.h"

#include "settings.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { LINE_SIZE = 2048 };

struct simgpu_counters counters;

static const struct {
    const char *name;
    CUresult error;
} findings[] = {
    [FINDING_OUT_OF_BOUNDS] = {"out-of-bounds", CUDA_ERROR_ILLEGAL_ADDRESS},
    [FINDING_MISALIGNED] = {"misaligned", CUDA_ERROR_MISALIGNED_ADDRESS},
    [FINDING_UNINITIALISED] = {"uninitialised", CUDA_ERROR_LAUNCH_FAILED},
    [FINDING_FREED] = {"freed", CUDA_ERROR_ILLEGAL_ADDRESS},
    [FINDING_HOST_ADDRESS] = {"host-address", CUDA_ERROR_ILLEGAL_ADDRESS},
    [FINDING_LEAK] = {"leak", CUDA_SUCCESS},
    [FINDING_SHARED_RACE] = {"shared-race", CUDA_ERROR_LAUNCH_FAILED},
    [FINDING_GLOBAL_RACE] = {"global-race", CUDA_ERROR_LAUNCH_FAILED},
    [FINDING_DIVERGENT_BARRIER] = {"divergent-barrier", CUDA_ERROR_LAUNCH_FAILED},
    [FINDING_SHUFFLE_MASK] = {"shuffle-mask", CUDA_ERROR_ILLEGAL_INSTRUCTION},
    [FINDING_LAUNCH_LIMIT] = {"launch-limit", CUDA_ERROR_INVALID_VALUE},
    [FINDING_PARAMETER_SIZE] = {"parameter-size", CUDA_ERROR_INVALID_VALUE},
    [FINDING_ENDLESS_LOOP] = {"endless-loop", CUDA_ERROR_LAUNCH_TIMEOUT},
    [FINDING_UNKNOWN_INSTRUCTION] = {"unknown-instruction", CUDA_ERROR_INVALID_PTX},
    [FINDING_TRAP] = {"trap", CUDA_ERROR_LAUNCH_FAILED},
    [FINDING_ASSERTION] = {"assertion", CUDA_ERROR_ASSERT},
};

// Gives the file that a variable names, with this process's id in place of "%p".
static bool path_from(const char *variable, char path[PATH_MAX]) {
    const char *name = getenv(variable);
    if (!name || !*name)
        return false;
    const char *mark = strstr(name, "%p");
    if (mark)
        snprintf(path, PATH_MAX, "%.*s%d%s", (int)(mark - name), name, getpid(), mark + 2);
    else
        snprintf(path, PATH_MAX, "%s", name);
    return true;
}

// A single write keeps the lines of several processes apart.
static bool write_file(const char *path, int mode, const char *text) {
    int file = open(path, O_WRONLY | O_CREAT | O_CLOEXEC | mode, 0666);
    bool written = file >= 0 && write(file, text, strlen(text)) == (ssize_t)strlen(text);
    if (!written)
        fprintf(stderr, "simgpu: cannot write %s: %s\n", path, strerror(errno));
    if (file >= 0)
        close(file);
    return written;
}

CUresult report_finding(enum finding kind, const char *format, ...) {
    char detail[LINE_SIZE / 2], line[LINE_SIZE], path[PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(detail, sizeof detail, format, arguments);
    va_end(arguments);

    snprintf(line, sizeof line, "simgpu: finding: %s: %s\n", findings[kind].name, detail);
    fputs(line, stderr);
    if (path_from("SIMGPU_FINDINGS", path))
        write_file(path, O_APPEND, line);
    counters.findings++;
    report_counters();
    return findings[kind].error;
}

// Ends the JSON object begun in `line` with the growth of each counter since `before`.
static void append_counters(char line[LINE_SIZE], const struct simgpu_counters *before) {
    size_t length = strlen(line);
#define APPEND(name)                                                                      \
    length += snprintf(line + length, LINE_SIZE - length, "\"" #name "\": %" PRIu64 ", ", \
                       counters.name - before->name);
    SIMGPU_COUNTERS(APPEND)
#undef APPEND
    memcpy(line + length - 2, "}\n", 3);
}

void report_counters(void) {
    char path[PATH_MAX], draft[PATH_MAX + 16], line[LINE_SIZE] = "{";
    if (!path_from("SIMGPU_STATS", path))
        return;
    append_counters(line, &(struct simgpu_counters){0});
    snprintf(draft, sizeof draft, "%s.%d", path, getpid());
    if (write_file(draft, O_TRUNC, line) && rename(draft, path) != 0) {
        fprintf(stderr, "simgpu: cannot replace %s: %s\n", path, strerror(errno));
        unlink(draft);
    }
}

void report_launch(const struct launch *launch, const struct simgpu_counters *before) {
    char path[PATH_MAX], line[LINE_SIZE];
    if (!path_from("SIMGPU_PROFILE", path))
        return;
    const uint32_t *grid = launch->grid, *block = launch->block;
    snprintf(line, sizeof line,
             "{\"kernel\": \"%.500s\", \"blocks\": %" PRIu64
             ", \"block_threads\": %u, \"dynamic_shared\": %u, ",
             launch->kernel->name, (uint64_t)grid[0] * grid[1] * grid[2],
             block[0] * block[1] * block[2], launch->dynamic_shared);
    append_counters(line, before);
    write_file(path, O_APPEND, line);
}

void report_coverage(const struct kernel *kernel) {
    char path[PATH_MAX];
    if (!path_from("SIMGPU_COVERAGE", path))
        return;
    const struct instruction *end = kernel->code + kernel->length;
    const uint8_t *sites = kernel->program->sites;
    uint32_t instructions = 0, covered = 0;
    for (const struct instruction *at = kernel->code; at < end; at++) {
        instructions += at->is_counted;
        covered += at->is_counted && sites[at->site] == SITE_COVERED;
    }

    size_t size = LINE_SIZE + instructions * sizeof ", 4294967295";
    char *line = allocate_zeroed(size, 1);
    size_t length = snprintf(
        line, size, "{\"kernel\": \"%.500s\", \"seed\": %" PRIu64 ", \"instructions\": %u%s",
        kernel->name, settings.seed, instructions, covered ? ", \"missed_lines\": [" : "");
    for (const struct instruction *at = kernel->code; covered && at < end; at++)
        if (at->is_counted && sites[at->site] != SITE_COVERED)
            length += snprintf(line + length, size - length, "%s%u",
                               line[length - 1] == '[' ? "" : ", ", at->line);
    snprintf(line + length, size - length, covered ? "]}\n" : "}\n");
    write_file(path, O_APPEND, line);
    free(line);
}
