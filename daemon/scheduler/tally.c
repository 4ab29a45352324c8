#include "daemon/scheduler/tally.h"

#include <stdlib.h>
#include <string.h>

const struct scale batch_scale = {1, 2}, latency_scale = {10000, 10};

struct device_tally device_tallies[MAX_DEVICES];
struct list op_tallies = LIST_EMPTY_AT(op_tallies);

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

static struct op_tally *find(const char *name) {
    LIST_FOR_EACH (link, &op_tallies) {
        struct op_tally *tally = LIST_ITEM(link, struct op_tally, link);
        if (strcmp(tally->name, name) == 0)
            return tally;
    }
    return NULL;
}

static struct op_tally *find_or_add(const char *name) {
    struct op_tally *tally = find(name);
    size_t name_bytes = strlen(name) + 1;
    if (!tally && (tally = calloc(1, sizeof *tally + name_bytes))) {
        tally->name = memcpy(tally + 1, name, name_bytes);
        list_append(&op_tallies, &tally->link);
    }
    return tally;
}

void tally_learn_op(const char *name) {
    find_or_add(name);
}

const char *run_name(const Gpud__Run *run) {
    return run->n_steps == 1 ? run->steps[0]->op : run->n_steps ? chain : unknown;
}

static struct op_tally *tally_for(const Gpud__Run *run, gpud_status status) {
    const char *name = run_name(run);
    struct op_tally *tally = find(name);
    if (tally)
        return tally;
    return find_or_add(status == GPUD_OK || name == chain || is_built_in(name) ? name : unknown);
}

static void observe(struct histogram *histogram, struct scale scale, uint64_t value) {
    size_t bucket = 0;
    for (uint64_t top = scale.first; bucket < HISTOGRAM_BUCKETS && value > top; top *= scale.factor)
        bucket++;
    histogram->counts[bucket]++;
    histogram->sum += value;
}

void tally_run(const struct job *job, size_t slot, gpud_status status, uint64_t now) {
    if (slot != NO_DEVICE) {
        struct device_tally *device = &device_tallies[slot];
        device->completed += status == GPUD_OK;
        device->failed += status != GPUD_OK;
        observe(&device->latencies, latency_scale, now - job->submitted_at);
    }
    struct op_tally *op = tally_for(job->question->run, status);
    if (!op)
        return;
    if (slot == CPU_SLOT)
        op->fallbacks[job->reason]++;
    struct op_on_device *cell = &op->on[slot];
    cell->requests++;
    cell->statuses[status >= 0 && status < STATUS_COUNT ? status : GPUD_FAILED]++;
    cell->queue_time += (slot == NO_DEVICE ? now : job->started_at) - job->submitted_at;
    cell->copy_time += job->copy_time;
    cell->compute_time += job->compute_time;
}

void tally_batch(size_t slot, size_t size) {
    observe(&device_tallies[slot].batch_sizes, batch_scale, size);
}

void tally_usage(size_t slot, const Gpud__Usage *usage) {
    struct device_tally *device = &device_tallies[slot];
    device->plan_hits += usage->plan_hits;
    device->plan_misses += usage->plan_misses;
    device->constant_hits += usage->constant_hits;
    device->constant_misses += usage->constant_misses;
    device->launches += usage->launches;
    device->uploaded_bytes += usage->uploaded_bytes;
    device->downloaded_bytes += usage->downloaded_bytes;
    device->memory =
        (struct device_memory){usage->plan_bytes, usage->constant_bytes, usage->pinned_bytes,
                               usage->memory_bytes, usage->memory_limit};
}

void tally_worker_gone(size_t slot) {
    device_tallies[slot].memory = (struct device_memory){0};
}
