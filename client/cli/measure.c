#include "measure.h"

#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

/* Long enough for the scheduler and the caches to settle on a contender. */
#define TURN_SECONDS 0.01

enum { LEAST_ROUNDS = 3, MOST_SAMPLES = 1 << 22 };

struct samples {
    double *seconds;
    size_t count, capacity;
};

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static enum outcome record(struct samples *samples, double seconds) {
    if (samples->count == MOST_SAMPLES)
        return DONE;
    if (samples->count == samples->capacity) {
        size_t capacity = samples->capacity ? 2 * samples->capacity : 1024;
        double *larger = realloc(samples->seconds, capacity * sizeof *larger);
        if (!larger)
            return complain(FAILED, "out of memory");
        samples->seconds = larger;
        samples->capacity = capacity;
    }
    samples->seconds[samples->count++] = seconds;
    return DONE;
}

static int compare_seconds(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static double median(struct samples *samples) {
    if (!samples->seconds)
        return NAN;
    qsort(samples->seconds, samples->count, sizeof(double), compare_seconds);
    return (samples->seconds[(samples->count - 1) / 2] + samples->seconds[samples->count / 2]) / 2;
}

/* `samples` is NULL for warming up. */
static enum outcome take_turn(const struct contender *contender, struct samples *samples) {
    double until = now() + TURN_SECONDS, end;
    enum outcome outcome;
    do {
        double start = now();
        outcome = contender->run(contender->context);
        end = now();
        if (!outcome && samples)
            outcome = record(samples, (end - start) / (double)contender->calls);
    } while (!outcome && end < until);
    return outcome;
}

/* The cursor stays at the start of the line, so that a complaint overwrites it. */
static void show_progress(const char *title, double share) {
    if (!isatty(STDERR_FILENO))
        return;
    if (title)
        fprintf(stderr, "\033[K%s: %.0f%%\r", title, 100 * share);
    else
        fputs("\033[K", stderr);
}

enum outcome measure(const char *title, double seconds, struct contender *contenders,
                     size_t count) {
    struct samples *samples = calloc(count, sizeof *samples);
    if (!samples)
        return complain(FAILED, "out of memory");
    enum outcome outcome = DONE;
    show_progress(title, 0);
    for (size_t i = 0; !outcome && i < count; i++)
        outcome = take_turn(&contenders[i], NULL);

    double start = now(), share = 0;
    for (size_t round = 0; !outcome && share < 1; round++) {
        show_progress(title, share);
        for (size_t turn = 0; !outcome && turn < count; turn++) {
            size_t i = round % 2 ? count - 1 - turn : turn; /* None always follows the same one. */
            outcome = take_turn(&contenders[i], &samples[i]);
        }
        share = fmin((now() - start) / seconds, (double)(round + 1) / LEAST_ROUNDS);
    }
    for (size_t i = 0; i < count; i++) {
        contenders[i].seconds = median(&samples[i]);
        free(samples[i].seconds);
    }
    free(samples);
    if (!outcome)
        show_progress(NULL, 1);
    return outcome;
}
