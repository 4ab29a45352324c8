#include "daemon/common/options.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/machine.h"
#include "base/nearest.h"
#include "base/setting.h"
#include "daemon/common/log.h"
#include "kernels/runtime/backend.h"

struct options options;

static const struct flag {
    const char *name;
    const char *value; /* NULL for a switch. */
    const char *variable, *help;
} flags[] = {
    {"--socket", "PATH", "GPUD_SOCKET", "Where to listen (default " DEFAULT_SOCKET ")."},
    {"--socket-mode", "OCTAL", "GPUD_SOCKET_MODE", "Who may connect (default 660)."},
    {"--metrics-address", "IP:PORT", "GPUD_METRICS_ADDRESS",
     "Serve Prometheus metrics over HTTP here (default: nowhere)."},
    {"--verbose", NULL, "GPUD_VERBOSE", "Log every connection and request."},
    {"--cuda-driver", "FILE", "GPUD_CUDA_DRIVER", "Use this libcuda.so.1 only (default: search)."},
    {"--gpus", "LIST", "GPUD_GPUS", "Indices or UUIDs with commas, or none (default all)."},
    {"--require-gpu", NULL, "GPUD_REQUIRE_GPU", "Without a GPU, be not ready and run nothing."},
    {"--probe-timeout", "SECONDS", "GPUD_PROBE_TIMEOUT",
     "How long a starting worker may take (default 30)."},
    {"--hang-timeout", "SECONDS", "GPUD_HANG_TIMEOUT",
     "How long the smallest work may take; larger gets more (default 20)."},
    {"--idle-timeout", "SECONDS", "GPUD_IDLE_TIMEOUT",
     "Give a GPU back after this long without work (default 0: never)."},
    {"--pack-path", "FOLDERS", "GPUD_PACK_PATH", "Where kernel packs are, separated by colons."},
    {"--threads", "N", "GPUD_THREADS", "CPU threads (default: all that are allowed)."},
    {"--isa", "LEVEL", "GPUD_ISA", "At most scalar, baseline, avx2 or avx512."},
    {"--max-connections", "N", "GPUD_MAX_CONNECTIONS", "Clients at once (default 4096)."},
    {"--max-queued", "N", "GPUD_MAX_QUEUED", "Open requests of one client (default 256)."},
    {"--max-regions", "N", "GPUD_MAX_REGIONS", "Shared regions of one client (default 1024)."},
    {"--max-mapped", "SIZE", "GPUD_MAX_MAPPED",
     "Shared bytes of one client (default: twice the machine's memory)."},
    {"--max-request", "SIZE", "GPUD_MAX_REQUEST",
     "Inputs and outputs of one request (default: the machine's memory)."},
    {"--max-memory", "SIZE", "GPUD_MAX_MEMORY",
     "Host memory for all requests (default: most of the cgroup's or the machine's)."},
    {"--max-pinned", "SIZE", "GPUD_MAX_PINNED",
     "Clients' memory pinned for one GPU (default: an eighth of the machine's)."},
    {"--max-device-memory", "SIZE", "GPUD_MAX_DEVICE_MEMORY",
     "Memory used on one GPU (default: nine tenths of it)."}};

enum { FLAG_COUNT = sizeof flags / sizeof *flags };

void options_print_help(void) {
    printf(
        "Usage: gpud [FLAG VALUE]...          serve in the foreground, logging to stderr\n"
        "       gpud probe [--json] [FLAG]... say whether a GPU is usable: exit 0 if so, else 3\n"
        "       gpud --help | --version\n\n"
        "Each flag can be given as its variable instead.\n");
    for (const struct flag *flag = flags; flag < flags + FLAG_COUNT; flag++)
        printf("  %s%s%s, %s%s\n      %s\n", flag->name, flag->value ? " " : "",
               flag->value ? flag->value : "", flag->variable, flag->value ? "" : "=1", flag->help);
}

static gpud_status refuse_argument(const char *argument, struct error *error) {
    struct nearest nearest = {argument};
    nearest_offer(&nearest, "probe");
    for (const struct flag *flag = flags; flag < flags + FLAG_COUNT; flag++)
        nearest_offer(&nearest, flag->name);
    if (nearest_is_close(&nearest))
        return fail(error, GPUD_INVALID, "unknown argument \"%.100s\"; did you mean %s?", argument,
                    nearest.best);
    return fail(error, GPUD_INVALID, "unknown argument \"%.100s\"; see gpud --help", argument);
}

/* Takes "--flag value", "--flag=value" or "--switch", and leaves *next on the last argument used.
 */
static gpud_status take_flag(char ***next, struct error *error) {
    const char *argument = **next;
    size_t length = strcspn(argument, "=");
    for (const struct flag *flag = flags; flag < flags + FLAG_COUNT; flag++) {
        if (strlen(flag->name) != length || strncmp(flag->name, argument, length) != 0)
            continue;
        const char *value = argument[length] ? argument + length + 1 : flag->value ? *++*next : "1";
        if (!value || !*value)
            return fail(error, GPUD_INVALID, "%s needs a value: %s", flag->name,
                        flag->value ? flag->value : "true or false");
        return setenv(flag->variable, value, 1) == 0 ? GPUD_OK : fail_no_memory(error);
    }
    return refuse_argument(argument, error);
}

static gpud_status read_socket_mode(mode_t *mode, struct error *error) {
    const char *name = "GPUD_SOCKET_MODE";
    char text[16] = "660", *end;
    if (setting_text(name, getenv(name), text, sizeof text, error))
        return error->status;
    long value = strtol(text, &end, 8);
    if (*end || value < 0 || value > 0777)
        return fail(error, GPUD_INVALID, "%s is \"%s\"; it must be octal permissions, such as 660",
                    name, text);
    *mode = (mode_t)value;
    return GPUD_OK;
}

/* A variable's name and its text, as the parsers take them. */
#define VARIABLE(name) name, getenv(name)

static gpud_status read_timeout(const char *name, const char *text, double *seconds,
                                struct error *error) {
    if (setting_seconds(name, text, seconds, error))
        return error->status;
    return *seconds > 0 ? GPUD_OK : fail(error, GPUD_INVALID, "%s is 0; it must be above 0", name);
}

#define NOT_SET UINT64_MAX

static struct { bool mapped, request, memory, pinned; } is_default;
static uint64_t cgroup_memory;

/* The margin is for the daemon's processes, their drivers, and what the allocator keeps. */
static uint64_t default_max_memory(uint64_t memory) {
    enum { LEAST_MARGIN = 256 << 20 };
    uint64_t all = cgroup_memory < memory ? cgroup_memory : memory;
    uint64_t margin = all / 8 > LEAST_MARGIN ? all / 8 : LEAST_MARGIN;
    return all - (margin < all / 2 ? margin : all / 2);
}

void options_follow_memory(void) {
    uint64_t memory = machine_memory_update();
    if (is_default.mapped)
        options.max_mapped = 2 * memory; /* Regions are sparse. */
    if (is_default.request)
        options.max_request = memory;
    if (is_default.memory)
        options.max_memory = default_max_memory(memory);
    if (is_default.pinned)
        options.max_pinned = memory / 8;
}

static gpud_status read_limits(struct error *error) {
    enum { MOST = 1000000, PAGE = 4096, MIB = 1 << 20 };
    options.max_connections = 4096;
    options.max_queued = 256;
    options.max_regions = 1024;
    options.max_mapped = options.max_request = options.max_memory = options.max_pinned = NOT_SET;
    if (setting_count(VARIABLE("GPUD_MAX_CONNECTIONS"), 1, MOST, &options.max_connections, error) ||
        setting_count(VARIABLE("GPUD_MAX_QUEUED"), 1, MOST, &options.max_queued, error) ||
        setting_count(VARIABLE("GPUD_MAX_REGIONS"), 1, MOST, &options.max_regions, error) ||
        setting_bytes(VARIABLE("GPUD_MAX_MAPPED"), MIB, &options.max_mapped, error) ||
        setting_bytes(VARIABLE("GPUD_MAX_REQUEST"), PAGE, &options.max_request, error) ||
        setting_bytes(VARIABLE("GPUD_MAX_MEMORY"), MIB, &options.max_memory, error) ||
        setting_bytes(VARIABLE("GPUD_MAX_PINNED"), 0, &options.max_pinned, error) ||
        setting_bytes(VARIABLE("GPUD_MAX_DEVICE_MEMORY"), MIB, &options.max_device_memory, error))
        return error->status;
    is_default.mapped = options.max_mapped == NOT_SET;
    is_default.request = options.max_request == NOT_SET;
    is_default.memory = options.max_memory == NOT_SET;
    cgroup_memory = machine_memory_quota("/proc/self/cgroup", "/sys/fs/cgroup");
    is_default.pinned = options.max_pinned == NOT_SET;
    options_follow_memory();
    return GPUD_OK;
}

gpud_status options_read(struct error *error) {
    strcpy(options.socket, DEFAULT_SOCKET);
    strcpy(options.gpus, "all");
    options.probe_timeout = 30;
    options.hang_timeout = 20;
    if (setting_text(VARIABLE("GPUD_SOCKET"), options.socket, sizeof options.socket, error) ||
        read_socket_mode(&options.socket_mode, error) ||
        setting_text(VARIABLE("GPUD_METRICS_ADDRESS"), options.metrics_address,
                     sizeof options.metrics_address, error) ||
        setting_switch(VARIABLE("GPUD_VERBOSE"), &options.is_verbose, error) ||
        setting_text(VARIABLE("GPUD_CUDA_DRIVER"), options.cuda_driver, sizeof options.cuda_driver,
                     error) ||
        setting_text(VARIABLE("GPUD_GPUS"), options.gpus, sizeof options.gpus, error) ||
        setting_switch(VARIABLE("GPUD_REQUIRE_GPU"), &options.requires_gpu, error) ||
        read_timeout(VARIABLE("GPUD_PROBE_TIMEOUT"), &options.probe_timeout, error) ||
        read_timeout(VARIABLE("GPUD_HANG_TIMEOUT"), &options.hang_timeout, error) ||
        setting_seconds(VARIABLE("GPUD_IDLE_TIMEOUT"), &options.idle_timeout, error) ||
        setting_switch(VARIABLE("GPUD_TEST_IGNORE_CLOCK"), &options.ignores_clock, error) ||
        read_limits(error) || !cpu_backend(error))
        return error->status;
    return GPUD_OK;
}

/* Only a near miss: clients have variables too, and Kubernetes adds some for a service "gpud". */
void options_warn_of_misspellings(void) {
    for (char **assignment = environ; *assignment; assignment++) {
        if (strncmp(*assignment, "GPUD_", strlen("GPUD_")) != 0)
            continue;
        char name[64];
        text_format(name, sizeof name, "%.*s", (int)strcspn(*assignment, "="), *assignment);
        const size_t prefix = strlen("GPUD_");
        struct nearest nearest = {name + prefix};
        for (const struct flag *flag = flags; flag < flags + FLAG_COUNT; flag++)
            nearest_offer(&nearest, flag->variable + prefix);
        if (nearest_is_close(&nearest) && strcmp(nearest.best, name + prefix) != 0)
            log_line("%s is not a setting; did you mean GPUD_%s?", name, nearest.best);
    }
}

gpud_status options_parse(int count, char **arguments, struct error *error) {
    for (char **next = arguments + 1; next < arguments + count; next++) {
        bool is_help = strcmp(*next, "--help") == 0 || strcmp(*next, "-h") == 0;
        if (is_help || strcmp(*next, "--version") == 0) {
            options.command = is_help ? COMMAND_HELP : COMMAND_VERSION;
            return GPUD_OK;
        }
        if (strcmp(*next, "probe") == 0)
            options.command = COMMAND_PROBE;
        else if (options.command == COMMAND_PROBE && strcmp(*next, "--json") == 0)
            options.as_json = true;
        else if (take_flag(&next, error))
            return error->status;
    }
    return options_read(error);
}
