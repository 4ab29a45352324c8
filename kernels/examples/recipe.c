#include "kernels/examples/recipe.h"

#include <float.h>
#include <math.h>
#include <string.h>

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))
#define PICK(array, index) ((array)[(index) % COUNT_OF(array)])

static void randomize(void *memory, size_t bytes, uint64_t *state) {
    for (size_t at = 0; at < bytes; at += sizeof(uint32_t)) {
        uint32_t bits = (uint32_t)(0x1p32 * example_random(state));
        memcpy((char *)memory + at, &bits, bytes - at < sizeof bits ? bytes - at : sizeof bits);
    }
}

void recipe_randomize(struct recipe *recipe, const gpud_schema *schema, uint64_t *state) {
    *recipe = (struct recipe){0};
    randomize(&recipe->dtype, sizeof recipe->dtype, state);
    randomize(recipe->lengths, sizeof recipe->lengths, state);
    randomize(recipe->inputs, schema->input_count * sizeof *recipe->inputs, state);
    randomize(recipe->attrs, schema->attr_count * sizeof *recipe->attrs, state);
}

static uint32_t bits_of(const struct number_recipe *number) {
    return number->bits[0] | number->bits[1] << 8 | number->bits[2] << 16;
}

/* At or beside a power of two, where limits and overflows are. */
static int64_t edge_of(uint32_t bits) {
    return (int64_t)((UINT64_C(1) << bits % 64) + (bits >> 8) % 3 - 1);
}

void recipe_lengths(const struct recipe *recipe, int64_t lengths[RECIPE_LENGTHS]) {
    static const uint32_t bounds[] = {4, 4, 9, 9, 20, 20, 20, 40, 70, 140, 300, 1100, 5000, 70000};
    for (size_t i = 0; i < RECIPE_LENGTHS; i++) {
        const struct number_recipe *number = &recipe->lengths[i];
        uint32_t bits = bits_of(number);
        lengths[i] =
            number->kind >= RECIPE_RARELY ? edge_of(bits) : bits % PICK(bounds, number->kind);
    }
}

static int64_t draw_integer(const struct number_recipe *number, const int64_t *lengths) {
    static const int64_t small[] = {1, 1, 1, 0, 2, 3, 1, 2, 4, 5, 7, -1};
    uint32_t bits = bits_of(number);
    if (number->kind >= RECIPE_RARELY)
        return number->kind % 4 ? edge_of(bits) : ~edge_of(bits);
    return number->kind % 4 ? PICK(small, bits) : lengths[bits % RECIPE_LENGTHS];
}

static double draw_real(const struct number_recipe *number) {
    static const double extremes[] = {0,       -0.0,     NAN,     INFINITY, -INFINITY, DBL_MAX,
                                      FLT_MAX, -DBL_MAX, DBL_MIN, 5e-324,   1e-40,     3e9};
    uint32_t bits = bits_of(number);
    if (number->kind >= RECIPE_RARELY)
        return PICK(extremes, bits);
    if (number->kind % 2)
        return pow(10, -(double)(bits % 68) / 4);
    return ((double)(bits % 4096) - 2048) / (number->kind % 4 ? 512 : 4);
}

static void draw_attr(const struct attr_recipe *recipe, const gpud_attr_schema *rule,
                      const int64_t *lengths, struct attrs *attrs) {
    const struct number_recipe *number = recipe->numbers;
    int64_t *list = attrs->ints[attrs->count];
    gpud_attr *attr = &attrs->items[attrs->count++];
    *attr = (gpud_attr){rule->name, recipe->presence == UINT8_MAX ? recipe->count % 6 : rule->type};
    uint32_t choices = 0;
    switch (attr->type) {
    case GPUD_ATTR_BOOL:
        attr->value.integer = number->kind % (number->kind >= RECIPE_RARELY ? 3 : 2);
        break;
    case GPUD_ATTR_INT:
        attr->value.integer = draw_integer(number, lengths);
        break;
    case GPUD_ATTR_FLOAT:
        attr->value.real = draw_real(number);
        break;
    case GPUD_ATTR_CHOICE:
        while (rule->type == GPUD_ATTR_CHOICE && rule->choices[choices])
            choices++;
        attr->value.choice = choices ? rule->choices[number->kind % choices] : "none";
        break;
    case GPUD_ATTR_TEXT:
        attr->value.text = "";
        break;
    case GPUD_ATTR_INTS:
        for (int i = 0; i < RECIPE_INTS; i++)
            list[i] = number[i].kind >= RECIPE_RARELY ? draw_integer(&number[i], lengths)
                                                      : lengths[number[i].kind % RECIPE_LENGTHS];
        attr->count = recipe->count >= RECIPE_RARELY ? recipe->count % 2 * RECIPE_INTS
                                                     : recipe->count % 3 + 1;
        attr->value.ints = list;
        break;
    default:
        break;
    }
}

/* An input often has the shape of an earlier one, or its first axes. Otherwise the inputs would
 * hardly ever fit together. */
static void imitate(uint8_t likeness, gpud_tensor *inputs, size_t index) {
    size_t model = likeness % (index < 4 ? 4 : index + 1);
    gpud_tensor *input = &inputs[index];
    if (model < index) {
        input->rank = inputs[model].rank;
        memcpy(input->shape, inputs[model].shape, input->rank * sizeof *input->shape);
        return;
    }
    uint32_t shared = index ? likeness / 16 % 4 : 0;
    for (uint32_t axis = 0; axis < shared && axis < input->rank && axis < inputs[0].rank; axis++)
        input->shape[axis] = inputs[0].shape[axis];
}

static void draw_input(const struct input_recipe *own, uint8_t shared_dtype,
                       const gpud_input_schema *rule, const int64_t *lengths, gpud_tensor *input) {
    size_t dtypes = 1;
    while (rule->dtypes[dtypes])
        dtypes++;
    uint8_t dtype = own->dtype >= RECIPE_RARELY ? own->dtype : shared_dtype;
    *input = (gpud_tensor){NULL, rule->dtypes[dtype % dtypes]};

    uint32_t ranks = rule->max_rank - rule->min_rank + 1;
    input->rank = own->rank >= RECIPE_RARELY ? own->rank % 16 * GPUD_MAX_RANK / 15
                                             : rule->min_rank + own->rank % (ranks < 4 ? ranks : 4);
    for (uint32_t back = 0; back < input->rank; back++) {
        static const int64_t fixed[] = {1, 2, 3, 8};
        size_t choice = back < RECIPE_AXES ? own->axes[back] % (RECIPE_LENGTHS + COUNT_OF(fixed))
                                           : RECIPE_LENGTHS;
        input->shape[input->rank - 1 - back] =
            choice < RECIPE_LENGTHS ? lengths[choice] : fixed[choice - RECIPE_LENGTHS];
    }
}

static bool draw_example(const struct recipe *recipe, const gpud_schema *schema, int64_t n,
                         struct example *call) {
    size_t count = 0;
    while (schema->examples && schema->examples[count])
        count++;
    return count && example_read_at(call, schema, schema->examples[recipe->example % count],
                                    recipe->dtype, n < 1 ? 1 : n);
}

void recipe_draw(const struct recipe *recipe, const gpud_schema *schema, const int64_t *lengths,
                 struct example *call) {
    if (recipe->example >= RECIPE_RARELY && draw_example(recipe, schema, lengths[0], call))
        return;
    call->input_count = schema->input_count - recipe->dtype / 8 % (schema->optional_inputs + 1);
    for (size_t i = 0; i < call->input_count; i++) {
        draw_input(&recipe->inputs[i], recipe->dtype, &schema->inputs[i], lengths,
                   &call->inputs[i]);
        imitate(recipe->inputs[i].likeness, call->inputs, i);
    }
    call->attrs.count = 0;
    for (uint32_t k = 0; k < schema->attr_count; k++) {
        bool is_required = schema->attrs[k].flags & GPUD_ATTR_REQUIRED;
        if (recipe->attrs[k].presence >= (is_required ? 2 : 100))
            draw_attr(&recipe->attrs[k], &schema->attrs[k], lengths, &call->attrs);
    }
}
