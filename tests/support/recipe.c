#include "support/recipe.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "kernels/common/tensor.h"
#include "kernels/runtime/backend.h"

/* A byte from RARELY on picks what is seldom valid. */
enum { RARELY = 240, MOST_TRIES = 3000000, NANOSECONDS_PER_ELEMENT = 200 };

#define PICK(array, index) ((array)[(index) % COUNT_OF(array)])

static uint32_t bits_of(const struct number_recipe *number) {
    return number->bits[0] | number->bits[1] << 8 | number->bits[2] << 16;
}

/* At or beside a power of two, where limits and overflows are. */
static int64_t edge_of(uint32_t bits) {
    return (int64_t)((UINT64_C(1) << bits % 64) + (bits >> 8) % 3 - 1);
}

static int64_t draw_length(const struct number_recipe *number) {
    static const uint32_t bounds[] = {4, 4, 9, 9, 20, 20, 20, 40, 70, 140, 300, 1100, 5000, 70000};
    uint32_t bits = bits_of(number);
    return number->kind >= RARELY ? edge_of(bits) : bits % PICK(bounds, number->kind);
}

static int64_t draw_integer(const struct number_recipe *number, const struct drawn_call *call) {
    static const int64_t small[] = {1, 1, 1, 0, 2, 3, 1, 2, 4, 5, 7, -1};
    uint32_t bits = bits_of(number);
    if (number->kind >= RARELY)
        return number->kind % 4 ? edge_of(bits) : ~edge_of(bits);
    return number->kind % 4 ? PICK(small, bits) : PICK(call->lengths, bits);
}

static double draw_real(const struct number_recipe *number) {
    static const double extremes[] = {0,       -0.0,     NAN,     INFINITY, -INFINITY, DBL_MAX,
                                      FLT_MAX, -DBL_MAX, DBL_MIN, 5e-324,   1e-40,     3e9};
    uint32_t bits = bits_of(number);
    if (number->kind >= RARELY)
        return PICK(extremes, bits);
    if (number->kind % 2)
        return pow(10, -(double)(bits % 68) / 4);
    return ((double)(bits % 4096) - 2048) / (number->kind % 4 ? 512 : 4);
}

static gpud_attr draw_attr(const struct attr_recipe *recipe, const gpud_attr_schema *rule,
                           struct drawn_call *call) {
    const struct number_recipe *number = recipe->numbers;
    int64_t *list = call->lists[call->attr_count];
    uint32_t count = 0;
    switch (recipe->presence == UINT8_MAX ? recipe->count % 6 : rule->type) {
    case GPUD_ATTR_BOOL:
        return ATTR_BOOL(rule->name, number->kind % (number->kind >= RARELY ? 3 : 2));
    case GPUD_ATTR_INT:
        return ATTR_INT(rule->name, draw_integer(number, call));
    case GPUD_ATTR_FLOAT:
        return ATTR_FLOAT(rule->name, draw_real(number));
    case GPUD_ATTR_CHOICE:
        while (rule->type == GPUD_ATTR_CHOICE && rule->choices[count])
            count++;
        return ATTR_CHOICE(rule->name, count ? rule->choices[number->kind % count] : "none");
    case GPUD_ATTR_INTS:
        for (int i = 0; i < RECIPE_INTS; i++)
            list[i] = number[i].kind >= RARELY ? draw_integer(&number[i], call)
                                               : PICK(call->lengths, number[i].kind);
        count = recipe->count >= RARELY ? recipe->count % 2 * RECIPE_INTS : recipe->count % 3 + 1;
        return ATTR_INTS(rule->name, count, list);
    default:
        return (gpud_attr){rule->name};
    }
}

static void draw_input(const struct recipe *recipe, size_t index, struct drawn_call *call) {
    const struct input_recipe *own = &recipe->inputs[index];
    const gpud_input_schema *rule = &call->entry->schema.inputs[index];
    gpud_tensor *input = &call->inputs[index];
    size_t dtypes = 1;
    while (rule->dtypes[dtypes])
        dtypes++;
    input->dtype = rule->dtypes[(own->dtype >= RARELY ? own->dtype : recipe->dtype) % dtypes];

    uint32_t ranks = rule->max_rank - rule->min_rank + 1;
    input->rank = own->rank >= RARELY ? own->rank % 16 * GPUD_MAX_RANK / 15
                                      : rule->min_rank + own->rank % (ranks < 4 ? ranks : 4);
    for (uint32_t back = 0; back < input->rank; back++) {
        static const int64_t fixed[] = {1, 2, 3, 8};
        size_t choice = back < RECIPE_AXES ? own->axes[back] % (RECIPE_LENGTHS + COUNT_OF(fixed))
                                           : RECIPE_LENGTHS;
        input->shape[input->rank - 1 - back] =
            choice < RECIPE_LENGTHS ? call->lengths[choice] : fixed[choice - RECIPE_LENGTHS];
    }
    if (own->likeness % 4 < index) {
        const gpud_tensor *model = &call->inputs[own->likeness % 4];
        input->rank = model->rank;
        memcpy(input->shape, model->shape, sizeof input->shape);
    }
}

/* The last input of OP_grad is like the output of OP on the others, which chance would not find. */
static void fit_gradient(struct drawn_call *call) {
    char name[64];
    text_format(name, sizeof name, "%s", call->entry->schema.name);
    char *suffix = strstr(name, "_grad");
    if (!suffix)
        return;
    *suffix = 0;
    struct drawn_call forward = *call;
    struct error error;
    forward.entry = registry_find(name);
    forward.input_count--;
    if (forward.entry && drawn_call_infer(&forward, &error) == GPUD_OK)
        call->inputs[forward.input_count] = forward.outputs[0];
}

void recipe_draw(const struct recipe *recipe, struct drawn_call *call) {
    const struct registry *registry = registry_get();
    *call = (struct drawn_call){registry->entries[recipe->op % registry->count]};
    const gpud_schema *schema = &call->entry->schema;
    assert_true(schema->input_count <= CASE_OPERANDS && schema->output_count <= CASE_OPERANDS &&
                schema->attr_count <= CASE_ATTRS);
    for (size_t i = 0; i < RECIPE_LENGTHS; i++)
        call->lengths[i] = draw_length(&recipe->lengths[i]);
    call->input_count = schema->input_count - recipe->dtype / 32 % (schema->optional_inputs + 1);
    for (size_t i = 0; i < call->input_count; i++)
        draw_input(recipe, i, call);
    for (uint32_t k = 0; k < schema->attr_count; k++) {
        bool is_required = schema->attrs[k].flags & GPUD_ATTR_REQUIRED;
        if (recipe->attrs[k].presence < (is_required ? 2 : 100))
            continue;
        call->attrs[call->attr_count] = draw_attr(&recipe->attrs[k], &schema->attrs[k], call);
        call->attr_count++;
    }
    if (recipe->inputs[call->input_count - 1].likeness < RARELY)
        fit_gradient(call);
}

gpud_status drawn_call_build(const struct drawn_call *call, const gpud_tensor *inputs,
                             struct program *program, struct error *error) {
    uint32_t values[CASE_OPERANDS];
    program_init(program);
    for (size_t i = 0; i < call->input_count; i++) {
        if (program_add_input(program, &inputs[i], &values[i], error))
            return error->status;
    }
    struct step_arguments arguments = {values, call->input_count, call->attrs, call->attr_count,
                                       call->entry->schema.output_count};
    return program_add_step(program, call->entry, &arguments, error);
}

gpud_status drawn_call_infer(struct drawn_call *call, struct error *error) {
    struct program program;
    gpud_status status = drawn_call_build(call, call->inputs, &program, error);
    call->elements = 0;
    for (uint32_t i = 0; !status && i < program.value_count; i++) {
        call->elements += (double)gpud_tensor_elements(&program.values[i]->tensor);
        if (i >= call->input_count)
            tensor_copy_layout(&call->outputs[i - call->input_count], &program.values[i]->tensor);
    }
    call->cost = status ? 0 : program_cost(&program);
    program_release(&program);
    return status;
}

gpud_status drawn_call_run(const struct drawn_call *call, const gpud_tensor *inputs,
                           const gpud_tensor *outputs, struct backend *backend,
                           struct error *error) {
    struct program program;
    gpud_status status = drawn_call_build(call, inputs, &program, error);
    for (size_t i = call->input_count; !status && i < program.value_count; i++) {
        program.values[i]->tensor.data = outputs[i - call->input_count].data;
        program.values[i]->role = VALUE_OUTPUT;
    }
    if (!status)
        status = run_program(&program, backend, error);
    program_release(&program);
    return status;
}

void drawn_call_print(const struct drawn_call *call) {
    struct op_case test = {call->entry->schema.name};
    memcpy(test.inputs, call->inputs, call->input_count * sizeof *test.inputs);
    memcpy(test.attrs, call->attrs, call->attr_count * sizeof *test.attrs);
    op_case_print(&test, "the drawn call");
}

static bool has_modest_inputs(const struct drawn_call *call, double most_elements) {
    for (size_t i = 0; i < call->input_count; i++) {
        double elements = 1;
        for (uint32_t axis = 0; axis < call->inputs[i].rank; axis++)
            elements *= (double)call->inputs[i].shape[axis];
        if (elements < 1 || elements > most_elements)
            return false;
    }
    return true;
}

void recipe_find(size_t op, double least_elements, double most_elements, struct recipe *recipe,
                 struct drawn_call *call) {
    for (int tries = 0; tries < MOST_TRIES; tries++) {
        for (size_t i = 0; i < sizeof *recipe; i += sizeof(uint32_t))
            memcpy((char *)recipe + i, &(uint32_t){(uint32_t)random_bits()}, sizeof(uint32_t));
        recipe->op = (uint8_t)op;
        recipe_draw(recipe, call);
        struct error error;
        if (has_modest_inputs(call, most_elements) && !drawn_call_infer(call, &error) &&
            call->elements >= least_elements && call->elements <= most_elements &&
            gpud_tensor_elements(&call->outputs[0]) > 0 &&
            call->cost <= NANOSECONDS_PER_ELEMENT * most_elements)
            return;
    }
    fail_msg("no recipe suited %s", call->entry->schema.name);
}
