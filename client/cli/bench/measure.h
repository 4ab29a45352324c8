/* Timing things side by side. They take turns, so that whatever disturbs one disturbs all. */
#ifndef GPUDCTL_MEASURE_H
#define GPUDCTL_MEASURE_H

#include "client/cli/message.h"

enum { MEASURE_LEAST_RUNS = 4 }; /* Of each contender, with its warming up. */

struct contender {
    enum outcome (*run)(void *context); /* One sample. */
    void *context;
    size_t calls;   /* In a sample. */
    double seconds; /* The result: of one call, in the median sample. */
};

/* After a turn each to warm up, gives them turns for about `seconds`, and at least three. Shows
 * `title` meanwhile if stderr is a terminal. */
enum outcome measure(const char *title, double seconds, struct contender *contenders, size_t count);

/* For times that a contender learns of by itself. It starts as zeros. */
struct samples {
    double *seconds;
    size_t count, capacity;
};

enum outcome samples_add(struct samples *samples, double seconds);

/* Empties it, and returns the median; NaN if there were none. */
double samples_finish(struct samples *samples);

double measure_now(void);

/* Takes 9 columns. NaN is a dash. */
void print_duration(double seconds);

/* For use within one expression: "64 MiB". */
struct size_text {
    char text[16];
};
struct size_text size_text(double bytes);

#endif
