#include "server/report.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "scheduler/scheduler.h"
#include "server/doctor.h"
#include "server/session.h"

static char socket_path[MESSAGE_BYTES];
static uint64_t started_at;

void report_start(const char *socket) {
    text_copy(socket_path, sizeof socket_path, socket);
    started_at = uv_hrtime();
}

static uint64_t uptime_seconds(void) {
    return (uv_hrtime() - started_at) / 1000000000;
}

/* The text is printable UTF-8 already, so only two characters need care. Empty text is null. */
static void put_string(FILE *out, const char *text) {
    if (!*text) {
        fputs("null", out);
        return;
    }
    fputc('"', out);
    for (; *text; text++) {
        if (*text == '"' || *text == '\\')
            fputc('\\', out);
        fputc(*text, out);
    }
    fputc('"', out);
}

static void put_member(FILE *out, const char *name, const char *text) {
    fprintf(out, ", \"%s\": ", name);
    put_string(out, text);
}

static void put_count(FILE *out, const char *name, uint64_t count) {
    fprintf(out, ", \"%s\": %" PRIu64, name, count);
}

static void put_device_members(FILE *out, const struct device *device) {
    put_member(out, "state", device_state_name(device->state));
    put_member(out, "name", device->name);
    put_member(out, "details", device->state == DEVICE_READY ? device->details : "");
    put_member(out, "driver", device->driver);
    put_member(out, "reason", device->cause);
    put_member(out, "fix", device->fix);
}

static void put_lane(FILE *out, const struct lane *lane) {
    const struct device *device = lane->device;
    fprintf(out, "  {\"kind\": \"%s\"", device_kind_name(device->kind));
    put_device_members(out, device);
    if (device->worker)
        fprintf(out, ", \"pid\": %d", device->worker->child.pid);
    else
        fputs(", \"pid\": null", out);
    put_count(out, "queued", lane->queued);
    put_count(out, "running", lane->running != NULL);
    put_count(out, "completed", lane->completed);
    put_count(out, "restarts", device->restarts);
    put_count(out, "plan_hits", lane->plan_hits);
    put_count(out, "plan_misses", lane->plan_misses);
    put_count(out, "plan_bytes", lane->plan_bytes);
    fputc('}', out);
}

static void status_as_json(FILE *out) {
    fprintf(out, "{\"version\": \"%s\", \"pid\": %d", GPUD_VERSION, getpid());
    put_member(out, "socket", socket_path);
    fprintf(out,
            ", \"uptime_seconds\": %" PRIu64
            ", \"clients\": %zu, \"regions\": %zu,\n \"devices\": [",
            uptime_seconds(), session_count(), region_count());
    for (int kind = 0; kind < DEVICE_KINDS; kind++) {
        fputs(kind ? ",\n" : "\n", out);
        put_lane(out, scheduler_lane(kind));
    }
    fputs("],\n \"pack_problems\": [", out);
    char **problems;
    for (size_t i = 0, count = fleet_pack_problems(&problems); i < count; i++) {
        fputs(i ? ", " : "", out);
        put_string(out, problems[i]);
    }
    fputs("]}\n", out);
}

static void status_as_text(FILE *out) {
    fprintf(out, "gpud %s on %s: pid %d, up %" PRIu64 " s, clients %zu, regions %zu\n\n",
            GPUD_VERSION, socket_path, getpid(), uptime_seconds(), session_count(), region_count());
    fprintf(out, "%-24s %-11s %6s %7s %9s %8s %9s %11s\n", "DEVICE", "STATE", "QUEUED", "RUNNING",
            "COMPLETED", "RESTARTS", "PLAN HITS", "PLAN MISSES");
    for (int kind = 0; kind < DEVICE_KINDS; kind++) {
        const struct lane *lane = scheduler_lane(kind);
        const struct device *device = lane->device;
        fprintf(out, "%-24s %-11s %6zu %7d %9" PRIu64 " %8" PRIu64 " %9" PRIu64 " %11" PRIu64 "\n",
                device->name, device_state_name(device->state), lane->queued, lane->running != NULL,
                lane->completed, device->restarts, lane->plan_hits, lane->plan_misses);
    }
    fputc('\n', out);
    for (int kind = 0; kind < DEVICE_KINDS; kind++) {
        const struct device *device = scheduler_lane(kind)->device;
        if (device->state != DEVICE_STARTING)
            fprintf(out, "%s: %s\n", device->name,
                    device->state == DEVICE_READY ? device->details : device->cause);
    }
    char **problems;
    for (size_t i = 0, count = fleet_pack_problems(&problems); i < count; i++)
        fprintf(out, "packs: %s\n", problems[i]);
}

char *report_on(const char *topic, struct error *error) {
    bool is_status = strcmp(topic, "status") == 0 || strcmp(topic, "status.json") == 0;
    bool is_doctor = strcmp(topic, "doctor") == 0 || strcmp(topic, "doctor.json") == 0;
    if (!is_status && !is_doctor) {
        fail(error, GPUD_INVALID,
             "the topic is \"%.100s\"; it must be status, status.json, doctor or doctor.json",
             topic);
        return NULL;
    }
    char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    bool as_json = strchr(topic, '.');
    if (out && is_doctor)
        doctor_report(out, as_json);
    else if (out)
        (as_json ? status_as_json : status_as_text)(out);
    if (out && fclose(out) == 0 && text)
        return text;
    free(text);
    fail_no_memory(error);
    return NULL;
}
