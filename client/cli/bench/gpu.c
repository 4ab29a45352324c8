/* Chooses the operators and the sizes, and shares out the time. */
#include "client/cli/bench/gpu.h"

#include <math.h>
#include <string.h>

/* An operator may take this many times an even share of the time left, since most need less. */
#define MOST_EVEN_SHARES 2

/* The default is over twice the L2 of any GPU so far. */
enum { DEFAULT_BYTES = 256 << 20, LEAST_BYTES = 4 << 10, GROWTH = 4, COPY_RUNS = 3 };

static size_t largest_bytes(const struct bench *bench) {
    return bench->bytes ? bench->bytes : DEFAULT_BYTES;
}

/* Raises `best` to the rates of a few runs. A copy reads and writes, so it has half the bytes. */
static gpud_status time_copies(struct gpu_bench *suite, bool is_duplex, struct copy_rates *best) {
    const struct bench *bench = suite->bench;
    gpud_attr attrs[] = {
        {"bytes", GPUD_ATTR_INT, .value.integer = (int64_t)largest_bytes(bench) / 2},
        {"duplex", GPUD_ATTR_BOOL, .value.integer = true}};
    gpud_options options = {sizeof options, .timeout = MOST_REQUEST_SECONDS, .place = GPUD_ON_GPU};
    for (int i = 0; i < COPY_RUNS; i++) {
        struct copy_rates found;
        gpud_tensor output = {&found, GPUD_F64, 1, {sizeof found / sizeof(double)}};
        gpud_result result = {sizeof result};
        gpud_status status = gpud_run(bench->client, COPY_RATES_OP, NULL, 0, attrs,
                                      is_duplex ? 2 : 1, &output, 1, &options, &result);
        if (status)
            return status;
        *best =
            (struct copy_rates){fmax(best->memory, found.memory), fmax(best->upload, found.upload),
                                fmax(best->download, found.download), found.cache_bytes};
        memcpy(suite->device, result.device_name, sizeof suite->device);
    }
    return GPUD_OK;
}

/* Operators are still timed where this fails. */
static enum outcome measure_copy_rates(struct gpu_bench *suite) {
    if (time_copies(suite, false, &suite->rates))
        return complain(FAILED, "cannot time the GPU's plain copies: %s", gpud_error());
    struct copy_rates duplex = {0};
    gpud_status status = time_copies(suite, true, &duplex);
    suite->duplex_rate = fmin(duplex.upload, duplex.download);
    /* A daemon of release 0.1.0 refuses the attribute, and the rate stays unknown. */
    if (status && status != GPUD_INVALID)
        return complain(FAILED, "cannot time the GPU's plain copies: %s", gpud_error());
    return DONE;
}

/* Grows until the next size would take too long, and drops the CPU first. */
static void run_sweep(struct gpu_bench *suite, struct sweep *sweep, double deadline,
                      bool uses_cpu) {
    size_t largest = largest_bytes(suite->bench), divisor = 1;
    while (largest / divisor / GROWTH >= LEAST_BYTES)
        divisor *= GROWTH;
    for (; divisor > 0; divisor /= GROWTH) {
        double left = deadline - clock_now();
        if (sweep->count) {
            const struct point *last = &sweep->points[sweep->count - 1];
            left -= GROWTH * last->least_seconds;
            if (left < 0)
                return;
            uses_cpu = uses_cpu && GROWTH * (MEASURE_LEAST_RUNS + 2) * last->cpu < left;
        }
        /* Small sizes take many samples in little time. */
        double seconds = fmin(suite->bench->seconds, left) / (divisor == 1 ? 1 : 10);
        if (!sweep_add(suite, sweep, largest / divisor, seconds, uses_cpu))
            return;
    }
}

static bool is_listed(const char *name, char *const *names) {
    while (*names && strcmp(*names, name) != 0)
        names++;
    return *names;
}

static bool has_example(const gpud_schema *schema) {
    return schema->examples && schema->examples[0];
}

static enum outcome time_op(struct gpu_bench *suite, const char *name, size_t ops_left,
                            bool uses_cpu) {
    struct sweep sweep = {0};
    enum outcome outcome =
        outcome_of(gpud_describe(suite->bench->client, GPUD_ON_GPU, name, &sweep.schema));
    if (outcome)
        return outcome;
    if (!has_example(sweep.schema))
        return complain(DONE, "%s is left out, since it has no example", name);
    double now = clock_now(), left = suite->deadline - now;
    if (left > 0)
        run_sweep(suite, &sweep,
                  now + left * MOST_EVEN_SHARES / (double)(ops_left + MOST_EVEN_SHARES - 1),
                  uses_cpu);
    else
        snprintf(sweep.problem, sizeof sweep.problem, "no time was left; raise --timeout");
    report_sweep(suite, &sweep);
    return sweep.problem[0] ? complain(FAILED, "%s: %s", name, sweep.problem) : DONE;
}

static enum outcome check_choice(gpud_client *client, const char *name, char *const *on_gpu) {
    const gpud_schema *schema;
    enum outcome outcome = outcome_of(gpud_describe(client, GPUD_ON_GPU, name, &schema));
    if (!outcome && !is_listed(name, on_gpu))
        return complain(INVALID, "%s has no GPU code", name);
    if (!outcome && !has_example(schema))
        return complain(INVALID, "%s has no example to time", name);
    return outcome;
}

static enum outcome time_ops(struct gpu_bench *suite, char *const *names, size_t count,
                             char *const *on_cpu) {
    for (size_t i = 0; i < count; i++)
        suite->name_width = (int)fmax(suite->name_width, (double)strlen(names[i]));
    enum outcome outcome = measure_copy_rates(suite);
    report_start(suite);
    for (size_t i = 0; i < count; i++) {
        if (time_op(suite, names[i], count - i, is_listed(names[i], on_cpu)))
            outcome = FAILED;
    }
    report_end(suite);
    return outcome;
}

enum outcome bench_gpu(const struct bench *bench, const struct list *ops, double timeout) {
    char **on_gpu = NULL, **on_cpu = NULL;
    enum outcome outcome = outcome_of(gpud_list_ops(bench->client, GPUD_ON_GPU, &on_gpu));
    if (!outcome)
        outcome = outcome_of(gpud_ping(bench->client, GPUD_ON_GPU, 0));
    if (!outcome)
        outcome = outcome_of(gpud_list_ops(bench->client, GPUD_ON_LOCAL, &on_cpu));
    for (size_t i = 0; !outcome && i < ops->count; i++)
        outcome = check_choice(bench->client, ops->items[i], on_gpu);
    if (!outcome) {
        struct gpu_bench suite = {bench, clock_now() + (timeout > 0 ? timeout : DEFAULT_TIMEOUT),
                                  .name_width = (int)strlen("Operator")};
        size_t count = ops->count;
        while (!ops->count && on_gpu[count])
            count++;
        outcome = time_ops(&suite, ops->count ? ops->items : on_gpu, count, on_cpu);
    }
    gpud_free((void *)on_gpu);
    gpud_free((void *)on_cpu);
    return outcome;
}
