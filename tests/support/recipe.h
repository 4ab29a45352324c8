/* Calls of the registered operators, with their data, made from any bytes. */
#ifndef GPUD_TESTS_RECIPE_H
#define GPUD_TESTS_RECIPE_H

#include "support/op_check.h"

#include "kernels/examples/recipe.h"
#include "kernels/runtime/program.h"

enum { RECIPE_SPOILS = 3 };

struct data_recipe {
    uint8_t style, scale, density, seed;
    struct {
        uint8_t chance, value, position[2];
    } spoils[RECIPE_SPOILS];
};

struct call_recipe {
    uint8_t op;
    uint8_t isa, threads; /* For whoever runs it. */
    struct recipe arguments;
    struct data_recipe data[GPUD_MAX_OPERANDS];
};

/* Must not move. The tensors have no data. */
struct drawn_call {
    const struct op_entry *entry;
    size_t input_count, attr_count;
    size_t output_count; /* Known once the call has been inferred. */
    gpud_tensor *inputs, outputs[GPUD_MAX_OPERANDS];
    const gpud_attr *attrs;
    int64_t lengths[RECIPE_LENGTHS]; /* The data's range draws on these too. */
    double elements, cost;           /* Of inputs and outputs together; the operator's estimate. */
    struct example storage;
};

/* Random bytes for the registry's operator `op`. */
void call_recipe_randomize(struct call_recipe *recipe, size_t op);

void call_recipe_draw(const struct call_recipe *recipe, struct drawn_call *call);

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

/* Whether no input has more elements or a longer axis than this. Validating a larger call can be
 * slow. */
bool drawn_call_is_modest(const struct drawn_call *call, double most_elements);

struct op_case drawn_call_case(const struct drawn_call *call);
void drawn_call_print(const struct drawn_call *call);

/* A random valid call of the registry's operator `op`, with no empty input, and of about this many
 * elements in all. Fails the test if it finds none. */
void recipe_find(size_t op, double least_elements, double most_elements, struct call_recipe *recipe,
                 struct drawn_call *call);

/* Returns whether the data is tame: finite, and neither huge nor tiny. */
bool recipe_fill(const struct data_recipe *recipe, const struct drawn_call *call,
                 const gpud_tensor *tensor);

void tensors_like(const gpud_tensor *layouts, size_t count, gpud_tensor *tensors);

/* Sets every element to a NaN, an infinity, a limit of some type or the like. */
void fill_with_hostile_values(const gpud_tensor *tensor, uint64_t seed);

#endif
