#include "daemon/server/metrics.h"

#include <inttypes.h>

#include "daemon/common/options.h"
#include "daemon/scheduler/memory.h"
#include "daemon/scheduler/scheduler.h"
#include "daemon/scheduler/stats.h"
#include "daemon/server/capacity.h"
#include "daemon/server/session.h"

#define LABELS(...) ((const char *const[]){__VA_ARGS__, NULL})

enum { ONES = 1, NANOSECONDS = 1000000000 };

/* The metric that is being written. Its values are counted in parts of a whole. */
static struct {
    FILE *out;
    const char *name;
    uint64_t parts;
} metric;

static void begin(const char *name, const char *type, uint64_t parts, const char *help) {
    metric.name = name;
    metric.parts = parts;
    fprintf(metric.out, "# HELP gpud_%s %s\n# TYPE gpud_%s %s\n", name, help, name, type);
}

static void put_label_value(const char *text) {
    for (; *text; text++) {
        if (*text == '"' || *text == '\\' || *text == '\n')
            fputc('\\', metric.out);
        fputc(*text == '\n' ? 'n' : *text, metric.out);
    }
}

/* `labels` alternates names and values; it may be NULL. */
static void put_sample(const char *suffix, const char *const *labels, uint64_t value,
                       uint64_t parts) {
    fprintf(metric.out, "gpud_%s%s", metric.name, suffix);
    for (const char *const *label = labels; label && *label; label += 2) {
        fprintf(metric.out, "%c%s=\"", label == labels ? '{' : ',', label[0]);
        put_label_value(label[1]);
        fputs(label[2] ? "\"" : "\"}", metric.out);
    }
    if (parts == ONES)
        fprintf(metric.out, " %" PRIu64 "\n", value);
    else
        fprintf(metric.out, " %" PRIu64 ".%09" PRIu64 "\n", value / parts, value % parts);
}

static void put(const char *const *labels, uint64_t value) {
    put_sample("", labels, value, metric.parts);
}

/* Unlike a device's name, its label is the same before and after it has started. */
static const char *device_label(size_t slot) {
    static char label[16];
    if (slot == CPU_SLOT || slot == NO_DEVICE)
        return slot == CPU_SLOT ? "cpu" : "none";
    int index = fleet_device(slot)->index;
    snprintf(label, sizeof label, "gpu%d", index < 0 ? (int)slot - FIRST_GPU_SLOT : index);
    return label;
}

static uint64_t counter_at(const void *stats, size_t offset) {
    return *(const uint64_t *)((const char *)stats + offset);
}

/* A NULL `status` leaves that label out, and has zeros shown. */
static void put_by_op(size_t offset, const char *status) {
    LIST_FOR_EACH (link, &all_op_stats) {
        const struct op_stats *op = LIST_ITEM(link, struct op_stats, link);
        for (size_t slot = 0; slot <= NO_DEVICE; slot++) {
            uint64_t value = counter_at(&op->on[slot], offset);
            if (status ? value : op->on[slot].requests)
                put(LABELS("op", op->name, "device", device_label(slot), status ? "status" : NULL,
                           status),
                    value);
        }
    }
}

static void put_fallbacks(void) {
    static const char *const reasons[REASON_COUNT] = {[GPUD_REASON_NO_GPU] = "no_gpu",
                                                      [GPUD_REASON_NO_KERNEL] = "no_kernel",
                                                      [GPUD_REASON_GPU_FAILED] = "gpu_failed",
                                                      [GPUD_REASON_LIMIT] = "limit"};
    begin("fallbacks_total", "counter", ONES, "Requests that the CPU got in place of a GPU.");
    LIST_FOR_EACH (link, &all_op_stats) {
        const struct op_stats *op = LIST_ITEM(link, struct op_stats, link);
        for (size_t reason = 0; reason < REASON_COUNT; reason++) {
            if (reasons[reason] && op->fallbacks[reason])
                put(LABELS("op", op->name, "reason", reasons[reason]), op->fallbacks[reason]);
        }
    }
}

static void put_requests(void) {
    static const char *const statuses[STATUS_COUNT] = {
        [GPUD_INVALID] = "invalid",     [GPUD_UNAVAILABLE] = "unavailable",
        [GPUD_BUSY] = "busy",           [GPUD_TOO_LARGE] = "too_large",
        [GPUD_NO_MEMORY] = "no_memory", [GPUD_CANCELLED] = "cancelled",
        [GPUD_FAILED] = "failed"};
    begin("requests_total", "counter", ONES, "Requests that were answered, errors included.");
    put_by_op(offsetof(struct op_on_device, requests), NULL);
    begin("errors_total", "counter", ONES, "Requests that were answered with an error.");
    for (size_t status = 0; status < STATUS_COUNT; status++) {
        if (statuses[status])
            put_by_op(offsetof(struct op_on_device, statuses) + status * sizeof(uint64_t),
                      statuses[status]);
    }
    begin("queue_seconds_total", "counter", NANOSECONDS, "Time before a device took a request.");
    put_by_op(offsetof(struct op_on_device, queue_time), NULL);
    begin("copy_seconds_total", "counter", NANOSECONDS, "Time of uploads and downloads.");
    put_by_op(offsetof(struct op_on_device, copy_time), NULL);
    begin("compute_seconds_total", "counter", NANOSECONDS, "Time of the operators themselves.");
    put_by_op(offsetof(struct op_on_device, compute_time), NULL);
    put_fallbacks();
}

static void put_histogram(size_t slot, const struct histogram *histogram, struct scale scale) {
    const char *device = device_label(slot);
    uint64_t count = 0, top = scale.first;
    for (size_t bucket = 0; bucket <= HISTOGRAM_BUCKETS; bucket++, top *= scale.factor) {
        char bound[32] = "+Inf";
        if (bucket < HISTOGRAM_BUCKETS)
            snprintf(bound, sizeof bound, "%g", (double)top / (double)metric.parts);
        count += histogram->counts[bucket];
        put_sample("_bucket", LABELS("device", device, "le", bound), count, ONES);
    }
    put_sample("_sum", LABELS("device", device), histogram->sum, metric.parts);
    put_sample("_count", LABELS("device", device), count, ONES);
}

/* A member of each device's stats, with one more label unless that is NULL. */
#define PUT_BY_DEVICE(member, label, value) \
    put_by_device(offsetof(struct device_stats, member), label, value)

static void put_by_device(size_t offset, const char *label, const char *value) {
    for (size_t slot = 0; slot < fleet_size(); slot++)
        put(LABELS("device", device_label(slot), label, value),
            counter_at(&all_device_stats[slot], offset));
}

static void put_device_work(void) {
    begin("request_seconds", "histogram", NANOSECONDS, "From a request's arrival to its answer.");
    for (size_t slot = 0; slot < fleet_size(); slot++)
        put_histogram(slot, &all_device_stats[slot].latencies, latency_scale);
    begin("batch_size", "histogram", ONES, "Requests in a batch.");
    for (size_t slot = 0; slot < fleet_size(); slot++)
        put_histogram(slot, &all_device_stats[slot].batch_sizes, batch_scale);
    begin("cache_hits_total", "counter", ONES, "Plans and constants that a device had already.");
    PUT_BY_DEVICE(plan_hits, "cache", "plans");
    PUT_BY_DEVICE(constant_hits, "cache", "constants");
    begin("cache_misses_total", "counter", ONES, "Plans built, and constants uploaded.");
    PUT_BY_DEVICE(plan_misses, "cache", "plans");
    PUT_BY_DEVICE(constant_misses, "cache", "constants");
    begin("launches_total", "counter", ONES, "Kernel launches.");
    PUT_BY_DEVICE(launches, NULL, NULL);
    begin("copied_bytes_total", "counter", ONES, "Bytes that were moved to and from a device.");
    PUT_BY_DEVICE(uploaded_bytes, "direction", "upload");
    PUT_BY_DEVICE(downloaded_bytes, "direction", "download");
}

static void put_device_memory(void) {
    begin("device_memory_bytes", "gauge", ONES, "Memory held on a GPU, caches included.");
    PUT_BY_DEVICE(memory.pool, NULL, NULL);
    begin("device_memory_limit_bytes", "gauge", ONES, "The most that may be held there.");
    PUT_BY_DEVICE(memory.limit, NULL, NULL);
    begin("cache_bytes", "gauge", ONES, "Memory that plans and constants take.");
    PUT_BY_DEVICE(memory.plans, "cache", "plans");
    PUT_BY_DEVICE(memory.constants, "cache", "constants");
    begin("pinned_bytes", "gauge", ONES, "Clients' memory that is pinned for a GPU.");
    PUT_BY_DEVICE(memory.pinned, NULL, NULL);
}

/* A device that has not been measured has no sample. */
static void put_speed_figure(size_t offset) {
    for (size_t slot = FIRST_GPU_SLOT; slot < fleet_size(); slot++) {
        struct gpu_speed speed = device_speed(fleet_device(slot));
        if (counter_at(&speed, offset))
            put(LABELS("device", device_label(slot)), counter_at(&speed, offset));
    }
}

static void put_device_speeds(void) {
    begin("device_latency_seconds", "gauge", NANOSECONDS, "A tiny request's time on a GPU.");
    put_speed_figure(offsetof(struct gpu_speed, latency_ns));
    begin("device_link_bytes_per_second", "gauge", ONES, "The rate of copies to or from a GPU.");
    put_speed_figure(offsetof(struct gpu_speed, link_bytes_per_second));
}

static void put_device_states(void) {
    begin("device_info", "gauge", ONES, "Always 1; the labels say what a device is.");
    for (size_t slot = 0; slot < fleet_size(); slot++) {
        const struct device *device = fleet_device(slot);
        put(LABELS("device", device_label(slot), "name", device->name, "uuid", device->uuid,
                   "state", device_state_name(device->state)),
            1);
    }
    begin("device_up", "gauge", ONES, "1 if a device is ready, or asleep until it is needed.");
    for (size_t slot = 0; slot < fleet_size(); slot++) {
        enum device_state state = fleet_device(slot)->state;
        put(LABELS("device", device_label(slot)), state == DEVICE_READY || state == DEVICE_ASLEEP);
    }
    begin("worker_restarts_total", "counter", ONES, "Workers that were lost after being ready.");
    for (size_t slot = 0; slot < fleet_size(); slot++)
        put(LABELS("device", device_label(slot)), fleet_device(slot)->restarts);
    begin("running_requests", "gauge", ONES, "Requests that a device has now.");
    for (size_t slot = 0; slot < fleet_size(); slot++)
        put(LABELS("device", device_label(slot)), scheduler_running(slot));
}

static void put_service(void) {
    begin("build_info", "gauge", ONES, "Always 1; the label is the version.");
    put(LABELS("version", GPUD_VERSION), 1);
    begin("queued_requests", "gauge", ONES, "Requests that are waiting for a kind of device.");
    for (int kind = 0; kind < DEVICE_KINDS; kind++)
        put(LABELS("kind", device_kind_name(kind)), scheduler_queued(kind));
    begin("connections", "gauge", ONES, "Clients.");
    put(NULL, session_count());
    begin("regions", "gauge", ONES, "Regions of memory that clients share with the daemon.");
    put(NULL, all_regions.count);
    begin("mapped_bytes", "gauge", ONES, "Their size.");
    put(NULL, all_regions.bytes);
    begin("host_memory_bytes", "gauge", ONES, "Host memory that requests and their plans hold.");
    put(NULL, memory_in_use());
    begin("host_memory_limit_bytes", "gauge", ONES, "The most that they may hold.");
    put(NULL, options.max_memory);
    begin("refusals_total", "counter", ONES, "Times that a limit was reached.");
    for (int limit = 0; limit < LIMITS; limit++)
        put(LABELS("limit", limit_names[limit]), limit_refusals[limit]);
    put(LABELS("limit", "memory"), memory_refusal_count);
}

void metrics_report(FILE *out) {
    metric.out = out;
    put_service();
    put_requests();
    put_device_states();
    put_device_work();
    put_device_memory();
    put_device_speeds();
}
