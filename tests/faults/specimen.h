/* A random call of one operator, with several versions of its data to switch between. */
#ifndef GPUD_TESTS_SPECIMEN_H
#define GPUD_TESTS_SPECIMEN_H

#include "support/recipe.h"

/* The operator accepts the first two. */
enum version { HONEST, ALTERED, HOSTILE, VERSIONS };

/* Must not move. Its tensors are from tensor_new(). */
struct specimen {
    struct drawn_call call;
    gpud_tensor versions[VERSIONS][CASE_OPERANDS];
    gpud_tensor want[CASE_OPERANDS]; /* The outputs for the honest version. */
};

void specimen_make(size_t op, double most_elements, struct specimen *specimen);

void specimen_load(const struct specimen *specimen, enum version version, gpud_tensor *inputs);

/* Gives each input a random version, and now and then fills an output with nonsense. A signal
 * handler may call it. */
void specimen_scribble(const struct specimen *specimen, const gpud_tensor *inputs,
                       const gpud_tensor *outputs, uint64_t random);

void specimen_check(const struct specimen *specimen, const gpud_tensor *outputs);

#endif
