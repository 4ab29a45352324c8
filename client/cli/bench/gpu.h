/* gpudctl bench --on gpu: each operator's first example, at growing sizes. */
#ifndef GPUDCTL_BENCH_GPU_H
#define GPUDCTL_BENCH_GPU_H

#include "client/cli/bench/bench.h"
#include "kernels/examples/example.h"
#include "kernels/runtime/copy_rates.h"

#define DEFAULT_TIMEOUT 180.0

/* So that one request that never ends leaves time for the other operators. */
#define MOST_REQUEST_SECONDS 30

enum { MOST_SIZES = 12 };

/* One operator at one size. Times are medians in seconds, and NaN if they were not taken. */
struct point {
    double input_bytes, output_bytes;
    double kernel, copy;      /* By the device's events, which a tiny request does not have. */
    double buffers, ordinary; /* From end to end, with tensors in these two kinds of memory. */
    double cpu;
    double pinned_bytes;  /* Of clients' memory, when the times had been taken. */
    bool auto_uses_gpu;   /* Known if `cpu` is. */
    double least_seconds; /* That taking the GPU's figures needs, however short the duration. */
};

struct sweep {
    const gpud_schema *schema;
    char example[EXAMPLE_TEXT_BYTES]; /* Of the last point. */
    struct point points[MOST_SIZES];
    size_t count;
    char problem[512]; /* Why it ended early; empty if it did not fail. */
};

struct gpu_bench {
    const struct bench *bench;
    double deadline;
    char device[128];
    struct copy_rates rates;
    double duplex_rate; /* Bytes a second each way while both run; 0 if unknown. */
    bool is_disturbed;  /* Other clients' requests were counted among ours. */
    bool has_moved;     /* A request ran on another GPU than the plain copies. */
    size_t reported;    /* Operators. */
    int name_width;
};

static inline double point_bytes(const struct point *point) {
    return point->input_bytes + point->output_bytes;
}

/* Adds a point whose inputs and outputs take about `bytes`, unless the last one has that size.
 * A failure is left in the sweep. */
bool sweep_add(struct gpu_bench *suite, struct sweep *sweep, size_t bytes, double seconds,
               bool uses_cpu);

/* The daemon's totals over its GPUs. */
struct gpu_metrics {
    double requests, launches; /* Of every operator. */
    double compute, copy;      /* Seconds of one. */
    double pinned_bytes;
};

gpud_status gpu_metrics_read(gpud_client *client, const char *op, struct gpu_metrics *metrics);

/* Each part is flushed, so that what was measured outlasts a crash or a kill. */
void report_start(const struct gpu_bench *suite);
void report_sweep(struct gpu_bench *suite, const struct sweep *sweep);
void report_end(const struct gpu_bench *suite);

#endif
