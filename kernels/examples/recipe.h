/* Turns any bytes into arguments for a schema. Every member of a recipe has a fixed place, so a
 * fuzzer can change one thing at a time, and random bytes often give a valid call. */
#ifndef GPUD_EXAMPLES_RECIPE_H
#define GPUD_EXAMPLES_RECIPE_H

#include "kernels/examples/example.h"

enum {
    RECIPE_LENGTHS = 6,
    RECIPE_AXES = 5,
    RECIPE_INTS = 4,
    RECIPE_RARELY = 240 /* A byte from this on picks what is seldom valid. */
};

struct number_recipe {
    uint8_t kind, bits[3];
};

struct recipe {
    /* From RECIPE_RARELY on, this picks one of the schema's examples instead, for operators whose
     * rules chance would not meet. `dtype` then picks its form, and the first length is its N. */
    uint8_t example;
    uint8_t dtype;
    /* Axes and integer attributes both draw on these, so that they often match. */
    struct number_recipe lengths[RECIPE_LENGTHS];
    struct input_recipe {
        uint8_t dtype, rank, likeness, axes[RECIPE_AXES];
    } inputs[GPUD_MAX_OPERANDS];
    struct attr_recipe {
        uint8_t presence, count;
        struct number_recipe numbers[RECIPE_INTS];
    } attrs[GPUD_MAX_ATTRS];
};

/* Draws the bytes that matter to the schema, and picks no example. */
void recipe_randomize(struct recipe *recipe, const gpud_schema *schema, uint64_t *state);

void recipe_lengths(const struct recipe *recipe, int64_t lengths[RECIPE_LENGTHS]);

/* Sets the inputs' layouts and the attributes of `call`, which need not be valid. `lengths` is from
 * recipe_lengths(), or the caller's own choice. */
void recipe_draw(const struct recipe *recipe, const gpud_schema *schema, const int64_t *lengths,
                 struct example *call);

/* Writes a random example, in the notation of a schema's. Only the operator knows if it is valid.
 */
void example_guess(const gpud_schema *schema, uint64_t *state, char text[EXAMPLE_TEXT_BYTES]);

#endif
