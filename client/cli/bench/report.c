/* The table and the JSON of gpudctl bench --on gpu. */
#include <math.h>
#include <string.h>

#include "base/json.h"
#include "client/cli/bench/gpu.h"

static bool has_table(const struct gpu_bench *suite) {
    return suite->bench->json != stdout;
}

static bool is_simulated(const struct gpu_bench *suite) {
    return strstr(suite->device, "(simulated)");
}

/* A share is the time that plain copies of the same bytes would take, over the time taken. */
static double memory_share(const struct copy_rates *rates, const struct point *point) {
    return point_bytes(point) / rates->memory / point->kernel;
}

static double link_share(const struct copy_rates *rates, const struct point *point) {
    return (point->input_bytes / rates->upload + point->output_bytes / rates->download) /
           point->buffers;
}

/* Both directions run together until one is done, and the other then has the link to itself. */
static double duplex_share(const struct gpu_bench *suite, const struct point *point) {
    double both = fmin(point->input_bytes, point->output_bytes);
    double seconds = both / suite->duplex_rate + (point->input_bytes - both) / suite->rates.upload +
                     (point->output_bytes - both) / suite->rates.download;
    return seconds / point->buffers;
}

static bool wins_with_buffers(const struct point *point) {
    return point->buffers < point->cpu;
}

static bool wins_with_ordinary(const struct point *point) {
    return point->ordinary < point->cpu;
}

static bool is_chosen(const struct point *point) {
    return point->auto_uses_gpu;
}

/* The least size from which `holds` does at every size that the CPU ran. It is infinite if there
 * is none, and NaN if the CPU never ran. */
static double threshold(const struct sweep *sweep, bool (*holds)(const struct point *point)) {
    double bytes = NAN;
    for (size_t i = 0; i < sweep->count && !isnan(sweep->points[i].cpu); i++)
        bytes = holds(&sweep->points[i]) ? fmin(bytes, point_bytes(&sweep->points[i])) : INFINITY;
    return bytes;
}

static bool is_cached(const struct gpu_bench *suite, const struct point *point) {
    return point_bytes(point) < 2 * suite->rates.cache_bytes;
}

static void print_rate(const char *what, double rate) {
    if (rate > 0)
        printf("  %-44s%8.1f GB/s\n", what, rate / 1e9);
    else
        printf("  %-44s%8s\n", what, "unknown");
}

static void print_share(double share) {
    if (isfinite(share))
        printf(" %5.0f%%", 100 * share);
    else
        printf(" %6s", "-");
}

static void print_threshold(double bytes) {
    printf(" %8s", isnan(bytes) ? "-" : isinf(bytes) ? "never" : size_text(bytes).text);
}

static void print_heading(const struct gpu_bench *suite) {
    if (is_simulated(suite))
        puts("This GPU is simulated: its times mean nothing.");
    printf("Plain copies on %s:\n", suite->device[0] ? suite->device : "the GPU");
    print_rate("Memory, counting bytes read and written", suite->rates.memory);
    print_rate("Link, up from pinned memory", suite->rates.upload);
    print_rate("Link, down to pinned memory", suite->rates.download);
    print_rate("Link, each way with both at once", suite->duplex_rate);
    printf("\n%*s %17s %8s\n", suite->name_width + 62, "", "GPU wins from, in", "auto");
    printf("%-*s %8s  %9s %6s %10s %6s %6s %9s %8s %8s %8s\n", suite->name_width, "Operator",
           "Size", "Kernel", "Memory", "End to end", "Link", "Duplex", "CPU", "buffers", "ordinary",
           "from");
}

static void print_row(const struct gpu_bench *suite, const struct sweep *sweep) {
    printf("%-*s", suite->name_width, sweep->schema->name);
    if (sweep->count) {
        const struct point *last = &sweep->points[sweep->count - 1];
        printf(" %8s%c ", size_text(point_bytes(last)).text, is_cached(suite, last) ? '*' : ' ');
        print_duration(last->kernel);
        print_share(memory_share(&suite->rates, last));
        fputs("  ", stdout);
        print_duration(last->buffers);
        print_share(link_share(&suite->rates, last));
        print_share(duplex_share(suite, last));
        putchar(' ');
        print_duration(last->cpu);
        print_threshold(threshold(sweep, wins_with_buffers));
        print_threshold(threshold(sweep, wins_with_ordinary));
        print_threshold(threshold(sweep, is_chosen));
    }
    puts(sweep->problem[0] ? " FAILED" : "");
}

static void print_legend(const struct gpu_bench *suite) {
    printf("\nSize counts inputs and outputs; * is under twice the GPU's L2 cache, of %s.\n"
           "Memory: the kernels' rate over a plain copy's. Link: likewise, from end to end, over\n"
           "an upload and then a download. Duplex: over the two at once.\n"
           "The last column is the size from which auto chooses the GPU.\n"
           "A request that is too small for the worker to time has no Kernel.\n",
           size_text(suite->rates.cache_bytes).text);
}

static void write_number(FILE *out, const char *name, double value) {
    if (isfinite(value))
        fprintf(out, ", \"%s\": %.10g", name, value);
    else
        fprintf(out, ", \"%s\": null", name);
}

static void write_heading(const struct gpu_bench *suite, FILE *out) {
    const struct copy_rates *rates = &suite->rates;
    fprintf(out, "{\"version\": \"%s\"", gpud_version());
    json_text_member(out, "device", suite->device);
    json_bool_member(out, "simulated", is_simulated(suite));
    write_number(out, "l2_bytes", rates->cache_bytes > 0 ? rates->cache_bytes : NAN);
    write_number(out, "memory_rate", rates->memory > 0 ? rates->memory : NAN);
    write_number(out, "upload_rate", rates->upload > 0 ? rates->upload : NAN);
    write_number(out, "download_rate", rates->download > 0 ? rates->download : NAN);
    write_number(out, "duplex_rate", suite->duplex_rate > 0 ? suite->duplex_rate : NAN);
    fputs(", \"operators\": [", out);
}

static void write_point(const struct gpu_bench *suite, const struct point *point, FILE *out) {
    const struct copy_rates *rates = &suite->rates;
    fprintf(out, "\n    {\"input_bytes\": %.0f", point->input_bytes);
    write_number(out, "output_bytes", point->output_bytes);
    write_number(out, "kernel_seconds", point->kernel);
    write_number(out, "copy_seconds", point->copy);
    write_number(out, "buffers_seconds", point->buffers);
    write_number(out, "ordinary_seconds", point->ordinary);
    write_number(out, "cpu_seconds", point->cpu);
    write_number(out, "pinned_bytes", point->pinned_bytes);
    write_number(out, "memory_share", memory_share(rates, point));
    write_number(out, "link_share", link_share(rates, point));
    write_number(out, "duplex_share", duplex_share(suite, point));
    json_text_member(out, "auto", isnan(point->cpu) ? "" : point->auto_uses_gpu ? "gpu" : "local");
    fputc('}', out);
}

static void write_sweep(const struct gpu_bench *suite, const struct sweep *sweep, FILE *out) {
    fprintf(out, "%s\n  {\"name\": ", suite->reported ? "," : "");
    json_string(out, sweep->schema->name);
    json_text_member(out, "example", sweep->example);
    json_text_member(out, "problem", sweep->problem);
    write_number(out, "buffer_wins_from", threshold(sweep, wins_with_buffers));
    write_number(out, "ordinary_wins_from", threshold(sweep, wins_with_ordinary));
    write_number(out, "auto_from", threshold(sweep, is_chosen));
    fputs(", \"sizes\": [", out);
    for (size_t i = 0; i < sweep->count; i++) {
        fputs(i ? "," : "", out);
        write_point(suite, &sweep->points[i], out);
    }
    fputs("]}", out);
}

void report_start(const struct gpu_bench *suite) {
    if (has_table(suite))
        print_heading(suite);
    if (suite->bench->json)
        write_heading(suite, suite->bench->json);
    fflush(NULL);
}

void report_sweep(struct gpu_bench *suite, const struct sweep *sweep) {
    if (has_table(suite))
        print_row(suite, sweep);
    if (suite->bench->json)
        write_sweep(suite, sweep, suite->bench->json);
    suite->reported++;
    fflush(NULL);
}

void report_end(const struct gpu_bench *suite) {
    FILE *json = suite->bench->json;
    if (has_table(suite))
        print_legend(suite);
    if (json) {
        fputs("\n]", json);
        json_bool_member(json, "disturbed", suite->is_disturbed || suite->has_moved);
        fputs("}\n", json);
    }
    fflush(NULL);
    if (suite->is_disturbed)
        say("other clients used the GPU meanwhile, so these figures are not to be trusted");
    if (suite->has_moved)
        say("requests ran on several GPUs; to measure one, start a daemon with --gpus");
}
