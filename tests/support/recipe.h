/* Turns any bytes into a call of a registered operator, with its data. Every member has a fixed
 * place, so a fuzzer can change one thing at a time, and random bytes often give a valid call. */
#ifndef GPUD_TESTS_RECIPE_H
#define GPUD_TESTS_RECIPE_H

#include "support/op_check.h"

#include "kernels/runtime/program.h"

enum { RECIPE_LENGTHS = 6, RECIPE_AXES = 5, RECIPE_INTS = 4, RECIPE_SPOILS = 3 };

struct number_recipe {
    uint8_t kind, bits[3];
};

struct data_recipe {
    uint8_t style, scale, density, seed;
    struct {
        uint8_t chance, value, position[2];
    } spoils[RECIPE_SPOILS];
};

struct recipe {
    uint8_t op, dtype;
    uint8_t isa, threads; /* For whoever runs it. */
    /* Axes, integer attributes and the range of the data all draw on these, so that they meet. */
    struct number_recipe lengths[RECIPE_LENGTHS];
    struct input_recipe {
        uint8_t dtype, rank, likeness, axes[RECIPE_AXES];
        struct data_recipe data;
    } inputs[CASE_OPERANDS];
    struct attr_recipe {
        uint8_t presence, count;
        struct number_recipe numbers[RECIPE_INTS];
    } attrs[CASE_ATTRS];
};

/* Must not move. The tensors have no data. */
struct drawn_call {
    const struct op_entry *entry;
    size_t input_count, attr_count;
    gpud_tensor inputs[CASE_OPERANDS], outputs[CASE_OPERANDS];
    gpud_attr attrs[CASE_ATTRS];
    int64_t lists[CASE_ATTRS][RECIPE_INTS], lengths[RECIPE_LENGTHS];
    double elements, cost; /* Of inputs and outputs together; the operator's estimate. */
};

void recipe_draw(const struct recipe *recipe, struct drawn_call *call);

/* Release the program after a failure too. */
gpud_status drawn_call_build(const struct drawn_call *call, const gpud_tensor *inputs,
                             struct program *program, struct error *error);

/* Validates the call, and fills in its outputs, elements and cost. */
gpud_status drawn_call_infer(struct drawn_call *call, struct error *error);

/* Runs a call that has been validated, on tensors with its layouts. */
gpud_status drawn_call_run(const struct drawn_call *call, const gpud_tensor *inputs,
                           const gpud_tensor *outputs, struct backend *backend,
                           struct error *error);

/* Whether its attributes let results on tame data be compared between paths. */
bool drawn_call_is_tame(const struct drawn_call *call);

/* Catches gross mistakes only; each operator's own test holds it to its stated tolerance. */
bool drawn_call_agrees(const struct drawn_call *call, const gpud_tensor *inputs,
                       const gpud_tensor *got, const gpud_tensor *want, struct error *error);

void drawn_call_print(const struct drawn_call *call);

/* A random valid call of the registry's operator `op`, with no empty input, and of about this many
 * elements in all. Fails the test if it finds none. */
void recipe_find(size_t op, double least_elements, double most_elements, struct recipe *recipe,
                 struct drawn_call *call);

/* Returns whether the data is tame: finite, and neither huge nor tiny. */
bool recipe_fill(const struct data_recipe *recipe, const struct drawn_call *call,
                 const gpud_tensor *tensor);

void tensors_like(const gpud_tensor *layouts, size_t count, gpud_tensor *tensors);

/* Sets every element to a NaN, an infinity, a limit of some type or the like. */
void fill_with_hostile_values(const gpud_tensor *tensor, uint64_t seed);

#endif
