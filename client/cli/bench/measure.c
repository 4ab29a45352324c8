#include "client/cli/bench/measure.h"

#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* Long enough for the scheduler and the caches to settle on a call. */
#define TURN_SECONDS 0.01

/* A worker pins a region once large tensors have moved a multiple of its size. The region is taken
 * to be at most twice the call's bytes, unless it has the least size. */
enum { LEAST_PINNED_BYTES = 256 << 10, LEAST_REGION_BYTES = 8 << 20, PIN_AFTER_MULTIPLE = 4 };

enum { LEAST_ROUNDS = MEASURE_LEAST_RUNS - 1, MOST_SAMPLES = 1 << 22 };

enum outcome samples_add(struct samples *samples, double seconds) {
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

double samples_finish(struct samples *samples) {
    if (!samples->seconds)
        return NAN;
    qsort(samples->seconds, samples->count, sizeof(double), compare_seconds);
    double sum = samples->seconds[(samples->count - 1) / 2] + samples->seconds[samples->count / 2];
    free(samples->seconds);
    *samples = (struct samples){0};
    return sum / 2;
}

enum outcome warm_up_until_pinned(enum outcome (*run)(void *context), void *context, size_t bytes,
                                  double seconds) {
    if (bytes < LEAST_PINNED_BYTES)
        return DONE;
    double region_bytes = fmax(LEAST_REGION_BYTES, 2 * (double)bytes);
    size_t runs = (size_t)(PIN_AFTER_MULTIPLE * region_bytes / (double)bytes) + 1;
    /* Every run counts as the fastest one, so that other load does not cut the warm-up short. */
    double fastest = seconds / 2;
    enum outcome outcome = DONE;
    for (size_t i = 0; !outcome && i < runs && (double)i * fastest < seconds; i++) {
        double start = clock_now();
        outcome = run(context);
        fastest = fmin(fastest, clock_now() - start);
    }
    return outcome;
}

/* `samples` is NULL for warming up. */
static enum outcome take_turn(const struct timed_call *call, double seconds,
                              struct samples *samples) {
    double until = clock_now() + seconds, end;
    enum outcome outcome;
    do {
        double start = clock_now();
        outcome = call->run(call->context);
        end = clock_now();
        if (!outcome && samples)
            outcome = samples_add(samples, (end - start) / (double)call->calls);
    } while (!outcome && end < until);
    return outcome;
}

/* The cursor stays at the start of the line, so that a complaint overwrites it. */
static void show_progress(const char *title, double progress) {
    if (!isatty(STDERR_FILENO))
        return;
    if (title)
        fprintf(stderr, "\033[K%s: %.0f%%\r", title, 100 * progress);
    else
        fputs("\033[K", stderr);
}

enum outcome measure(const char *title, double seconds, struct timed_call *calls, size_t count) {
    struct samples *samples = calloc(count, sizeof *samples);
    if (!samples)
        return complain(FAILED, "out of memory");
    enum outcome outcome = DONE;
    double turn_seconds = fmin(TURN_SECONDS, seconds / (double)(LEAST_ROUNDS * count));
    show_progress(title, 0);
    for (size_t i = 0; !outcome && i < count; i++)
        outcome = take_turn(&calls[i], turn_seconds, NULL);

    double start = clock_now(), progress = 0;
    for (size_t round = 0; !outcome && progress < 1; round++) {
        show_progress(title, progress);
        for (size_t turn = 0; !outcome && turn < count; turn++) {
            size_t i = round % 2 ? count - 1 - turn : turn; /* None always follows the same one. */
            outcome = take_turn(&calls[i], turn_seconds, &samples[i]);
        }
        progress = fmin((clock_now() - start) / seconds, (double)(round + 1) / LEAST_ROUNDS);
    }
    for (size_t i = 0; i < count; i++)
        calls[i].seconds = samples_finish(&samples[i]);
    free(samples);
    if (!outcome)
        show_progress(NULL, 1);
    return outcome;
}

void print_duration(double seconds) {
    static const char *const units[] = {"s ", "ms", "us", "ns"};
    size_t unit = 0;
    for (; seconds < 0.9995 && unit + 1 < COUNT_OF(units); unit++)
        seconds *= 1000;
    if (isnan(seconds))
        printf("%9s", "-");
    else
        printf("%6.*f %s", seconds < 10 ? 2 : seconds < 100 ? 1 : 0, seconds, units[unit]);
}

struct size_text size_text(double bytes) {
    static const char *const units[] = {"B", "KiB", "MiB", "GiB"};
    size_t unit = 0;
    for (; bytes >= 1000 && unit + 1 < COUNT_OF(units); unit++)
        bytes /= 1024;
    struct size_text size;
    snprintf(size.text, sizeof size.text, "%.*g %s", bytes < 10 ? 2 : 3, bytes, units[unit]);
    return size;
}
