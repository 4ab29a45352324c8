/* A random call of one operator, with several versions of its data to switch between. */
#ifndef GPUD_TESTS_MUTABLE_CALL_H
#define GPUD_TESTS_MUTABLE_CALL_H

#include "support/recipe.h"

/* The operator accepts the first two. */
enum version { ORIGINAL, ALTERED, HOSTILE, VERSIONS };

/* Must not move. Its tensors are from tensor_new(). */
struct mutable_call {
    struct drawn_call call;
    gpud_tensor versions[VERSIONS][CASE_OPERANDS];
    gpud_tensor want[CASE_OPERANDS]; /* The outputs for the original version. */
};

void mutable_call_make(size_t op, double most_elements, struct mutable_call *subject);

void mutable_call_load(const struct mutable_call *subject, enum version version,
                       gpud_tensor *inputs);

/* Gives each input a random version, and now and then fills an output with nonsense. A signal
 * handler may call it. */
void mutable_call_rewrite(const struct mutable_call *subject, const gpud_tensor *inputs,
                          const gpud_tensor *outputs, uint64_t random);

void mutable_call_check(const struct mutable_call *subject, const gpud_tensor *outputs);

#endif
