/* The daemon's settings. Each flag sets its GPUD_* variable, which is how workers get it. */
#ifndef GPUD_DAEMON_COMMON_OPTIONS_H
#define GPUD_DAEMON_COMMON_OPTIONS_H

#include <sys/types.h>

#include "proto/channel.h"

struct options {
    enum { COMMAND_SERVE, COMMAND_PROBE, COMMAND_HELP, COMMAND_VERSION } command;
    bool as_json;

    char socket[SOCKET_PATH_BYTES];
    mode_t socket_mode;
    char metrics_address[64]; /* Empty for none. */
    bool is_verbose;

    char cuda_driver[MESSAGE_BYTES]; /* Empty to search. */
    char gpus[2048];
    bool requires_gpu;
    double probe_timeout, hang_timeout;
    double idle_timeout; /* 0 for never. */

    uint32_t max_connections, max_queued, max_regions;
    uint64_t max_mapped, max_request, max_memory, max_pinned;
    uint64_t max_device_memory; /* 0 for the default, which depends on the device. */

    /* GPUD_TEST_IGNORE_CLOCK, which makes the order of work repeatable for tests. A request is
     * charged its estimate, stays where that puts it, and has unlimited time to stop. */
    bool ignores_clock;
};

/* Filled in once, by either function below. */
extern struct options options;

gpud_status options_parse(int count, char **arguments, struct error *error);

/* From the variables alone. */
gpud_status options_read(struct error *error);

/* Raises the limits whose defaults depend on the machine's memory, if that has grown. */
void options_follow_memory(void);

void options_warn_of_misspellings(void);
void options_print_help(void);

#endif
