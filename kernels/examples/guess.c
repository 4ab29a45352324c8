/* Writes a random recipe's call as an example, for operators that come with none. */
#include <inttypes.h>

#include "kernels/common/tensor.h"
#include "kernels/examples/recipe.h"

#define add(text, ...) text_append(text, EXAMPLE_TEXT_BYTES, __VA_ARGS__)

/* No recipe has these lengths of its own, so they can stand for those that grow. */
enum { LENGTH_N = 101, LENGTH_N_PLUS_2 = 103 };

/* Extreme attributes would be hard on the default tolerances, and could take any time or memory. */
static void moderate(struct attr_recipe *attr) {
    attr->presence %= RECIPE_RARELY;
    attr->count %= RECIPE_RARELY;
    for (size_t i = 0; i < RECIPE_INTS; i++)
        attr->numbers[i].kind %= RECIPE_RARELY;
}

static void add_input(char *text, const char *name, const gpud_tensor *input, uint64_t *state) {
    static const char *const values[] = {"", "", ":0..2", ":0..1"};
    add(text, "%s=%s[", name, dtype_name(input->dtype));
    for (uint32_t axis = 0; axis < input->rank; axis++) {
        int64_t length = input->shape[axis];
        add(text, "%s", axis ? "," : "");
        if (length == LENGTH_N || length == LENGTH_N_PLUS_2)
            add(text, "%s", length == LENGTH_N ? "N" : "N+2");
        else
            add(text, "%" PRId64, length);
    }
    add(text, "]%s ", values[(int)(4 * example_random(state))]);
}

/* Attributes do not grow with N. */
static int64_t small(int64_t value) {
    return value == LENGTH_N ? 3 : value == LENGTH_N_PLUS_2 ? 2 : value;
}

static void add_attr(char *text, const gpud_attr *attr, uint64_t *state) {
    static const char *const reals[] = {"0.5", "1", "2"};
    add(text, "%s=", attr->name);
    if (attr->type == GPUD_ATTR_BOOL)
        add(text, "%s", attr->value.integer ? "true" : "false");
    else if (attr->type == GPUD_ATTR_INT)
        add(text, "%" PRId64, small(attr->value.integer));
    else if (attr->type == GPUD_ATTR_FLOAT)
        add(text, "%s", reals[(int)(3 * example_random(state))]);
    else if (attr->type == GPUD_ATTR_CHOICE)
        add(text, "%s", attr->value.choice);
    for (uint32_t i = 0; attr->type == GPUD_ATTR_INTS && i < attr->count; i++)
        add(text, "%s%" PRId64, i ? "," : "", small(attr->value.ints[i]));
    add(text, " ");
}

void example_guess(const gpud_schema *schema, uint64_t *state, char text[EXAMPLE_TEXT_BYTES]) {
    static const int64_t lengths[RECIPE_LENGTHS] = {LENGTH_N,        LENGTH_N, LENGTH_N,
                                                    LENGTH_N_PLUS_2, 4,        1};
    struct recipe recipe;
    struct example call;
    recipe_randomize(&recipe, schema, state);
    for (uint32_t i = 0; i < schema->input_count; i++)
        recipe.inputs[i].rank %= RECIPE_RARELY;
    for (uint32_t k = 0; k < schema->attr_count; k++)
        moderate(&recipe.attrs[k]);
    recipe_draw(&recipe, schema, lengths, &call);
    *text = '\0';
    for (size_t i = 0; i < call.input_count; i++)
        add_input(text, schema->inputs[i].name, &call.inputs[i], state);
    for (size_t k = 0; k < call.attrs.count; k++)
        add_attr(text, &call.attrs.items[k], state);
}
