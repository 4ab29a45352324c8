/* gpudctl bench. Each suite measures some things beside their floors, and adds them as figures. */
#ifndef GPUDCTL_BENCH_H
#define GPUDCTL_BENCH_H

#include <stdbool.h>

#include "measure.h"

struct figure {
    char name[96];  /* For programs. */
    char title[96]; /* For people. */
    char device[128];
    double seconds;
    const char *floor; /* What it is compared with, or NULL. */
    double floor_seconds;
};

struct bench {
    gpud_client *client;
    gpud_place place; /* LOCAL, DAEMON or GPU. */
    double seconds;   /* For each call of measure(). */
    struct figure *figures;
    size_t figure_count;
};

/* `floor` is NULL or outlives the bench; the other strings are copied. */
enum outcome bench_add(struct bench *bench, const char *name, const char *title, const char *device,
                       double seconds, const char *floor, double floor_seconds);

enum outcome bench_tiny_calls(struct bench *bench);
enum outcome bench_large_calls(struct bench *bench);

/* The operator that those two time, as a contender's context. */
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

/* Checks the output, and spoils it so that the next check needs another run. */
enum outcome gelu_check(const struct gelu *gelu);

#endif
