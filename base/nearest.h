/* Finding the name that someone meant to type. */
#ifndef GPUD_BASE_NEAREST_H
#define GPUD_BASE_NEAREST_H

#include <stdbool.h>
#include <stddef.h>

/* Start as {typed}, and offer it each valid name. */
struct nearest {
    const char *typed;
    const char *best; /* NULL until a name is offered. */
    size_t distance;
};

void nearest_offer(struct nearest *nearest, const char *name);

/* Whether the best name is near enough to take the typed one for a typing mistake. */
bool nearest_is_close(const struct nearest *nearest);

#endif
