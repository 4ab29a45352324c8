/* What the daemon has done since it started, for its status and its metrics. */
#ifndef GPUD_SCHEDULER_STATS_H
#define GPUD_SCHEDULER_STATS_H

#include <gpud/placement.h>

#include "daemon/fleet/fleet.h"

enum {
    NO_DEVICE = MAX_DEVICES, /* The slot of requests that ended before they reached one. */
    STATUS_COUNT = GPUD_FAILED + 1,
    REASON_COUNT = GPUD_REASON_LIMIT + 1,
    HISTOGRAM_BUCKETS = 7
};

/* Bucket i counts values up to `first` times `factor` to the power of i; the last, all others. */
struct histogram {
    uint64_t counts[HISTOGRAM_BUCKETS + 1], sum;
};
struct scale {
    uint64_t first, factor;
};
extern const struct scale batch_scale, latency_scale;

/* Times are in nanoseconds. */
struct op_on_device {
    uint64_t requests, statuses[STATUS_COUNT];
    uint64_t queue_time, copy_time, compute_time;
};

struct op_stats {
    struct list link;
    const char *name;
    uint64_t fallbacks[REASON_COUNT];
    struct op_on_device on[MAX_DEVICES + 1];
};

struct device_stats {
    uint64_t completed, failed;
    struct histogram batch_sizes, latencies;
    uint64_t plan_hits, plan_misses, constant_hits, constant_misses;
    uint64_t launches, uploaded_bytes, downloaded_bytes;
    struct device_memory {
        uint64_t plans, constants, pinned, pool, limit, host;
    } memory;
};

extern struct device_stats all_device_stats[MAX_DEVICES];
extern struct list all_op_stats;

/* Only operators that a worker knows get an entry, so clients cannot grow the list. */
void stats_learn_op(const char *name);

/* The operator's name as the client gave it, or "(chain)". */
const char *run_name(const Gpud__Run *run);

struct finished_run {
    const char *name; /* From run_name(). */
    size_t slot;
    gpud_status status;
    gpud_reason reason;
    uint64_t total_time, queue_time, copy_time, compute_time;
};

void stats_add_run(const struct finished_run *run);
void stats_add_batch(size_t slot, size_t size);
void stats_add_usage(size_t slot, const Gpud__Usage *usage);
void stats_worker_gone(size_t slot);

#endif
