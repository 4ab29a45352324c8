/* Times calls side by side. They take turns, so that whatever disturbs one disturbs all. */
#ifndef GPUDCTL_MEASURE_H
#define GPUDCTL_MEASURE_H

#include "client/cli/clock.h"
#include "client/cli/message.h"

enum { MEASURE_LEAST_RUNS = 4 }; /* Of each call, with its warming up. */

struct timed_call {
    enum outcome (*run)(void *context); /* One sample. */
    void *context;
    size_t calls;   /* That one sample makes. */
    double seconds; /* The result: of one call, in the median sample. */
};

/* After a turn each to warm up, gives them turns for about `seconds`, and at least three. Shows
 * `title` meanwhile if stderr is a terminal. */
enum outcome measure(const char *title, double seconds, struct timed_call *calls, size_t count);

/* A call that is too slow to be pinned in this time spends little of its own on copies. */
#define USUAL_WARM_UP_SECONDS 1.5

/* Repeats a call that moves `bytes` to and from a GPU, until the worker should have pinned its
 * memory, or for about `seconds`. Before that, its copies take a slower path. */
enum outcome warm_up_until_pinned(enum outcome (*run)(void *context), void *context, size_t bytes,
                                  double seconds);

/* For times that a call learns of by itself. It starts as zeros. */
struct samples {
    double *seconds;
    size_t count, capacity;
};

enum outcome samples_add(struct samples *samples, double seconds);

/* Empties it, and returns the median; NaN if there were none. */
double samples_finish(struct samples *samples);

/* Takes 9 columns. NaN is a dash. */
void print_duration(double seconds);

/* For use within one expression: "64 MiB". */
struct size_text {
    char text[16];
};
struct size_text size_text(double bytes);

#endif
