#include "bench.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "commands.h"

#define DEFAULT_SECONDS 1.0

static enum outcome (*const suites[])(struct bench *bench) = {bench_tiny_calls, bench_large_calls};

enum outcome bench_add(struct bench *bench, const char *name, const char *title, const char *device,
                       double seconds, const char *floor, double floor_seconds) {
    struct figure *figures = realloc(bench->figures, (bench->figure_count + 1) * sizeof *figures);
    if (!figures)
        return complain(FAILED, "out of memory");
    bench->figures = figures;
    struct figure *figure = &figures[bench->figure_count++];
    *figure = (struct figure){.seconds = seconds, .floor = floor, .floor_seconds = floor_seconds};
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
    if (outcome || bench->place == GPUD_ON_GPU)
        return outcome;
    bool is_absent = gelu.result.reason != GPUD_REASON_ASKED &&
                     gpud_ping(bench->client, GPUD_ON_DAEMON, 0) != GPUD_OK;
    if (is_absent)
        say("measuring local calls only: %s", gpud_error());
    bool is_local = is_absent || gelu.result.reason == GPUD_REASON_ASKED;
    bench->place = is_local ? GPUD_ON_LOCAL : GPUD_ON_DAEMON;
    return DONE;
}

static void print_duration(double seconds) {
    static const char *const units[] = {"s ", "ms", "us", "ns"};
    size_t unit = 0;
    for (; seconds < 1 && unit + 1 < COUNT_OF(units); unit++)
        seconds *= 1000;
    printf("%6.*f %s", seconds < 10 ? 2 : seconds < 100 ? 1 : 0, seconds, units[unit]);
}

static int widest(int width, const char *text) {
    int length = text ? (int)strlen(text) : 0;
    return length > width ? length : width;
}

static void print_table(const struct bench *bench) {
    int titles = widest(0, "What"), devices = widest(0, "On"), floors = widest(0, "Floor");
    for (size_t i = 0; i < bench->figure_count; i++) {
        titles = widest(titles, bench->figures[i].title);
        devices = widest(devices, bench->figures[i].device);
        floors = widest(floors, bench->figures[i].floor);
    }
    printf("%-*s  %-*s  %9s   %-*s  %9s  %6s\n", titles, "What", devices, "On", "Median", floors,
           "Floor", "Median", "Ratio");
    for (size_t i = 0; i < bench->figure_count; i++) {
        const struct figure *figure = &bench->figures[i];
        printf("%-*s  %-*s  ", titles, figure->title, devices, figure->device);
        print_duration(figure->seconds);
        if (figure->floor) {
            printf("   %-*s  ", floors, figure->floor);
            print_duration(figure->floor_seconds);
            printf("  %6.2f", figure->seconds / figure->floor_seconds);
        }
        putchar('\n');
    }
}

/* The library's text has no control characters. */
static void print_member(const char *name, const char *text) {
    printf("\"%s\": \"", name);
    for (; *text; text++)
        printf("%s%c", *text == '"' || *text == '\\' ? "\\" : "", *text);
    fputs("\", ", stdout);
}

static void print_json(const struct bench *bench) {
    printf("{\"version\": \"%s\", \"figures\": [", gpud_version());
    for (size_t i = 0; i < bench->figure_count; i++) {
        const struct figure *figure = &bench->figures[i];
        printf("%s\n  {", i ? "," : "");
        print_member("name", figure->name);
        print_member("device", figure->device);
        if (figure->floor) {
            print_member("floor", figure->floor);
            printf("\"floor_seconds\": %.6g, \"ratio\": %.6g, ", figure->floor_seconds,
                   figure->seconds / figure->floor_seconds);
        }
        printf("\"seconds\": %.6g}", figure->seconds);
    }
    puts("\n]}");
}

enum outcome command_bench(gpud_client *client, const struct arguments *arguments) {
    struct bench bench = {client, arguments->place,
                          arguments->flags & FLAG_DURATION ? arguments->duration : DEFAULT_SECONDS};
    enum outcome outcome = choose_place(&bench);
    for (size_t i = 0; !outcome && i < COUNT_OF(suites); i++)
        outcome = suites[i](&bench);
    if (!outcome)
        (arguments->flags & FLAG_JSON ? print_json : print_table)(&bench);
    free(bench.figures);
    return outcome;
}
