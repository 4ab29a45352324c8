#include "daemon/server/status.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "base/json.h"
#include "daemon/common/options.h"
#include "daemon/fleet/packs.h"
#include "daemon/scheduler/device_queue.h"
#include "daemon/scheduler/memory.h"
#include "daemon/scheduler/scheduler.h"
#include "daemon/scheduler/stats.h"
#include "daemon/server/session.h"

enum { CLIENTS_SHOWN = 10, REQUESTS_SHOWN = 10 };

static uint64_t started_at;

void status_start(void) {
    started_at = uv_hrtime();
}

static uint64_t uptime_seconds(void) {
    return (uv_hrtime() - started_at) / 1000000000;
}

bool status_is_ready(void) {
    struct error ignored;
    return scheduler_gpu_state(&ignored) == DEVICE_READY ||
           (!options.requires_gpu && fleet_device(CPU_SLOT)->state != DEVICE_UNAVAILABLE);
}

void status_summary(char *text, size_t size) {
    struct error why;
    enum device_state state = scheduler_gpu_state(&why);
    if (state == DEVICE_UNAVAILABLE) {
        text_format(text, size, "%s, as %s", status_is_ready() ? "Serving on the CPU" : "Not ready",
                    why.message);
        return;
    }
    text_format(text, size, "%s", state == DEVICE_READY ? "Serving on" : "Starting the GPU");
    const char *separator = " ";
    for (size_t slot = FIRST_GPU_SLOT; slot < fleet_size(); slot++) {
        const struct device *device = fleet_device(slot);
        if (device->state == DEVICE_READY || device->state == DEVICE_ASLEEP) {
            text_append(text, size, "%s%s", separator, device->name);
            separator = ", ";
        }
    }
}

/* A GPU that is finishing its last work takes no more, so it is not called ready. */
static const char *state_of(const struct device *device) {
    bool is_draining = device->kind == DEVICE_GPU && scheduler_is_drained();
    return is_draining && device->state != DEVICE_DRAINED ? "draining"
                                                          : device_state_name(device->state);
}

/* 0 means that nothing was measured, which is null. */
static void put_measurement(FILE *out, const char *name, uint64_t figure) {
    json_id_member(out, name, figure ? (int64_t)figure : -1);
}

static void put_device_as_json(FILE *out, size_t slot) {
    const struct device *device = fleet_device(slot);
    const struct device_stats *stats = &all_device_stats[slot];
    fprintf(out, "  {\"kind\": \"%s\"", device_kind_name(device->kind));
    json_text_member(out, "state", state_of(device));
    json_text_member(out, "name", device->name);
    json_id_member(out, "index", device->index);
    json_text_member(out, "uuid", device->uuid);
    json_text_member(out, "details", device->state == DEVICE_READY ? device->details : "");
    json_text_member(out, "driver", device->driver);
    json_text_member(out, "code", device->code);
    json_text_member(out, "reason", device->cause);
    json_text_member(out, "fix", device->fix);
    json_id_member(out, "pid", device->worker ? device->worker->child.pid : -1);
    json_count_member(out, "queued", scheduler_queued(device->kind));
    json_count_member(out, "running", scheduler_running(slot));
    json_count_member(out, "completed", stats->completed);
    json_count_member(out, "failed", stats->failed);
    json_count_member(out, "restarts", device->restarts);
    json_count_member(out, "plan_hits", stats->plan_hits);
    json_count_member(out, "plan_misses", stats->plan_misses);
    json_count_member(out, "plan_bytes", stats->memory.plans);
    json_count_member(out, "constant_bytes", stats->memory.constants);
    json_count_member(out, "pinned_bytes", stats->memory.pinned);
    json_count_member(out, "memory_bytes", stats->memory.pool);
    json_count_member(out, "memory_limit_bytes", stats->memory.limit);
    struct gpu_speed speed = device_speed(device);
    put_measurement(out, "latency_ns", speed.latency_ns);
    put_measurement(out, "link_bytes_per_second", speed.link_bytes_per_second);
    fputc('}', out);
}

/* -1 if it is unknown. */
static int64_t uid_of(const struct session *session) {
    return session->client.uid == UNKNOWN_UID ? -1 : (int64_t)session->client.uid;
}

static void put_client_as_json(FILE *out, const struct session *session) {
    fprintf(out, "  {\"id\": %" PRIu64, session->flow.number);
    json_id_member(out, "uid", uid_of(session));
    json_id_member(out, "pid", session->client.pid ? session->client.pid : -1);
    json_count_member(out, "open", session->open_runs);
    json_count_member(out, "completed", session->flow.completed);
    json_count_member(out, "regions", session->regions.total.count);
    json_count_member(out, "mapped_bytes", session->regions.total.bytes);
    fputc('}', out);
}

struct request_name {
    char text[48];
};

static struct request_name name_of(const struct job *job) {
    struct request_name name;
    snprintf(name.text, sizeof name.text, "%" PRIu64 ".%" PRIu64, job->flow_number, job->id);
    return name;
}

static int64_t owner_of(const struct job *job) {
    return job->user->uid == UNKNOWN_UID ? -1 : (int64_t)job->user->uid;
}

static double seconds_of(const struct job *job) {
    return (double)(uv_hrtime() - job->started_at) / 1e9;
}

struct request_list {
    FILE *out;
    size_t count;
    const struct job *oldest[REQUESTS_SHOWN + 1];
};

static void put_request_as_json(const struct job *job, void *context) {
    struct request_list *list = context;
    char op[64];
    text_copy(op, sizeof op, job_name(job));
    fprintf(list->out, "%s  {\"id\": \"%s\"", list->count++ ? ",\n" : "\n", name_of(job).text);
    json_id_member(list->out, "uid", owner_of(job));
    json_id_member(list->out, "pid", job->pid ? job->pid : -1);
    json_text_member(list->out, "op", op);
    json_text_member(list->out, "device", job->queue->device->name);
    fprintf(list->out, ", \"seconds\": %.3f}", seconds_of(job));
}

static void put_json(FILE *out) {
    fprintf(out, "{\"version\": \"%s\"", GPUD_VERSION);
    json_id_member(out, "pid", getpid());
    json_text_member(out, "socket", options.socket);
    json_bool_member(out, "ready", status_is_ready());
    json_count_member(out, "uptime_seconds", uptime_seconds());
    json_count_member(out, "clients", session_count());
    json_count_member(out, "regions", all_regions.count);
    json_count_member(out, "mapped_bytes", all_regions.bytes);
    json_count_member(out, "host_memory_bytes", memory_in_use());
    json_count_member(out, "host_memory_limit_bytes", options.max_memory);
    fputs(",\n \"devices\": [", out);
    for (size_t slot = 0; slot < fleet_size(); slot++) {
        fputs(slot ? ",\n" : "\n", out);
        put_device_as_json(out, slot);
    }
    fputs("],\n \"connections\": [", out);
    LIST_FOR_EACH (link, &sessions) {
        fputs(link == sessions.next ? "\n" : ",\n", out);
        put_client_as_json(out, LIST_ITEM(link, struct session, link));
    }
    fputs("],\n \"requests\": [", out);
    scheduler_visit_running(put_request_as_json, &(struct request_list){out});
    fputs("],\n \"pack_problems\": [", out);
    for (size_t i = 0; i < packs_problem_count(); i++) {
        fputs(i ? ", " : "", out);
        json_string(out, packs_problem(i));
    }
    fputs("]}\n", out);
}

struct size_text {
    char text[16];
};

static struct size_text size_of(uint64_t bytes) {
    static const char *const units[] = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    struct size_text size = {"0"};
    double amount = (double)bytes / 1024;
    size_t unit = 0;
    for (; amount >= 1024; unit++)
        amount /= 1024;
    if (bytes)
        snprintf(size.text, sizeof size.text, "%.*f %s", amount < 100, amount, units[unit]);
    return size;
}

static int name_width(void) {
    size_t width = 0;
    for (size_t slot = 0; slot < fleet_size(); slot++) {
        size_t length = strlen(fleet_device(slot)->name);
        width = length > width ? length : width;
    }
    return (int)width;
}

static void put_work_table(FILE *out, int width) {
    fprintf(out, "\n%-*s  %-11s %6s %7s %10s %6s %8s\n", width, "DEVICE", "STATE", "QUEUED",
            "RUNNING", "COMPLETED", "FAILED", "RESTARTS");
    for (size_t slot = 0; slot < fleet_size(); slot++) {
        const struct device *device = fleet_device(slot);
        char queued[24] = "\""; /* The GPUs share one queue. */
        if (slot <= FIRST_GPU_SLOT)
            snprintf(queued, sizeof queued, "%zu", scheduler_queued(device->kind));
        fprintf(out, "%-*s  %-11s %6s %7zu %10" PRIu64 " %6" PRIu64 " %8" PRIu64 "\n", width,
                device->name, state_of(device), queued, scheduler_running(slot),
                all_device_stats[slot].completed, all_device_stats[slot].failed, device->restarts);
    }
}

static void put_memory_table(FILE *out, int width) {
    fprintf(out, "\n%-*s  %9s %9s %9s %9s %9s %9s %11s\n", width, "MEMORY", "HELD", "LIMIT",
            "PINNED", "CONSTANTS", "PLANS", "PLAN HITS", "PLAN MISSES");
    for (size_t slot = 0; slot < fleet_size(); slot++) {
        const struct device_stats *stats = &all_device_stats[slot];
        const uint64_t gpu_sizes[] = {stats->memory.pool, stats->memory.limit, stats->memory.pinned,
                                      stats->memory.constants};
        fprintf(out, "%-*s ", width, fleet_device(slot)->name);
        for (size_t i = 0; i < sizeof gpu_sizes / sizeof *gpu_sizes; i++)
            fprintf(out, " %9s", stats->memory.limit ? size_of(gpu_sizes[i]).text : "-");
        fprintf(out, " %9s %9" PRIu64 " %11" PRIu64 "\n", size_of(stats->memory.plans).text,
                stats->plan_hits, stats->plan_misses);
    }
    fprintf(out, "requests hold %s of host memory; --max-memory is %s\n",
            size_of(memory_in_use()).text, size_of(options.max_memory).text);
}

static void put_speed_table(FILE *out, int width) {
    bool has_heading = false;
    for (size_t slot = FIRST_GPU_SLOT; slot < fleet_size(); slot++) {
        struct gpu_speed speed = device_speed(fleet_device(slot));
        if (!speed.latency_ns && !speed.link_bytes_per_second)
            continue;
        if (!has_heading)
            fprintf(out, "\n%-*s  %12s %12s\n", width, "SPEED", "LATENCY", "LINK");
        has_heading = true;
        char latency[32] = "-", link[32] = "-";
        if (speed.latency_ns)
            text_format(latency, sizeof latency, "%.1f us", (double)speed.latency_ns / 1000);
        if (speed.link_bytes_per_second)
            text_format(link, sizeof link, "%s/s", size_of(speed.link_bytes_per_second).text);
        fprintf(out, "%-*s  %12s %12s\n", width, fleet_device(slot)->name, latency, link);
    }
}

static bool is_busier(const struct session *a, const struct session *b) {
    return a->open_runs != b->open_runs ? a->open_runs > b->open_runs
                                        : a->flow.completed > b->flow.completed;
}

static size_t find_busiest(const struct session *busiest[CLIENTS_SHOWN + 1]) {
    size_t count = 0;
    LIST_FOR_EACH (link, &sessions) {
        const struct session *session = LIST_ITEM(link, struct session, link);
        size_t place = count;
        for (; place > 0 && is_busier(session, busiest[place - 1]); place--)
            busiest[place] = busiest[place - 1];
        busiest[place] = session;
        count += count < CLIENTS_SHOWN;
    }
    return count;
}

static void put_client_table(FILE *out, int width) {
    const struct session *busiest[CLIENTS_SHOWN + 1];
    size_t count = find_busiest(busiest);
    fprintf(out, "\n%-*s  %9s %9s %9s %9s %9s %9s\n", width, "CLIENT", "UID", "PID", "OPEN",
            "COMPLETED", "REGIONS", "MAPPED");
    for (size_t i = 0; i < count; i++) {
        const struct session *session = busiest[i];
        char uid[24] = "-";
        if (uid_of(session) >= 0)
            snprintf(uid, sizeof uid, "%" PRId64, uid_of(session));
        fprintf(out, "%-*" PRIu64 "  %9s %9d %9zu %9" PRIu64 " %9zu %9s\n", width,
                session->flow.number, uid, session->client.pid, session->open_runs,
                session->flow.completed, session->regions.total.count,
                size_of(session->regions.total.bytes).text);
    }
    if (count < session_count())
        fprintf(out, "and %zu more; --json lists them all\n", session_count() - count);
}

static void keep_oldest(const struct job *job, void *context) {
    struct request_list *list = context;
    size_t place = list->count < REQUESTS_SHOWN ? list->count : REQUESTS_SHOWN;
    for (; place > 0 && job->started_at < list->oldest[place - 1]->started_at; place--)
        list->oldest[place] = list->oldest[place - 1];
    list->oldest[place] = job;
    list->count++;
}

static void put_request_table(FILE *out, int width) {
    struct request_list list = {out};
    scheduler_visit_running(keep_oldest, &list);
    if (list.count)
        fprintf(out, "\n%-*s  %9s %9s %9s  %-*s  %s\n", width, "REQUEST", "UID", "PID", "SECONDS",
                width, "DEVICE", "OPERATOR");
    for (size_t i = 0; i < list.count && i < REQUESTS_SHOWN; i++) {
        const struct job *job = list.oldest[i];
        char uid[24] = "-", op[64];
        if (owner_of(job) >= 0)
            snprintf(uid, sizeof uid, "%" PRId64, owner_of(job));
        text_copy(op, sizeof op, job_name(job));
        fprintf(out, "%-*s  %9s %9d %9.1f  %-*s  %s\n", width, name_of(job).text, uid, job->pid,
                seconds_of(job), width, job->queue->device->name, op);
    }
    if (list.count > REQUESTS_SHOWN)
        fprintf(out, "and %zu more; --json lists them all\n", list.count - REQUESTS_SHOWN);
}

static void put_notes(FILE *out) {
    fputc('\n', out);
    for (size_t slot = 0; slot < fleet_size(); slot++) {
        const struct device *device = fleet_device(slot);
        const char *note = device->state == DEVICE_READY ? device->details : device->cause;
        if (*note)
            fprintf(out, "%s: %s\n", device->name, note);
    }
    packs_report(out, "packs: ");
}

void status_report(FILE *out, bool as_json) {
    if (as_json) {
        put_json(out);
        return;
    }
    char socket[4 * SOCKET_PATH_BYTES];
    text_copy(socket, sizeof socket, options.socket);
    fprintf(out, "gpud %s on %s: %s, pid %d, up %" PRIu64 " s\n", GPUD_VERSION, socket,
            status_is_ready() ? "ready" : "NOT READY", getpid(), uptime_seconds());
    int width = name_width();
    put_work_table(out, width);
    put_memory_table(out, width);
    put_speed_table(out, width);
    put_client_table(out, width);
    put_request_table(out, width);
    put_notes(out);
}
