/* Lets a test choose what the staged gpud measures. The linker's --wrap sends calls here. Files in
 * STAGED_ROOT hold the figures: `memory` has the machine's bytes, and `speed-N` has the latency and
 * the link rate of the GPU with index N. Without a file, the real figure stays. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/sysinfo.h>

#include "discovery/system.h"
#include "proto/channel.h"

int real_sysinfo(struct sysinfo *info) __asm__("__real_sysinfo");
int staged_sysinfo(struct sysinfo *info) __asm__("__wrap_sysinfo");
__typeof__(channel_queue) real_channel_queue __asm__("__real_channel_queue");
__typeof__(channel_queue) staged_channel_queue __asm__("__wrap_channel_queue");

static bool read_figures(const char *name, uint64_t figures[2]) {
    char path[MESSAGE_BYTES], line[64], *rest;
    text_format(path, sizeof path, "%s/%s", system_root(), name);
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    bool has_line = fgets(line, sizeof line, file);
    fclose(file);
    if (has_line) {
        figures[0] = strtoull(line, &rest, 10);
        figures[1] = strtoull(rest, NULL, 10);
    }
    return has_line;
}

int staged_sysinfo(struct sysinfo *info) {
    int result = real_sysinfo(info);
    uint64_t figures[2];
    if (read_figures("memory", figures))
        *info = (struct sysinfo){.totalram = figures[0], .mem_unit = 1};
    return result;
}

gpud_status staged_channel_queue(struct channel *channel, const envelope *message, int descriptor,
                                 struct error *error) {
    Gpud__WorkerStatus *update =
        message->body_case == GPUD__ENVELOPE__BODY_WORKER_STATUS ? message->worker_status : NULL;
    if (update && update->kind == GPUD__WORKER_STATUS__KIND__READY && update->uuid[0]) {
        char name[32];
        uint64_t figures[2];
        text_format(name, sizeof name, "speed-%u", update->index);
        if (read_figures(name, figures)) {
            update->latency_ns = figures[0];
            update->link_bytes_per_second = figures[1];
        }
    }
    return real_channel_queue(channel, message, descriptor, error);
}
