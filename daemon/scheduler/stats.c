#include "daemon/scheduler/stats.h"

#include <stdlib.h>
#include <string.h>

const struct scale batch_scale = {1, 2}, latency_scale = {10000, 10};

struct device_stats all_device_stats[MAX_DEVICES];
struct list all_op_stats = LIST_EMPTY_AT(all_op_stats);

static const char chain[] = "(chain)", unknown[] = "(unknown)";

static bool is_built_in(const char *name) {
    static const char *const names[] = {
#define OP(op) #op,
#include "kernels/operators.def"
#undef OP
    };
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        if (strcmp(name, names[i]) == 0)
            return true;
    }
    return false;
}

static struct op_stats *find(const char *name) {
    LIST_FOR_EACH (link, &all_op_stats) {
        struct op_stats *stats = LIST_ITEM(link, struct op_stats, link);
        if (strcmp(stats->name, name) == 0)
            return stats;
    }
    return NULL;
}

static struct op_stats *find_or_add(const char *name) {
    struct op_stats *stats = find(name);
    size_t name_bytes = strlen(name) + 1;
    if (!stats && (stats = calloc(1, sizeof *stats + name_bytes))) {
        stats->name = memcpy(stats + 1, name, name_bytes);
        list_append(&all_op_stats, &stats->link);
    }
    return stats;
}

void stats_learn_op(const char *name) {
    find_or_add(name);
}

const char *run_name(const Gpud__Run *run) {
    return run->n_steps == 1 ? run->steps[0]->op : run->n_steps ? chain : unknown;
}

static struct op_stats *entry_for(const char *name, gpud_status status) {
    struct op_stats *stats = find(name);
    if (stats)
        return stats;
    return find_or_add(status == GPUD_OK || name == chain || is_built_in(name) ? name : unknown);
}

static void observe(struct histogram *histogram, struct scale scale, uint64_t value) {
    size_t bucket = 0;
    for (uint64_t top = scale.first; bucket < HISTOGRAM_BUCKETS && value > top; top *= scale.factor)
        bucket++;
    histogram->counts[bucket]++;
    histogram->sum += value;
}

void stats_add_run(const struct finished_run *run) {
    size_t slot = run->slot;
    gpud_status status = run->status;
    if (slot != NO_DEVICE) {
        struct device_stats *device = &all_device_stats[slot];
        device->completed += status == GPUD_OK;
        device->failed += status != GPUD_OK;
        observe(&device->latencies, latency_scale, run->total_time);
    }
    struct op_stats *op = entry_for(run->name, status);
    if (!op)
        return;
    if (slot == CPU_SLOT)
        op->fallbacks[run->reason]++;
    struct op_on_device *cell = &op->on[slot];
    cell->requests++;
    cell->statuses[status >= 0 && status < STATUS_COUNT ? status : GPUD_FAILED]++;
    cell->queue_time += run->queue_time;
    cell->copy_time += run->copy_time;
    cell->compute_time += run->compute_time;
}

void stats_add_batch(size_t slot, size_t size) {
    observe(&all_device_stats[slot].batch_sizes, batch_scale, size);
}

void stats_add_usage(size_t slot, const Gpud__Usage *usage) {
    struct device_stats *device = &all_device_stats[slot];
    device->plan_hits += usage->plan_hits;
    device->plan_misses += usage->plan_misses;
    device->constant_hits += usage->constant_hits;
    device->constant_misses += usage->constant_misses;
    device->launches += usage->launches;
    device->uploaded_bytes += usage->uploaded_bytes;
    device->downloaded_bytes += usage->downloaded_bytes;
    device->memory =
        (struct device_memory){usage->plan_bytes,   usage->constant_bytes, usage->pinned_bytes,
                               usage->memory_bytes, usage->memory_limit,   usage->host_bytes};
}

void stats_worker_gone(size_t slot) {
    all_device_stats[slot].memory = (struct device_memory){0};
}
