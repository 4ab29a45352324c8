/* gpudctl bench. Each suite times some calls beside their baselines, and adds figures. */
#ifndef GPUDCTL_BENCH_H
#define GPUDCTL_BENCH_H

#include <stdio.h>

#include "client/cli/arguments.h"
#include "client/cli/bench/measure.h"

struct figure {
    char name[96];  /* For programs. */
    char title[96]; /* For people. */
    char device[128];
    double seconds;
    const char *baseline; /* What it is compared with, or NULL. */
    double baseline_seconds;
};

struct bench {
    gpud_client *client;
    gpud_place place; /* For calls: LOCAL or DAEMON. */
    double seconds;   /* For each call of measure(). */
    size_t bytes;     /* Of the large calls; 0 for a suite's default. */
    FILE *json;       /* May be NULL. Unless it is stdout, that gets a table. */
    struct figure *figures;
    size_t figure_count;
};

/* `baseline` is NULL or outlives the bench; the other strings are copied. */
enum outcome bench_add(struct bench *bench, const char *name, const char *title, const char *device,
                       double seconds, const char *baseline, double baseline_seconds);

enum outcome bench_tiny_calls(struct bench *bench);
enum outcome bench_large_calls(struct bench *bench);

/* Times the operators that are named, or else all, in about `timeout` seconds unless that is 0. */
enum outcome bench_gpu(const struct bench *bench, const struct list *ops, double timeout);

/* The operator that the suites of calls time, as the context of a timed_call. */
struct gelu {
    gpud_client *client;
    gpud_options options;
    gpud_tensor input, output;
    gpud_result result;
};

/* Fills the input. */
struct gelu gelu_new(gpud_client *client, gpud_place place, float *input, float *output,
                     size_t length);
enum outcome gelu_run(void *context);

/* Checks the output, and overwrites it so that the next check needs another run. */
enum outcome gelu_check(const struct gelu *gelu);

#endif
