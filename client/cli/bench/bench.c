/* The bench command, and the table and JSON of its suites of calls. */
#include "client/cli/bench/bench.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "client/cli/commands.h"

#define DEFAULT_SECONDS 1.0

static enum outcome (*const suites[])(struct bench *bench) = {bench_tiny_calls, bench_large_calls};

enum outcome bench_add(struct bench *bench, const char *name, const char *title, const char *device,
                       double seconds, const char *baseline, double baseline_seconds) {
    struct figure *figures = realloc(bench->figures, (bench->figure_count + 1) * sizeof *figures);
    if (!figures)
        return complain(FAILED, "out of memory");
    bench->figures = figures;
    struct figure *figure = &figures[bench->figure_count++];
    *figure = (struct figure){
        .seconds = seconds, .baseline = baseline, .baseline_seconds = baseline_seconds};
    snprintf(figure->name, sizeof figure->name, "%s", name);
    snprintf(figure->title, sizeof figure->title, "%s", title);
    snprintf(figure->device, sizeof figure->device, "%s", device);
    return DONE;
}

/* Under `auto` the daemon is measured if there is one. */
static enum outcome choose_place(struct bench *bench) {
    float input, output;
    struct gelu gelu = gelu_new(bench->client, bench->place, &input, &output, 1);
    enum outcome outcome = gelu_run(&gelu);
    if (outcome)
        return outcome;
    bool is_absent = gelu.result.reason != GPUD_REASON_ASKED &&
                     gpud_ping(bench->client, GPUD_ON_DAEMON, 0) != GPUD_OK;
    if (is_absent)
        say("measuring local calls only: %s", gpud_error());
    bool is_local = is_absent || gelu.result.reason == GPUD_REASON_ASKED;
    bench->place = is_local ? GPUD_ON_LOCAL : GPUD_ON_DAEMON;
    return DONE;
}

static int widest(int width, const char *text) {
    int length = text ? (int)strlen(text) : 0;
    return length > width ? length : width;
}

static void print_table(const struct bench *bench) {
    int titles = widest(0, "What"), devices = widest(0, "On"), baselines = widest(0, "Floor");
    for (size_t i = 0; i < bench->figure_count; i++) {
        titles = widest(titles, bench->figures[i].title);
        devices = widest(devices, bench->figures[i].device);
        baselines = widest(baselines, bench->figures[i].baseline);
    }
    printf("%-*s  %-*s  %9s   %-*s  %9s  %6s\n", titles, "What", devices, "On", "Median", baselines,
           "Floor", "Median", "Ratio");
    for (size_t i = 0; i < bench->figure_count; i++) {
        const struct figure *figure = &bench->figures[i];
        printf("%-*s  %-*s  ", titles, figure->title, devices, figure->device);
        print_duration(figure->seconds);
        if (figure->baseline) {
            printf("   %-*s  ", baselines, figure->baseline);
            print_duration(figure->baseline_seconds);
            printf("  %6.2f", figure->seconds / figure->baseline_seconds);
        }
        putchar('\n');
    }
}

static void write_json(const struct bench *bench, FILE *out) {
    fprintf(out, "{\"version\": \"%s\", \"figures\": [", gpud_version());
    for (size_t i = 0; i < bench->figure_count; i++) {
        const struct figure *figure = &bench->figures[i];
        fprintf(out, "%s\n  {\"name\": \"%s\"", i ? "," : "", figure->name);
        json_text_member(out, "device", figure->device);
        if (figure->baseline) {
            json_text_member(out, "floor", figure->baseline);
            fprintf(out, ", \"floor_seconds\": %.6g, \"ratio\": %.6g", figure->baseline_seconds,
                    figure->seconds / figure->baseline_seconds);
        }
        fprintf(out, ", \"seconds\": %.6g}", figure->seconds);
    }
    fputs("\n]}\n", out);
}

static enum outcome bench_calls(struct bench *bench) {
    enum outcome outcome = choose_place(bench);
    for (size_t i = 0; !outcome && i < COUNT_OF(suites); i++)
        outcome = suites[i](bench);
    if (!outcome && bench->json)
        write_json(bench, bench->json);
    if (!outcome && bench->json != stdout)
        print_table(bench);
    free(bench->figures);
    return outcome;
}

static bool wants_gpu(const struct arguments *arguments) {
    const char *usual = getenv("GPUD_ON");
    return arguments->flags & FLAG_ON ? arguments->place == GPUD_ON_GPU
                                      : usual && strcmp(usual, "gpu") == 0;
}

enum outcome command_bench(gpud_client *client, const struct arguments *arguments) {
    bool is_on_gpu = wants_gpu(arguments);
    if (!is_on_gpu && (arguments->words.count || arguments->flags & FLAG_TIMEOUT))
        return complain(INVALID, "bench takes %s only with --on gpu",
                        arguments->words.count ? "operators" : "--timeout");
    if (arguments->outputs.count + !!(arguments->flags & FLAG_JSON) > 1)
        return complain(INVALID, "bench writes its JSON once: give either --json or one -o");
    struct bench bench = {client, arguments->place,
                          arguments->flags & FLAG_DURATION ? arguments->duration : DEFAULT_SECONDS,
                          arguments->size, arguments->flags & FLAG_JSON ? stdout : NULL};
    const char *path = arguments->outputs.items[0];
    if (path && !(bench.json = strcmp(path, "-") == 0 ? stdout : fopen(path, "we")))
        return complain(FAILED, "cannot write %s: %s", path, strerror(errno));
    enum outcome outcome =
        is_on_gpu ? bench_gpu(&bench, &arguments->words, arguments->timeout) : bench_calls(&bench);
    if (bench.json && bench.json != stdout) {
        bool has_failed = ferror(bench.json);
        if (fclose(bench.json) != 0 || has_failed)
            outcome = complain(FAILED, "cannot write %s: %s", path, strerror(errno));
    }
    return outcome;
}
