/* Timing things side by side. They take turns, so that whatever disturbs one disturbs all. */
#ifndef GPUDCTL_MEASURE_H
#define GPUDCTL_MEASURE_H

#include "message.h"

struct contender {
    enum outcome (*run)(void *context); /* One sample. */
    void *context;
    size_t calls;   /* In a sample. */
    double seconds; /* The result: of one call, in the median sample. */
};

/* After a turn each to warm up, gives them turns for about `seconds`, and at least three. Shows
 * `title` meanwhile if stderr is a terminal. */
enum outcome measure(const char *title, double seconds, struct contender *contenders, size_t count);

#endif
