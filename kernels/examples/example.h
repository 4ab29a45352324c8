/* Seeded arguments of any size, from a schema's examples. See docs/reference/packs.md. */
#ifndef GPUD_EXAMPLES_EXAMPLE_H
#define GPUD_EXAMPLES_EXAMPLE_H

#include "kernels/examples/attrs.h"

enum { EXAMPLE_TEXT_BYTES = 2048 };

struct tolerance {
    bool is_given;
    double abs, rel, l2;
};

struct example {
    char text[EXAMPLE_TEXT_BYTES]; /* With its alternatives chosen, and numbers in place of N. */
    int64_t n;
    gpud_tensor inputs[GPUD_MAX_OPERANDS];
    size_t input_count;
    size_t bytes; /* Of all inputs. */
    struct attrs attrs;
    struct tolerance tolerance;
    char problem[256]; /* Why the last call failed. */

    /* These point into `words`, as the attributes do; so an example must not be copied. */
    const char *ranges[GPUD_MAX_OPERANDS];
    char words[EXAMPLE_TEXT_BYTES];
};

/* How many calls `pattern` stands for: the most alternatives in one pair of braces. */
size_t example_forms(const char *pattern);

/* Reads one form of `pattern`, with the largest N whose inputs take at most `bytes`, or else with
 * N = 1. The inputs get no data. */
bool example_read(struct example *example, const gpud_schema *schema, const char *pattern,
                  size_t form, size_t bytes);

/* The same, with a given N. */
bool example_read_at(struct example *example, const gpud_schema *schema, const char *pattern,
                     size_t form, int64_t n);

/* Writes the inputs' elements. An input whose `data` is NULL gets it from malloc() first. */
bool example_fill(struct example *example, uint64_t seed);

/* Passes each input's `data` to free(). */
void example_free(struct example *example);

/* The next of a seeded sequence, from 0 to below 1. */
double example_random(uint64_t *state);

/* A complex tensor as a flat real one; any other as it is. */
gpud_tensor real_parts(const gpud_tensor *tensor);

#endif
